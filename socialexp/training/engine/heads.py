"""The model's outputs on a packed row: the log-probabilities of completions, or their reward scores."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import Function

from socialexp.errors import UserError
from socialexp.models.local.fusing import forwards_replaced
from socialexp.models.local.kernels import product, weight_gradient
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
        computed.append(_chunked(head, chosen, divisors, hidden.flatten(0, 1).index_select(0, kept)))
        return computed[0]

    # All chunks run in one call of the module, so ZeRO-3 gathers its weight once on every rank.
    with forwards_replaced({head: at_places}):
        returned = pack.run(model, places).logits
    if returned is not computed[0] and not returned.allclose(computed[0], 0, 0, equal_nan=True):
        raise UserError(
            "The model scales or caps its logits, and cannot be trained. Choose another model.name."
        )
    return returned


def _chunked(head: Any, tokens: Tensor, divisors: Tensor, hidden: Tensor) -> Tensor:
    rows = max(1, LOGITS_AT_ONCE[hidden.device.type] // head.out_features)
    chunks = zip(hidden.split(rows), tokens.split(rows), divisors[:, None].split(rows), strict=True)
    return torch.cat([_LogProbs.apply(head.weight, head.bias, *each, len(tokens) <= rows) for each in chunks])


class _LogProbs(Function):
    """The log-probabilities of tokens under the head's tempered softmax, in fp32.

    The states' gradient is found at once, so a frozen head keeps no logits and makes none twice.
    A trained one makes them again, unless it `keeps` them: a single chunk would gain no memory by that.
    """

    @staticmethod
    def forward(
        ctx: Any,
        weight: Tensor,
        bias: Tensor | None,
        states: Tensor,
        tokens: Tensor,
        divisors: Tensor,
        keeps: bool,
    ) -> Tensor:
        found, excess = _softmax(weight, bias, states, tokens, divisors)
        slopes = product(excess, weight) if ctx.needs_input_grad[2] else None
        kept = excess if keeps and any(ctx.needs_input_grad[:2]) else None
        ctx.save_for_backward(weight, bias, states, tokens, divisors, slopes, kept)
        return found

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        weight, bias, states, tokens, divisors, slopes, excess = ctx.saved_tensors
        factors, of_weight, of_bias = -upstream[:, None] / divisors, None, None
        if any(ctx.needs_input_grad[:2]) and excess is None:
            _, excess = _softmax(weight, bias, states, tokens, divisors)
        if ctx.needs_input_grad[0]:
            of_weight = weight_gradient(excess, (states * factors).to(states.dtype))
        if ctx.needs_input_grad[1]:
            of_bias = (excess * factors).sum(0)
        return of_weight, of_bias, None if slopes is None else slopes * factors, None, None, None


def _softmax(
    weight: Tensor, bias: Tensor | None, states: Tensor, tokens: Tensor, divisors: Tensor
) -> tuple[Tensor, Tensor]:
    """Return each token's log-probability, and the softmax less one at the token."""
    logits = product(states, weight.T).float()
    logits = (logits if bias is None else logits.add_(bias)).div_(divisors)
    logits.sub_(logits.amax(1, keepdim=True))
    found = logits.gather(1, tokens[:, None])
    totals = logits.exp_().sum(1, keepdim=True)
    found -= totals.log()
    return found[:, 0], logits.div_(totals).scatter_(1, tokens[:, None], found.expm1()).to(states.dtype)


def score_head(model: Any) -> torch.nn.Linear:
    """Return a sequence classifier's last layer. Under peft, that is the copy that is trained."""
    *_, head = (module for module in model.score.modules() if isinstance(module, torch.nn.Linear))
    return head


def hidden_states(model: Any, ids: Sequence[int]) -> Tensor:
    """Return the last hidden states, which are the input of the model's head, as [tokens, width]."""
    return laid_out(model, [Tree(ids)]).run(model.get_decoder()).last_hidden_state[0, : len(ids)]


def scores(model: Any, trees: Sequence[Tree]) -> Tensor:
    """Return a sequence classifier's output at the last token of every completion, in fp32."""
    pack = laid_out(model, trees)
    ends = [path[-1] for path in pack.paths]
    head = score_head(model)

    def at_ends(hidden: Tensor) -> Tensor:
        # The classifier returns only one token's output per row, so every token carries all the scores.
        return (hidden.flatten(0, 1)[ends].float() @ head.weight[0].float()).expand(*hidden.shape[:2], -1)

    with forwards_replaced({head: at_ends}):
        return pack.run(model, ends).logits[0]


def likelihoods(model: Any, trees: Sequence[Tree]) -> Tensor:
    """Return the log-probability of each completion, summed over its tokens."""
    lengths = [len(branch) for tree in trees for branch in tree.branches]
    return torch.stack([part.sum() for part in log_probs(model, trees, [1.0] * len(trees)).split(lengths)])
