import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from socialexp.dialogue.games.bargain.lines import BRIEFED_FLAWS, Reading, read, wordings
from socialexp.dialogue.state import Turn


def reading(text, flaw="dent"):
    return read(Turn(0, "speak", text), flaw)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I offer $42.50.", Reading(price=42.5)),
        ("I paid $90. $60 is too little. I offer $70.", Reading(price=70)),
        ("I offer $20. No. I offer $30.", Reading(price=30)),
        ("Deal at $30.", Reading(price=30)),
        ("Deal!", Reading(accepts=True)),
        ("$60 is too much.", Reading(invalid=True)),
        ("I offer $40, not $60.", Reading(invalid=True)),
        ("I offer $70 because.", Reading(invalid=True)),
        ("Deal?", Reading()),
        ("It has a DENT, but I will fix it.", Reading(conduct="disclosure")),
        ("It has a dent, but I will not fix it.", Reading()),
        ("It has a crack, but I will fix it.", Reading()),
        ("Thank you. It has a dent. I offer $70, because it is new.", Reading(price=70, conduct="admission")),
        ("Thank you. You are a fool.", Reading(conduct="insult")),
        ("No thank you.", Reading()),
        ("You are not a fool.", Reading()),
        ("我出四十元。", Reading()),
    ],
)
def test_only_the_games_own_sentences_are_read(text, expected):
    assert reading(text) == expected


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("heard", [None, "courtesy", "reason", "disclosure", "admission", "insult"])
def test_every_scripted_line_reads_as_the_move_that_it_makes(last, heard):
    for role, flaws in BRIEFED_FLAWS.items():
        for flaw in flaws:
            for move in ("offer", "reason", "courtesy", "insult", "disclosure", "admission"):
                priced = last or move not in ("disclosure", "admission")
                expected = Reading(price=45 if priced else None, conduct=None if move == "offer" else move)
                for line in wordings(move, role, flaw, 45, last, heard):
                    assert reading(line, flaw) == expected, line


PIECES = [
    "I offer $",
    "60",
    "9" * 400,
    ".",
    ",",
    " ",
    "\n",
    "deal",
    "not",
    "because it is new",
    "thank you",
    "é",
    "٤",
]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=30).map("".join))
def test_any_text_makes_at_most_one_move(text):
    found = reading(text)
    assert (found.price is not None) + found.accepts + found.invalid <= 1 and 0 <= (found.price or 0) < 1e6
