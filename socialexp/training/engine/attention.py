"""Attention over a prefix tree that is packed into one row.

Blocks of similar size are padded into one attention call, so no mask has to span the whole row.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from socialexp.training.engine.prefix_tree import Block, PrefixTree

CALL_COST = 4096
"""The overhead of one more attention call, in query-key pairs that take the same time."""
PADDING = -1


class _Call(NamedTuple):
    """The row indices of a `Block`'s keys and queries. Its own tokens are the last `size` of both lists."""

    causal: bool
    keys: list[int]
    queries: list[int]
    size: int

    @classmethod
    def of(cls, block: Block) -> "_Call":
        keys = [*block.prefix, *block.places]
        # Recomputing attention for a short prefix allows the causal kernel, which is cheaper than a mask.
        causal = block.straight and len(block.prefix) < len(block.places)
        return cls(causal, keys, keys if causal else list(block.places), len(block.places))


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


def _padded(rows: Sequence[Sequence[int]]) -> Tensor:
    table = np.full((len(rows), max(map(len, rows))), PADDING)
    for line, row in zip(table, rows, strict=True):
        line[: len(row)] = row
    return torch.from_numpy(table)


class Attention:
    """The batched attention calls for one prefix tree. They are planned once and reused in every layer."""

    def __init__(self, prefix_tree: PrefixTree, device: torch.device) -> None:
        batches = list(_alike([_Call.of(block) for block in prefix_tree.blocks]))
        self._causal = [batch[0].causal for batch in batches]
        self._queries = [_padded([block.queries for block in batch]).to(device) for batch in batches]
        self._keys = [_padded([block.keys for block in batch]).to(device) for batch in batches]
        self._depths = torch.tensor(prefix_tree.depths, device=device)
        self._ends = torch.tensor([*prefix_tree.ends, 0], device=device)  # No query attends to padding.
        self._masks: dict[int | None, list[Tensor | None]] = {}

        sources, start = np.empty(len(prefix_tree.tokens), dtype=np.int64), 0
        for batch, table in zip(batches, self._queries, strict=True):
            for block in batch:
                stop, end = block.keys[-1] + 1, start + len(block.queries)
                sources[stop - block.size : stop] = np.arange(end - block.size, end)
                start += table.shape[1]
        self._sources = torch.from_numpy(sources).to(device)
        """For each token of the row, its index in the concatenated outputs of all calls."""

    def __call__(
        self,
        module: Any,
        query: Tensor,
        key: Tensor,
        value: Tensor,
        scaling: float | None,
        window: int | None,
    ) -> Tensor:
        """Attend. Each input is [1, heads, tokens, size], and the output is [1, tokens, heads, size]."""
        if window not in self._masks:
            calls = zip(self._causal, self._queries, self._keys, strict=True)
            masks = [self._mask(*call, window, query.dtype) for call in calls]
            group = query.shape[1] // key.shape[1]
            self._masks[window] = [None if mask is None else mask.repeat(1, 1, group, 1) for mask in masks]
        inputs = _gathered(query, self._queries), _gathered(key, self._keys), _gathered(value, self._keys)
        outputs = [
            _attended(module, q, k, v, mask, scaling).flatten(0, 1)
            for q, k, v, mask in zip(*inputs, self._masks[window], strict=True)
        ]
        return torch.cat(outputs).index_select(0, self._sources)[None]

    def _mask(
        self, causal: bool, queries: Tensor, keys: Tensor, window: int | None, dtype: torch.dtype
    ) -> Tensor | None:
        """Return the additive attention mask, or None if the causal kernel needs none."""
        if window is not None and keys.shape[1] <= window:
            window = None
        if causal and window is None:
            return None
        # A padding query reuses the mask of its block's first query: a fully masked one could give NaN.
        queries = torch.where(queries == PADDING, queries[:, :1], queries)[:, None, :, None]
        keys = keys[:, None, None, :]
        visible = (keys <= queries) & (queries < self._ends[keys])
        if window is not None:
            visible &= self._depths[queries] - window < self._depths[keys]
        return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)


def _attended(
    module: Any, q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, scale: float | None
) -> Tensor:
    """Return one call's attention, as [blocks, tokens, heads, size]. With no mask it is causal."""
    if mask is None:
        return sdpa_attention_forward(module, q, k, v, None, scaling=scale)[0]
    # Heads that share keys become extra queries. Under a mask, transformers would copy the keys for each.
    folded = q.reshape(*k.shape[:2], -1, q.shape[3])
    output = torch.nn.functional.scaled_dot_product_attention(folded, k, v, mask, scale=scale)
    return output.unflatten(2, (-1, q.shape[2])).permute(0, 3, 1, 2, 4).flatten(2, 3)


def _gathered(states: Tensor, tables: Sequence[Tensor]) -> list[Tensor]:
    """Return the states at each table's indices, as [blocks, heads, tokens, size].

    All tables share one gather, so the backward pass allocates only one gradient of the row's size.
    """
    places = torch.cat([table.flatten() for table in tables]).clamp(min=0)
    parts = states.squeeze(0).transpose(0, 1).index_select(0, places).split([t.numel() for t in tables])
    return [part.unflatten(0, table.shape).transpose(1, 2) for part, table in zip(parts, tables, strict=True)]
