"""Which tokens of some prompts and completions are read: those that agree so far, only once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from socialexp.models.prefixes import Tokens, common_length

SMALL_BUSH = 64
"""Tokens. Up to here, attention that a mask throws away costs less than another copy of the keys."""


@dataclass(frozen=True)
class Tree:
    trunk: Sequence[int]
    branches: Sequence[Sequence[int]] = ()

    def size(self, after: "Tree | None" = None) -> int:
        """The most tokens that it adds to a row, which may hold the tree `after` already."""
        known = (*after.trunk, *(after.branches[0] if after.branches else ())) if after else ()
        return len(self.trunk) - common_length(known, self.trunk) + sum(map(len, self.branches))


@dataclass
class Bush:
    """A stretch of the row whose tokens attend together, to each other and to `stem`."""

    stem: list[int]
    """The places of the tokens that lead to its first."""
    places: range
    straight: bool = True
    """Each of its tokens follows the one before."""


class Trie:
    """Sequences in one row, depth first: all that continues a token stands straight after it."""

    def __init__(self, sequences: Iterable[Tokens]) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        self.ends: list[int] = []
        """For each token, the first place that does not continue it."""
        self.paths: dict[Tokens, list[int]] = {}
        """For each sequence, the places of its tokens."""
        self.bushes: list[Bush] = []
        last: Tokens = ()
        path: list[int] = []
        # In this order, a sequence shares most with the one before it.
        for sequence in sorted(set(sequences)):
            shared = common_length(last, sequence)
            self._close(path[shared:])
            places = range(len(self.tokens), len(self.tokens) + len(sequence) - shared)
            self._cover(path[:shared], places)
            self.tokens += sequence[shared:]
            self.depths += range(shared, len(sequence))
            self.ends += [0] * len(places)
            last, path = sequence, [*path[:shared], *places]
            self.paths[sequence] = path
        self._close(path)

    def _close(self, places: Sequence[int]) -> None:
        end = len(self.tokens)
        for place in places:
            self.ends[place] = end

    def _cover(self, stem: list[int], places: range) -> None:
        """A bush may grow as long as the stem, so that copies of a long prompt's keys stay few."""
        if self.bushes:
            bush = self.bushes[-1]
            straight = bush.straight and stem[-1:] == [places.start - 1]
            size = len(bush.places) + len(places) + max(len(bush.stem) - len(stem), 0)
            if straight or size <= max(SMALL_BUSH, len(stem)):
                bush.places, bush.straight = range(bush.places.start, places.stop), straight
                return
        self.bushes.append(Bush(stem, places))
