"""Behaviour cloning."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from socialexp.models.local.model import LocalModel, NotGenerating
from socialexp.models.local.overhead import LowOverhead
from socialexp.pipeline import runtime
from socialexp.pipeline.component import component
from socialexp.training.engine.settings import CloningSettings
from socialexp.training.engine.stage import TrainingStage
from socialexp.training.examples import Examples
from socialexp.training.sft.initialisation import initialised


@component
class Cloning(TrainingStage):
    """Supervised fine-tuning on the replies of `Example`s. The result is `model.with_weights(stage)`."""

    name = "cloning"

    model: NotGenerating
    examples: Examples
    settings: CloningSettings

    async def build(self, folder: Path) -> Mapping[str, Any]:
        from socialexp.training.sft.trainer import fine_tune

        runtime.current().shared(LowOverhead, LowOverhead)  # The examples are millions of small objects.
        return await fine_tune(self.model, self.examples.load(), self.settings, self.seed, folder)


def cloned(model: LocalModel, examples: Examples, settings: CloningSettings, seed: int) -> LocalModel:
    """Return the model with the weights that behaviour cloning on `examples` will produce."""
    base = initialised(model, examples, seed)
    return base.with_weights(Cloning(model=base, examples=examples, settings=settings, seed=seed))
