"""Reward models: the base model with a head that gives a reply one number."""

import math
from abc import ABC
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from socialexp.errors import UserError
from socialexp.models.local import devices
from socialexp.models.local.model import NotGenerating
from socialexp.models.local.weights import Source
from socialexp.models.messages import Message
from socialexp.pipeline import runtime
from socialexp.pipeline.component import component
from socialexp.pipeline.progress import say
from socialexp.training.engine.stage import TrainingStage
from socialexp.training.examples import Examples
from socialexp.training.reward_model.settings import FOLDER, RewardModelSettings

CLEAR_LEAD = 2.0
"""The lead over chance, in standard errors, below which a held-out result is taken for luck."""


async def score(
    folder: Path,
    messages: Sequence[Message],
    replies: Sequence[str],
    device: str = "auto",
    base: Source | None = None,
) -> list[float]:
    """Return each reply's score from the reward model in `folder`, such as a run's reward_model/.

    `base` says where an adapter's base model is now. Raises `Failure` if the prompt and a reply are too long.
    """
    from socialexp.models.local.batcher import between_passes
    from socialexp.training.reward_model.scorer import Scorer

    scorer = runtime.current().shared((FOLDER, folder, device), lambda: Scorer(folder, device, base))
    return await between_passes(lambda: scorer.score(messages, replies))


@component
class RewardModel(TrainingStage, ABC):
    """A stage that trains a reward model, and scores replies with it once it is built."""

    name = "reward_model"
    exports = (FOLDER,)

    model: NotGenerating
    examples: Examples
    settings: RewardModelSettings

    def check(self) -> None:
        super().check()
        if self.settings.head == "linear" and not self.model.support().classifies:
            raise UserError(
                f"transformers has no score head for the architecture of {self.model.name}. Choose another "
                "model.name, or for a reward model of credit set method.reward_model.head=likelihood."
            )
        try:
            devices.resolve(self.settings.device or "cpu")
        except UserError as error:
            raise UserError(f"{error} Set the reward model's device to one that it has.") from None

    async def score(self, messages: Sequence[Message], replies: Sequence[str]) -> list[float]:
        """Return the trained model's score for each reply to one prompt. The prompt is computed once."""
        device, base = self.settings.device or self.model.device, self.model.weights().base
        return await score(self.folder / FOLDER, messages, replies, device, base)


@component
class RegressionRewardModel(RewardModel):
    """A reward model fitted to the targets of `ScoredExample`s by squared error."""

    def __post_init__(self) -> None:
        if self.settings.ridge and self.settings.head == "likelihood":
            raise UserError("A likelihood head is trained by gradients. Set method.reward_model.ridge=null.")

    async def build(self, folder: Path) -> Mapping[str, Any]:
        from socialexp.training.reward_model.probe import fit_probe
        from socialexp.training.reward_model.trainer import LikelihoodRegression, Regression, fit

        examples = self.examples.load()
        if self.settings.ridge:
            return _warned(await fit_probe(self.model, examples, self.settings, self.seed, folder))
        kind = Regression if self.settings.head == "linear" else LikelihoodRegression
        return _warned(await fit(kind, self.model, examples, self.settings, self.seed, folder))


@component
class PairwiseRewardModel(RewardModel):
    """A reward model fitted to `Preference`s by the Bradley-Terry loss. Its scores are logits."""

    def __post_init__(self) -> None:
        if self.settings.head != "linear":
            raise UserError("A reward model of preferences has a linear head. Set its head to linear.")
        if self.settings.ridge:
            raise UserError("A reward model of preferences is trained by gradients. Set its ridge to null.")

    async def build(self, folder: Path) -> Mapping[str, Any]:
        from socialexp.training.reward_model.trainer import Pairwise, fit

        return _warned(
            await fit(Pairwise, self.model, self.examples.load(), self.settings, self.seed, folder)
        )


def fit_warning(figures: Mapping[str, Any]) -> str | None:
    """Return a warning if a reward model does not clearly beat chance on its held-out examples, or None."""
    if not (count := figures["held_out"]):
        return None
    lead = CLEAR_LEAD / math.sqrt(count)
    if (accuracy := figures.get("held_out_accuracy")) is not None:
        if accuracy > (1 + lead) / 2:
            return None
        finding = f"preferences (it gets {accuracy:.0%} of {count} pairs right)"
    else:
        correlation = figures["held_out_correlation"] or 0.0
        error, of_mean = figures["held_out_mse"], figures["held_out_mse_of_mean"]
        if correlation > lead and error < of_mean:
            return None
        finding = (
            f"credit (on {count} utterances its correlation is {correlation:.2f}, and its squared error is "
            f"{error:.3g} against {of_mean:.3g} for guessing the mean)"
        )
    return f"The reward model does not predict held-out {finding}. RL may learn its noise: give it more data."


def _warned(figures: Mapping[str, Any]) -> Mapping[str, Any]:
    if not (warning := fit_warning(figures)):
        return figures
    say(f"Warning: {warning}")
    return {**figures, "notes": [*figures.get("notes", ()), warning]}
