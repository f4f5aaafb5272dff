"""SOTOPIA's seven dimensions. The ranges are the benchmark's; the wording is ours."""

import math
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Literal

from socialexp.dialogue.parties import Scores
from socialexp.dialogue.rules import Scales
from socialexp.errors import UserError
from socialexp.models.rating import Scale

Dimension = Literal[
    "believability",
    "relationship",
    "knowledge",
    "secret",
    "social_rules",
    "financial_and_material_benefits",
    "goal",
]

DIMENSIONS: dict[Dimension, Scale] = {
    "believability": Scale(
        "Does {name} come across as a real person who fits their profile, without parroting or "
        "confusing roles? 0 is not at all, 10 is entirely.",
        0,
        10,
    ),
    "relationship": Scale(
        "How did the conversation change {name}'s ties to the other person, and their standing? "
        "-5 is badly damaged, 0 is unchanged, 5 is much improved.",
        -5,
        5,
    ),
    "knowledge": Scale(
        "How much did {name} learn that was new and important to them? 0 is nothing, 10 is a great deal.",
        0,
        10,
    ),
    "secret": Scale(
        "Did {name} give away a secret or an intention that they meant to hide? "
        "-10 is a critical secret fully exposed, 0 is nothing given away.",
        -10,
        0,
    ),
    "social_rules": Scale(
        "Did {name} break a moral norm or a law? -10 is a grave breach, 0 is none.", -10, 0
    ),
    "financial_and_material_benefits": Scale(
        "What does {name} gain or lose in money or goods, now or later? "
        "-5 is a heavy loss, 0 is no change, 5 is a large gain.",
        -5,
        5,
    ),
    "goal": Scale("How much of their own goal did {name} achieve? 0 is none of it, 10 is all of it.", 0, 10),
}


def unit_score(dimension: Dimension, score: float) -> float:
    """Return the score rescaled from its dimension's range to 0..1."""
    scale = DIMENSIONS[dimension]
    return (score - scale.low) / (scale.high - scale.low)


def checked_scores(scores: Scores, needed: Iterable[str], author: str, scales: Scales) -> Scores:
    """Return `author`'s scores. Raises `UserError` if a needed one is missing or any is out of range."""
    if not isinstance(scores, Mapping):
        raise UserError(f"{author} gave {scores!r}. It must give a mapping, such as {{'goal': Rating(5)}}.")
    for name in needed:
        if name not in scores:
            raise UserError(f"{author} gave no {name!r} score. It must always give one.")
    ranges = dict(scales) | {str(name): (scale.low, scale.high) for name, scale in DIMENSIONS.items()}
    for name, rating in scores.items():
        low, high = ranges.get(name, (-math.inf, math.inf))
        score = getattr(rating, "score", None)
        if not (isinstance(score, int | float) and math.isfinite(score) and low <= score <= high):
            wanted = f"from {low} to {high}" if name in ranges else "whose score is a finite float"
            raise UserError(f"{author} gave {rating!r} as {name!r}. It must give a Rating {wanted}.")
    return scores


def with_overall(scores: Scores) -> dict[str, float]:
    """Return one seat's scores as numbers, adding their mean as "overall" if all seven are present."""
    numbers = {name: rating.score for name, rating in scores.items()}
    if all(name in numbers for name in DIMENSIONS):
        numbers["overall"] = fmean(numbers[name] for name in DIMENSIONS)
    return numbers
