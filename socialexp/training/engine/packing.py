"""Sequence packing: many sequences in one row of tokens, with each shared prefix computed once.

A row holds trees: a trunk (the prompt) and its branches (the completions), whose positions restart after the
trunk. Common prefixes are merged, within a tree and between trees. Only attention has to know this.

An architecture in which tokens also meet elsewhere, as in a convolution, gets a padded batch instead.
"""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from transformers import AttentionInterface

from socialexp.errors import UserError
from socialexp.models.local.fusing import attended, fused
from socialexp.models.local.kernels import rounded
from socialexp.models.local.probe import beyond_plain_attention
from socialexp.models.local.support import PLAIN, support
from socialexp.training.engine.attention import Attention
from socialexp.training.engine.prefix_tree import PrefixTree, Tree

__all__ = ["Pack", "Padded", "Tree", "laid_out", "packed_attention", "rows", "runs", "split_group"]

T = TypeVar("T")

ATTENTION = "socialexp_packed"


def runs(items: Sequence[T], size: Callable[[T, T | None], int], budget: int) -> list[list[T]]:
    """Split items into consecutive runs whose sizes fit the budget. An item over the budget stands alone.

    `size` takes an item and the one before it in its run, or None.
    """
    found: list[list[T]] = []
    used = 0
    for item in items:
        if not found or (used := used + size(item, found[-1][-1])) > budget:
            found.append([])
            used = size(item, None)
        found[-1].append(item)
    return found


def split_group(
    prompt: Sequence[int], items: Sequence[T], size: Callable[[T], int], budget: int
) -> list[list[T]]:
    """Split a group's completions into parts that fit the token budget together with the prompt.

    A part may always be as long as the prompt: with less, repeating the prompt would be most of the work.
    """
    return runs(items, lambda item, _: size(item), max(budget - len(prompt), len(prompt)))


def rows(items: Sequence[T], tree: Callable[[T], Tree], budget: int) -> list[list[T]]:
    """Split items into rows, counting a prefix shared with the previous item only once."""
    return runs(items, lambda item, last: tree(item).size(None if last is None else tree(last)), budget)


class Pack:
    """Trees merged into one prefix tree and laid out as a row. Run it inside `packed_attention`."""

    def __init__(self, trees: Sequence[Tree], device: torch.device) -> None:
        self.device = device
        whole = [((*t.trunk, *branch), len(t.trunk)) for t in trees for branch in t.branches]
        self._prefix_tree = PrefixTree(
            [*(ids for ids, _ in whole), *(tuple(t.trunk) for t in trees if not t.branches)]
        )
        self.paths = [self._prefix_tree.paths[ids][trunk - 1 :] for ids, trunk in whole]
        """For each branch, the row indices of its trunk's last token and then of its own tokens."""

    def run(self, model: Any, used: Sequence[int] | None = None) -> Any:
        """Return the model's output on this row, which is right at the `used` places, or else at all.

        Padding may follow the row. Raises `UserError` if a layer went round its attention.
        """
        tree = self._prefix_tree
        padding = [0] * (rounded(len(tree.tokens), self.device) - len(tree.tokens))
        row = np.array([[[*tree.tokens, *padding]], [[*tree.depths, *padding]]])
        ids, depths = torch.from_numpy(row).to(self.device)
        attention = Attention(tree, used, self.device)
        output = model(input_ids=ids, position_ids=depths, use_cache=False, row=attention)
        config = model.get_decoder().config.get_text_config()
        if attention.calls < config.num_hidden_layers:
            raise _leak(config, "a layer without attention")
        return output


class Padded:
    """Trees as a batch, with a row for each branch. It shares nothing, and suits any causal model."""

    def __init__(self, trees: Sequence[Tree], device: torch.device) -> None:
        self.device = device
        whole = [([*t.trunk, *branch], len(t.trunk)) for t in trees for branch in t.branches]
        rows = [*(ids for ids, _ in whole), *(list(t.trunk) for t in trees if not t.branches)]
        width = max(map(len, rows))
        self._ids = [ids + ids[-1:] * (width - len(ids)) for ids in rows]  # No token sees what follows it.
        self.paths = [
            list(range(row * width + trunk - 1, row * width + len(ids)))
            for row, (ids, trunk) in enumerate(whole)
        ]
        """As in a `Pack`, with the batch's rows counted end to end."""

    def run(self, model: Any, used: Sequence[int] | None = None) -> Any:
        return model(input_ids=torch.tensor(self._ids, device=self.device), use_cache=False)


def laid_out(model: Any, trees: Sequence[Tree]) -> Pack | Padded:
    """Lay the trees out for one forward pass, in the form that the model's present attention takes."""
    packed = model.get_decoder().config._attn_implementation == ATTENTION
    return (Pack if packed else Padded)(trees, model.device)


def _attend(
    module: Any,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: None,
    row: Attention,
    **options: Any,
) -> tuple[Tensor, None]:
    if problem := beyond_plain_attention(module, attention_mask, options):
        raise _leak(module.config, problem)
    return attended(row, query, key, value, options)


AttentionInterface.register(ATTENTION, _attend)


def _leak(config: Any, cause: str) -> UserError:
    return UserError(
        f"This {config.model_type} model has {cause}, which its config does not show. Packed sequences would "
        "give wrong gradients. Use transformers' own code for it, or choose another model.name."
    )


@contextmanager
def packed_attention(model: Any) -> Iterator[None]:
    """Switch `model` to packed attention, if its architecture allows that.

    With gradient checkpointing, run the backward pass inside too.
    """
    config, usual = model.config, model.config._attn_implementation
    if config.model_type in PLAIN or support(json.loads(config.to_json_string(use_diff=False))).packs:
        config._attn_implementation = ATTENTION
    try:
        with fused(model):
            yield
    finally:
        config._attn_implementation = usual
