"""Keys and values of prompts already read: a briefing and its history come back on every turn."""

from collections import OrderedDict
from collections.abc import Sequence
from dataclasses import dataclass, field

from torch import Tensor

BLOCK = 32
"""Tokens that are stored, and forgotten, together."""

Tokens = tuple[int, ...]


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(first), len(second)))


@dataclass(eq=False)
class _Block:
    kv: Tensor
    """[layers, 2, heads, tokens, size]."""
    following: dict[Tokens, "_Block"] = field(default_factory=dict)


class PrefixCache:
    """A tree of blocks that holds at most `capacity` tokens, and forgets the least recently used first."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.size = 0
        self._first: dict[Tokens, _Block] = {}
        self._by_use: OrderedDict[_Block, tuple[dict[Tokens, _Block], Tokens]] = OrderedDict()
        """Each block, with the place where it hangs in the tree."""

    def find(self, tokens: Tokens) -> list[Tensor]:
        """The longest known start of `tokens`, in pieces."""
        pieces, blocks = [], self._first
        for start in range(0, len(tokens), BLOCK):
            wanted = tokens[start : start + BLOCK]
            if wanted in blocks:
                pieces.append(blocks[wanted].kv)
                blocks = blocks[wanted].following
                continue
            shared, nearest = max(
                ((common_length(wanted, known), known) for known in blocks), default=(0, ())
            )
            if shared:
                pieces.append(blocks[nearest].kv[:, :, :, :shared])
            break
        return pieces

    def add(self, tokens: Tokens, kv: Tensor) -> None:
        tokens = tokens[: self.capacity]
        path, blocks = [], self._first
        for start in range(0, len(tokens), BLOCK):
            piece = tokens[start : start + BLOCK]
            if piece not in blocks:
                blocks[piece] = _Block(kv[:, :, :, start : start + len(piece)].clone())
                self._by_use[blocks[piece]] = blocks, piece
                self.size += len(piece)
            path.append(blocks[piece])
            blocks = blocks[piece].following
        # A block counts as used after all that follow it, so the oldest is always a leaf.
        for block in reversed(path):
            self._by_use.move_to_end(block)
        while self.size > self.capacity:
            siblings, piece = self._by_use.popitem(last=False)[1]
            del siblings[piece]
            self.size -= len(piece)

    def clear(self) -> None:
        for block in self._by_use:
            block.following.clear()
        self._first.clear()
        self._by_use.clear()
        self.size = 0
