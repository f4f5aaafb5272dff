"""Attention over a prefix tree that is packed into one row.

Blocks of similar size are padded into one attention call, so no mask has to span the whole row.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from socialexp.models.local.kernels import attention, rounded
from socialexp.training.engine.prefix_tree import Block, PrefixTree

CALL_COST = 4096
"""The overhead of one more attention call, in query-key pairs that take the same time."""
WORTH_CAUSAL = 128
"""Up to this many tokens, the causal kernel skips too little to beat a mask."""
PADDING = -1


class _Call(NamedTuple):
    """The row indices of a `Block`'s keys and queries. Its own tokens are the last `size` queries."""

    causal: bool
    keys: list[int]
    queries: list[int]
    size: int

    @classmethod
    def of(cls, block: Block, used: set[int] | None) -> "_Call":
        own = [*block.places] if used is None else [place for place in block.places if place in used]
        keys = [*block.prefix, *range(block.places.start, own[-1] + 1)] if own else []
        # Attending from a few more queries allows the causal kernel, which is cheaper than a mask.
        if block.straight and WORTH_CAUSAL < len(keys) < 2 * len(own):
            return cls(True, keys, keys, len(keys) - len(block.prefix))
        return cls(False, keys, own, len(own))


def _alike(blocks: Sequence[_Call]) -> Iterator[list[_Call]]:
    """Batch blocks of similar shape, so that a batch's padding costs less than one more call would."""
    batch: list[_Call] = []
    height = pairs = 0
    for block in sorted(blocks, key=lambda b: (b.causal, len(b.queries) // 16, -len(b.keys))):
        height, pairs = max(height, len(block.queries)), pairs + len(block.queries) * len(block.keys)
        if batch:
            padding = (len(batch) + 1) * height * len(batch[0].keys) - pairs
            if block.causal != batch[0].causal or len(block.keys) > len(batch[0].keys) or padding > CALL_COST:
                yield batch
                batch, height, pairs = [], len(block.queries), len(block.queries) * len(block.keys)
        batch.append(block)
    yield batch


def _padded(rows: Sequence[Sequence[int]]) -> np.ndarray:
    table = np.full((len(rows), max(map(len, rows))), PADDING)
    for line, row in zip(table, rows, strict=True):
        line[: len(row)] = row
    return table


class Attention:
    """One prefix tree as a `Row`. Its attention calls are planned once and reused in every layer."""

    def __init__(self, tree: PrefixTree, used: Sequence[int] | None, device: torch.device) -> None:
        self.calls = 0
        self._used = None if used is None else tuple(sorted(set(used)))
        self.kept = None if used is None else torch.tensor(self._used, device=device)
        self._plan = functools.cache(functools.partial(_Plan, tree, device))

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None, last: bool
    ) -> Tensor:
        self.calls += 1
        plan = self._plan(self._used if last else None, query.shape[1], key.shape[1], query.dtype, window)
        return plan(query, key, value, scale)


class _Plan:
    """The batched attention calls that give the output at the `used` places, or at all."""

    def __init__(
        self,
        tree: PrefixTree,
        device: torch.device,
        used: Sequence[int] | None,
        heads: int,
        kv_heads: int,
        dtype: torch.dtype,
        window: int | None,
    ) -> None:
        def on_device(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(device)

        wanted, group = None if used is None else set(used), heads // kv_heads
        calls = [call for block in tree.blocks if (call := _Call.of(block, wanted)).size]
        depths, ends = on_device(np.array(tree.depths)), on_device(np.array([*tree.ends, 0]))
        self._masks: list[Tensor | None] = []
        self._shapes: list[tuple[tuple[int, ...], tuple[int, ...]]] = []
        query_rows, key_rows = [], []
        sources, start = np.zeros((rounded(len(tree.tokens), device), heads), dtype=np.int64), 0
        for batch in _alike(calls):
            queries, keys = _padded([call.queries for call in batch]), _padded([call.keys for call in batch])
            # A padding query repeats its block's first one: a fully masked one could give NaN.
            queries = np.where(queries == PADDING, queries[:, :1], queries)
            mask, reach = None, window if window and keys.shape[1] > window else None
            if reach or not batch[0].causal:
                asking, asked = on_device(queries)[:, None, :, None], on_device(keys)[:, None, None, :]
                visible = (asked <= asking) & (asking < ends[asked])  # A padding key ends at 0.
                if reach:
                    visible &= depths[asking] - reach < depths[asked]
                mask = torch.where(visible, 0.0, -torch.inf).to(dtype).repeat(1, 1, group, 1)
            self._masks.append(mask)
            # Under a mask, heads that share keys become extra queries, so that keys are not copied for each.
            folded = (heads, -1) if mask is None else (kv_heads, -1)
            self._shapes.append(((len(batch), *folded), (len(batch), kv_heads, -1)))
            query_rows.append((queries[:, None] * heads + np.arange(heads)[:, None]).ravel())
            key_rows.append((keys.clip(0)[:, None] * kv_heads + np.arange(kv_heads)[:, None]).ravel())
            for call in batch:
                own = np.arange(len(call.queries) - call.size, len(call.queries))
                sources[call.queries[-call.size :]] = (
                    start + own[:, None] + np.arange(heads) * queries.shape[1]
                )
                start += heads * queries.shape[1]
        self._queries, self._keys = (
            (on_device(np.concatenate(rows)), [len(each) for each in rows]) for rows in (query_rows, key_rows)
        )
        self._sources = on_device((sources if used is None else sources[list(used)]).ravel())
        """For each token and head, its index in the concatenated outputs of all calls."""

    def __call__(self, query: Tensor, key: Tensor, value: Tensor, scale: float | None) -> Tensor:
        size, value_size = query.shape[2], value.shape[2]
        inputs = _gathered(query, *self._queries), _gathered(key, *self._keys), _gathered(value, *self._keys)
        outputs = [
            attention(q.view(*wide, size), k.view(*narrow, size), v.view(*narrow, value_size), mask, scale)
            for q, k, v, mask, (wide, narrow) in zip(*inputs, self._masks, self._shapes, strict=True)
        ]
        joined = torch.cat([output.reshape(-1, value_size) for output in outputs])
        return joined.index_select(0, self._sources).view(-1, query.shape[1], value_size)


def _gathered(states: Tensor, rows: Tensor, sizes: list[int]) -> Sequence[Tensor]:
    """Return each call's vectors. They share one gather, so the backward pass allocates one gradient."""
    return states.reshape(-1, states.shape[2]).index_select(0, rows).split(sizes)
