"""Whole episodes as a group, with advantages worked out by hand."""

import asyncio
import re
from dataclasses import replace

import pytest

from socialexp.dialogue.episodes import EndRules
from socialexp.dialogue.games.bargain.tasks import Bargain
from socialexp.dialogue.parties import JudgeRole, Player
from socialexp.dialogue.partners import PoolPlayer
from socialexp.dialogue.policy import DirectPolicy
from socialexp.dialogue.state import Turn
from socialexp.errors import Failure
from socialexp.methods.episode_grpo.objective import WholeEpisodes
from socialexp.methods.reinforcement import Shuffled
from socialexp.methods.utility import Utility
from socialexp.models.messages import Reply
from socialexp.models.rating import Rating
from socialexp.pipeline.component import component
from socialexp.training.rl.objective import Step
from tests.savoir.games import TASK


@component
class LastWord(JudgeRole):
    """The goal score is the number that the seat said last."""

    async def score(self, dialogue, seat):
        said = [turn.text for turn in dialogue.turns if turn.seat == seat]
        if said and said[-1] == "unratable":
            raise Failure("no score")
        return {"goal": Rating(float(said[-1]) if said and said[-1].isdigit() else 0.0)}


@component
class Echo(Player):
    async def act(self, dialogue, seed):
        return Turn(dialogue.next_seat, "speak", f"seed {seed}")


class Scripts:
    """A sampler that gives each episode the next script. Its first line tells which one an episode has."""

    def __init__(self, *scripts):
        self.unused, self.by_opening, self.heard = list(scripts), {s[0]: s for s in scripts}, []

    async def sample(self, request, count):
        said = [message["content"] for message in request.messages if message["role"] == "assistant"]
        self.heard += [request.messages[-1]["content"]] * (len(said) == 1)
        line = self.by_opening[said[0]][len(said)] if said else self.unused.pop(0)[0]
        return [Reply(line, cut_off=line == "endless")]


class Replies:
    """A sampler that answers the number that it has heard, or silence, with the next of its replies to it."""

    def __init__(self, replies):
        self.replies = replies

    async def sample(self, request, count):
        line = self.replies["".join(re.findall(r'"(\d)"', request.messages[-1]["content"]))].pop(0)
        return [Reply(line, cut_off=line == "endless")]


HALF = 0.5**0.5
"""How far each of two unequal rewards lies from their mean, in standard deviations."""
OBJECTIVE = WholeEpisodes(
    tasks=Bargain(split="train"),
    policy=DirectPolicy(temperature=0.7),
    partner=Echo(),
    judge=LastWord(),
    rules=EndRules(max_turns=4),
    utility=Utility(weights={"goal": 1}),
    group_size=3,
)


def experience(sampler, objective=OBJECTIVE, seed=0):
    return asyncio.run(objective.experience((TASK, 0), sampler, Step(0, 1, seed)))


def advantage_of(found):
    return {group.replies[0].text: group.advantages[0] for group in found.groups}


def test_every_turn_has_the_advantage_of_its_episode_however_long_that_is():
    found = experience(Scripts(["a", "2"], ["b", "8"], ["[leave] 5"]))
    unit = 0.3 / (0.3 + 1e-4)  # The utilities are 0.2, 0.8 and 0.5.
    expected = {"a": -unit, "2": -unit, "b": unit, "8": unit, "[leave] 5": 0}
    assert advantage_of(found) == pytest.approx(expected)
    assert ({group.temperature for group in found.groups}, found.episodes) == ({0.7}, 3)


def test_a_malformed_episode_is_the_worst_and_an_unscored_one_is_left_out():
    found = experience(Scripts(["a", "0"], ["b", "endless"], ["c", "unratable"]))
    unit = 0.05 / (0.1 / 2**0.5 + 1e-4)  # The rewards are 0 and -0.1.
    expected = {"a": unit, "0": unit, "b": -unit, "endless": -unit, "c": None, "unratable": None}
    assert advantage_of(found) == pytest.approx(expected)
    assert (found.metrics["malformed"], found.metrics["failed"]) == ([0, 1, 0], [0, 0, 1])


def test_the_partner_has_the_same_luck_throughout_a_group():
    sampler = Scripts(["a", "1"], ["b", "2"], ["c", "3"])
    experience(sampler)
    assert (len(sampler.heard), len(set(sampler.heard))) == (3, 1)


def test_the_control_deals_whole_episodes_rewards_out():
    control, best = Shuffled(objective=OBJECTIVE), set()
    for seed in range(12):
        found = advantage_of(experience(Scripts(["a", "1"], ["b", "2"], ["c", "9"]), control, seed))
        assert [found[line] for line in "abc"] == [found[line] for line in "129"]
        best.add(max("abc", key=found.get))
    assert best == set("abc")


def test_self_play_can_train_both_seats_each_against_its_own_group():
    both = replace(OBJECTIVE, partner=None, both_seats=True, rules=EndRules(max_turns=2), group_size=2)
    found = experience(Replies({"": ["1", "5"], "1": ["9"], "5": ["3"]}), both)
    assert advantage_of(found) == pytest.approx({"1": -HALF, "5": HALF, "9": HALF, "3": -HALF}, abs=1e-3)
    assert found.episodes == 2
    found = experience(Replies({"": ["1", "5"], "1": ["9"], "5": ["3"]}), replace(both, teamwork=0.5))
    assert found.metrics["reward"] == pytest.approx([0.3, 0.45, 0.7, 0.35])  # The means are 0.5 and 0.4.
    # The forfeit is the second seat's, and says nothing of the first.
    found = experience(Replies({"": ["1", "5"], "1": ["9"], "5": ["endless"]}), both)
    assert advantage_of(found) == pytest.approx({"1": 0, "5": None, "9": HALF, "endless": -HALF}, abs=2e-3)


@pytest.mark.parametrize("per_group", [False, True])
def test_a_pool_draws_by_weight_for_each_episode_or_group(per_group):
    pool = PoolPlayer(members={"a": Echo(), "b": Echo()}, weights={"a": 3, "b": 1}, per_group=per_group)
    objective = replace(OBJECTIVE, partner=pool, rules=EndRules(max_turns=1), group_size=2)
    groups = [experience(Replies({"": ["4", "4"]}), objective, seed).metrics for seed in range(200)]
    assert sum(len(metrics.get("partner/a", ())) for metrics in groups) / 400 == pytest.approx(0.75, abs=0.08)
    assert any({"partner/a", "partner/b"} <= metrics.keys() for metrics in groups) != per_group
    assert {reward for metrics in groups for reward in metrics.get("partner/b", ())} == {0.4}
