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
from socialexp.models.local import loading
from socialexp.models.local.model import LocalModel
from socialexp.pipeline import runtime
from socialexp.training.engine import heads, loop, weights
from socialexp.training.engine.loop import Supervised, fitting
from socialexp.training.engine.optimizers import Optimizer
from socialexp.training.engine.packing import Tree, packed_attention, rows
from socialexp.training.engine.sequences import Encoder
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


def _case(tokens: Encoder, example: ScoredExample | Preference) -> Case:
    prompt = tuple(tokens.prompt(example.messages))
    if isinstance(example, Preference):
        pair = [tokens.reply(example.chosen), tokens.reply(example.rejected)]
        return Case(prompt, pair, example.group, easy=example.easy)
    if not math.isfinite(example.target):
        raise UserError(
            f"reward_model: {example.reply!r} in {example.group} has the target {example.target}."
        )
    replies, targets = zip((example.reply, example.target), *example.alternatives, strict=True)
    return Case(prompt, [tokens.reply(reply) for reply in replies], example.group, targets)


def cases_of(
    model: LocalModel,
    examples: Sequence[ScoredExample | Preference],
    settings: RewardModelSettings,
    seed: int,
) -> tuple[list[Case], list[Case], dict[str, Any]]:
    """Tokenize the examples and drop overlong ones. Return the training and held-out cases, and counts."""
    tokens = Encoder(model)
    cases = [_case(tokens, example) for example in examples]
    if settings.ridge:
        cases = [replace(case, replies=[scorer.without_end(*case.replies)]) for case in cases]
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
    settings: RewardModelSettings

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
        return self.outputs(model, [Case((0,), [[0]], "", start=[0.0])])[0].sum()

    def measure(self, cases: Sequence[Case]) -> dict[str, Any]:
        """Return the metrics of the held-out cases."""
        found = self.without_gradients(self.outputs, cases)
        scores = [(self.offset + self.scale * outputs).tolist() for outputs, _ in found]
        return self.quality(scores, [case for _, case in found]) if found else {}

    def without_gradients(
        self, outputs: Callable[[Any, Sequence[Case]], Sequence[Tensor]], cases: Sequence[Case]
    ) -> list[tuple[Tensor, Case]]:
        """Return each case with its outputs, on every rank. The ranks divide the work."""
        ranks = runtime.current().ranks
        with self.optimizer.whole() as network, packed_attention(network), torch.no_grad():
            mine = [
                (found.to("cpu", copy=True), case)
                for row in self.rows(ranks.share(cases))
                for found, case in zip(outputs(network, row), row, strict=True)
            ]
        return [pair for theirs in ranks.gather(mine) for pair in theirs]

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


class LikelihoodRegression(Regression):
    """A reward model without a head of its own: a reply's score is how much likelier training has made it.

    The score is beta (log p(reply) - log p_start(reply)), the implicit reward of DPO (Rafailov et al., arXiv
    2305.18290). It builds on what the language model already knows about its replies, whereas a new head must
    first learn to read them.
    """

    def with_start(self, cases: Sequence[Case]) -> list[Case]:
        """Return the cases with `start` set to their replies' log-probabilities under the current network."""
        found = [replace(c, start=start.tolist()) for start, c in self.without_gradients(_likelihoods, cases)]
        # Sort them, so that the order does not depend on the number of ranks.
        return sorted(found, key=lambda case: (case.prompt, case.replies, case.targets, case.group))

    def outputs(self, model: Any, row: Sequence[Case]) -> Sequence[Tensor]:
        found = zip(row, _likelihoods(model, row), strict=True)
        return [self.settings.beta * (now - now.new_tensor(case.start)) for case, now in found]


def _likelihoods(model: Any, row: Sequence[Case]) -> Sequence[Tensor]:
    return heads.likelihoods(model, [case.tree() for case in row]).split([len(case.replies) for case in row])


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


async def fit(
    kind: type[Fitting],
    model: LocalModel,
    examples: Sequence[Any],
    settings: RewardModelSettings,
    seed: int,
    folder: Path,
) -> dict[str, Any]:
    """Train a reward model by gradients, save it in the stage's `folder`, and return its statistics."""
    training, held_out, figures = cases_of(model, examples, settings, seed)
    linear = settings.head == "linear"
    load = scorer.new_network if linear else loading.load_trainable
    with weights.trainable(model, settings, seed, load) as optimizer:
        trainer = kind(optimizer, training, settings, seed)
        if isinstance(trainer, LikelihoodRegression):
            weights.save(optimizer, model, folder / FOLDER / scorer.START)
            trainer.items, held_out = trainer.with_start(training), trainer.with_start(held_out)
        await loop.run(trainer, settings, folder)
        figures |= {"steps": trainer.total, **trainer.measure(held_out)}
        weights.save(optimizer, model, folder / FOLDER)
    if runtime.current().ranks.is_main:
        scale = trainer.scale if linear else trainer.scale * settings.beta
        scorer.describe(folder / FOLDER, model, trainer.offset, scale, head=settings.head)
    return figures
