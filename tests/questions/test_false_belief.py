import re
from collections import Counter

import pytest

from socialexp.questions.false_belief.claims import claims, support
from socialexp.questions.false_belief.rationales import guessed
from socialexp.questions.false_belief.stories import FalseBelief
from socialexp.questions.false_belief.world import World

ITEMS = FalseBelief(split="test").load()


def solve(story, question):
    """Replay the text, keeping what each person believes and what each takes the others to believe."""
    present, beliefs = set(), {}
    for sentence in story.rstrip(".").split(". "):
        if found := re.fullmatch(r"(\w+) and (\w+) watch (\w+) hide the \w+ in the \w+", sentence):
            present = set(found.groups())
        if found := re.fullmatch(r"(\w+) leaves", sentence):
            present.remove(found[1])
        elif found := re.fullmatch(r"(\w+) returns", sentence):
            assert found[1] not in present
            present.add(found[1])
        elif found := re.search(r"(?:hide|moves) (?:it|the \w+) (?:in|to) the (\w+)$", sentence):
            beliefs |= {(one, other): found[1] for one in present for other in present}
    people = re.findall(r"(?<= )[A-Z]\w+", question)
    return beliefs[people[0], people[-1]]


def test_answers_match_a_solver_that_reads_the_text():
    for item in ITEMS:
        assert solve(item.story, item.question) == item.options[item.answer]
        assert solve(item.distracted_story, item.question) == item.options[item.answer]


def overlap(item, story):
    return max(item.options, key=re.findall(r"\w+", f"{story} {item.question}").count)


SHORTCUTS = {
    "word overlap": overlap,
    "first mention": lambda item, story: min(item.options, key=lambda option: story.find(f" {option}")),
    "last mention": lambda item, story: max(item.options, key=lambda option: story.rfind(f" {option}")),
    "alphabet": lambda item, story: min(item.options),
    **{f"position {n}": lambda item, story, n=n: item.options[n] for n in range(3)},
}


@pytest.mark.parametrize("name", SHORTCUTS)
@pytest.mark.parametrize("field", ["story", "distracted_story"])
def test_shortcuts_score_at_chance(name, field):
    right = [SHORTCUTS[name](item, getattr(item, field)) == item.options[item.answer] for item in ITEMS]
    assert sum(right) / len(right) == pytest.approx(1 / 3, abs=0.043)  # Three standard errors.


def test_both_orders_come_with_true_belief_controls():
    kinds = Counter((item.categories["order"], item.categories["belief"]) for item in ITEMS)
    assert kinds == {
        ("first", "false"): 360,
        ("first", "true"): 180,
        ("second", "false"): 360,
        ("second", "true"): 180,
    }
    for item in ITEMS:
        really = re.findall(r"to the (\w+)", item.story)[-1]
        assert (item.categories["belief"] == "true") == (item.options[item.answer] == really)
        assert (item.categories["order"] == "second") == ("think" in item.question)


def test_second_order_is_not_first_order_in_disguise():
    second = [item for item in ITEMS if item.categories["order"] == "second"]
    for person in (0, 1):
        alone = [solve(item.story, f"Will {item.world['asked'][person]} look?") for item in second]
        right = sum(place == item.options[item.answer] for place, item in zip(alone, second, strict=True))
        assert right / len(second) < 0.85


def test_splits_share_no_story_and_a_larger_size_only_adds():
    train, tuning = (FalseBelief(split=split, size=500).load() for split in ("train", "tuning"))
    stories = [item.story for item in [*train, *tuning, *ITEMS]]
    assert len(set(stories)) == len(stories)
    assert FalseBelief(split="test", size=20).load() == ITEMS[:20]


def test_the_test_split_is_pinned():
    assert (ITEMS[1].story, ITEMS[1].question, ITEMS[1].options) == (
        "Paul and Alice watch Sarah hide the book in the pot. Alice leaves. Paul leaves. "
        "Sarah moves it to the case. Sarah moves it to the chest.",
        "Where does Alice think Paul will look for the book?",
        ("pot", "case", "chest"),
    )


def test_distractors_are_optional_and_change_nothing_else():
    (plain,) = FalseBelief(split="test", size=1, distractors=0).load()
    (asked,) = FalseBelief(split="test", size=1, distracted=True).load()
    assert (plain.story, plain.options, plain.distracted_story) == (ITEMS[0].story, ITEMS[0].options, None)
    assert asked.story == ITEMS[0].distracted_story
    assert asked.story.count(".") == plain.story.count(".") + 2


def test_every_stage_of_a_rationale_makes_claims_and_all_are_true():
    for item in ITEMS:
        world = World.of(item)
        for text in item.rationale:
            assert claims(text, world)
            assert all(claim.holds(world) for claim in claims(text, world))
        assert item.rationale[-1].endswith(f" {solve(item.story, item.question)}.")


def test_a_guess_keeps_the_form_follows_from_its_cues_and_is_right_by_chance():
    guesses = [guessed(item) for item in ITEMS]
    right = sum(guess.answer == item.answer for guess, item in zip(guesses, ITEMS, strict=True))
    assert right / len(ITEMS) == pytest.approx(1 / 3, abs=0.043)
    for guess in guesses:
        cues, interpretation, _, response = guess.rationale
        assert cues.removeprefix("It is") in guess.story
        last_places = {re.findall(r"the (\w+)\.", text)[-1] for text in (cues, interpretation, response)}
        assert last_places == {guess.options[guess.answer]}


WORLD = World("key", ["box", "bag", "jar"], {"Ann": ["box", "bag"], "Bob": ["box"]}, ["Ann"], leavers=["Ann"])


@pytest.mark.parametrize(
    ("text", "reference", "expected"),
    [
        ("Ann sees the box and then the bag, but she is out later.", "Ann saw box, bag.", 1),
        ("Ann saw box.", "Ann saw box, bag.", 1 / 2),
        ("Ann saw box, bag, jar.", "Ann saw box, bag.", 2 / 3),
        ("Ann saw box, bag. Bob saw box.", "Ann saw box, bag.", 1),
        ("Ann and Kim saw box, bag.", "Ann saw box, bag.", 1 / 2),
        ("Ann did not see it go into the jar.", "Ann missed the last move.", 1),
        ("Ann saw the last move.", "Ann missed the last move.", 0),
        ("Ann missed the last move. Ann saw the last move.", "Ann missed the last move.", 1 / 2),
        ("It was in the box. Ann left.", "It is in the box. Bob moves it to the bag. Ann leaves.", 2 / 3),
        ("It is in the box. It is in the tin. Bob leaves.", "It is in the box.", 1 / 3),
        ("Bob and Ann last saw it in the box.", "Ann and Bob last saw it in the box.", 1),
        ("Ann last saw it in the box.", "Ann last saw it in the bag.", 0),
        ("Ann wants the coin.", "Ann wants the key.", 0),
        ("Ann looks in the box, bag or jar.", "Ann looks in the bag.", 1 / 3),
        ("Ann will not look in the bag.", "Ann looks in the bag.", 0),
        ("Bob thinks Ann looks in the box.", "Ann thinks Bob looks in the box.", 0),
        ("bag bag bag", "Ann looks in the bag.", 0),
    ],
)
def test_support_worked_by_hand(text, reference, expected):
    assert support(text, reference, WORLD) == pytest.approx(expected)
