"""BigToM's derived rationales, and the rules that rate a trace against them. The template is made up."""

import asyncio

import pytest

from socialexp.errors import UserError
from socialexp.questions.reviewers import RuleReviewer
from socialexp.questions.sets.bigtom import BigToM
from socialexp.questions.traces import read_trace, write_trace

CELLS = (
    "Ada rows. Ada wants the oar. It is dry. Ada believes so. Rain soaks it.",
    *("Ada sees the rain.", "Ada does not see the rain.", "-", "-", "Is it dry to Ada?", "-", "What next?"),
    *("Ada believes it is wet.", "-", "She dries it.", "Ada believes it is dry.", "-", "She rows on."),
    *("A duck lands.", "Ada sees the duck.", "Ada misses the duck."),
)
RIGHT = (
    *("Ada does not see the rain.", "So this person does not know about the change."),
    *("Ada wants the oar.", "Ada believes it is dry."),
)
RULES = RuleReviewer(role="train_judge")


@pytest.fixture
def false_belief(tmp_path):
    (path := tmp_path / "bigtom.csv").write_text(";".join(CELLS))
    return lambda rationales=True: BigToM(path=path, split="all", rationales=rationales).load()[1]


def rated(rate, item, stages):
    return asyncio.run(rate(item, read_trace(write_trace(stages, "A"))))


def test_a_rationale_is_made_of_the_templates_sentences_only_if_asked_for(false_belief):
    assert false_belief().rationale == RIGHT and false_belief(rationales=False).rationale == ()
    with pytest.raises(UserError, match=r"source\.rationales=true"):
        RULES.check_items([false_belief(rationales=False)])


def test_one_wrong_word_loses_a_stage_its_support(false_belief):
    stages = ("Ada sees the rain.", RIGHT[1], "Ada wants it.", "Ada believes it is wet.")
    assert rated(RULES.support, false_belief(), stages) == pytest.approx([0, 1, 2 * 2 / (3 + 4), 0])
    assert rated(RULES.correct, false_belief(), stages) == [False, True, False, False]


def test_a_stage_that_drops_the_negation_is_wrong(false_belief):
    stages = ("Ada does see the rain.", "So this person does know about the change.", *RIGHT[2:])
    assert rated(RULES.support, false_belief(), stages) == [0, 0, 1, 1]
    stages = ("Ada doesn't see the rain.", "So this person doesn't know about the change.", *RIGHT[2:])
    assert min(rated(RULES.support, false_belief(), stages)) > 0.5


@pytest.mark.parametrize(
    ("stages", "structure"),
    [
        (RIGHT, 1),
        ((*RIGHT[:3], "Ada believes it is wet."), 1),
        ((*RIGHT[:3], "Ada may think anything."), 0.75),
        ((RIGHT[0], RIGHT[0], "Blue green red.", RIGHT[3]), 0.5),
        ((RIGHT[3], *RIGHT[1:]), 0),
    ],
)
def test_structure_asks_for_four_stages_and_not_for_the_right_answer(false_belief, stages, structure):
    assert rated(RULES.structure, false_belief(), stages) == structure
