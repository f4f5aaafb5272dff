"""Many sequences in one row, with each shared prompt computed once.

A row holds trees: a trunk (the prompt) and then its branches (the completions), whose positions restart after
the trunk. Only attention has to know this. It runs block by block, so no mask spans the row.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import torch
from torch import Tensor
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from socialexp.models.prefixes import Tokens
from socialexp.training.trees import Bush, Grove, Tree, groves

__all__ = ["Pack", "Tree", "packed_attention", "runs", "split_group"]

T = TypeVar("T")

ATTENTION = "socialexp_packed"


def runs(items: Sequence[T], size: Callable[[T], int], budget: int) -> list[list[T]]:
    """Consecutive items in runs that fit the budget. An item that is over it stands alone."""
    found: list[list[T]] = []
    used = 0
    for item in items:
        if not found or used + size(item) > budget:
            found.append([])
            used = 0
        found[-1].append(item)
        used += size(item)
    return found


def split_group(
    prompt: Sequence[int], items: Sequence[T], size: Callable[[T], int], budget: int
) -> list[list[T]]:
    """A group's completions in parts that fit the budget beside the prompt.

    A part may always be as long as the prompt: with less, repeating the prompt would be most of the work.
    """
    return runs(items, size, max(budget - len(prompt), len(prompt)))


@dataclass
class _Block:
    """Tokens that attend in one call: a trunk, or a bush together with its trunk."""

    trunk: int | None
    """The index of the trunk's block; None for a trunk."""
    trunk_length: int
    bush: Bush
    device: torch.device
    _masks: dict[int | None, Tensor | None] = field(default_factory=dict)

    def mask(self, window: int | None) -> Tensor | None:
        """What its tokens see of the trunk and of each other; None where the causal kernel is cheaper."""
        if window not in self._masks:
            self._masks[window] = self._make_mask(window)
        return self._masks[window]

    def _make_mask(self, window: int | None) -> Tensor | None:
        start, size, longest = self.trunk_length, len(self.bush.tokens), max(self.bush.depths) + 1
        if window is not None and start + longest <= window:
            window = None
        if size == longest > start and window is None:
            return None
        on_path = torch.zeros(size, size, dtype=torch.bool)
        for path in map(torch.tensor, self.bush.paths.values()):
            on_path[path[:, None], path] = True
        position = torch.cat([torch.arange(start), start + torch.tensor(self.bush.depths)])
        distance = position[start:, None] - position
        visible = (distance >= 0) & torch.nn.functional.pad(on_path, (start, 0), value=True)
        if window is not None:
            visible &= distance < window
        return visible[None, None].to(self.device)


class Pack:
    """Trees as one row. Run a model on `inputs()` inside `packed_attention`."""

    def __init__(self, trees: Sequence[Tree], device: torch.device) -> None:
        self.device = device
        self.blocks: list[_Block] = []
        self.paths: list[list[int]] = []
        """For each branch, the places in the row of its trunk's last token and then of its own tokens."""
        self._ids: list[int] = []
        self._positions: list[int] = []
        for grove in groves(trees):
            self._add(grove)

    def _add(self, grove: Grove) -> None:
        trunk, index = Bush(), len(self.blocks)
        trunk.add(tuple(grove.trunk), [])
        self._append(_Block(None, 0, trunk, self.device))
        fork = len(self._ids) - 1
        places: dict[Tokens, list[int]] = {(): []}
        for bush in grove.bushes:
            places |= {tail: [len(self._ids) + place for place in path] for tail, path in bush.paths.items()}
            self._append(_Block(index, len(grove.trunk), bush, self.device))
        self.paths += [[fork, *places[tail]][-length - 1 :] for tail, length in grove.tails]

    def _append(self, block: _Block) -> None:
        self.blocks.append(block)
        self._ids += block.bush.tokens
        self._positions += (block.trunk_length + depth for depth in block.bush.depths)

    def inputs(self) -> dict[str, Any]:
        return {
            "input_ids": torch.tensor([self._ids], device=self.device),
            "position_ids": torch.tensor([self._positions], device=self.device),
            "use_cache": False,
            "pack": self,
        }


def _attend(
    module: torch.nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    pack: Pack,
    scaling: float | None = None,
    sliding_window: int | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    sizes = [len(block.bush.tokens) for block in pack.blocks]
    pieces = list(zip(*(states.split(sizes, dim=2) for states in (query, key, value)), strict=True))
    outputs = []
    for block, size, (q, k, v) in zip(pack.blocks, sizes, pieces, strict=True):
        mask = block.mask(sliding_window)
        if block.trunk is not None:
            trunk_q, trunk_k, trunk_v = pieces[block.trunk]
            k, v = torch.cat([trunk_k, k], dim=2), torch.cat([trunk_v, v], dim=2)
            if mask is None:
                q = torch.cat([trunk_q, q], dim=2)
        output, _weights = sdpa_attention_forward(module, q, k, v, mask, scaling=scaling)
        outputs.append(output[:, -size:])
    return torch.cat(outputs, dim=1), None


AttentionInterface.register(ATTENTION, _attend)


@contextmanager
def packed_attention(model: Any) -> Iterator[None]:
    """Let `model` read packs. Gradient checkpointing needs the backward pass inside this block too."""
    usual = model.config._attn_implementation
    model.set_attn_implementation(ATTENTION)
    try:
        yield
    finally:
        model.set_attn_implementation(usual)
