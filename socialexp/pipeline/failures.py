"""Saying how many items of a stage failed, and whether it was the long ones, which would bias its result."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import NamedTuple

from socialexp.pipeline import runtime
from socialexp.pipeline.progress import say

CLEAR_LEAN = 2.0
"""Failures lean toward long items if their mean length is this many standard errors above that of all."""
FEW = 0.05
"""Failures up to this share of the items get no note beside the results, unless they lean. [ours]"""
SUMS = ("count", "length", "squares", "failed", "failed_length")

Outcome = tuple[int, bool]
"""An item's length, and whether it failed."""


def sums(outcomes: Iterable[Outcome]) -> dict[str, int]:
    """Return all that `lean` needs to know of these items, in sums that add up over ranks and steps."""
    total = dict.fromkeys(SUMS, 0)
    for length, failed in outcomes:
        for name, part in zip(SUMS, (1, length, length**2, failed, failed * length), strict=True):
            total[name] += part
    return total


def lean(total: Mapping[str, int], kind: str = "dialogues", unit: str = "turns") -> str:
    """Return a sentence, after a space, if the failed items are longer than a random draw would be."""
    count, failed = total["count"], total["failed"]
    if not (0 < failed < count and total["length"]):
        return ""
    mean, theirs = total["length"] / count, total["failed_length"] / failed
    others = (total["length"] - total["failed_length"]) / (count - failed)
    variance = max(total["squares"] / count - mean**2, 0)
    stderr = math.sqrt(variance / failed * (count - failed) / (count - 1))  # Drawn without replacement.
    if theirs - mean <= CLEAR_LEAN * stderr:
        return ""
    return f" They lean toward long {kind}: {theirs:,.1f} {unit} on average, against {others:,.1f}."


def notes(lost: str, total: Mapping[str, int], kind: str = "dialogues", unit: str = "turns") -> list[str]:
    """Return `lost` as a note on the results if the failures are many, or lean. Otherwise only print it."""
    if (leaning := lean(total, kind, unit)) or total["failed"] > FEW * total["count"]:
        return [lost + leaning]
    if total["failed"]:
        say(lost)
    return []


class Items(NamedTuple):
    """A kind of item that a stage can lose without losing a row of its result."""

    name: str
    fate: str
    """What became of the failed ones, as in "were left out"."""
    kind: str = "dialogues"
    unit: str = "turns"


@dataclass
class Counts:
    """This rank's items in the running stage, and those that failed."""

    totals: defaultdict[Items, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    resumed: bool = False
    """Whether the stage went on from a checkpoint, so that its earlier items are missing here."""

    def add(self, items: Items, length: int, failed: bool) -> None:
        self.totals[items].update(sums([(length, failed)]))

    def notes(self) -> list[str]:
        """Return a note on each kind of item whose failures are many, or lean. Every rank must call this."""
        merged: defaultdict[Items, Counter[str]] = defaultdict(Counter)
        for theirs in runtime.current().ranks.gather(dict(self.totals)):
            for items, total in theirs.items():
                merged[items].update(total)
        stage = f"In {runtime.current().stage_name}{', since it last resumed' if self.resumed else ''}"
        found = []
        for items, total in sorted(merged.items()):
            lost = f"{total['failed']:,} of {total['count']:,} {items.name} failed, and {items.fate}."
            found += notes(f"{stage}, {lost}", total, items.kind, items.unit)
        return found


_draft: ContextVar[Counts | None] = ContextVar("draft counts", default=None)


def counts() -> Counts:
    return _draft.get() or runtime.current().shared(Counts, Counts)


@contextmanager
def if_finished() -> Iterator[None]:
    """Keep the block's entries only if it ends without an error, so that work which is redone counts once."""
    token = _draft.set(draft := Counts())
    try:
        yield
    finally:
        _draft.reset(token)
    for items, total in draft.totals.items():
        counts().totals[items].update(total)
