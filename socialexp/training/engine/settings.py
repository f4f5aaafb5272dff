"""The settings that the training stages share."""

import math
from typing import Literal

from socialexp.pipeline.component import Count, NonNegative, Positive, Share, component, unkeyed


@component
class TrainingSettings:
    """The settings that all training stages share."""

    optimizer: Literal["adamw", "muon"] = "adamw"
    """The optimizer. Muon suits training from scratch; it leaves all but layer matrices to AdamW."""
    learning_rate: Positive = 1e-4
    schedule: Literal["constant", "linear", "cosine"] = "linear"
    """How the learning rate decays after the warm-up."""
    warmup: Share = 0.0
    """The share of the steps over which the learning rate warms up."""
    weight_decay: NonNegative = 0.0
    max_grad_norm: Positive = 1.0
    micro_batch_tokens: Count = unkeyed(4096)
    """Tokens in one micro-batch; a step accumulates as many as it needs. Lower it to save memory."""
    checkpoint_every: Count = unkeyed(20)
    """The number of steps between two checkpoints."""
    keep_checkpoints: Count = unkeyed(2)

    def learning_rate_at(self, step: int, total: int) -> float:
        """Return the learning rate at `step`, counted from 0. It is never zero, so no step is wasted."""
        rising = math.ceil(self.warmup * total)
        if step < rising:
            return self.learning_rate * (step + 1) / (rising + 1)
        spent = (step - rising) / (total - rising)
        factors = {"constant": 1.0, "linear": 1 - spent, "cosine": (1 + math.cos(math.pi * spent)) / 2}
        return self.learning_rate * factors[self.schedule]


@component
class SupervisedSettings(TrainingSettings):
    """The settings that behaviour cloning and the reward models share."""

    epochs: Positive = 1.0
    steps: Count | None = None
    """The number of training steps. If set, it replaces `epochs`."""
    batch_size: Count = 8
    """The global batch size: sequences in one step, summed over all ranks."""
    max_length: Count = 4096
    """The most tokens in a prompt and its reply. A longer example is dropped and counted, never truncated."""

    def total_steps(self, sequences: int) -> int:
        if not sequences:
            return 0
        return self.steps or math.ceil(self.epochs * sequences / min(self.batch_size, sequences))


@component
class CloningSettings(SupervisedSettings):
    """Cloning's settings. Examples that continue one another, like a dialogue's turns, are one sequence."""
