"""The settings of GRPO, and of the critic that makes it PPO."""

from typing import Literal

from pydantic import NonNegativeInt

from socialexp.pipeline.component import Count, NonNegative, Positive, Share, component
from socialexp.training.engine.settings import TrainingSettings
from socialexp.training.rl.advantages import DEFAULT_RULE, AdvantageRule
from socialexp.training.rl.loss import Clipped, Loss


@component
class GrpoSettings(TrainingSettings):
    """The settings of GRPO."""

    learning_rate: Positive = 5e-6
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    steps: Count = 100
    states_per_step: Count = 8
    """How many states are sampled from in one step, summed over all ranks."""
    advantage: AdvantageRule = DEFAULT_RULE
    """The rule that turns a group's rewards into advantages."""
    loss: Loss = Clipped()
    """The surrogate loss of each sampled token."""
    kl: NonNegative = 0.04
    """The weight of the KL penalty towards the reference policy, which is the policy at the start of RL."""
    updates_per_step: Count = 1
    """How many optimizer updates are made on each step's samples."""
    clip: Positive = 0.2
    """The clip range of the probability ratio, which differs from 1 only after a step's first update."""
    importance_cap: Positive = 3.0
    """The cap on a token's importance weight, which corrects for vLLM's numerics and for staleness."""
    staleness: NonNegativeInt = 0
    """How many steps old the weights are that draw a step's samples. So many steps are drawn ahead."""
    refills: NonNegativeInt = 0
    """How many times, at most, a state whose groups have no signal is replaced by another in one step."""


CRITIC = "critic"
"""The critic's folder, in a checkpoint and in the finished stage."""


@component
class CriticSettings:
    """The settings of a critic. Its optimizer and its schedule are those of the policy."""

    gamma: Share = 0.95
    """The discount from one of a seat's turns to its next."""
    gae_lambda: Share = 0.95
    """At 1 an advantage rests on the episode's reward, and at 0 on the critic's value of the next state."""
    rate: Positive = 2.0
    """The critic's learning rate, as a multiple of the policy's."""
    minibatches: Count = 1
    """Into how many parts a step's states are divided. The critic makes one update on each."""
