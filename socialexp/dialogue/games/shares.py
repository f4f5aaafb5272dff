"""Sharing out a pool of items that two sides value differently."""

import functools
import itertools
import re
from collections.abc import Mapping, Sequence

from socialexp.models.rating import Rating

Counts = tuple[int, ...]
"""A number for each kind of item: how many there are, how many a side takes, or what one is worth."""


_COUNT = re.compile(r"\b([a-z]+?)s? ?= ?(\d{1,3})\b")


def write_share(items: Sequence[str], share: Sequence[int | str]) -> str:
    return " ".join(f"{item}={count}" for item, count in zip(items, share, strict=True))


def read_share(items: Sequence[str], sentence: str) -> Counts | None:
    """Return the counts in a sentence that holds `item=N` once for each item and nothing else, or None."""
    found, names = _COUNT.findall(sentence), [item.removesuffix("s") for item in items]
    if _COUNT.sub("", sentence).strip(", ") or sorted(name for name, _ in found) != sorted(names):
        return None
    return tuple(int(dict(found)[name]) for name in names)


def points(share: Sequence[int], values: Sequence[int]) -> int:
    return sum(count * value for count, value in zip(share, values, strict=True))


def rest(pool: Sequence[int], share: Sequence[int]) -> Counts:
    return tuple(there - taken for there, taken in zip(pool, share, strict=True))


@functools.lru_cache(maxsize=4096)
def _outcomes(pool: Counts, first: Counts, second: Counts) -> frozenset[tuple[int, int]]:
    shares = itertools.product(*(range(count + 1) for count in pool))
    return frozenset((points(share, first), points(rest(pool, share), second)) for share in shares)


def split_scores(
    pool: Sequence[int], values: Sequence[Sequence[int]], deal: Counts | None, seat: int, no_deal: int = 0
) -> Mapping[str, Rating]:
    """Return a seat's scores. `deal` is seat 0's share, and `no_deal` is each side's points without a deal.

    Only a deal has a "pareto" score: 1 if no other split would give one side more and the other no less.
    """
    most = points(pool, values[seat])
    if deal is None:
        won, reason, further = (no_deal, no_deal), "No deal.", {}
    else:
        won = points(deal, values[0]), points(rest(pool, deal), values[1])
        reason = f"A deal worth {won[seat]} of {most} points."
        others = _outcomes(tuple(pool), tuple(values[0]), tuple(values[1])) - {won}
        further = {"pareto": not any(first >= won[0] and second >= won[1] for first, second in others)}
    figures = {"points": won[seat], "partner_points": won[1 - seat], "agreed": deal is not None, **further}
    return {"goal": Rating(10 * won[seat] / most, reason)} | {k: Rating(float(v)) for k, v in figures.items()}
