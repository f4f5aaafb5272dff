"""One forward pass over the next tokens of many requests, laid end to end with no padding.

The linear layers see one long row. Attention is done request by request, each over its own keys and values,
which stay where they were first written. The samples of one prompt are branches that share its keys.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AttentionInterface

from socialexp.core.errors import UserError

IMPLEMENTATION = "socialexp_requests"
TRUNK = -1
"""The branch of the prompt, which every other branch sees."""

Feed = Sequence[tuple[int, int]]
"""Tokens to read, each after its branch."""


class Layout:
    """The shape of a network's keys and values."""

    def __init__(self, network: Any) -> None:
        config, embeddings = network.config, network.get_input_embeddings().weight
        heads = config.num_attention_heads
        self.layers = config.num_hidden_layers
        self.kv_heads = getattr(config, "num_key_value_heads", None) or heads
        self.group = heads // self.kv_heads
        self.head_size = getattr(config, "head_dim", None) or config.hidden_size // heads
        self.dtype, self.device = embeddings.dtype, embeddings.device
        self.token_bytes = self.layers * 2 * self.kv_heads * self.head_size * self.dtype.itemsize


class History:
    """All that one request has read: its prompt, and then its branches' tokens in the order they came."""

    def __init__(self, layout: Layout, capacity: int) -> None:
        shape = (layout.layers, 2, layout.kv_heads, capacity, layout.head_size)
        self.kv = torch.empty(shape, dtype=layout.dtype, device=layout.device)
        self.branches = torch.empty(capacity, dtype=torch.long)
        self.positions = torch.empty(capacity, dtype=torch.long)
        self.length = 0
        self.tokens_in: Counter[int] = Counter()

    def restore(self, kv: Tensor) -> None:
        """Append prompt tokens whose keys and values are known."""
        start = self.length
        self.extend([TRUNK] * kv.shape[3])
        self.kv[:, :, :, start : self.length] = kv

    def extend(self, branches: Sequence[int]) -> list[int]:
        """Make room for a token on each of these branches, and return their positions."""
        positions = []
        for branch in branches:
            positions.append(self.tokens_in[branch] + (0 if branch == TRUNK else self.tokens_in[TRUNK]))
            self.tokens_in[branch] += 1
        start, self.length = self.length, self.length + len(branches)
        self.branches[start : self.length] = torch.tensor(branches)
        self.positions[start : self.length] = torch.tensor(positions)
        return positions

    def visible(self, newest: int, window: int | None) -> Tensor:
        """[newest, length]: what each of the newest tokens attends to."""
        branches, positions = self.branches[: self.length], self.positions[: self.length]
        distance = positions[-newest:, None] - positions
        seen = ((branches == TRUNK) | (branches == branches[-newest:, None])) & (distance >= 0)
        return seen & (distance < window) if window else seen


class _Pass:
    """What every layer needs, worked out once: with small batches, slicing costs as much as arithmetic."""

    def __init__(self, layout: Layout, histories: Sequence[History], sizes: list[int]) -> None:
        self.layout, self.histories, self.sizes = layout, histories, sizes
        filled = [history.kv[:, :, :, : history.length] for history in histories]
        self.slots = [kv[:, :, :, -size:].unbind() for kv, size in zip(filled, sizes, strict=True)]
        self.keys = [kv[:, :1].unbind() for kv in filled]
        self.values = [kv[:, 1:].unbind() for kv in filled]
        self.masks: dict[int | None, list[Tensor | None]] = {}
        self.layers_done = 0

    def _mask(self, history: History, size: int, window: int | None) -> Tensor | None:
        seen = history.visible(size, window)
        if seen.all():
            return None
        bias = torch.where(seen.to(self.layout.device), 0.0, -torch.inf).to(self.layout.dtype)
        return bias.repeat_interleave(self.layout.group, dim=0)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None) -> Tensor:
        """[1, heads, tokens, size] in, [1, tokens, heads, size] out."""
        layer, kv_heads, group = self.layers_done, self.layout.kv_heads, self.layout.group
        self.layers_done += 1
        if window not in self.masks:
            self.masks[window] = [
                self._mask(history, size, window)
                for history, size in zip(self.histories, self.sizes, strict=True)
            ]
        # Heads that share keys are stacked as further queries, so that the keys are read once.
        stacked = query.unflatten(1, (kv_heads, group)).transpose(2, 3).flatten(2, 3)
        queries = stacked.split([size * group for size in self.sizes], dim=2)
        fresh = torch.cat([key, value]).split(self.sizes, dim=2)
        outputs = []
        for index, mask in enumerate(self.masks[window]):
            self.slots[index][layer].copy_(fresh[index])
            outputs.append(
                torch.nn.functional.scaled_dot_product_attention(
                    queries[index], self.keys[index][layer], self.values[index][layer], mask, scale=scale
                )
            )
        return torch.cat(outputs, dim=2).unflatten(2, (-1, group)).transpose(1, 2).flatten(2, 3)


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: None, **options: Any
) -> tuple[Tensor, None]:
    if "requests" not in options or any(options.get(name) is not None for name in ("softcap", "s_aux")):
        raise _unsupported(module)
    scale, window = options.get("scaling"), options.get("sliding_window")
    return options["requests"].attend(query, key, value, scale, window), None


AttentionInterface.register(IMPLEMENTATION, _attention)


def _unsupported(module: Any) -> UserError:
    return UserError(
        f"Local models need plain attention in every layer, and {module.config.model_type} has another kind. "
        "Serve it with vLLM or llama.cpp, and use it as an `api` model."
    )


@torch.no_grad()
def read(network: Any, layout: Layout, feeds: Sequence[tuple[History, Feed, int]]) -> Sequence[Tensor]:
    """Append each feed to its history. Returns the logits after its last so many tokens."""
    tokens: list[int] = []
    positions: list[int] = []
    kept: list[int] = []
    for history, feed, wanted in feeds:
        tokens += [token for _, token in feed]
        positions += history.extend([branch for branch, _ in feed])
        kept += range(len(tokens) - wanted, len(tokens))
    requests = _Pass(layout, [history for history, _, _ in feeds], [len(feed) for _, feed, _ in feeds])

    usual, network.config._attn_implementation = network.config._attn_implementation, IMPLEMENTATION
    try:
        logits = network(
            input_ids=torch.tensor([tokens], device=layout.device),
            position_ids=torch.tensor([positions], device=layout.device),
            logits_to_keep=torch.tensor(kept, dtype=torch.long, device=layout.device),
            use_cache=False,
            requests=requests,
        ).logits[0]
    finally:
        network.config._attn_implementation = usual
    # A layer that mixes tokens in any other way has mixed the requests.
    if requests.layers_done != layout.layers:
        raise _unsupported(network)
    if not logits.sum(dtype=torch.float32).isfinite():
        raise UserError("The model's output is not finite. Use a wider dtype, or train at a lower rate.")
    return logits.float().split([wanted for _, _, wanted in feeds])
