"""What the methods that end in RL share: the learner's settings, and the control."""

import random
from collections.abc import Sequence
from typing import Annotated, Any

import pydantic

from socialexp.errors import UserError
from socialexp.methods.method import Method
from socialexp.models.local.model import LocalModel
from socialexp.pipeline.component import component
from socialexp.pipeline.usage import Calls
from socialexp.training.rl.objective import Experience, Objective, Sampler, Step
from socialexp.training.rl.settings import CriticSettings, GrpoSettings
from socialexp.training.rl.stage import Grpo
from socialexp.training.rl.validation import Validation, ValidationSettings

GroupSize = Annotated[int, pydantic.Field(ge=2)]


@component
class RlMethod(Method):
    """The base class of methods that run GRPO on an `Objective`."""

    grpo: GrpoSettings
    validation: ValidationSettings = ValidationSettings()
    shuffle_rewards: bool = False
    """Whether to deal each group's rewards out at random, as a control that should learn nothing."""

    def reinforced(
        self,
        model: LocalModel,
        objective: Objective,
        seed: int,
        validation: Validation | None = None,
        critic: CriticSettings | None = None,
    ) -> LocalModel:
        """Return the model with the weights that RL on `objective` will produce."""
        if self.validation.every and not validation:
            raise UserError(f"method={self.name} has no validation. Set method.validation.every=null.")
        if self.shuffle_rewards:
            objective = Shuffled(objective=objective)
        rl = Grpo(
            model=model,
            objective=objective,
            settings=self.grpo,
            validation=validation,
            critic=critic,
            seed=seed,
        )
        return model.with_weights(rl)


class _ShuffledStep(Step):
    def advantages(self, rewards: Sequence[float | None]) -> list[float | None]:
        dealt = list(rewards)
        random.Random(self.seed).shuffle(dealt)
        return super().advantages(dealt)


@component
class Shuffled(Objective):
    """The control of another objective: `step.advantages` first shuffles the rewards that it is given."""

    is_control = True

    objective: Objective

    @property
    def samples_once(self) -> bool:  # type: ignore[override]
        return self.objective.samples_once

    @property
    def past_checkpoints(self) -> int:
        return self.objective.past_checkpoints

    def states(self) -> Sequence[Any]:
        return self.objective.states()

    async def experience(self, state: Any, sampler: Sampler, step: Step) -> Experience:
        return await self.objective.experience(state, sampler, _ShuffledStep(**vars(step)))

    def calls(self, states: int) -> list[Calls]:
        return self.objective.calls(states)

    def notes(self) -> list[str]:
        return ["This is a control: each group's rewards were dealt out at random.", *self.objective.notes()]
