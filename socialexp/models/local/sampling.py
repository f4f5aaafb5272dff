"""Turning the logits of a forward pass into tokens or log-probabilities, for all its requests at once."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from socialexp.models.messages import Sampling

BLOCK = 256
"""The number of vocabulary tokens in one block of the two-level Gumbel-max sampling."""
STEPS_AHEAD = 16
"""How many steps' random numbers a sample draws at once."""


class Noise:
    """One sample's random numbers. They are drawn on the host, so they are the same on every device."""

    def __init__(self, seed: int, steps: int) -> None:
        self._generator, self._ahead = torch.Generator().manual_seed(seed), min(steps, STEPS_AHEAD)
        self._ready: Iterator[np.ndarray] = iter(())

    def uniform(self, count: int) -> np.ndarray:
        if (numbers := next(self._ready, None)) is None:
            # transformers changes the default dtype while it loads a model, as another thread may be.
            drawn = torch.rand(self._ahead, count, generator=self._generator, dtype=torch.float32)
            self._ready = iter(drawn.numpy())
            return next(self._ready)
        return numbers


class Draw(NamedTuple):
    """A request to sample from consecutive rows of logits: one token for each `Noise` of each row."""

    sampling: Sampling
    noises: Sequence[Sequence[Noise]]
    records: Sequence[list[float]] = ()
    """If given, a list for each noise. It gains the token's log-probability, before top-k and top-p."""


class Pick(NamedTuple):
    """A request for log-probabilities from consecutive rows of logits: those of each row's `tokens`."""

    tokens: Sequence[Sequence[int]]


def draw(logits: Tensor, asked: Sequence[tuple[int, Draw]]) -> list[list[int]]:
    """Return each `Draw`'s tokens, in the order of its noises. `asked` pairs it with its first row."""
    alike: dict[Sampling, list[int]] = defaultdict(list)
    for index, (_, one) in enumerate(asked):
        alike[one.sampling].append(index)
    found: list[list[int]] = [[] for _ in asked]
    for sampling, members in alike.items():
        rows: list[int] = []
        noises: list[Noise] = []
        bounds = [0]
        for first, one in (asked[index] for index in members):
            for row, group in enumerate(one.noises, first):
                rows += [row] * len(group)
                noises += group
            bounds.append(len(rows))
        tokens = _sampled(logits, sampling, rows, noises).tolist()
        logs = []
        if any(asked[index][1].records for index in members):
            # Greedy tokens have no sampling distribution. The learner scores them at temperature 1 too.
            logs = (logits / (sampling.temperature or 1.0)).log_softmax(1)[rows, tokens].tolist()
        for index, start, end in zip(members, bounds, bounds[1:], strict=False):
            found[index] = tokens[start:end]
            for place, record in enumerate(asked[index][1].records, start):
                record.append(logs[place])
    return found


def pick(logits: Tensor, asked: Sequence[tuple[int, Pick]]) -> list[list[float]]:
    """Return each `Pick`'s log-probabilities, in the order of its tokens. `asked` is as for `draw`."""
    places = [
        [(row, t) for row, tokens in enumerate(one.tokens, first) for t in tokens] for first, one in asked
    ]
    if not places:
        return []
    rows, tokens = torch.tensor([place for own in places for place in own], device=logits.device).T
    found = iter(logits.log_softmax(1)[rows, tokens].tolist())
    return [[next(found) for _ in own] for own in places]


def _sampled(logits: Tensor, sampling: Sampling, rows: list[int], noises: list[Noise]) -> Tensor:
    """Draw one token per noise by two-level Gumbel-max sampling: first a block, then a token within it.

    Each level takes the argmax of probability over exponential noise, so rounding differences in the logits
    hardly ever change the token. Two levels need far fewer random numbers than one per vocabulary token.
    """
    row = torch.from_numpy(np.array(rows)).to(logits.device)
    if len(set(rows)) < logits.shape[0]:
        distinct, row = row.unique_consecutive(return_inverse=True)
        logits = logits.index_select(0, distinct)
    if not sampling.temperature:
        return logits.argmax(1)[row]
    shares = _truncated((logits / sampling.temperature).softmax(1), sampling)
    if spare := -shares.shape[1] % BLOCK:
        shares = torch.nn.functional.pad(shares, (0, spare))
    blocks, count = shares.view(-1, BLOCK), shares.shape[1] // BLOCK
    uniform = np.array([noise.uniform(count + BLOCK) for noise in noises])
    exponential = torch.from_numpy(uniform).to(logits.device).log_().neg_()
    block = blocks.sum(1).view(-1, count).index_select(0, row).div_(exponential[:, BLOCK:]).argmax(1)
    chosen = blocks.index_select(0, block.add(row, alpha=count))
    return chosen.div_(exponential[:, :BLOCK]).argmax(1).add_(block, alpha=BLOCK)


def _truncated(shares: Tensor, sampling: Sampling) -> Tensor:
    """Keep the `top_k` likeliest tokens, and of those the fewest that hold `top_p` of their probability."""
    if not (sampling.top_k or sampling.top_p):
        return shares
    best, tokens = shares.topk(min(sampling.top_k or shares.shape[1], shares.shape[1]))
    if sampling.top_p:
        total = best.cumsum(1)
        best = best * (total - best < sampling.top_p * total[:, -1:])
    return torch.zeros_like(shares).scatter_(1, tokens, best)
