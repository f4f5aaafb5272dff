"""From sampled replies to advantages."""

import asyncio
from collections.abc import Callable

import pytest

from socialexp.dialogue.policy import DirectPolicy
from socialexp.dialogue.state import Dialogue
from socialexp.errors import UserError
from socialexp.methods.credit.objective import SingleTurn
from socialexp.methods.reinforcement import Shuffled
from socialexp.methods.reward import Reward
from socialexp.models.messages import Reply
from socialexp.pipeline.component import component
from socialexp.training.rl.advantages import DEFAULT_RULE, Centred, advantages
from socialexp.training.rl.objective import Step
from tests.fakes import OneByOne
from tests.savoir.games import TASK
from tests.savoir.test_stages import EPISODES


@component
class Of(Reward):
    text: Callable

    async def score_group(self, dialogue, turns):
        return [self.text(turn.text) for turn in turns]


def experience(replies, shuffle=False, rule=DEFAULT_RULE, through=lambda sampler: sampler, **rewards):
    class Sampler:
        async def sample(self, request, count):
            return [reply if isinstance(reply, Reply) else Reply(reply) for reply in replies]

    objective = SingleTurn(
        episodes=EPISODES,
        policy=DirectPolicy(),
        group_size=len(replies),
        rewards=rewards,
    )
    if shuffle:
        objective = Shuffled(objective=objective)
    return asyncio.run(objective.experience(Dialogue(TASK), through(Sampler()), Step(0, 1, 0, rule)))


def test_rewards_are_summed_by_weight_and_a_malformed_reply_falls_below_the_worst():
    replies = ["a", "", "bbb", Reply("long enough to win", cut_off=True)]
    found = experience(replies, length=Of(text=len, weight=2), flat=Of(text=lambda _: 1))
    assert found.groups[0].advantages == pytest.approx(advantages([3, 2, 7, 2]))
    assert (found.metrics["malformed"], found.metrics["reward/length"]) == ([0, 1, 0, 1], [1, 3])


def test_advantages_follow_the_runs_rule():
    assert experience(["a", "bbbbb"], rule=Centred(), length=Of(text=len)).groups[0].advantages == [-2, 2]


def test_a_failed_reward_leaves_its_reply_out_unless_it_is_only_logged():
    partial = {"a": 1, "ccc": 3}.get
    found = experience(["a", "bb", "ccc"], partial=Of(text=partial))
    assert found.groups[0].advantages == pytest.approx([-(0.5**0.5), None, 0.5**0.5], abs=1e-3)
    logged = experience(["a", "bb", "ccc"], partial=Of(text=partial, weight=0), length=Of(text=len))
    assert logged.groups[0].advantages == pytest.approx([-1, 0, 1], abs=1e-3)


def test_the_control_deals_the_same_advantages_to_other_replies():
    replies = ["a" * length for length in range(1, 9)]
    true, dealt = (experience(replies, shuffle, length=Of(text=len)).groups[0] for shuffle in (False, True))
    assert dealt.advantages != true.advantages == pytest.approx(sorted(dealt.advantages))


def test_a_reward_that_is_no_number_is_named():
    with pytest.raises(UserError, match=r"method\.rewards\.mine gave"):
        experience(["a", "b"], mine=Of(text=lambda _: float("nan")))


def test_a_reply_is_scored_as_soon_as_it_ends_unless_its_reward_needs_the_group():
    singly, together, counts = [], [], []

    class Each(Reward):
        async def score(self, dialogue, turn):
            singly.append(turn.text)
            return len(turn.text)

    def through(sampler):
        return OneByOne(sampler, lambda: counts.append((len(singly), len(together))))

    whole = Of(text=lambda text: together.append(text) or 1)
    found = experience(["a", "", "bbb", "cc"], through=through, each=Each(), whole=whole)
    assert counts == [(1, 0), (1, 0), (2, 0), (3, 3)]
    assert found.groups[0].advantages == pytest.approx(advantages([2, 1, 4, 3]))
