import json
from dataclasses import replace

import pytest

from socialexp.errors import UserError
from socialexp.io.files import load_jsonl
from socialexp.methods.social_r1.policy import FourStage
from socialexp.methods.social_r1.preferences import Rankings, StagePreferences, Traces
from socialexp.methods.social_r1.references import MixedAnswers, References, WorkedAnswers
from socialexp.models.local.model import LocalModel
from socialexp.models.messages import Reply
from socialexp.models.roles import Rules
from socialexp.pipeline import store
from socialexp.pipeline.component import component
from socialexp.questions.answers import read_answer
from socialexp.questions.false_belief.claims import support
from socialexp.questions.false_belief.rationales import guessed
from socialexp.questions.false_belief.stories import FalseBelief
from socialexp.questions.false_belief.world import World
from socialexp.questions.item import Item, QuestionSet
from socialexp.questions.reviewers import reviewer_for
from socialexp.questions.traces import STAGES, read_trace, write_trace
from tests.fakes import FakeModel

QUESTIONS = FalseBelief(split="train", size=6)
ITEMS = QUESTIONS.load()


@component
class Unexplained(QuestionSet):
    def load(self):
        return [
            Item(name, name, f"{name} hid a cake.", "Who knows?", ("all", "one"), 1) for name in ("Mo", "Ida")
        ]


def test_the_teacher_needs_no_format_and_a_failure_drops_only_its_question():
    replies = iter(
        [
            "<think>hm</think>**Cues:** Mo was\nalone.",
            Reply("Nobody saw. And then the", cut_off=True),
            "Cues: Mo was alone.\nGoal: Keep it.",
            "Only Mo. <answer>one</answer>",
        ]
    )
    teacher = FakeModel(
        role="teacher",
        respond=lambda request: next(replies) if "Mo hid" in request.messages[0]["content"] else " ",
    )
    stage = References(questions=Unexplained(), teacher=teacher, max_tokens=30)
    store.build([stage])

    (item,) = stage.load()
    assert item.rationale == ("Mo was alone.", "Nobody saw.", "Keep it.", "Only Mo. one")
    figures = store.record(stage)["figures"]
    assert "1 of 5 requests to teacher failed" in figures.pop("notes")[0]
    assert figures == {"questions": 2, "by_teacher": 1, "failed": 1}
    last = [request.messages[0]["content"] for request in teacher.requests if "Mo hid" in str(request)][-1]
    assert "The right answer: one" in last
    assert "Interpretation: Nobody saw." in last


def test_data_with_rationales_costs_no_teacher_and_data_without_needs_one():
    teacher = FakeModel()
    stage = References(questions=QUESTIONS, teacher=teacher, max_tokens=30)
    store.build([stage])
    assert (stage.load(), teacher.requests) == (ITEMS, [])
    with pytest.raises(UserError, match="teacher=rules cannot write"):
        store.check([References(questions=Unexplained(), teacher=Rules(), max_tokens=30)])


@pytest.mark.parametrize("answer_with", ["letter", "text"])
def test_a_worked_answer_is_right_for_the_prompt_that_it_follows(answer_with):
    references = References(questions=QUESTIONS, teacher=Rules(), max_tokens=30)
    store.build([references])
    examples = WorkedAnswers(references=references, policy=FourStage(), answer_with=answer_with).load()
    for item, example in zip(ITEMS, examples, strict=True):
        shown = [line[3:] for line in example.messages[-1]["content"].splitlines()[-3:]]
        assert shown[read_answer(example.reply, shown)] == item.options[item.answer]
        assert read_trace(example.reply).stages == item.rationale


def test_guesses_are_cloned_only_where_rules_can_write_them():
    references = References(questions=QUESTIONS, teacher=Rules(), max_tokens=30)
    store.build([references])
    examples = WorkedAnswers(references=references, policy=FourStage(), answer_with="text", guess=True)
    answers = [read_answer(one.reply, item.options) for one, item in zip(examples.load(), ITEMS, strict=True)]
    assert answers == [guessed(item).answer for item in ITEMS] != [item.answer for item in ITEMS]
    with pytest.raises(UserError, match="needs data=false_belief"):
        replace(examples, references=replace(references, questions=Unexplained())).check()


def test_a_share_of_the_cloned_traces_answer_where_the_thing_really_is():
    questions = FalseBelief(split="train", size=180)
    references = References(questions=questions, teacher=Rules(), max_tokens=30)
    store.build([references])
    examples = MixedAnswers(references=references, policy=FourStage(), answer_with="text", careless=0.6)
    slips = []
    for example, item in zip(examples.load(), questions.load(), strict=True):
        answer, real = item.options[read_answer(example.reply, item.options)], item.world["places"][-1]
        assert answer in (item.options[item.answer], real)
        slips += [answer == real] * (item.categories["belief"] == "false")
    assert sum(slips) / len(slips) == pytest.approx(0.6, abs=0.1)


@component
class Careless(LocalModel):
    """Writes the reference, but half the time with another place in its last stage."""

    def identity(self):
        return "careless"

    def contents(self):
        return None

    async def generate(self, request):
        item = next(item for item in ITEMS if item.story in request.messages[-1]["content"])
        place = item.options[item.answer - request.seed % 2]
        response = item.rationale[-1].replace(item.options[item.answer], place)
        return Reply(write_trace([*item.rationale[:-1], response], place))


def preferences(reviewer, foreign):
    traces = Traces(
        model=Careless(name="none"), policy=FourStage(), questions=QUESTIONS, samples=8, temperature=1, seed=0
    )
    references = References(questions=QUESTIONS, teacher=Rules(), max_tokens=30)
    rankings = Rankings(traces=traces, references=references, reviewer=reviewer_for(reviewer))
    store.build([rankings])
    return StagePreferences(
        rankings=rankings, margin=0.25, pairs_per_stage=2, foreign_references=foreign, seed=0
    )


def test_pairs_prefer_the_reference_where_a_trace_went_wrong_and_nowhere_else():
    pairs = preferences(Rules(), foreign=False).load()
    assert [(pair.group, pair.chosen) for pair in pairs] == [
        (item.story_id, f"Response: {item.rationale[-1]}") for item in ITEMS
    ]
    for item, pair in zip(ITEMS, pairs, strict=True):
        assert pair.rejected.endswith(f" {item.options[item.answer - 1]}.")
        assert item.story in pair.messages[0]["content"]


def test_foreign_references_give_pairs_for_stages_that_no_trace_got_wrong():
    pairs = preferences(Rules(), foreign=True).load()
    assert {pair.chosen.partition(":")[0].lower() for pair in pairs} == set(STAGES)
    for pair in pairs:
        world = World.of(next(item for item in ITEMS if item.story_id == pair.group))
        assert support(pair.rejected, pair.chosen, world) < 1


def test_a_failed_ranking_is_counted_and_makes_no_pair():
    def rate(request):
        return (
            "?" if ITEMS[0].story in request.messages[0]["content"] else json.dumps(dict.fromkeys(STAGES, 1))
        )

    examples = preferences(FakeModel(role="train_judge", respond=rate), foreign=False)
    figures = store.record(examples.rankings)["figures"]
    assert "8 of 48 requests to train_judge failed" in figures.pop("notes")[0]
    assert figures == {"traces": 48, "failed": 8}
    assert {pair.group for pair in examples.load()} == {item.story_id for item in ITEMS[1:]}
    rows = load_jsonl(examples.rankings.folder / "rankings.jsonl")
    assert all((row["scores"] == []) == (row["id"] == ITEMS[0].id) for row in rows)


def test_nothing_to_prefer_is_an_error():
    examples = preferences(
        FakeModel(respond=lambda request: json.dumps(dict.fromkeys(STAGES, 4))), foreign=False
    )
    with pytest.raises(UserError, match="nothing to learn"):
        examples.load()
