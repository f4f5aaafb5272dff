"""Reinforcement learning on any `Objective`."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from socialexp.core.component import component
from socialexp.core.usage import Calls
from socialexp.training.objective import Objective
from socialexp.training.settings import GrpoSettings
from socialexp.training.stage import TrainingStage

__all__ = ["Grpo", "GrpoSettings"]


@component
class Grpo(TrainingStage):
    """GRPO, starting from `model` and held near it. The result is `model.with_weights(stage)`."""

    name = "rl"

    objective: Objective
    settings: GrpoSettings

    async def build(self, folder: Path) -> Mapping[str, Any]:
        from socialexp.training.reinforcement import reinforce

        return await reinforce(self.model, self.objective, self.settings, self.seed, folder)

    def calls(self) -> Sequence[Calls]:
        return self.objective.calls(self.settings.steps * self.settings.states_per_step)
