"""In training, the agent's own failure is scored and never pays. Only another's leaves a group or a mean."""

import asyncio
from dataclasses import replace

import pytest

from socialexp import (
    Dialogue,
    DialogueValidation,
    DirectPolicy,
    Episode,
    Episodes,
    Failure,
    Game,
    JudgedEpisodes,
    ModelPlayer,
    Player,
    Rating,
    Reply,
    Reward,
    Side,
    Step,
    Turn,
    Utility,
    component,
    turn_examples,
)
from socialexp.dialogue.casting import judge_for
from socialexp.dialogue.episodes import EndRules
from socialexp.errors import TooLong, Unreadable
from socialexp.methods.credit.objective import SingleTurn
from socialexp.methods.credit.rule import Cast
from socialexp.methods.episode_grpo.objective import WholeEpisodes
from socialexp.methods.savoir.estimators import InOrder
from socialexp.methods.savoir.recipe import GameCredit
from socialexp.methods.sotopia_rl.recipe import RatedCredit
from socialexp.models.roles import Rules
from socialexp.pipeline import store
from socialexp.training.rl.advantages import Centred
from socialexp.training.rl.live import LiveModel
from socialexp.training.rl.validation import ValidationSettings
from tests.fakes import FakeModel

RULES, JUDGE, GOAL = EndRules(max_turns=6), Rules(role="train_judge"), Utility(weights={"goal": 1})
STEP = Step(0, 1, 0, Centred())
FAILURES = [Reply(" "), Reply("<think>Well", cut_off=True), TooLong("the prompt does not fit")]


@component
class Digits(Game):
    """Seat 0 moves twice for each move of seat 1. A seat scores 2, and the digits that it said."""

    name = "digits"

    def tasks(self):
        return [self.task("digits", "Say digits.", ["Score.", "Score too."])]

    @classmethod
    def next_seat(cls, dialogue):
        return int(len(dialogue.turns) % 3 == 2)

    @classmethod
    def complaint(cls, dialogue, turn):
        return "Say one digit." if turn.text.isdigit() and len(turn.text) > 1 else ""

    @classmethod
    def over(cls, dialogue):
        return False

    @classmethod
    def scores(cls, dialogue, seat):
        said = [turn.text for turn in dialogue.turns if turn.seat == seat and not turn.invalid]
        return {"goal": Rating(min(2 + sum(int(text) for text in said if text.isdigit()), 10))}


(TASK,) = Digits().tasks()


@component
class Says(Player):
    """It says its line, and fails once the dialogue holds `undone_by`."""

    line: str = "0"
    undone_by: str = "never"

    async def act(self, dialogue, seed):
        if any(turn.text == self.undone_by for turn in dialogue.turns):
            raise Unreadable("it says nothing")
        return Turn(dialogue.next_seat, "speak", self.line)


class Policy:
    """A sampler. Each episode starts with the next of `openings`, and `then` says how some go on."""

    def __init__(self, *openings, then=None):
        self.openings, self.then = list(openings), then or {}

    async def sample(self, request, count):
        said = [message["content"] for message in request.messages if message["role"] == "assistant"]
        if not said:
            return [reply_of(self.openings.pop(0)) for _ in range(count)]
        return [reply_of(self.then.get(said[0], "0"))]


def reply_of(line):
    if isinstance(line, Exception):
        raise line
    return line if isinstance(line, Reply) else Reply(line)


def played(*lines, forfeit=""):
    dialogue = Dialogue(TASK)
    for line in lines:
        dialogue = dialogue.add(Turn(dialogue.next_seat, "speak", line))
    if forfeit:
        dialogue = dialogue.add(Turn(dialogue.next_seat, "leave", forfeit=forfeit))
    return Side(Episode("e", TASK, dialogue.turns), 0)


def episodes_of(player, partner):
    return Episodes(tasks=Digits(), player=player, partner=partner, rules=RULES, seed=0)


@pytest.mark.parametrize("failure", [*FAILURES, Reply("9", cut_off=True)])
def test_a_whole_episode_that_the_agent_fails_ranks_last_and_the_partners_failure_leaves(failure):
    objective = WholeEpisodes(
        tasks=Digits(),
        policy=DirectPolicy(),
        partner=Says(undone_by="7"),
        judge=JUDGE,
        rules=RULES,
        utility=GOAL,
        group_size=4,
    )
    sampler = Policy("8", "[leave]", "3", "7", then={"8": failure})
    found = asyncio.run(objective.experience((TASK, 0), sampler, STEP))
    advantages = {group.replies[0].text: group.advantages[0] for group in found.groups}
    assert found.metrics["reward"] == pytest.approx([0.1, 0.2, 0.5])
    assert advantages["8"] < advantages["[leave]"] < advantages["3"] and advantages["7"] is None


def test_an_invalid_move_ranks_last_however_a_reward_would_like_it():
    class Length(Reward):
        async def score(self, dialogue, turn):
            return len(turn.text)

    source = episodes_of(Says(), None)
    objective = SingleTurn(episodes=source, policy=DirectPolicy(), group_size=3, rewards={"length": Length()})
    found = asyncio.run(objective.experience(Dialogue(TASK), Policy("1", "999", "hmm"), STEP))
    assert found.metrics["reward"] == [1, 0, 3]


def validated(sampler, partner):
    settings, judge = ValidationSettings(every=1), judge_for(JUDGE)
    validation = DialogueValidation(
        settings=settings, tasks=Digits(), policy=DirectPolicy(), partner=partner, judge=judge, rules=RULES
    )
    return asyncio.run(validation.metrics((0, TASK, 0), LiveModel(sampler=sampler)))


@pytest.mark.parametrize("failure", FAILURES)
def test_validation_scores_the_policys_failure_in_any_seat_that_it_plays(failure):
    found = validated(Policy("8", then={"8": failure}), Says())
    assert (found["goal"], found["forfeited"]) == (0, 1)
    assert validated(Policy("8", *[failure] * 3), None)["goal"] == 0


def test_validation_leaves_out_only_a_partners_failure():
    assert validated(Policy("3"), Says(undone_by="8"))["goal"] == 5
    with pytest.raises(Failure, match="seat 1"):
        validated(Policy("8"), Says(undone_by="8"))


def test_a_forfeit_is_judged_with_the_other_episodes_and_is_never_imitated():
    mute = ModelPlayer(model=FakeModel(respond=lambda request: " "), policy=DirectPolicy())
    judged = JudgedEpisodes(episodes=episodes_of(mute, Says()), judge=JUDGE, utility=GOAL)
    store.build([judged])
    assert [(side.turns, utility) for side, utility in judged.scored()] == [([], 0), ([], 0)]

    episode = played("1", "2", "3", "44", "5", "6", forfeit="it says nothing").episode
    first, second, third, fourth, *rest = episode.turns
    turns = (first, replace(second, cut_off=True), third, replace(fourth, invalid="Say one digit."), *rest)
    assert [example.reply for example in turn_examples(replace(episode, turns=turns), 0)] == ["1", "5"]


def credited(rule, side, *players):
    credits = asyncio.run(rule.assess(side, Cast(judge=JUDGE, rules=RULES, players=players or None), 0))
    return {credit.turn: pytest.approx(rule.combine(credit.parts)) for credit in credits}


@pytest.mark.parametrize("attribution", ["direct", "scaled", "singular", "uniform"])
def test_rated_credit_gives_every_utterance_of_a_forfeit_the_lowest_score(attribution):
    rule = RatedCredit(weights={"goal": 1}, attribution=attribution)
    assert credited(rule, played("3", "4", "0", forfeit="it says nothing")) == {0: 0, 1: 0}


def test_a_rollout_that_the_model_forfeits_counts_against_the_utterance_before_it():
    rule = GameCredit(weights={"goal": 1}, estimator=InOrder(), rollout_partner="train_partner")
    side = played("3", "4", "0", forfeit="it says nothing")
    # From nothing the model earns 2, after "3" it earns 5, and after "4" it fails.
    assert credited(rule, side, Says(undone_by="4"), Says()) == {0: 0.3, 1: -0.5}
    assert credited(replace(rule, rollout_partner="model"), side, Says(), Says(undone_by="4")) == {
        0: 0.3,
        1: -0.5,
    }
    with pytest.raises(Failure, match="every rollout"):
        credited(rule, side, Says(), Says(undone_by="4"))


def test_alternatives_are_tried_where_seats_do_not_alternate():
    class Either(Player):
        async def act(self, dialogue, seed):
            return Turn(0, "speak", ["1", "3", "99"][seed % 3])

    rule = GameCredit(weights={"goal": 1}, estimator=InOrder(), alternatives=16)
    cast = Cast(judge=JUDGE, rules=RULES, players=(Says(), Says(line="4")), explorer=Either())
    for dropped in ("deleted", "resampled"):
        found = asyncio.run(
            replace(rule, dropped=dropped).assess_alternatives(played("0", "0", "4", "0"), cast, 0)
        )
        values = {(one.turn, one.alternative.text): one.parts["utility"] for one in found}
        assert values == pytest.approx(
            {(turn, said): gap for turn in (0, 1, 3) for said, gap in (("1", -0.2), ("3", 0.2))}
        )
