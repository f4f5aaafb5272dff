"""A reward model without a head of its own: a reply's score is how much likelier training has made it.

The score is beta (log p(reply) - log p_start(reply)), the implicit reward of DPO (Rafailov et al., arXiv
2305.18290), here fitted to targets by squared error. It builds on what the language model already knows about
its replies, whereas a new head must first learn to read them.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from socialexp.models.local.model import LocalModel
from socialexp.pipeline import runtime
from socialexp.training.engine import heads, weights
from socialexp.training.engine.optimizers import Optimizer
from socialexp.training.engine.packing import Tree, packed_attention
from socialexp.training.engine.sequences import Encoder
from socialexp.training.examples import ScoredExample
from socialexp.training.reward_model import scorer
from socialexp.training.reward_model.settings import FOLDER, RewardModelSettings
from socialexp.training.reward_model.trainer import Case, Regression, finish, scored_cases, within_limits


class LikelihoodRegression(Regression):
    """Regression of DPO's implicit reward on the standardised targets."""

    def __init__(
        self, optimizer: Optimizer, cases: Sequence[Case], settings: RewardModelSettings, seed: int
    ) -> None:
        super().__init__(optimizer, cases, settings, seed)
        self._beta = settings.beta

    def with_start(self, cases: Sequence[Case]) -> list[Case]:
        """Return the cases with `start` set to their replies' log-probabilities under the current network."""
        ranks, mine = runtime.current().ranks, []
        with self.optimizer.whole() as network, packed_attention(network), torch.no_grad():
            for row in self.rows(ranks.share(cases)):
                found = zip(row, _likelihoods(network, row), strict=True)
                mine += [replace(case, start=start.tolist()) for case, start in found]
        # Sort them, so that the order does not depend on the number of ranks.
        everyones = [case for theirs in ranks.gather(mine) for case in theirs]
        return sorted(everyones, key=lambda case: (case.prompt, case.replies, case.targets, case.group))

    def outputs(self, model: Any, row: Sequence[Case]) -> Sequence[Tensor]:
        found = zip(row, _likelihoods(model, row), strict=True)
        return [self._beta * (now - now.new_tensor(case.start)) for case, now in found]

    def idle(self, model: Any) -> Tensor:
        return heads.likelihoods(model, [Tree([0], [[0]])]).sum()


def _likelihoods(model: Any, row: Sequence[Case]) -> Sequence[Tensor]:
    return heads.likelihoods(model, [case.tree() for case in row]).split([len(case.replies) for case in row])


async def fit_likelihood(
    model: LocalModel,
    examples: Sequence[ScoredExample],
    settings: RewardModelSettings,
    seed: int,
    folder: Path,
) -> dict[str, Any]:
    """Train a likelihood reward model, save it with its initial weights, and return its statistics."""
    tokens = Encoder(model)
    training, held_out, figures = within_limits(scored_cases(tokens, examples), tokens, settings, seed)
    with weights.trainable(model, settings, seed) as optimizer:
        weights.save(optimizer, model, folder / FOLDER / scorer.START)
        trainer = LikelihoodRegression(optimizer, training, settings, seed)
        trainer.items = trainer.with_start(training)
        figures |= await finish(trainer, trainer.with_start(held_out), model, folder)
    if runtime.current().ranks.is_main:
        scorer.describe(
            folder / FOLDER, model, trainer.offset, trainer.scale * settings.beta, head="likelihood"
        )
    return figures
