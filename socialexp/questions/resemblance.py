"""Rating a stage of reasoning by its words, against a right reference and a mistaken one. It is [ours]."""

from difflib import SequenceMatcher

from socialexp.questions.false_belief.claims import NEGATION
from socialexp.questions.traces import words

CLOSE = 0.75
"""The resemblance from which a text counts as saying what a reference says."""


def resemblance(text: str, reference: str) -> float:
    """Return the share of the two texts' words that they have in common, in order."""
    return SequenceMatcher(None, words(text), words(reference), autojunk=False).ratio()


def support(text: str, reference: str, mistaken: str) -> float:
    """Return a text's resemblance to the reference, or 0 unless that is above its one to the mistake.

    Where the two are the same, there is no mistake to make. Where only one is negated, that decides first:
    "does know" has more words in common with "does not know" than with "knows".
    """
    if _is_negated(text) == _is_negated(mistaken) != _is_negated(reference):
        return 0.0
    right = resemblance(text, reference)
    return right if mistaken == reference or right > resemblance(text, mistaken) else 0.0


def _is_negated(text: str) -> bool:
    return bool(NEGATION.search(text.casefold()))
