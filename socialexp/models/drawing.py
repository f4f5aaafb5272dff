"""Tokens drawn from logits, for all the requests of a pass at once."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

SHELF = 256
"""Tokens of the vocabulary that are drawn from together."""


class Draw(NamedTuple):
    """Asks for one token from each of a request's rows of logits, for each of that row's generators."""

    temperature: float
    generators: Sequence[Sequence[torch.Generator]]


def draw(logits: Tensor, asked: Sequence[tuple[int, Draw]]) -> list[list[int]]:
    """The tokens of each `Draw`, in the order of its generators. Each comes with its first row of logits."""
    by_temperature: dict[float, tuple[list[int], list[torch.Generator]]] = defaultdict(lambda: ([], []))
    spans = []
    for first, (temperature, groups) in asked:
        rows, generators = by_temperature[temperature]
        start = len(rows)
        for row, group in enumerate(groups, first):
            rows += [row] * len(group)
            generators += group
        spans.append((temperature, start, len(rows)))
    tokens = {temperature: _race(logits, temperature, *who) for temperature, who in by_temperature.items()}
    return [tokens[temperature][start:end] for temperature, start, end in spans]


def _race(
    logits: Tensor, temperature: float, rows: list[int], generators: list[torch.Generator]
) -> list[int]:
    """Probabilities race against random times, so that other rounding hardly ever changes the winner.

    A race among shelves and then one within a shelf needs few random numbers.
    """
    distinct, row = torch.tensor(rows, device=logits.device).unique_consecutive(return_inverse=True)
    if len(distinct) < len(logits):
        logits = logits.index_select(0, distinct)
    if not temperature:
        return logits.argmax(1)[row].tolist()
    shares = torch.nn.functional.pad((logits / temperature).softmax(1), (0, -logits.shape[1] % SHELF))
    shelves = shares.unflatten(1, (-1, SHELF))
    times = logits.new_empty(len(rows), shelves.shape[1] + SHELF)
    for numbers, generator in zip(times.unbind(), generators, strict=True):
        numbers.uniform_(generator=generator)
    times.log_().neg_()
    shelf = (shelves.sum(2)[row] / times[:, SHELF:]).argmax(1)
    chosen = shelves.flatten(0, 1).index_select(0, row * shelves.shape[1] + shelf)
    return (shelf * SHELF + (chosen / times[:, :SHELF]).argmax(1)).tolist()
