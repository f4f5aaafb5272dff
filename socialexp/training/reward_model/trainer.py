"""The training of reward models: squared error on targets, and the Bradley-Terry loss on preferences."""

import functools
import math
import statistics
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from socialexp.errors import UserError
from socialexp.io.hashing import derive_seed, seeded_sample
from socialexp.models.local.model import LocalModel
from socialexp.models.messages import Message
from socialexp.pipeline import runtime
from socialexp.training.engine import heads, loop, weights
from socialexp.training.engine.checkpoints import Checkpoints
from socialexp.training.engine.optimizers import Optimizer
from socialexp.training.engine.packing import Tree, packed_attention, rows
from socialexp.training.engine.sequences import Encoder
from socialexp.training.engine.supervised import Supervised, fitting
from socialexp.training.examples import Preference, ScoredExample
from socialexp.training.reward_model import scorer
from socialexp.training.reward_model.settings import FOLDER, RewardModelSettings


@dataclass(frozen=True)
class Case:
    """A tokenized example: a prompt with a reply and its alternatives, or with a preference pair."""

    prompt: tuple[int, ...]
    replies: Sequence[Sequence[int]]
    group: str
    targets: Sequence[float] = ()
    start: Sequence[float] = ()
    """For a likelihood head, the log-probability of each reply before training."""
    easy: bool = False

    def tree(self) -> Tree:
        return Tree(self.prompt, self.replies)


def _case(tokens: Encoder, messages: Sequence[Message], replies: Sequence[str], group: str) -> Case:
    return Case(tuple(tokens.prompt(messages)), [tokens.reply(reply) for reply in replies], group)


def scored_cases(tokens: Encoder, examples: Sequence[ScoredExample]) -> list[Case]:
    if bad := [example for example in examples if not math.isfinite(example.target)]:
        raise UserError(f"reward_model: {bad[0].reply!r} in {bad[0].group} has the target {bad[0].target}.")
    cases = []
    for example in examples:
        replies, targets = zip((example.reply, example.target), *example.alternatives, strict=True)
        cases.append(replace(_case(tokens, example.messages, replies, example.group), targets=targets))
    return cases


def within_limits(
    cases: Sequence[Case], tokens: Encoder, settings: RewardModelSettings, seed: int
) -> tuple[list[Case], list[Case], dict[str, Any]]:
    """Drop overlong cases, and return the training cases, the held-out cases and their counts."""
    limit = min(settings.max_length, tokens.context)
    cases, figures = fitting(cases, lambda case: len(case.prompt) + max(map(len, case.replies)), limit)
    training, held_out = split(cases, settings.held_out, seed)
    held_out = [case for case in held_out if not case.easy]
    return training, held_out, figures | {"held_out": len(held_out)}


def split(cases: Sequence[Case], share: float, seed: int) -> tuple[list[Case], list[Case]]:
    """Split cases by group into training and held-out cases. At least one group is left for training."""
    groups = sorted({case.group for case in cases})
    count = min(math.ceil(share * len(groups)), len(groups) - 1)
    held = set(seeded_sample(groups, count, derive_seed(seed, "held out")))
    return [c for c in cases if c.group not in held], [c for c in cases if c.group in held]


class Fitting(Supervised[Case]):
    """The training step and the held-out evaluation that the reward models share."""

    offset, scale = 0.0, 1.0
    """A score is `offset + scale * output`, where `output` is the network's."""

    @abstractmethod
    def mean_loss(self, outputs: Sequence[Tensor], cases: Sequence[Case]) -> Tensor:
        """Return the mean loss over the cases. `outputs` has a tensor per case, with a value per reply."""

    @abstractmethod
    def quality(self, scores: Sequence[Sequence[float]], cases: Sequence[Case]) -> dict[str, Any]:
        """Return the held-out metrics, given the scores of each case's replies."""

    def passes(self, mine: Sequence[Case], batch: Sequence[Case]) -> list[loop.Pass]:
        def loss(row: list[Case], model: Any) -> Tensor:
            return self.mean_loss(self.outputs(model, row), row) * len(row) / len(batch)

        return [functools.partial(loss, row) for row in self.rows(mine)]

    def idle(self, model: Any) -> Tensor:
        return heads.scores(model, [Tree([0], [[0]])]).sum()

    def measure(self, cases: Sequence[Case]) -> dict[str, Any]:
        """Score the held-out cases, divided among the ranks, and return their metrics."""
        ranks = runtime.current().ranks
        mine: list[tuple[list[float], Case]] = []
        with self.optimizer.whole() as network, packed_attention(network), torch.no_grad():
            for row in self.rows(ranks.share(cases)):
                scores = [
                    (self.offset + self.scale * outputs).tolist() for outputs in self.outputs(network, row)
                ]
                mine += zip(scores, row, strict=True)
        scored = [pair for theirs in ranks.gather(mine) for pair in theirs]
        return self.quality([scores for scores, _ in scored], [case for _, case in scored]) if scored else {}

    def rows(self, cases: Sequence[Case]) -> list[list[Case]]:
        return rows(sorted(cases, key=lambda case: case.prompt), Case.tree, self.settings.micro_batch_tokens)

    def outputs(self, model: Any, row: Sequence[Case]) -> Sequence[Tensor]:
        return heads.scores(model, [case.tree() for case in row]).split([len(case.replies) for case in row])


class Regression(Fitting):
    """Squared-error regression on standardised targets, so no steps are spent on their mean and scale."""

    def __init__(
        self, optimizer: Optimizer, cases: Sequence[Case], settings: RewardModelSettings, seed: int
    ) -> None:
        super().__init__(optimizer, cases, settings, seed)
        targets = [case.targets[0] for case in cases]
        self.offset, self.scale = statistics.fmean(targets), statistics.pstdev(targets) or 1.0

    def mean_loss(self, outputs: Sequence[Tensor], cases: Sequence[Case]) -> Tensor:
        errors = []
        for scores, case in zip(outputs, cases, strict=True):
            error = scores - (scores.new_tensor(case.targets) - self.offset) / self.scale
            errors += [error[:1], error[1:] - error[1:].mean()] if len(error) > 1 else [error]
        return torch.cat(errors).square().sum() / len(cases)

    def quality(self, scores: Sequence[Sequence[float]], cases: Sequence[Case]) -> dict[str, Any]:
        predicted: list[float] = []
        targets: list[float] = []
        for its_scores, case in zip(scores, cases, strict=True):
            for column, (own, *others) in ((predicted, its_scores), (targets, case.targets)):
                column += [own, *(self.offset + other - statistics.fmean(others) for other in others)]
        return {"held_out": len(targets)} | regression_quality(predicted, targets, self.offset)


def regression_quality(predicted: Sequence[float], targets: Sequence[float], mean: float) -> dict[str, Any]:
    """Return the held-out MSE and correlation, and the MSE of always guessing `mean`, the training mean."""
    varied = len(set(predicted)) > 1 and len(set(targets)) > 1
    return {
        "held_out_mse": statistics.fmean((p - t) ** 2 for p, t in zip(predicted, targets, strict=True)),
        "held_out_mse_of_mean": statistics.fmean((mean - target) ** 2 for target in targets),
        "held_out_correlation": statistics.correlation(predicted, targets) if varied else None,
    }


class Pairwise(Fitting):
    """The Bradley-Terry loss on pairs of a chosen and a rejected reply."""

    def mean_loss(self, outputs: Sequence[Tensor], cases: Sequence[Case]) -> Tensor:
        chosen, rejected = torch.stack(list(outputs)).T
        return -torch.nn.functional.logsigmoid(chosen - rejected).mean()

    def quality(self, scores: Sequence[Sequence[float]], cases: Sequence[Case]) -> dict[str, Any]:
        return {"held_out_accuracy": statistics.fmean(chosen > rejected for chosen, rejected in scores)}


async def fit_targets(
    model: LocalModel,
    examples: Sequence[ScoredExample],
    settings: RewardModelSettings,
    seed: int,
    folder: Path,
) -> dict[str, Any]:
    """Fit a reward model to the examples' targets by squared error, which is `Regression.mean_loss`."""
    tokens = Encoder(model)
    return await _fit(Regression, model, tokens, scored_cases(tokens, examples), settings, seed, folder)


async def fit_preferences(
    model: LocalModel, examples: Sequence[Preference], settings: RewardModelSettings, seed: int, folder: Path
) -> dict[str, Any]:
    tokens = Encoder(model)
    cases = [
        replace(_case(tokens, e.messages, [e.chosen, e.rejected], e.group), easy=e.easy) for e in examples
    ]
    return await _fit(Pairwise, model, tokens, cases, settings, seed, folder)


async def _fit(
    make: Callable[[Optimizer, Sequence[Case], RewardModelSettings, int], Fitting],
    model: LocalModel,
    tokens: Encoder,
    cases: Sequence[Case],
    settings: RewardModelSettings,
    seed: int,
    folder: Path,
) -> dict[str, Any]:
    training, held_out, figures = within_limits(cases, tokens, settings, seed)
    with weights.trainable(model, settings, seed, scorer.new_network) as optimizer:
        trainer = make(optimizer, training, settings, seed)
        figures |= await finish(trainer, held_out, model, folder)
    if runtime.current().ranks.is_main:
        scorer.describe(folder / FOLDER, model, trainer.offset, trainer.scale)
    return figures


async def finish(
    trainer: Fitting, held_out: Sequence[Case], model: LocalModel, folder: Path
) -> dict[str, Any]:
    """Train to the last step, save the network, and return the step count and the held-out metrics."""
    await loop.run(trainer, trainer.settings, Checkpoints(folder, trainer.settings.keep_checkpoints))
    figures = {"steps": trainer.total, **trainer.measure(held_out)}
    weights.save(trainer.optimizer, model, folder / FOLDER)
    return figures
