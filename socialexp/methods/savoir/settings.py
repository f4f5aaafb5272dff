"""The config keys of SAVOIR's credit, their checks, and the players that they call for."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Literal

import pydantic

from socialexp.dialogue.casting import player_for, teacher_for
from socialexp.dialogue.data import DialogueData
from socialexp.dialogue.parties import ModelPlayer, Player
from socialexp.dialogue.policy import DirectPolicy
from socialexp.dialogue.rules import GameRules
from socialexp.errors import UserError
from socialexp.methods.credit.rule import Cast, CreditRule
from socialexp.methods.savoir.estimators import Estimator
from socialexp.pipeline.component import Count, Positive, component

UTILITY = "utility"
"""The name of this credit's only part."""


@component
class GameSettings(CreditRule):
    """The keys under `method.credit` in SAVOIR, beside the utility's weights."""

    at_once = 64  # One side is already dozens or hundreds of rollouts.
    legend = "Credit is what an utterance adds to its speaker's utility (0 to 1), ± one standard error."

    estimator: Estimator
    rollouts: Annotated[int, pydantic.Field(ge=0)] = 2
    """How many rollouts are played from each coalition's history.

    With 0, the history is judged as it stands, once a game's private questions are answered.
    """
    rollout_agent: Literal["model", "teacher"] = "model"
    rollout_partner: Literal["model", "train_partner"] = "model"
    dropped: Literal["deleted", "resampled"] = "deleted"
    """What happens to an utterance outside the coalition. If it is deleted, the later ones move forward.

    If it is resampled, the model speaks in its place, and every kept utterance stays at its own turn. The
    partner's replies are kept up to the first change, and are sampled anew from there.
    """
    common_seeds: bool = False
    """Whether all coalitions' rollouts use common random numbers, so that noise cancels in differences."""
    alternatives: Annotated[int, pydantic.Field(ge=0)] = 0
    """How many alternative utterances are sampled at each turn. They are credited in a single coalition."""
    alternatives_temperature: Positive = 1.0
    most_judged: Count | None = None
    """The most dialogues that are judged in a round. Sides get credit in order, while the next one fits."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dropped == "resampled" and not self.rollouts:
            raise UserError("method.credit.dropped=resampled needs rollouts. Set it to deleted.")
        if self.alternatives == 1:
            raise UserError("method.credit.alternatives cannot be 1: each is compared with the others.")

    def cast(self, agent: Player, data: DialogueData) -> Cast:
        cast = super().cast(agent, data)
        has_questions = isinstance(data.source, GameRules) and data.source.has_questions()
        if not (self.rollouts or self.alternatives or has_questions):
            return cast
        if self.alternatives and isinstance(agent, ModelPlayer) and isinstance(agent.policy, DirectPolicy):
            policy = replace(agent.policy, temperature=self.alternatives_temperature)
            cast = replace(cast, explorer=replace(agent, policy=policy))
        own = agent if self.rollout_agent == "model" else teacher_for(data.teacher, data.max_tokens)
        other = agent if self.rollout_partner == "model" else player_for(data.partner, agent, data.max_tokens)
        return replace(cast, players=(own, other))

    def combine(self, parts: Mapping[str, float]) -> float:
        return parts[UTILITY]

    @property
    def budget(self) -> int | None:
        return self.most_judged

    @property
    def credits_alternatives(self) -> bool:
        return bool(self.alternatives)
