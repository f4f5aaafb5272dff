"""The model's outputs on a packed row: the log-probabilities of completions, or their reward scores."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from socialexp.errors import UserError
from socialexp.training.engine.packing import Pack, Padded, Tree, laid_out
from socialexp.training.engine.sizing import LOGITS_AT_ONCE


def log_probs(model: Any, trees: Sequence[Tree], temperatures: Sequence[float]) -> Tensor:
    """Return the log-probabilities of all completion tokens in order, each tree at its own temperature."""
    pack = laid_out(model, [Tree(tree.trunk, [branch[:-1] for branch in tree.branches]) for tree in trees])
    branches = [(b, heat) for tree, heat in zip(trees, temperatures, strict=True) for b in tree.branches]
    distinct: dict[tuple[int, int, float], int] = {}  # Completions with a common prefix share its logits.
    order = [
        distinct.setdefault((place, token, heat), len(distinct))
        for path, (branch, heat) in zip(pack.paths, branches, strict=True)
        for place, token in zip(path, branch, strict=True)
    ]
    return following(model, pack, *zip(*distinct, strict=True))[order]


def following(
    model: Any,
    pack: Pack | Padded,
    places: Sequence[int],
    tokens: Sequence[int],
    temperatures: Sequence[float],
) -> Tensor:
    """Return the log-probability of each of `tokens` as the next token after its index in `places`."""
    kept, chosen, divisors = (torch.tensor(c, device=model.device) for c in (places, tokens, temperatures))
    head, computed = model.get_output_embeddings(), []

    def at_places(hidden: Tensor) -> Tensor:
        computed.append(_chunked(head, chosen, divisors, hidden.flatten(0, 1)[kept]))
        return computed[0]

    with _forward_as(head, at_places):
        returned = pack.run(model).logits
    if returned is not computed[0] and not returned.allclose(computed[0], 0, 0, equal_nan=True):
        raise UserError(
            "The model scales or caps its logits, and cannot be trained. Choose another model.name."
        )
    return returned


def _chunked(head: Any, tokens: Tensor, divisors: Tensor, hidden: Tensor) -> Tensor:
    project = functools.partial(_projected, head)

    rows = max(1, LOGITS_AT_ONCE[hidden.device.type] // head.out_features)
    if len(tokens) <= rows:  # A single chunk gains no memory from activation checkpointing.
        return project(hidden, tokens, divisors)
    chunks = zip(hidden.split(rows), tokens.split(rows), divisors.split(rows), strict=True)
    if hidden.requires_grad and not head.weight.requires_grad:
        return torch.cat([_through_frozen(head, *chunk) for chunk in chunks])
    return torch.cat([checkpoint(project, *chunk, use_reentrant=False) for chunk in chunks])


def _logits(head: Any, states: Tensor, divisors: Tensor) -> Tensor:
    logits = (states @ head.weight.T).float()
    return (logits if head.bias is None else logits.add_(head.bias)).div_(divisors[:, None])


def _projected(head: Any, states: Tensor, tokens: Tensor, divisors: Tensor) -> Tensor:
    return -torch.nn.functional.cross_entropy(_logits(head, states, divisors), tokens, reduction="none")


def _through_frozen(head: Any, states: Tensor, tokens: Tensor, divisors: Tensor) -> Tensor:
    """Return `_projected` for a frozen head. Its gradient is found at once, so no logits are made twice."""
    with torch.no_grad():
        logs = _logits(head, states, divisors).log_softmax(1)
        found = logs.gather(1, tokens[:, None])
        # The softmax, less one at the token.
        excess = logs.exp_().scatter_(1, tokens[:, None], found.expm1())
        slopes = (excess.to(states.dtype) @ head.weight).float() / -divisors[:, None]
    return found[:, 0] + ((states - states.detach()) * slopes).sum(1)


@contextmanager
def _forward_as(module: Any, forward: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Replace the module's `forward` for the duration of the block.

    All chunks then run in one call of the module, so ZeRO-3 gathers its weight once on every rank.
    """
    module.forward = forward
    try:
        yield
    finally:
        del module.forward


def score_head(model: Any) -> torch.nn.Linear:
    """Return a sequence classifier's last layer. Under peft, that is the copy that is trained."""
    *_, head = (module for module in model.score.modules() if isinstance(module, torch.nn.Linear))
    return head


def hidden_states(model: Any, ids: Sequence[int]) -> Tensor:
    """Return the last hidden states, which are the input of the model's head, as [tokens, width]."""
    return laid_out(model, [Tree(ids)]).run(model.get_decoder()).last_hidden_state[0]


def scores(model: Any, trees: Sequence[Tree]) -> Tensor:
    """Return a sequence classifier's output at the last token of every completion, in fp32."""
    pack = laid_out(model, trees)
    ends = [path[-1] for path in pack.paths]
    head = score_head(model)

    def at_ends(hidden: Tensor) -> Tensor:
        # The classifier returns only one token's output per row, so every token carries all the scores.
        return (hidden.flatten(0, 1)[ends].float() @ head.weight[0].float()).expand(*hidden.shape[:2], -1)

    with _forward_as(head, at_ends):
        return pack.run(model).logits[0]


def likelihoods(model: Any, trees: Sequence[Tree]) -> Tensor:
    """Return the log-probability of each completion, summed over its tokens."""
    lengths = [len(branch) for tree in trees for branch in tree.branches]
    return torch.stack([part.sum() for part in log_probs(model, trees, [1.0] * len(trees)).split(lengths)])
