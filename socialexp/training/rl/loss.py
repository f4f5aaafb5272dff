"""GRPO's loss. For each sampled token, with p its probability and A its completion's advantage:

    ratio     = p / p_old                                            SampledTokens.ratio
    surrogate = -min(ratio A, clamp(ratio, 1 - clip, 1 + clip) A)    Clipped, or another `method.grpo.loss`
    weight    = min(p_old / p_sampler, importance_cap)               1 unless the sampler is vLLM or stale
    KL        = (p_ref / p - log(p_ref / p) - 1) ratio               p_ref: the policy as RL found it
    loss      = the mean over the step's tokens of (weight surrogate + kl KL)

p_old is the policy at the step's start, and p_sampler whatever drew the token.
This equals TRL's loss with `loss_type="dapo"` and `use_bias_correction_kl=True`.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from socialexp.errors import UserError
from socialexp.pipeline.component import component

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class SampledTokens:
    """The whole completions of one micro-batch, end to end. Each tensor has one entry for each token."""

    log_probs: "Tensor"
    """The log-probabilities under the policy in training. Only these carry a gradient."""
    old_log_probs: "Tensor"
    """The log-probabilities under the policy as it was at this step's start."""
    advantages: "Tensor"
    """The advantage of the token's completion."""
    lengths: Sequence[int]
    """The length of each completion, so that `log_probs.split(lengths)` parts them."""
    clip: float
    """The value of `method.grpo.clip`."""

    @functools.cached_property
    def ratio(self) -> "Tensor":
        """Each token's probability over its old probability. It is 1 in a step's first update."""
        return (self.log_probs - self.old_log_probs).exp()


@component
class Loss(ABC):
    """A surrogate loss. The learner adds the importance weight and the KL penalty, and takes the mean."""

    @abstractmethod
    def per_token(self, tokens: SampledTokens) -> "Tensor":
        """Return each token's loss. It should be 0 where the advantage is, as such groups may be skipped."""


@component
class Clipped(Loss):
    """PPO's clipped surrogate, on each token's own ratio."""

    def per_token(self, tokens: SampledTokens) -> "Tensor":
        return _clipped(tokens.ratio, tokens.advantages, tokens.clip)


@component
class Gspo(Loss):
    """GSPO's surrogate: PPO's, on the geometric mean of the ratios of a completion's tokens."""

    def per_token(self, tokens: SampledTokens) -> "Tensor":
        import torch

        completions = (tokens.log_probs - tokens.old_log_probs).split(list(tokens.lengths))
        ratio = torch.cat([log_ratios.mean().exp().expand_as(log_ratios) for log_ratios in completions])
        return _clipped(ratio, tokens.advantages, tokens.clip)


@component
class Cispo(Loss):
    """CISPO's surrogate: REINFORCE, weighted by the ratio up to 1 + clip. No token loses its gradient."""

    def per_token(self, tokens: SampledTokens) -> "Tensor":
        return -tokens.ratio.clamp(max=1 + tokens.clip).detach() * tokens.advantages * tokens.log_probs


def grpo_loss(
    loss: Loss,
    tokens: SampledTokens,
    *,
    engine_log_probs: "Tensor | None",
    importance_cap: float,
    reference_log_probs: "Tensor | None",
    kl_weight: float,
    step_tokens: int,
) -> tuple["Tensor", float]:
    """Return one micro-batch's part of the step's loss, and the sum of its tokens' KL estimates.

    `engine_log_probs` are the sampler's, if it is vLLM or stale, with NaN where they are unknown.
    """
    losses, total_kl = loss.per_token(tokens), 0.0
    if getattr(losses, "shape", None) != tokens.log_probs.shape or not losses.requires_grad:
        raise UserError(
            f"The loss {type(loss).__name__} must give a tensor with one entry for each token, "
            "computed from tokens.log_probs or tokens.ratio."
        )
    if engine_log_probs is not None:
        # Truncated importance sampling corrects for the sampler's other numerics and older weights.
        mismatch = (tokens.old_log_probs - engine_log_probs).nan_to_num(0.0)
        losses = losses * mismatch.exp().clamp(max=importance_cap)
    if reference_log_probs is not None:
        gap = reference_log_probs - tokens.log_probs
        kl = (gap.exp() - gap - 1) * tokens.ratio
        losses, total_kl = losses + kl_weight * kl, kl.sum().item()
    return losses.sum() / step_tokens, total_kl


def _clipped(ratio: "Tensor", advantages: "Tensor", clip: float) -> "Tensor":
    return -(ratio * advantages).minimum(ratio.clamp(1 - clip, 1 + clip) * advantages)
