"""DPO's loss (Rafailov et al., arXiv 2305.18290) on pairs of segments, each of one or more turns:

    margin = log p(the chosen segment's replies) - log p(the rejected segment's replies)
    loss   = the mean over the batch's pairs of -log sigmoid(beta (margin - margin_ref))

margin_ref is the margin before training. It is computed once, so no reference model is kept.
On pairs of one turn, this equals TRL's loss with `loss_type="sigmoid"`.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from socialexp.models.local.model import LocalModel
from socialexp.pipeline import runtime
from socialexp.pipeline.work import each
from socialexp.training.engine import heads
from socialexp.training.engine.loop import Pass, Supervised, fitting
from socialexp.training.engine.optimizers import Optimizer
from socialexp.training.engine.packing import Tree, packed_attention, runs
from socialexp.training.engine.sequences import Encoder
from socialexp.training.engine.settings import SupervisedSettings
from socialexp.training.examples import Example, SegmentPreference


@dataclass(frozen=True)
class Pair:
    """A tokenized preference. Each turn is a prompt with its reply, and packing merges what they share."""

    chosen: Sequence[Tree]
    rejected: Sequence[Tree]
    reference: float = 0.0
    """Its margin before training."""

    @property
    def turns(self) -> list[Tree]:
        return [*self.chosen, *self.rejected]

    def size(self) -> int:
        """Return an upper bound on the tokens that it takes in a row."""
        return sum(map(Tree.size, self.turns, [None, *self.turns]))


def pairs_of(
    model: LocalModel, preferences: Sequence[SegmentPreference], max_length: int
) -> tuple[list[Pair], dict[str, Any]]:
    """Tokenize the preferences, and drop those with an overlong turn. Return the rest, and their counts."""
    tokens = Encoder(model)

    def trees(segment: Sequence[Example], cut_off: Sequence[int] = ()) -> list[Tree]:
        taught = (tokens.taught(turn.messages, turn.reply, turn.thinking) for turn in segment)
        return [Tree(prompt, [ids[:-1] if n in cut_off else ids]) for n, (prompt, ids) in enumerate(taught)]

    pairs = [Pair(trees(one.chosen), trees(one.rejected, one.cut_off)) for one in preferences]
    return fitting(pairs, lambda pair: max(map(Tree.size, pair.turns)), min(max_length, tokens.context))


def margins(model: Any, pairs: Sequence[Pair]) -> Tensor:
    """Return each pair's margin, from one forward pass."""
    by_turn = heads.likelihoods(model, [turn for pair in pairs for turn in pair.turns])
    lengths = [len(segment) for pair in pairs for segment in (pair.chosen, pair.rejected)]
    by_segment = torch.stack([part.sum() for part in by_turn.split(lengths)])
    return by_segment[0::2] - by_segment[1::2]


async def with_reference(pairs: Sequence[Pair], optimizer: Optimizer) -> list[Pair]:
    """Return the pairs with their margins under the present weights. The ranks divide the work."""
    with optimizer.whole() as network, packed_attention(network):

        async def margin(pair: Pair) -> float:
            runtime.current().check_stop()
            with torch.no_grad():
                return margins(network, [pair]).item()

        found = await each("reference", pairs, margin)
    return [replace(pair, reference=value) for pair, value in zip(pairs, found, strict=True)]


class DpoTrainer(Supervised[Pair]):
    """The training step of DPO. A pair is never split, since its loss needs both segments."""

    def __init__(
        self,
        optimizer: Optimizer,
        pairs: Sequence[Pair],
        settings: SupervisedSettings,
        seed: int,
        beta: float,
    ) -> None:
        super().__init__(optimizer, pairs, settings, seed)
        self._beta = beta

    def passes(self, mine: Sequence[Pair], batch: Sequence[Pair]) -> list[Pass]:
        def loss(row: Sequence[Pair], model: Any) -> Tensor:
            now = margins(model, row)
            gains = now - now.new_tensor([pair.reference for pair in row])
            return -torch.nn.functional.logsigmoid(self._beta * gains).sum() / len(batch)

        rows = runs(mine, lambda pair, _: pair.size(), self.settings.micro_batch_tokens)
        return [functools.partial(loss, row) for row in rows]
