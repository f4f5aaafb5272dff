"""The prefix tree of some prompts and completions, in which a common prefix is computed only once."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from socialexp.models.local.prefix_cache import TokenIds, common_length

SMALL_BLOCK = 64
"""Up to this many tokens in a block, masked-out attention costs less than copying the prefix's keys again."""


@dataclass(frozen=True)
class Tree:
    """A prompt (the trunk) and its completions (the branches), as token ids."""

    trunk: Sequence[int]
    branches: Sequence[Sequence[int]] = ()

    def size(self, after: "Tree | None" = None) -> int:
        """Return an upper bound on the tokens that this adds to a row that already holds the tree `after`."""
        known = (*after.trunk, *(after.branches[0] if after.branches else ())) if after else ()
        return len(self.trunk) - common_length(known, self.trunk) + sum(map(len, self.branches))


@dataclass
class Block:
    """An attention block: a span of the row whose tokens attend to each other and to `prefix`."""

    prefix: list[int]
    """The row indices of the first token's ancestors in the prefix tree."""
    places: range
    straight: bool = True
    """Whether the block is a single chain, in which each token continues the one before."""


class PrefixTree:
    """A prefix tree laid out depth first in one row: a token's descendants directly follow it."""

    def __init__(self, sequences: Iterable[TokenIds]) -> None:
        self.tokens: list[int] = []
        self.depths: list[int] = []
        self.ends: list[int] = []
        """For each token, the row index just past its last descendant."""
        self.paths: dict[TokenIds, list[int]] = {}
        """For each sequence, the row indices of its tokens."""
        self.blocks: list[Block] = []
        last: TokenIds = ()
        path: list[int] = []
        # In sorted order, a sequence's longest common prefix with any earlier one is with the last.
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

    def _cover(self, prefix: list[int], places: range) -> None:
        """Add new tokens to the last attention block, or start a new block.

        A block that branches wastes attention between its branches, and a new one copies the prompt's keys.
        So it grows to a quarter of its prefix.
        """
        if self.blocks:
            block = self.blocks[-1]
            straight = block.straight and prefix[-1:] == [places.start - 1]
            size = len(block.places) + len(places) + max(len(block.prefix) - len(prefix), 0)
            if straight or size <= max(SMALL_BLOCK, len(prefix) // 4):
                block.places, block.straight = range(block.places.start, places.stop), straight
                return
        self.blocks.append(Block(prefix, places))
