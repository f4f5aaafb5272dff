"""Reading the move in a turn of Deal or No Deal's free talk, by rules that are all [ours].

The game's score never rests on them. They serve LHRL-VGR's plans and ratings, in `dealornodeal_plans`.
"""

import functools
import re
from collections.abc import Iterator
from typing import Literal

from socialexp.dialogue.games.dealornodeal import ITEMS
from socialexp.dialogue.games.shares import Counts

_NUMBERS = {"no": 0, "a": 1, "one": 1, "two": 2, "both": 2, "couple": 2, "three": 3, "four": 4}
_COUNT = "|".join([r"\d", *_NUMBERS])
_CLAUSE_END = re.compile(r"[.!?;]|\bbut\b")
_NO_OFFER = re.compile(
    r"\b(?:worth\w*|values?|points?|useless|without|"
    r"(?:don'?t|do not|can'?t|cannot) (?:need|want|have|give))\b"
)
_REST_IS_YOURS = re.compile(r"\b(?:rest|everything else) (?:is|are|to|for) (?:all )?you(?:rs)?\b")
_WORDS = re.compile(
    rf"""\b(?: (?:for|to)\ (?P<after>me|you)(?!\ to\b)              # "the hats for you"
             | (?P<giving>give|offer)(?!\ me\b)
             | (?P<excepting>except)
             | (?P<person>i|id|ill|me|gimme|you|u)
             | (?P<each>(?:one|1)\ of\ each)
             | (?P<rest>rest|everything|remainder)
             | (?:(?P<count>{_COUNT})\ (?:of\ )?(?:the\ )?)?
               (?:basket)?(?P<item>{"|".join(ITEMS)})(?P<plural>s?)
        )\b""",
    re.VERBOSE,
)
_REFUSAL = re.compile(r"\b(?:no|nope|not|never|can'?t|cannot|won'?t|doesn'?t|sorry)\b")
_ASSENT = re.compile(
    r"\b(?:deal|ok|okay|yes|yep|yup|yeah|sure|fine|great|good|cool|agreed?|works|alright|perfect|can do)\b"
)

Answer = Literal["accept", "refuse", "talk"]


@functools.lru_cache(maxsize=8192)  # Every prefix of a dialogue reads its turns again.
def asked_share(pool: Counts, text: str) -> Counts | None:
    """Return the share that these words would leave their speaker, or None if they make no possible offer.

    An item that they do not name goes with "the rest", or else to the side that was given nothing by name.
    """
    named = {(item, mine): count for item, count, mine in _claims(pool, text.lower())}
    sides = {mine for item, mine in named if item in ITEMS}
    if not sides:
        return None
    keeps_rest = ("rest", True) in named or (sides == {False} and ("rest", False) not in named)
    share = []
    for item, there in zip(ITEMS, pool, strict=True):
        given = named.get((item, False), 0 if keeps_rest else there)
        share.append(named.get((item, True), there - given))
    return tuple(share) if all(0 <= own <= there for own, there in zip(share, pool, strict=True)) else None


def answer_in(text: str) -> Answer:
    """Return what words that make no offer do."""
    if _REFUSAL.search(text.lower()):
        return "refuse"
    return "accept" if _ASSENT.search(text.lower()) else "talk"


def _claims(pool: Counts, text: str) -> Iterator[tuple[str, int, bool]]:
    """Yield each item that the text names, or "rest", with its count and whether it is the speaker's."""
    for clause in _CLAUSE_END.split(_REST_IS_YOURS.sub(". you rest", text)):
        if _NO_OFFER.search(clause):
            continue
        # Things go to the person named last, unless "for me" or "for you" follows them.
        mine, things = True, list[tuple[str, int]]()
        for word in _WORDS.finditer(clause):
            if word["after"] and things:
                mine = word["after"] == "me"
            if word["item"] or word["each"] or word["rest"]:
                things += _things(pool, word)
                continue
            yield from ((*thing, mine) for thing in things)
            person = word["after"] or word["person"]
            mine, things = not mine if word["excepting"] else person not in (None, "you", "u"), []
        yield from ((*thing, mine) for thing in things)


def _things(pool: Counts, word: re.Match[str]) -> list[tuple[str, int]]:
    if word["each"]:
        return [(item, 1) for item in ITEMS]
    if word["rest"]:
        return [("rest", 0)]
    if count := word["count"]:
        return [(word["item"], int(_NUMBERS.get(count, count)))]
    return [(word["item"], pool[ITEMS.index(word["item"])] if word["plural"] else 1)]
