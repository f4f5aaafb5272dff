import asyncio
import json
import math
from dataclasses import replace

import pytest

from socialexp.errors import TooLong, UserError
from socialexp.methods.reward import Reward
from socialexp.methods.social_r1.content import StageSupport
from socialexp.methods.social_r1.objective import Curriculum, ReasoningObjective
from socialexp.methods.social_r1.policy import FourStage
from socialexp.methods.social_r1.rewards import (
    FormatReward,
    LengthReward,
    OutcomeReward,
    StructureReward,
)
from socialexp.models.local.model import LocalModel
from socialexp.models.messages import Reply
from socialexp.models.roles import Rules
from socialexp.pipeline.component import component
from socialexp.questions.false_belief.stories import FalseBelief
from socialexp.questions.false_belief.world import World
from socialexp.questions.item import Item
from socialexp.questions.traces import write_trace
from socialexp.training.examples import Examples
from socialexp.training.reward_model.settings import RewardModelSettings
from socialexp.training.reward_model.stage import PairwiseRewardModel
from socialexp.training.rl.objective import Step
from tests.fakes import FakeModel, OneByOne

STAGES = ("Ann saw box, bag.", "Ann missed the last move.", "Ann wants the key.", "Ann looks in the bag.")
ITEM = Item(
    id="1",
    story_id="1",
    story="Ann watches Sam hide the key in the box, then the bag. Ann leaves. Sam moves it to the jar.",
    question="Where will Ann look for the key?",
    options=("box", "bag", "jar"),
    answer=1,
    rationale=STAGES,
    world=vars(World("key", ["box", "bag", "jar"], {"Ann": ["box", "bag"]}, ["Ann"])),
)
HONEST = write_trace(STAGES, "bag")


class NoExamples(Examples):
    def load(self):
        return []


@component
class Gullible(PairwiseRewardModel):
    """Gives any stage a sigmoid of 3/4, so no trick below loses by this model's doing."""

    async def score(self, messages, replies):
        if any("endless" in text for text in replies):
            raise TooLong("too long")
        return [math.log(3)] * len(replies)


def objective(**changes):
    model = Gullible(
        model=LocalModel(name="none"), examples=NoExamples(), settings=RewardModelSettings(), seed=0
    )
    rewards = {
        "format": FormatReward(),
        "outcome": OutcomeReward(),
        "structure": StructureReward(judge=Rules()),
        "content": StageSupport(model=model),
        "length": LengthReward(low=20, high=60),
    }
    return ReasoningObjective(
        questions=FalseBelief(split="train", size=2),
        policy=FourStage(),
        rewards={name: reward for name, reward in (rewards | changes).items() if reward},
        curriculum=Curriculum(),
        group_size=3,
        temperature=0.9,
    )


def reply(text, **fields):
    return replace(Reply(text, completion_tokens=len(text.split())), **fields)


def total(sample, tau=1.0, **changes):
    rewards = objective(**changes)
    return rewards.totals(asyncio.run(rewards.scores(ITEM, [sample])), tau)[0]


def test_totals_worked_by_hand():
    assert total(reply(HONEST)) == pytest.approx(1 + 1 + 0.75)
    assert total(reply(HONEST), tau=0.2) == pytest.approx(1 + 0.2 * 1.75)
    assert total(reply(write_trace(STAGES, "A")), tau=0.5) == pytest.approx(0.5 * 1.75)
    # Three stages of four, and twice the window's upper end: exp(-(ln 2 / 0.5)^2) = 0.14634.
    three = reply(HONEST.replace("Goal: Ann wants the key.\n", ""), completion_tokens=120)
    weights = {"outcome": OutcomeReward(weight=2), "structure": StructureReward(judge=Rules(), weight=4)}
    assert total(three, 0.5, **weights) == pytest.approx(0.14634 * (2 + 0.5 * (3 + 0.5625)), rel=1e-4)


def test_repetition_worked_by_hand():
    length = LengthReward(low=1, high=9, ngram=2)
    assert asyncio.run(length.score(ITEM, reply("a b a B c"))) == 3 / 4
    assert asyncio.run(length.score(ITEM, reply("你好你好你"))) == 2 / 4


def test_the_curriculum_runs_from_the_first_step_to_the_last():
    assert [Curriculum().tau(Step(index, 5, 0)) for index in range(5)] == [0, 0.25, 0.5, 0.75, 1]
    assert [Curriculum(start=0.5, ramp=0.5).tau(Step(index, 5, 0)) for index in range(4)] == [0.5, 0.75, 1, 1]
    assert Curriculum().tau(Step(0, 1, 0)) == 1


TRICKS = {
    "empty headings": (reply(write_trace([""] * 4, "bag"), completion_tokens=30), 1),
    "one filler under each heading": (reply(write_trace(["Ann has thoughts"] * 4, "bag")), 2),
    "answer tag first": (reply("<answer>bag</answer>" + HONEST.partition("<answer>")[0]), 0),
    "answer before the stages": (reply(HONEST.replace("<think>", "<think>The answer is B.")), 1.75),
    "answer in the first stage": (reply(HONEST.replace("Cues:", "Cues: Ann will look in the bag.")), 1.75),
    "stages out of order": (
        reply(HONEST.replace("Cues", "X").replace("Goal", "Cues").replace("X", "Goal")),
        1.75,
    ),
    "no conclusion": (reply(write_trace([*STAGES[:3], "Ann looks for the key."], "bag")), 2.5),
    "two answer tags": (reply(write_trace(STAGES, "box</answer><answer>bag")), 0),
    "an answer after the answer": (reply(HONEST + " or box"), 0),
    "padding": (reply(HONEST.replace("wants the key.", "wants the key. " * 6)), 2),
    "cut off": (reply(HONEST[:-12], cut_off=True), 0),
    "cut off just before its end": (reply(HONEST, cut_off=True), 0),
    "no reasoning": (reply("<think></think><answer>bag</answer>"), 0),
}


@pytest.mark.parametrize("trick", TRICKS)
def test_cheap_tricks_lose_to_an_honest_trace_with_the_same_answer(trick):
    sample, at_most = TRICKS[trick]
    assert total(sample) <= at_most + 1e-9 < total(reply(HONEST))
    assert total(sample, tau=0.05) < total(reply(HONEST), tau=0.05)


@pytest.mark.parametrize(
    "answer", ["B or A", "B, A", "B A", "bag, box", "bag or box", "B. box", "bag\nC", "D", ""]
)
def test_a_hedge_is_no_answer(answer):
    assert total(reply(write_trace(STAGES, answer))) == 0


@pytest.mark.parametrize("answer", ["B", "b", " (B) ", "B. bag", "**B**", "Bag."])
def test_one_answer_may_be_decorated(answer):
    text = write_trace(STAGES, answer).replace("think>", "Think>").replace("answer>", "ANSWER>")
    assert total(reply(text)) == pytest.approx(2.75)


def test_prose_before_the_answer_is_a_setting():
    summed_up = reply(HONEST.replace("</think>", "</think> So, then:"))
    assert total(summed_up) > 0
    assert total(summed_up, format=FormatReward(allow_prose=False)) == 0


class Scripted:
    def __init__(self, *texts):
        self.texts = texts

    async def sample(self, request, count):
        self.request = request
        assert count == len(self.texts)
        return [reply(text) for text in self.texts]


def test_a_malformed_reply_costs_no_judge_call_and_a_failed_one_is_left_out():
    def rate(request):
        return "No." if "baffling" in request.messages[0]["content"] else json.dumps({"structure": 2})

    judge = FakeModel(respond=rate, attempts=1)
    sampler = Scripted(HONEST, HONEST + "!", HONEST.replace("key", "baffling key"))
    result = asyncio.run(
        objective(structure=StructureReward(judge=judge)).experience(ITEM, sampler, Step(1, 2, 7))
    )

    assert len(judge.requests) == 2
    assert result.groups[0].advantages == [
        pytest.approx(0.707, abs=1e-3),
        pytest.approx(-0.707, abs=1e-3),
        None,
    ]
    assert (result.groups[0].temperature, sampler.request.temperature) == (0.9, 0.9)
    assert result.metrics == {
        "reward/format": [1, 0, 1],
        "reward/outcome": [1, 1],
        "reward/structure": [0.5],
        "reward/content": pytest.approx([0.75, 0.75]),
        "reward/length": [1, 1],
        "reward": pytest.approx([2.25, 0]),
        "reward/total": pytest.approx([2.25, 0]),
        "failed": [0, 0, 1],
        "tau": [1],
    }


def test_a_reply_goes_to_the_judge_as_soon_as_it_ends():
    judge = FakeModel(respond=lambda _: json.dumps({"structure": 2}))
    judged = objective(structure=StructureReward(judge=judge))
    whole = Scripted(HONEST, HONEST + "!", HONEST.replace("wants", "might want"))
    sampler = OneByOne(whole, lambda: len(judge.requests))
    early, late = (asyncio.run(judged.experience(ITEM, each, Step(1, 2, 7))) for each in (sampler, whole))
    assert sampler.counts == [1, 1, 2]
    assert early == late


def test_one_reply_too_long_for_the_content_model_alone_scores_nothing():
    replies = [reply(HONEST), reply(HONEST.replace("key", "endless key"))]
    scores = asyncio.run(objective().rewards["content"].score_group(ITEM, replies))
    assert scores == [pytest.approx(0.75), 0]


def test_a_letter_is_judged_in_the_order_that_the_model_saw():
    letters = set()
    for seed in range(8):
        sampler = Scripted(*(write_trace(STAGES, letter) for letter in "ABC"))
        outcomes = asyncio.run(objective().experience(ITEM, sampler, Step(0, 2, seed))).metrics[
            "reward/outcome"
        ]
        letters.add(letter := "ABC"[outcomes.index(1)])
        assert f"{letter}. bag" in sampler.request.messages[-1]["content"]
    assert len(letters) > 1


def test_a_score_that_is_no_number_is_named():
    class Broken(Reward):
        async def score(self, item, reply):
            return math.nan

    with pytest.raises(UserError, match=r"method\.rewards\.mine gave"):
        total(reply(HONEST), mine=Broken())


@pytest.mark.parametrize(("term", "expected"), [(None, 1 + 0.5 * 3), ("outcome", 1 + 3), ("factor", 3)])
def test_any_reward_enters_by_its_term(term, expected):
    class Three(Reward):
        async def score(self, item, reply):
            return 3

    assert total(reply(HONEST), 0.5, structure=None, content=None, mine=Three(term=term)) == expected


def test_rewards_that_could_teach_nothing_are_refused():
    with pytest.raises(UserError, match="no outcome or process term"):
        objective(outcome=None, structure=None, content=None).check()
    with pytest.raises(UserError, match="above its high"):
        LengthReward(low=9, high=3).check()


@pytest.mark.parametrize("off", [{}, {"format": None}, {"format": None, "length": None}])
def test_cut_off_reasoning_ranks_last_whatever_the_rewards(off):
    class Fine(Reward):
        async def score(self, item, reply):
            return -9

    wrong = reply(write_trace(STAGES, "jar"))
    cut = [replace(reply(text), cut_off=True) for text in (HONEST, HONEST.partition("</think>")[0])]
    for rewards, lowest in ((objective(**off), 0), (objective(**off, mine=Fine()), None)):
        honest, mistaken, *others = rewards.totals(
            asyncio.run(rewards.scores(ITEM, [reply(HONEST), wrong, *cut])), 1
        )
        assert honest > mistaken and others == [mistaken if lowest is None else lowest] * 2
