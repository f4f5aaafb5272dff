"""The settings of the training stages."""

import math
from typing import Annotated, Literal

import pydantic

from socialexp.core.component import Count, NonNegative, Positive, Share, component, unkeyed
from socialexp.training.objective import ExternalSampler


@component
class TrainingSettings:
    """What every training stage has."""

    optimizer: Literal["adamw", "muon"] = "adamw"
    """Muon steps the layers' matrices, and leaves the rest to AdamW. It suits training from scratch."""
    learning_rate: Positive = 1e-4
    schedule: Literal["constant", "linear", "cosine"] = "linear"
    """How the rate falls after the warm-up."""
    warmup: Share = 0.0
    """The share of the steps over which the rate rises."""
    weight_decay: NonNegative = 0.0
    max_grad_norm: Positive = 1.0
    pass_tokens: Count = unkeyed(4096)
    """Tokens in one forward pass; a step takes as many passes as it needs. Lower it to save memory."""
    checkpoint_every: Count = unkeyed(20)
    """Steps."""
    keep_checkpoints: Count = unkeyed(2)

    def rate(self, step: int, total: int) -> float:
        """The learning rate at `step`, counted from 0. It is never zero, so no step is wasted."""
        rising = math.ceil(self.warmup * total)
        if step < rising:
            return self.learning_rate * (step + 1) / (rising + 1)
        spent = (step - rising) / (total - rising)
        factors = {"constant": 1.0, "linear": 1 - spent, "cosine": (1 + math.cos(math.pi * spent)) / 2}
        return self.learning_rate * factors[self.schedule]


@component
class SupervisedSettings(TrainingSettings):
    epochs: Positive = 1.0
    steps: Count | None = None
    """If set, it replaces `epochs`."""
    batch_size: Count = 8
    """Sequences in a step, over all ranks."""
    max_length: Count = 4096
    """Tokens of prompt and reply. A longer example is dropped and counted, never cut."""

    def total_steps(self, sequences: int) -> int:
        return self.steps or math.ceil(self.epochs * sequences / min(self.batch_size, sequences))


@component
class CloningSettings(SupervisedSettings):
    """Examples that continue one another, like the turns of a dialogue, make one sequence."""


@component
class RewardModelSettings(SupervisedSettings):
    learning_rate: Positive = 4e-5
    held_out: Annotated[float, pydantic.Field(ge=0, lt=1)] = 0.1
    """The share of the examples' groups kept back to measure the model."""
    ridge: Positive | None = None
    """If set, a regression model fits only its head, in closed form with this penalty, and takes no steps."""
    head: Literal["linear", "likelihood"] = "linear"
    """What gives a regression model's score: a new last layer, or the change in log-probability."""
    beta: Positive = 0.1
    """For a likelihood head, how many of the targets' standard deviations one nat is worth."""
    device: Annotated[str, pydantic.Field(pattern=r"^(cpu|cuda(:\d+)?)$")] | None = unkeyed(None)
    """Where the finished model scores, such as "cpu" or "cuda:1"; None is the policy's device."""


@component
class GrpoSettings(TrainingSettings):
    learning_rate: Positive = 5e-6
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    steps: Count = 100
    states_per_step: Count = 8
    """Over all ranks."""
    kl: NonNegative = 0.04
    """The weight of the KL penalty towards the policy as RL found it."""
    updates_per_step: Count = 1
    """Passes over a step's samples."""
    clip: Positive = 0.2
    """Bounds the probability ratio, which differs from 1 only after a step's first update."""
    sampler: ExternalSampler | None = None
    """None samples from the policy itself."""
    importance_cap: Positive = 3.0
    """Bounds a token's weight where the sampler reports log-probabilities of its own."""
