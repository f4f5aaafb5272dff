"""One forward pass over the next tokens of many requests, laid end to end with no padding.

The linear layers see one long row. Attention is done request by request, each over its own keys and values,
which stay where they were first written. The samples of one prompt are branches, which share its keys and
those of any further tokens on which they agree.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from socialexp.core.errors import UserError

IMPLEMENTATION = "socialexp_requests"

Feed = Sequence[tuple[Sequence[int], int]]
"""Tokens to read, each after the branches that it continues. Those must have been alike so far."""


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

    def __init__(self, layout: Layout, capacity: int, branches: int) -> None:
        shape = (layout.layers, 2, layout.kv_heads, capacity, layout.head_size)
        self.kv = torch.empty(shape, dtype=layout.dtype, device=layout.device)
        self.length = 0
        self.tokens: list[int] = []
        self._on_branch = np.zeros((branches, capacity), dtype=bool)
        self._positions = np.empty(capacity, dtype=np.int64)
        self._branch_lengths = [0] * branches
        self._newest_branches: list[int] = []

    def as_trunk(self, tokens: Sequence[int]) -> Feed:
        """Prompt tokens continue every branch."""
        everyone = range(len(self._branch_lengths))
        return [(everyone, token) for token in tokens]

    def restore(self, prompt: Sequence[int], kv: Tensor) -> None:
        """Append the next tokens of the prompt, whose keys and values are known."""
        start = self.length
        self.extend(self.as_trunk(prompt[start : start + kv.shape[3]]))
        self.kv[:, :, :, start : self.length] = kv

    def extend(self, feed: Feed) -> list[int]:
        """Make room for these tokens, and return their positions."""
        start = self.length
        for branches, token in feed:
            self._positions[self.length] = self._branch_lengths[branches[0]]
            for branch in branches:
                self._on_branch[branch, self.length] = True
                self._branch_lengths[branch] += 1
            self.tokens.append(token)
            self.length += 1
        self._newest_branches = [branches[0] for branches, _ in feed]
        return self._positions[start : self.length].tolist()

    def visible(self, window: int | None) -> np.ndarray:
        """[tokens of the latest feed, length]: what each attends to."""
        positions = self._positions[: self.length]
        distance = positions[-len(self._newest_branches) :, None] - positions
        seen = self._on_branch[self._newest_branches, : self.length] & (distance >= 0)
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

    def _mask(self, history: History, window: int | None) -> Tensor | None:
        seen = history.visible(window)
        if seen.all():
            return None
        bias = torch.where(torch.from_numpy(seen), 0.0, -torch.inf).to(self.layout.device, self.layout.dtype)
        return bias.repeat_interleave(self.layout.group, dim=0)

    def attend(self, query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None) -> Tensor:
        """[1, heads, tokens, size] in, [1, tokens, heads, size] out."""
        layer, kv_heads, group = self.layers_done, self.layout.kv_heads, self.layout.group
        self.layers_done += 1
        if window not in self.masks:
            self.masks[window] = [self._mask(history, window) for history in self.histories]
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
        positions += history.extend(feed)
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
