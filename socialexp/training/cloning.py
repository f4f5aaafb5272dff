"""Behaviour cloning."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from socialexp.core.component import component
from socialexp.training.examples import Examples
from socialexp.training.settings import CloningSettings
from socialexp.training.stage import TrainingStage

__all__ = ["Cloning", "CloningSettings"]


@component
class Cloning(TrainingStage):
    """Teach the model the replies of `Example`s. The result is `model.with_weights(stage)`."""

    name = "cloning"

    examples: Examples
    settings: CloningSettings

    async def build(self, folder: Path) -> Mapping[str, Any]:
        from socialexp.training.imitation import imitate

        return await imitate(self.model, self.examples.load(), self.settings, self.seed, folder)
