"""What the stages that train weights have in common."""

from abc import ABC

from socialexp.core.component import component
from socialexp.core.stages import Stage
from socialexp.models.local import LocalModel


@component
class TrainingStage(Stage, ABC):
    model: LocalModel
    seed: int
