"""The prefix cache: keys and values of earlier prompts, since every turn repeats the dialogue so far."""

import bisect
from collections import OrderedDict
from collections.abc import Sequence
from operator import attrgetter

from torch import Tensor

BLOCK = 32
"""The block size of the prefix cache, in tokens: the unit in which it stores and evicts."""

TokenIds = tuple[int, ...]


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    for index, (a, b) in enumerate(zip(first, second, strict=False)):
        if a != b:
            return index
    return min(len(first), len(second))


class _Block:
    """A node of the prefix tree. No block's tokens are a prefix of a sibling's."""

    __slots__ = ("following", "kv", "tokens")

    def __init__(self, tokens: TokenIds, kv: Tensor) -> None:
        self.tokens, self.kv = tokens, kv  # [layers, 2, heads, tokens, size]
        self.following: list[_Block] = []  # Sorted by their tokens: thousands may follow one briefing.


def _place(blocks: list[_Block], tokens: TokenIds) -> int:
    return bisect.bisect_left(blocks, tokens, key=attrgetter("tokens"))


class PrefixCache:
    """A prefix tree of KV blocks that holds at most `capacity` tokens, and evicts the least recently used."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.size = 0
        self._first: list[_Block] = []
        self._by_use: OrderedDict[_Block, list[_Block]] = OrderedDict()
        """The blocks from least to most recently used, each with the list of siblings that holds it."""

    def find(self, tokens: TokenIds) -> list[Tensor]:
        """Return the keys and values of the longest cached prefix of `tokens`, one tensor per block."""
        pieces, blocks = [], self._first
        for start in range(0, len(tokens), BLOCK):
            wanted = tokens[start : start + BLOCK]
            index = _place(blocks, wanted)
            if index < len(blocks) and blocks[index].tokens == wanted:
                pieces.append(blocks[index].kv)
                blocks = blocks[index].following
                continue
            if neighbours := blocks[max(index - 1, 0) : index + 1]:
                lengths = [common_length(wanted, block.tokens) for block in neighbours]
                if shared := max(lengths):
                    kv = neighbours[lengths.index(shared)].kv
                    pieces.append(kv if shared == kv.shape[3] else kv.narrow(3, 0, shared))
            break
        return pieces

    def add(self, tokens: TokenIds, kv: Tensor) -> None:
        tokens = tokens[: self.capacity]
        path, blocks = [], self._first
        for start in range(0, len(tokens), BLOCK):
            piece = tokens[start : start + BLOCK]
            index = _place(blocks, piece)
            if index == len(blocks) or blocks[index].tokens[: len(piece)] != piece:
                if index and (before := blocks[index - 1].tokens) == piece[: len(before)]:
                    index -= 1  # A partial block is replaced by one that extends it.
                    self._forget(blocks[index])
                blocks.insert(index, _Block(piece, kv.narrow(3, start, len(piece)).clone()))
                self._by_use[blocks[index]] = blocks
                self.size += len(piece)
            path.append(blocks[index])
            blocks = blocks[index].following
        # A block is marked as used after its descendants, so the least recently used is always a leaf.
        for block in reversed(path):
            self._by_use.move_to_end(block)
        while self.size > self.capacity:
            self._forget(next(iter(self._by_use)))

    def _forget(self, block: _Block) -> None:
        siblings = self._by_use.pop(block)
        del siblings[_place(siblings, block.tokens)]
        self.size -= len(block.tokens)
