"""What is read off a packed row: the log-probabilities of completions, or their scores."""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from socialexp.training.packing import Pack, Tree

LOGITS_AT_ONCE = 2**23
"""32 MiB in fp32."""


def log_probs(model: Any, trees: Sequence[Tree], temperatures: Sequence[float]) -> Tensor:
    """The log-probability of every branch's tokens in order, each tree at its temperature."""
    device = model.device
    pack = Pack([Tree(tree.trunk, [branch[:-1] for branch in tree.branches]) for tree in trees], device)
    places = torch.tensor([place for path in pack.paths for place in path], device=device)
    tokens = torch.tensor([token for t in trees for branch in t.branches for token in branch], device=device)
    counts = torch.tensor([sum(map(len, tree.branches)) for tree in trees])
    divisors = torch.tensor(temperatures, dtype=torch.float32).repeat_interleave(counts).to(device)

    head = model.get_output_embeddings()
    with _forward_as(head, functools.partial(_chunked, head, tokens, divisors)):
        return model(**pack.inputs(), logits_to_keep=places).logits


def _chunked(head: Any, tokens: Tensor, divisors: Tensor, hidden: Tensor) -> Tensor:
    def project(states: Tensor, chosen: Tensor, divisor: Tensor) -> Tensor:
        logits = (states @ head.weight.T).float()
        if head.bias is not None:
            logits = logits + head.bias
        return -torch.nn.functional.cross_entropy(logits / divisor[:, None], chosen, reduction="none")

    rows = max(1, LOGITS_AT_ONCE // head.out_features)
    chunks = zip(hidden[0].split(rows), tokens.split(rows), divisors.split(rows), strict=True)
    return torch.cat([checkpoint(project, *chunk, use_reentrant=False) for chunk in chunks])


@contextmanager
def _forward_as(module: Any, forward: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """Run all chunks as one call of the module, so that ZeRO-3 gathers its weight once on every rank."""
    module.forward = forward
    try:
        yield
    finally:
        del module.forward


def scores(model: Any, trees: Sequence[Tree]) -> Tensor:
    """A sequence classifier's output at the last token of every branch."""
    pack = Pack(trees, model.device)
    # The model itself keeps one score a row, so every token's is taken from its head.
    outputs: list[Tensor] = []
    with model.score.register_forward_hook(lambda _head, _inputs, output: outputs.append(output)):
        model(**pack.inputs())
    return outputs[0][0, [path[-1] for path in pack.paths], 0].float()


def float_input(head: Any) -> None:
    """Let a head that is kept in fp32 sit on a backbone of lower precision."""
    head.register_forward_pre_hook(lambda module, inputs: (inputs[0].to(module.weight.dtype),))
