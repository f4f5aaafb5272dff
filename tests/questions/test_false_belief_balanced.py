import re
from collections import Counter, defaultdict

import pytest

from socialexp.questions.false_belief.balanced import BalancedFalseBelief
from tests.questions.test_false_belief import SHORTCUTS

ITEMS = BalancedFalseBelief(split="test").load()


def solve(story, question):
    """Where the thing was when the first of those asked about went out."""
    people = "|".join(re.findall(r"(?<= )[A-Z]\w+", question))
    seen = re.split(rf"(?:{people}) leaves", story)[0]
    return re.findall(r"(?:hide|moves) (?:it|the \w+) (?:in|to) the (\w+)", seen)[-1]


def test_answers_match_a_solver_that_reads_the_text():
    for item in ITEMS:
        assert solve(item.story, item.question) == item.options[item.answer]
        assert solve(item.distracted_story, item.question) == item.options[item.answer]
        assert item.options[item.answer] in item.rationale[-1]


def test_no_rule_that_ignores_who_is_asked_about_can_beat_chance():
    """Each story has each of its places as the answer once, under one order of belief."""
    answers = defaultdict(list)
    for item in ITEMS:
        answers[item.story_id, item.categories["order"]].append(item.options[item.answer])
    assert {(len(found), len(set(found))) for found in answers.values()} == {(3, 3)}
    assert set(Counter(item.answer for item in ITEMS).values()) == {360}


def first_leavers_place(item, story):
    return re.findall(r"(?:in|to) the (\w+)", story.split(" leaves")[0])[-1]


@pytest.mark.parametrize("rule", [*SHORTCUTS.values(), first_leavers_place])
def test_shortcuts_score_at_chance(rule):
    right = [rule(item, item.story) == item.options[item.answer] for item in ITEMS]
    assert sum(right) / len(right) == pytest.approx(1 / 3, abs=0.043)  # Three standard errors.


def test_the_splits_share_no_story():
    others = [item for split in ("train", "tuning") for item in BalancedFalseBelief(split=split).load()]
    assert {item.story for item in ITEMS}.isdisjoint(item.story for item in others)
