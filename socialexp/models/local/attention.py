"""One forward pass over the new tokens of many requests, concatenated without padding.

The linear layers see one long row. The decoding requests share one or two attention calls, so a decoding step
takes the same tensor operations for any number of them. Prompts are grouped by their number of new tokens.
Masks are built on the device, from a few numbers for each new token.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from socialexp.errors import UserError
from socialexp.models.local.fusing import attended
from socialexp.models.local.kernels import attention
from socialexp.models.local.kv_cache import PAGE, Arena, KvCache, in_pages

IMPLEMENTATION = "socialexp_requests"

GROUP_BYTES: dict[str, int] = {"cpu": 2**20, "cuda": 2**28}
"""The most bytes of one layer that are copied for a group of prompts. On a CPU they should fit its cache."""
CALL_COST = 2**21
"""One more attention call takes about as long as this many multiplications of queries and keys."""
COPY_COST = 3
"""Copying a row of the KV cache and reading the copy costs about as much as reading this many in place."""


def _prompt_groups(caches: Sequence[KvCache], prompts: Sequence[int]) -> Iterator[list[int]]:
    """Yield groups of these requests that have similar numbers of new tokens and of total tokens."""
    layout = caches[0].arena.layout
    most = GROUP_BYTES[layout.device.type] * layout.layers // layout.token_bytes
    spare = CALL_COST // layout.width
    shapes = sorted(
        ((len(caches[i].positions) ** 2 - 1).bit_length(), len(caches[i].tokens), i) for i in prompts
    )
    group: list[int] = []
    first = longest = pairs = 0
    for kind, length, index in shapes:
        new, longest = len(caches[index].positions), max(longest, length)
        padding = (len(group) + 1) * new * longest - pairs - new * length
        # Copying pays only if several prompts then share a call.
        if group and ((kind != first and padding > spare) or longest * max(len(group) + 1, 5) > most):
            yield group
            group = []
        if not group:
            first, longest, pairs = kind, length, 0
        group.append(index)
        pairs += new * length
    if group:
        yield group


def _by_length(shapes: np.ndarray, arena: Arena) -> list[np.ndarray]:
    """Return the decoding requests as one group, or as two if a few long ones would slow all on a CPU."""
    layout, count = arena.layout, len(shapes)
    if count < 2 or layout.device.type != "cpu":
        return [shapes] if count else []
    order = shapes[:, 1].argsort()
    lengths = shapes[order, 1]
    whole = count * lengths[-1]
    split = count * lengths + COPY_COST * np.arange(count - 1, -1, -1) * lengths[-1]
    best = split.argmin()
    if whole - split[best] < max(whole / 4, CALL_COST / layout.width):
        return [shapes]
    return [shapes[order[: best + 1]], shapes[order[best + 1 :]]]


class _Group:
    """Requests that share one attention call, padded to the most new tokens and the most pages among them.

    They are read in place, together with the rows between them, unless that is over `slack` times their rows.
    """

    def __init__(self, arena: Arena, shapes: np.ndarray, marks: np.ndarray, slack: int) -> None:
        self._arena, layout = arena, arena.layout
        first, end = int(shapes[:, 0].min()), int(shapes[:, 0].max()) + 1
        self._length = in_pages(int(shapes[:, 1].max())) * PAGE
        self._pages: Tensor | None = None
        heads = np.arange(layout.kv_heads)
        if end - first <= slack * len(shapes):
            members, shapes = shapes, np.zeros((end - first, shapes.shape[1]), dtype=shapes.dtype)
            shapes[:, 0], shapes[:, 1], shapes[:, 4] = np.arange(first, end), 1, 1
            shapes[members[:, 0] - first] = members
            self._keys, self._values = (
                p.unbind() for p in arena.kv[:, :, first:end, :, : self._length].unbind(1)
            )
        else:
            starts = (shapes[:, :1] * len(heads) + heads) * arena.width
            starts = np.stack([starts, starts + arena.buffer.shape[2]]) // PAGE
            self._pages = layout.on_device((starts[..., None] + np.arange(self._length // PAGE)).ravel())

        rows, lengths, sizes, offsets, trunks = shapes.T[:, :, None]
        steps = np.arange(sizes.max())
        newest = np.minimum(steps, np.maximum(sizes - 1, 0))  # Padding repeats the last token.
        self.queries = ((offsets + newest)[:, None] * len(heads) + heads[:, None]).ravel()
        """The index of each query among all queries of the pass, flattened from [request, KV head, token]."""
        self._queries = layout.on_device(self.queries)
        self.real = (steps < sizes).repeat(len(heads), axis=0).ravel()
        self._shape = (len(shapes), len(heads), -1, layout.head_size)
        self._branching = bool((trunks < lengths).any())
        slots, (branches, _, positions) = lengths - np.maximum(sizes, 1) + newest, marks[:, offsets + newest]
        table = np.empty((5, *slots.shape), dtype=np.int64)
        table[0], table[1], table[2], table[3], table[4] = (
            rows,
            trunks,
            slots,
            branches,
            positions * (sizes > 0),
        )
        self._table = layout.on_device(table)[..., None]
        self._masks: dict[int | None, Tensor] = {}

    def _mask(self, window: int | None) -> Tensor:
        """Return the additive mask, as [requests, 1, queries, keys]."""
        layout = self._arena.layout
        rows, trunks, slots, branches, positions = self._table
        keys = key_positions = torch.arange(self._length, device=layout.device)
        visible = keys <= slots
        if self._branching:
            firsts, ends, marked = self._arena.marks[:, rows[:, 0, 0], None, : self._length]
            on_trunk = keys < trunks[:, :1]
            visible &= on_trunk | ((firsts <= branches) & (branches < ends))
            key_positions = torch.where(on_trunk, keys, marked)
        if window:
            visible &= key_positions > positions - window
        bias = torch.where(visible, layout.biases[0], layout.biases[1])
        return (bias.repeat_interleave(layout.group, dim=1) if bias.shape[1] > 1 else bias)[:, None]

    def attend(
        self, queries: Tensor, layer: int, stored: Tensor, scale: float | None, window: int | None
    ) -> Tensor:
        """Return the attention output for its part of `queries`. `stored` is this layer's KV cache."""
        if window not in self._masks:
            self._masks[window] = self._mask(window)
        if self._pages is None:
            keys, values = self._keys[layer], self._values[layer]
        else:
            pages = stored.view(-1, PAGE * stored.shape[1]).index_select(0, self._pages)
            keys, values = pages.view(2, *self._shape).unbind()
        # In grouped-query attention, heads that share keys become extra queries, so keys are read once.
        own = queries.index_select(0, self._queries)
        return attention(own.view(self._shape), keys, values, self._masks[window], scale).reshape(own.shape)


class _Pass:
    """The gather and scatter indices of one forward pass.

    They are computed once for all layers, since with small batches indexing costs as much as the arithmetic.
    """

    def __init__(self, caches: Sequence[KvCache], positions: Sequence[int], kept: Sequence[int]) -> None:
        arena = caches[0].arena
        self.layout, self.layers_done = arena.layout, 0
        self.kept = self.layout.on_device(kept) if len(kept) < len(positions) else None
        self._stored = arena.buffer.flatten(1, 2).unbind()
        shapes = np.array([(c.row, len(c.tokens), len(c.positions), 0, c.trunk) for c in caches])
        rows, lengths, sizes, offsets, _ = shapes.T
        offsets += sizes.cumsum() - sizes
        rows, slots = (
            rows.repeat(sizes),
            (lengths - sizes - offsets).repeat(sizes) + np.arange(len(positions)),
        )

        marks = np.zeros((3, len(positions)), dtype=np.int64)
        marks[2] = positions
        if branching := [
            (cache.spans, offset) for cache, offset in zip(caches, offsets, strict=True) if cache.spans
        ]:
            for spans, offset in branching:
                marks[:2, offset : offset + len(spans)] = [s.start for s in spans], [s.stop for s in spans]
            places = self.layout.on_device(rows * arena.width + slots)
            arena.marks.view(3, -1).index_copy_(1, places, self.layout.on_device(marks))

        decoding = sizes <= [cache.branches for cache in caches]
        self._groups = [_Group(arena, part, marks, COPY_COST) for part in _by_length(shapes[decoding], arena)]
        prompts = _prompt_groups(caches, np.flatnonzero(~decoding).tolist())
        self._groups += [_Group(arena, shapes[group], marks, 1) for group in prompts]
        queries = np.concatenate([group.queries for group in self._groups])
        real = np.concatenate([group.real for group in self._groups]).nonzero()[0]
        back = np.empty_like(real)
        back[queries[real]] = real
        heads = np.arange(self.layout.kv_heads)
        planes = np.concatenate([heads * arena.width, heads * arena.width + arena.buffer.shape[2]])
        written = ((rows * len(heads) * arena.width + slots)[:, None] + planes).ravel()
        self._written = self.layout.on_device(written)
        self._back = [
            self.layout.on_device(each) for each in (back, back.reshape(-1, len(heads))[kept].ravel())
        ]
        """Where the groups' outputs hold each token's, and each kept token's."""

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None, last: bool
    ) -> Tensor:
        """Append to the KV cache and attend, as a `Row` does."""
        layer, size = self.layers_done, self.layout.head_size
        self.layers_done += 1
        fresh = torch.cat([key, value], dim=1).view(-1, size).to(self.layout.dtype)
        stored = self._stored[layer].index_copy_(0, self._written, fresh)
        queries = query.reshape(-1, self.layout.group * size)
        outputs = [group.attend(queries, layer, stored, scale, window) for group in self._groups]
        joined = torch.cat(outputs) if len(outputs) > 1 else outputs[0]
        return joined.index_select(0, self._back[last]).view(-1, query.shape[1], size)


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: None, **options: Any
) -> tuple[Tensor, None]:
    if "row" not in options or any(options.get(name) is not None for name in ("softcap", "s_aux")):
        raise _unsupported(module)
    return attended(options["row"], query, key, value, options)


AttentionInterface.register(IMPLEMENTATION, _attention)


def _unsupported(module: Any) -> UserError:
    return UserError(
        f"Local models need plain attention in every layer, and {module.config.model_type} has another kind. "
        "Serve it with vLLM or llama.cpp, and use it as an `api` model."
    )


@torch.inference_mode()
def read(network: Any, caches: Sequence[KvCache], wanted: Sequence[int]) -> Tensor:
    """Run the network on each request's new tokens, and return the logits after its last `wanted` tokens."""
    tokens: list[int] = []
    positions: list[int] = []
    kept: list[int] = []
    for cache, count in zip(caches, wanted, strict=True):
        tokens += cache.tokens[-len(cache.positions) :]
        positions += cache.positions
        kept += range(len(tokens) - count, len(tokens))
    requests = _Pass(caches, positions, kept)
    tensor = requests.layout.on_device
    usual, network.config._attn_implementation = network.config._attn_implementation, IMPLEMENTATION
    try:
        logits = network(
            input_ids=tensor(tokens)[None],
            position_ids=tensor(positions)[None],
            logits_to_keep=tensor(kept),
            use_cache=False,
            row=requests,
        ).logits[0]
    finally:
        network.config._attn_implementation = usual
    # A layer that mixes tokens by other means than this attention has mixed up the requests.
    if requests.layers_done != requests.layout.layers:
        raise _unsupported(network)
    if not logits.sum(dtype=torch.float32).isfinite():
        raise UserError("The model's output is not finite. Use a wider dtype, or train at a lower rate.")
    return logits.float()
