"""Token sequences that continue one another, like the turns of a dialogue, folded into one."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass


@dataclass
class Transcript:
    ids: list[int]
    taught: dict[int, float]
    """The places of the tokens that carry loss, with their weights."""


def merged(singles: Sequence[Transcript]) -> list[Transcript]:
    """Fold each transcript into a longer one that starts with it. Every example is still taught once."""
    found: list[Transcript] = []
    # In this order, whatever starts with a transcript comes straight before it.
    for single in sorted(singles, key=lambda each: each.ids, reverse=True):
        host = next(
            (h for h in _continuing(found, single) if h.taught.keys().isdisjoint(single.taught)), None
        )
        if host is None:
            host = Transcript(single.ids, {})
            found.append(host)
        host.taught |= single.taught
    return found


def _continuing(found: list[Transcript], start: Transcript) -> Iterator[Transcript]:
    return itertools.takewhile(lambda each: each.ids[: len(start.ids)] == start.ids, reversed(found))
