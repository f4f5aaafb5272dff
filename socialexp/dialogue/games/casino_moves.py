"""Writing and parsing CaSiNo's four moves, and working out the outcome of a sequence of turns."""

import functools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from socialexp.dialogue.games.casino_files import ITEMS, POOL
from socialexp.dialogue.games.shares import Counts, rest
from socialexp.dialogue.state import Turn

# A move needs its brackets or the corpus's own hyphenated name, since people also say "I accept" in talk.
_MOVE = re.compile(
    r"\[\W{0,3}(submit|accept|reject|walk)(?:[ _-]?(?:deal|away))?\b"
    r"|\b(submit|accept|reject)-deal\b|^\W*(walk)-away\b",
    re.I | re.A,
)
# The start of a clause in which a move is only spoken of: "I can't [accept]", "or I will [walk away]".
_HEDGE = re.compile(r"(?:n['’]t|\b(?:not|cannot|never|neither|if|unless|or|otherwise))\b[^.,;:!?\n]*\Z", re.I)
_NUMBERS = {"no": 0, "zero": 0, "one": 1, "two": 2, "three": 3, "all": 3}
_NUMBER = rf"-?\d+(?:\.\d+)?|(?:{'|'.join(_NUMBERS)})\b"
_ITEM = r"(food|water|(?:fire ?)?wood)s?\b"
_COUNT = re.compile(
    rf"\b{_ITEM}[\s*\"']*[=:][\s*\"']*({_NUMBER})"
    rf"|(?<![\w.])({_NUMBER}) (?:(?:packages?|packs?|units?|of|the) )*{_ITEM}(?![\s*\"']*[=:][\s*\"']*\d)",
    re.I | re.A,
)
_CUT_OFF = re.compile(rf"\b{_ITEM}\s*=\s*\Z", re.I)
_OWNER = re.compile(r"(?<!thank )\b(?:(you|yours?|partner)|i|me|my|mine)\b", re.I)
# Only more counts may stand between a count and its "for you": "does that work for you?" names no owner.
_OWNER_AFTER = re.compile(
    rf"(?:[ ,\d]|and|{'|'.join(_NUMBERS)}|food|water|(?:fire)?wood)*for (?:(you)|me)\b(?!:)", re.I
)


@dataclass(frozen=True)
class Standing:
    """The outcome of a negotiation so far."""

    over: bool = False
    deal: Counts | None = None
    """The share of seat 0, if a submission was accepted."""


def standing(turns: Iterable[Turn]) -> Standing:
    """Return the outcome of the turns so far.

    A submission is open until it is rejected or another follows, and only the other seat can accept it.
    """
    submitter, offered = None, None
    for turn in turns:
        answer, submits, share = _read(turn.text)
        if answer == "walk":
            return Standing(over=True)
        if answer == "accept" and offered and submitter != turn.seat:
            return Standing(over=True, deal=rest(POOL, offered) if submitter else offered)
        # An unparsable submission also closes the previous one, which is no longer the deal under discussion.
        if submits or answer == "reject":
            submitter, offered = turn.seat, share
    return Standing()


def write_move(move: str, share: Sequence[int] | None = None) -> str:
    counts = [f"{item}={count}" for item, count in zip(ITEMS, share, strict=True)] if share else []
    return " ".join([f"[{move}]", *counts])


# Cached, since every turn of a rollout reads all the turns before it again.
@functools.lru_cache(maxsize=8192)
def _read(text: str) -> tuple[str, bool, Counts | None]:
    """Return the turn's first move other than a submission, whether it submits, and the share it submits.

    A move that is named after a submission is only talk, as in "[accept] or [reject] it".
    """
    answer = ""
    for found in _MOVE.finditer(text):
        move = (found[1] or found[2] or found[3]).lower()
        if move == "submit":
            return answer, True, read_share(text[found.end() :])
        if not _HEDGE.search(text, 0, found.start()):
            answer = answer or move
    return answer, False, None


def read_share(text: str) -> Counts | None:
    """Parse the writer's share: the first count of each item, or else what the partner's count leaves.

    An unnamed item counts 0. Return None if no item is named, or a count is cut off or not in the pool.
    """
    own: dict[int, int] = {}
    left: dict[int, int] = {}
    for found in _COUNT.finditer(text):
        if len(own) == len(ITEMS):
            break
        item, number = (found[1] or found[4]).lower(), (found[2] or found[3]).lower()
        place = ITEMS.index("firewood" if item.endswith("wood") else item)
        count = _NUMBERS[number] if number in _NUMBERS else float(number)
        if count not in range(POOL[place] + 1):
            return None
        if _is_partners(text, found):
            left.setdefault(place, POOL[place] - int(count))
        else:
            own.setdefault(place, int(count))
    if len(own) < len(ITEMS) and _CUT_OFF.search(text):
        return None
    return tuple((left | own).get(place, 0) for place in range(len(ITEMS))) if own or left else None


def _is_partners(text: str, count: re.Match[str]) -> bool:
    """Return whether a count is the partner's, as in "you get 2 water" and "2 water for you"."""
    sentence = max(text.rfind(stop, 0, count.start()) for stop in ".!?") + 1
    before = list(_OWNER.finditer(text, sentence, count.start()))
    owner = _OWNER_AFTER.match(text, count.end()) or (before[-1] if before else None)
    return bool(owner and owner[1])
