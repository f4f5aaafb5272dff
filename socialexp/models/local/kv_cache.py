"""The KV cache of the running requests: one rectangular tensor, with a row for each request.

Attention reads all rows in place, in one call. The samples of one prompt are branches. They share a row, and
with it the keys and values of the prompt and of any further tokens that they have in common.
"""

import heapq
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from socialexp.models.local.heads import Heads

PAGE = 16
"""The page size of the KV cache, in tokens: the unit in which it is allocated and copied."""
HEADROOM = 1.125
"""Rows are made this much wider than they must be, since a dialogue's next prompt is a little longer."""
WORTH_MOVING = 1.25
"""A full cache is laid out again, in narrower rows, only if that gives this many times the rows."""

Feed = Sequence[tuple[range, int]]
"""New tokens, as pairs of (branches, token). The branches that one token continues must be equal so far."""


def in_pages(tokens: int) -> int:
    """Return how many pages this many tokens take, rounded up."""
    return -(-tokens // PAGE)


class Layout:
    """The shape of a network's keys and values."""

    def __init__(self, network: Any) -> None:
        config, embeddings = network.config.get_text_config(), network.get_input_embeddings().weight
        heads = Heads.of(lambda key: getattr(config, key, None))
        self.layers, self.kv_heads, self.head_size = config.num_hidden_layers, heads.keys, heads.size
        self.group, self.width = heads.queries // heads.keys, heads.queries * heads.size
        self.dtype, self.device = embeddings.dtype, embeddings.device
        self.token_bytes = heads.token_bytes(self.layers, self.dtype.itemsize)
        self.biases = torch.tensor([0, -torch.inf], dtype=self.dtype, device=self.device).unbind()
        """What an attention mask adds to the score of a visible key, and of a hidden one."""

    def zeros(self, tokens: int) -> Tensor:
        """Return room for this many tokens' keys and values, as [layers, 2, tokens * heads, size].

        It must be zeroed because attention reads the padding too, and no mask would hide a NaN there.
        """
        shape = (self.layers, 2, tokens * self.kv_heads, self.head_size)
        if self.device.type != "cpu" or not tokens:
            return torch.zeros(shape, dtype=self.dtype, device=self.device)
        # NumPy's zeros take no memory until touched, and most replies leave most of their space unused.
        return torch.from_numpy(np.zeros(tokens * self.token_bytes, np.uint8)).view(self.dtype).view(shape)

    def on_device(self, numbers: Any) -> Tensor:
        return torch.from_numpy(np.asarray(numbers, dtype=np.int64)).to(self.device)


class Arena:
    """The KV cache allocator. It grows on demand up to `limit` tokens, and fits its rows to the requests."""

    def __init__(self, layout: Layout, limit: int) -> None:
        self.layout, self.limit = layout, limit
        self.size = self.rows = self.width = 0
        """The tokens that `buffer` has room for, and the rows into which it is divided."""
        self.buffer = layout.zeros(0)
        self.kv = self._divided(self.buffer, 0, 0)
        """The buffer as [layers, 2, rows, heads, width, size]."""
        self.marks = torch.empty(3, 0, 0, dtype=torch.int64, device=layout.device)
        """For each token after a request's trunk: its first branch, its branches' end, and its position."""
        self._held: dict[int, KvCache] = {}
        self._free: list[int] = []

    def take(self, tokens: int, branches: int, expected: int) -> "KvCache | None":
        """Return an empty cache for `tokens` tokens, or None if there is no room.

        An empty arena always has room. If the arena must grow, it makes room for `expected` such requests.
        """
        if not (self._free and tokens <= self.width) and not self._make_room(tokens, expected):
            return None
        row = heapq.heappop(self._free)  # The lowest, so that the rows in use stay close together.
        self._held[row] = KvCache(self, row, tokens, branches)
        return self._held[row]

    def give_back(self, cache: "KvCache") -> None:
        del self._held[cache.row]
        heapq.heappush(self._free, cache.row)

    def _make_room(self, tokens: int, expected: int) -> bool:
        held, limit = len(self._held), max(self.limit, self.size)
        widest = max([tokens, *(cache.capacity for cache in self._held.values())])
        width = in_pages(int(widest * HEADROOM)) * PAGE
        size = self.size
        if size < (held + 1) * width:
            size = max(2 * size, (held + expected) * width)
            # While it is copied, old and new together stay within 1.5 times the limit.
            if size > limit // 2:
                size = limit if held else max(limit, width)
            size = size // PAGE * PAGE
        rows = size // width
        if rows <= held or (tokens <= self.width and size == self.size and rows < WORTH_MOVING * self.rows):
            return False
        self._arrange(size, rows, width)
        return True

    def _arrange(self, size: int, rows: int, width: int) -> None:
        """Divide the buffer, or a larger one, into new rows, and move the requests to the first of them."""
        caches = list(self._held.values())
        buffer = self.buffer if size == self.size else self.layout.zeros(size)
        kv, marks = self._divided(buffer, rows, width), self.marks.new_empty(3, rows, width)
        if used := max((len(cache.tokens) for cache in caches), default=0):
            old = self.layout.on_device(list(self._held))
            marks[:, : len(caches), :used] = self.marks[:, old, :used]
            for before, after in zip(self.kv, kv, strict=True):  # By layer, since the two may overlap.
                after[:, : len(caches), :, :used] = before[:, old, :, :used]
        self.size, self.rows, self.width = size, rows, width
        self.buffer, self.kv, self.marks = buffer, kv, marks
        self._held, self._free = dict(enumerate(caches)), list(range(len(caches), rows))
        for row, cache in self._held.items():
            cache.row = row

    def _divided(self, buffer: Tensor, rows: int, width: int) -> Tensor:
        heads = self.layout.kv_heads
        return buffer[:, :, : rows * heads * width].unflatten(2, (rows, heads, width))


class KvCache:
    """One request's row and tokens: its prompt, and then its branches' tokens in order of arrival."""

    def __init__(self, arena: Arena, row: int, capacity: int, branches: int) -> None:
        self.arena, self.row, self.capacity, self.branches = arena, row, capacity, branches
        self.tokens: list[int] = []
        self.trunk = 0
        """How many of the tokens lie on every branch. They come first."""
        self.positions: Sequence[int] = ()
        """The position ids of the tokens that were appended last."""
        self.spans: Sequence[range] = ()
        """The branches that each of those tokens lies on. It is empty until the branches diverge."""
        self._branch_lengths: list[int] = []

    @property
    def kv(self) -> Tensor:
        """The keys and values of all its tokens, as [layers, 2, heads, tokens, size]."""
        return self.arena.kv.select(2, self.row).narrow(3, 0, len(self.tokens))

    def restore(self, prompt: Sequence[int], pieces: Sequence[Tensor]) -> None:
        """Copy in keys and values from the prefix cache, and start with the prompt tokens that they cover."""
        self.extend_trunk(prompt[: sum(piece.shape[3] for piece in pieces)])
        if pieces:
            torch.cat(list(pieces), dim=3, out=self.kv)

    def extend_trunk(self, tokens: Sequence[int]) -> None:
        """Append tokens that continue every branch, as a prompt's do."""
        self.positions = range(self.trunk, self.trunk + len(tokens))
        self.tokens += tokens
        self.trunk += len(tokens)

    def extend(self, feed: Feed) -> None:
        tokens = [token for _, token in feed]
        if not self.spans and all(len(span) == self.branches for span, _ in feed):
            self.extend_trunk(tokens)
            return
        lengths = self._branch_lengths = self._branch_lengths or [self.trunk] * self.branches
        positions = []
        for span, _ in feed:
            positions.append(lengths[span.start])
            lengths[span.start : span.stop] = [positions[-1] + 1] * len(span)
        self.positions, self.spans = positions, [span for span, _ in feed]
        self.tokens += tokens
