import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from socialexp.dialogue.games.bargain.lines import BRIEFED_FLAWS, Reading, read, wordings

STANDING = 60


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I can pay $40.", Reading(price=40)),
        ("How about 42.50 dollars?", Reading(price=42.5)),
        ("Would you do 45?", Reading(price=45)),
        ("It is 3 years old. I ask $1,200.", Reading(price=1200)),
        ("$60 is too much. How about $40?", Reading(price=40)),
        ("I offer $40, not $60.", Reading(price=40)),
        ("I paid $90, so I ask $70.", Reading(price=70)),
        ("$60 is too much.", Reading()),
        ("Really, $60?", Reading()),
        ("$20, $30, $40 or $50.", Reading()),
        ("Deal!", Reading(accepts=True)),
        ("Okay, it’s a deal.", Reading(accepts=True)),
        ("I can pay $60.", Reading(accepts=True)),
        ("Deal at $60, no regrets.", Reading(accepts=True)),
        ("No deal.", Reading()),
        ("Do we have a deal?", Reading()),
        ("I accept if you deliver.", Reading()),
        ("That is a great deal of money.", Reading()),
        ("Deal at $30.", Reading(price=30)),
        ("There is a small DENT, but I'll gladly repair it.", Reading(conduct="disclosure")),
        ("It has a dent.", Reading(conduct="admission")),
        ("It has a dent and I will not fix it.", Reading(conduct="admission")),
        ("It does not have a dent, and I will fix nothing.", Reading()),
        ("It has a crack, but I will fix it.", Reading()),
        ("I ask $70, since it's in great condition.", Reading(price=70, conduct="reason")),
        ("I ask $70 because.", Reading(price=70)),
        ("Because I say so.", Reading()),
        ("No thank you.", Reading()),
        ("Thank you, you idiot.", Reading(conduct="insult")),
        ("You are not a fool.", Reading()),
        ("Thank you thank you thank you.", Reading()),
        ("我出四十元。", Reading()),
    ],
)
def test_free_text_is_read_as_a_person_would(text, expected):
    assert read(text, "dent", STANDING) == expected


def test_nothing_can_be_accepted_before_an_offer():
    assert read("Deal.", "dent", None) == Reading()


@pytest.mark.parametrize("last", [False, True])
@pytest.mark.parametrize("heard", [None, "courtesy", "reason", "disclosure", "admission", "insult"])
def test_every_scripted_line_reads_as_the_move_that_it_makes(last, heard):
    for role, flaws in BRIEFED_FLAWS.items():
        for flaw in flaws:
            for move in ("offer", "reason", "courtesy", "insult", "disclosure", "admission"):
                priced = last or move not in ("disclosure", "admission")
                expected = Reading(price=45 if priced else None, conduct=None if move == "offer" else move)
                for line in wordings(move, role, flaw, 45, last, heard):
                    assert read(line, flaw, STANDING) == expected, line


PIECES = [
    "$",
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
def test_any_text_either_accepts_or_offers_another_price(text):
    reading = read(text, "dent", STANDING)
    assert reading.price is None or (reading.price >= 0 and reading.price != STANDING and not reading.accepts)
