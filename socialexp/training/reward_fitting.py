"""The reward models' engine: squared error on targets, and the Bradley-Terry loss on preferences."""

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

from socialexp.core import runtime
from socialexp.core.errors import UserError
from socialexp.core.hashing import derive_seed, seeded_sample
from socialexp.models.local import LocalModel
from socialexp.models.messages import Message
from socialexp.training import heads, loop, scorer, weights
from socialexp.training.checkpoints import Checkpoints
from socialexp.training.examples import Preference, ScoredExample
from socialexp.training.optimizers import Optimizer
from socialexp.training.packing import Tree, packed_attention, rows
from socialexp.training.reward_model import FOLDER
from socialexp.training.settings import RewardModelSettings
from socialexp.training.supervised import Supervised, fitting
from socialexp.training.tokens import Tokens


@dataclass(frozen=True)
class Case:
    """A prompt, with one reply and its target, or with the chosen and the rejected reply."""

    prompt: tuple[int, ...]
    replies: Sequence[Sequence[int]]
    group: str
    target: float = 0.0

    def tree(self) -> Tree:
        return Tree(self.prompt, self.replies)


def _case(tokens: Tokens, messages: Sequence[Message], replies: Sequence[str], group: str) -> Case:
    return Case(tuple(tokens.prompt(messages)), [tokens.reply(reply) for reply in replies], group)


def scored_cases(tokens: Tokens, examples: Sequence[ScoredExample]) -> list[Case]:
    if bad := [example for example in examples if not math.isfinite(example.target)]:
        raise UserError(f"reward_model: {bad[0].reply!r} in {bad[0].group} has the target {bad[0].target}.")
    return [replace(_case(tokens, e.messages, [e.reply], e.group), target=e.target) for e in examples]


def within_limits(
    cases: Sequence[Case], tokens: Tokens, settings: RewardModelSettings, seed: int
) -> tuple[list[Case], list[Case], dict[str, Any]]:
    """The cases that fit, as those to train on and those held out, and figures that count them."""
    limit = min(settings.max_length, tokens.context)
    cases, figures = fitting(cases, lambda case: len(case.prompt) + max(map(len, case.replies)), limit)
    training, held_out = split(cases, settings.held_out, seed)
    return training, held_out, figures | {"held_out": len(held_out)}


def split(cases: Sequence[Case], share: float, seed: int) -> tuple[list[Case], list[Case]]:
    """Cases to train on, and cases held out, with no group in both and at least one to train on."""
    groups = sorted({case.group for case in cases})
    count = min(math.ceil(share * len(groups)), len(groups) - 1)
    held = set(seeded_sample(groups, count, derive_seed(seed, "held out")))
    return [c for c in cases if c.group not in held], [c for c in cases if c.group in held]


class Fitting(Supervised[Case]):
    offset, scale = 0.0, 1.0
    """The network's output is a score in these units."""

    @abstractmethod
    def mean_loss(self, outputs: Tensor, cases: Sequence[Case]) -> Tensor:
        """`outputs` is [cases, replies]."""

    @abstractmethod
    def quality(self, scores: Sequence[Sequence[float]], cases: Sequence[Case]) -> dict[str, Any]:
        """Figures for held-out cases, from each one's scores."""

    def passes(self, mine: Sequence[Case], batch: Sequence[Case]) -> list[loop.Pass]:
        def loss(row: list[Case], model: Any) -> Tensor:
            return self.mean_loss(_outputs(model, row), row) * len(row) / len(batch)

        return [functools.partial(loss, row) for row in self._rows(mine)]

    def idle(self, model: Any) -> Tensor:
        return heads.scores(model, [Tree([0], [[0]])]).sum()

    def measure(self, cases: Sequence[Case]) -> dict[str, Any]:
        ranks = runtime.current().ranks
        mine: list[tuple[list[float], Case]] = []
        with self.optimizer.whole() as network, packed_attention(network), torch.no_grad():
            for row in self._rows(ranks.share(cases)):
                mine += zip((self.offset + self.scale * _outputs(network, row)).tolist(), row, strict=True)
        scored = [pair for theirs in ranks.gather(mine) for pair in theirs]
        return self.quality([scores for scores, _ in scored], [case for _, case in scored]) if scored else {}

    def _rows(self, cases: Sequence[Case]) -> list[list[Case]]:
        return rows(sorted(cases, key=lambda case: case.prompt), Case.tree, self.settings.pass_tokens)


def _outputs(model: Any, row: Sequence[Case]) -> Tensor:
    """[cases, replies]."""
    return heads.scores(model, [case.tree() for case in row]).view(len(row), -1)


class Regression(Fitting):
    """It fits standardised targets, so that no steps go on learning their mean and spread."""

    def __init__(
        self, optimizer: Optimizer, cases: Sequence[Case], settings: RewardModelSettings, seed: int
    ) -> None:
        super().__init__(optimizer, cases, settings, seed)
        targets = [case.target for case in cases]
        self.offset, self.scale = statistics.fmean(targets), statistics.pstdev(targets) or 1.0

    def mean_loss(self, outputs: Tensor, cases: Sequence[Case]) -> Tensor:
        targets = outputs.new_tensor([(case.target - self.offset) / self.scale for case in cases])
        return torch.nn.functional.mse_loss(outputs[:, 0], targets)

    def quality(self, scores: Sequence[Sequence[float]], cases: Sequence[Case]) -> dict[str, Any]:
        return regression_quality([score for (score,) in scores], cases, self.offset)


def regression_quality(predicted: Sequence[float], cases: Sequence[Case], mean: float) -> dict[str, Any]:
    """`mean` is that of the training targets: the guess to beat."""
    targets = [case.target for case in cases]
    varied = len(set(predicted)) > 1 and len(set(targets)) > 1
    return {
        "held_out_mse": statistics.fmean((p - t) ** 2 for p, t in zip(predicted, targets, strict=True)),
        "held_out_mse_of_mean": statistics.fmean((mean - target) ** 2 for target in targets),
        "held_out_correlation": statistics.correlation(predicted, targets) if varied else None,
    }


class Pairwise(Fitting):
    def mean_loss(self, outputs: Tensor, cases: Sequence[Case]) -> Tensor:
        return -torch.nn.functional.logsigmoid(outputs[:, 0] - outputs[:, 1]).mean()

    def quality(self, scores: Sequence[Sequence[float]], cases: Sequence[Case]) -> dict[str, Any]:
        return {"held_out_accuracy": statistics.fmean(chosen > rejected for chosen, rejected in scores)}


async def fit_targets(
    model: LocalModel,
    examples: Sequence[ScoredExample],
    settings: RewardModelSettings,
    seed: int,
    folder: Path,
) -> dict[str, Any]:
    tokens = Tokens(model)
    return await _fit(Regression, model, tokens, scored_cases(tokens, examples), settings, seed, folder)


async def fit_preferences(
    model: LocalModel, examples: Sequence[Preference], settings: RewardModelSettings, seed: int, folder: Path
) -> dict[str, Any]:
    tokens = Tokens(model)
    cases = [_case(tokens, e.messages, [e.chosen, e.rejected], e.group) for e in examples]
    return await _fit(Pairwise, model, tokens, cases, settings, seed, folder)


async def _fit(
    make: Callable[[Optimizer, Sequence[Case], RewardModelSettings, int], Fitting],
    model: LocalModel,
    tokens: Tokens,
    cases: Sequence[Case],
    settings: RewardModelSettings,
    seed: int,
    folder: Path,
) -> dict[str, Any]:
    training, held_out, figures = within_limits(cases, tokens, settings, seed)
    checkpoints = Checkpoints(folder, settings.keep_checkpoints)
    with weights.trainable(model, settings, seed, scorer.new_network) as optimizer:
        course = make(optimizer, training, settings, seed)
        await loop.run(course, settings, checkpoints)
        figures |= {"steps": course.total, **course.measure(held_out)}
        weights.save(optimizer, model, folder / FOLDER)
    if runtime.current().ranks.is_main:
        scorer.describe(folder / FOLDER, model, course.offset, course.scale)
    return figures
