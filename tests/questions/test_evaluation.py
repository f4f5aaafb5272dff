"""Scoring rules, counts and the suite, worked by hand on scripted replies."""

import itertools
import re
from collections import Counter

import pytest

from socialexp.dialogue.policy import DirectPolicy
from socialexp.errors import Failure, TooLong, UserError
from socialexp.evaluation.benchmark import Policy
from socialexp.evaluation.questions import QuestionBenchmark
from socialexp.evaluation.questions_suite import Suite
from socialexp.io.files import load_jsonl
from socialexp.models.messages import Reply
from socialexp.pipeline import store
from socialexp.pipeline.component import component
from socialexp.questions.asking import Voting
from socialexp.questions.item import Item, QuestionSet
from socialexp.questions.policy import DirectAnswer
from socialexp.questions.sets.tactfultom import TactfulToM
from tests.fakes import FakeModel

POLICY = Policy(name="direct", dialogue=DirectPolicy(), questions=DirectAnswer())
OPTIONS = ("wrong", "right", "worse", "worst")


@component
class Listed(QuestionSet):
    """Each question's text is the reply that it gets, or a way of failing."""

    items: tuple[Item, ...]

    def load(self):
        return list(self.items)


def benchmark(*replies, name="set", stories=None, part_of=None, **settings):
    items = [
        Item(
            id=str(n),
            story_id=str(stories[n] if stories else n),
            story=f"{name} {n}",
            question=reply,
            options=OPTIONS,
            answer=1,
            categories={"kind": "odd" if n % 2 else "even"},
            part_of=part_of and part_of[n],
        )
        for n, reply in enumerate(replies)
    ]
    return QuestionBenchmark(name=name, source=Listed(items=tuple(items)), **settings)


def echo(request):
    reply = re.search(r"Question: (.*)", request.messages[-1]["content"])[1]
    if reply == "fail":
        raise Failure("no reply")
    if reply == "long":
        raise TooLong("the prompt does not fit")
    return {
        "cut": Reply("<think>B", cut_off=True),
        "cut late": Reply("Answer: B. Wait, the", cut_off=True),
        "empty": Reply("", problem="the reply is empty"),
    }.get(reply, reply)


def evaluate(benchmark, model=None, seed=0):
    stage = benchmark.evaluation(model or FakeModel(respond=echo), POLICY, seed)
    store.build([stage])
    return store.record(stage)["figures"], load_jsonl(stage.folder / "answers.jsonl")


def test_unreadable_replies_are_wrong_and_reported_and_failures_are_not_scored():
    figures, rows = evaluate(benchmark("B", "A", "B", "Hmm.", "fail", "cut"))
    assert figures["counts"] == {"planned": 6, "scored": 5, "failed": 1, "unparsed": 2}
    assert figures["metrics"]["accuracy"]["mean"] == figures["metrics"]["unparsed"]["mean"] == 2 / 5
    kinds = {kind: found["accuracy"] for kind, found in figures["breakdowns"]["kind"].items()}
    assert {kind: (found["mean"], found["n"]) for kind, found in kinds.items()} == {
        "even": (1, 2),
        "odd": (0, 3),
    }
    assert (rows[4]["metrics"], rows[4]["error"]) == ({}, "no reply")
    assert "token limit" in figures["notes"][0]


@pytest.mark.parametrize("failing", ["empty", "long", "cut", "cut late", "Hmm."])
def test_failing_on_the_hard_questions_scores_as_answering_them_wrongly(failing):
    figures, _ = evaluate(benchmark(*"BB", *[failing] * 3))
    assert figures["counts"] == {"planned": 5, "scored": 5, "failed": 0, "unparsed": 3}
    assert figures["metrics"]["accuracy"]["mean"] == 2 / 5


@pytest.mark.parametrize("scoring", ["majority", "mean"])
def test_an_unreadable_vote_never_scores_better_than_any_other(scoring):
    (item,), voting = benchmark("B").source.load(), Voting(votes=5, scoring=scoring)
    for choices in itertools.product([0, 1, 2, None], repeat=5):
        for lost in range(5):
            assert voting.score(item, [*choices[:lost], None, *choices[lost + 1 :]]) <= voting.score(
                item, choices
            )


def test_no_reply_at_all_is_an_error():
    with pytest.raises(UserError, match="No question of set got a reply"):
        evaluate(benchmark("fail", "fail"))


def test_a_question_in_two_parts_needs_both():
    figures, rows = evaluate(benchmark(*"BBBAAB", "B", "fail", part_of="wwxxyyzz"))
    assert [row["metrics"].get("accuracy") for row in rows] == [1, 0, 0, None]
    assert figures["counts"] == {"planned": 4, "scored": 3, "failed": 1, "unparsed": 0}


def test_intervals_widen_when_a_storys_questions_go_together():
    replies = ["B"] * 20 + ["A"] * 20
    apart = evaluate(benchmark(*replies))[0]["metrics"]["accuracy"]
    together = evaluate(benchmark(*replies, stories=[n // 10 for n in range(40)]))[0]["metrics"]["accuracy"]
    assert (apart["clusters"], together["clusters"]) == (40, 4)
    assert together["low"] < 0.15 < 0.3 < apart["low"]


@pytest.mark.parametrize(
    ("choices", "majority", "mean"),
    [
        ([0, 1, 1, 1, 2], 1, 0.6),
        ([0, 2, 3, 1, 1], 1, 0.4),
        ([0, 0, 1, 1, 2], 0, 0.4),
        ([1, 1, None, None, None], 0, 0.4),
        ([1, 1, None, 0, 0], 0, 0.4),
        ([1, 1, None, 0, 2], 1, 0.4),
    ],
)
def test_votes_worked_by_hand(choices, majority, mean):
    (item,) = benchmark("B").source.load()
    assert Voting(votes=5).score(item, choices) == majority
    assert Voting(votes=5, scoring="mean").score(item, choices) == mean


def test_shuffled_askings_are_mapped_back_to_the_items_own_options():
    def by_letter(request):
        return re.search(r"^(\w)\. right", request.messages[-1]["content"], re.MULTILINE)[1]

    figures, rows = evaluate(benchmark(*"?" * 12, votes=5), FakeModel(respond=by_letter))
    askings = [asking for row in rows for asking in row["parts"][0]["askings"]]
    assert figures["metrics"]["accuracy"]["mean"] == 1
    assert Counter(asking["choice"] for asking in askings) == {1: 60}
    assert {asking["reply"] for asking in askings} == set("ABCD")


def test_a_fixed_letter_scores_exactly_chance_over_all_rotations():
    _, rows = evaluate(benchmark("A", "B", "D", votes=4, scoring="mean"))
    assert [row["metrics"]["accuracy"] for row in rows] == [0.25] * 3


def test_a_limit_takes_the_same_questions_for_every_seed_and_a_larger_one_adds_to_them():
    def taken(limit, seed):
        figures, rows = evaluate(benchmark(*"B" * 30, limit=limit), seed=seed)
        return {row["id"] for row in rows}, figures["protocol"]

    assert taken(5, seed=0) == taken(5, seed=1)
    assert set("01234") != taken(5, seed=0)[0] < taken(9, seed=0)[0]
    assert taken(5, seed=0)[1] != taken(9, seed=0)[1]


def test_the_suite_weighs_sets_equally_whatever_their_size():
    sets = {"small": benchmark("B", "B", name="small"), "large": benchmark(*"BAAABAAA", "fail", name="large")}
    figures, rows = evaluate(Suite(name="suite", sets=sets))
    means = {name: found["mean"] for name, found in figures["metrics"].items()}
    assert means == pytest.approx({"small": 1, "large": 0.25, "mean": 0.625, "unparsed": 0})
    assert figures["counts"] == {"planned": 11, "scored": 10, "failed": 1, "unparsed": 0}
    assert (figures["headline"], figures["missing"], len({row["id"] for row in rows})) == ("mean", [], 11)


def test_the_suite_names_what_is_missing_and_renames_its_mean(monkeypatch, tmp_path):
    monkeypatch.setenv("SOCIALEXP_DATA", str(tmp_path))
    absent = QuestionBenchmark(name="tactfultom", source=TactfulToM())
    figures, _ = evaluate(
        Suite(name="suite", sets={"a": benchmark("B", "A"), "tactfultom": absent, "b": None})
    )
    assert (figures["headline"], sorted(figures["missing"])) == ("mean_of_1", ["b", "tactfultom"])
    assert "mean" not in figures["metrics"]
    assert Suite(name="suite", sets={"a": benchmark("B"), "b": None}).scales() == {
        "a": (0, 1),
        "mean_of_1": (0, 1),
    }
    assert "benchmark.sets.tactfultom.path" in " ".join(figures["notes"])

    with pytest.raises(UserError, match="No set of suite is available"):
        evaluate(Suite(name="suite", sets={"tactfultom": absent}))
    misplaced = QuestionBenchmark(name="tactfultom", source=TactfulToM(path=tmp_path))
    with pytest.raises(UserError, match="should be a folder that holds"):
        evaluate(Suite(name="suite", sets={"a": benchmark("B"), "tactfultom": misplaced}))
