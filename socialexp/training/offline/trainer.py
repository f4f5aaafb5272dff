"""A supervised training step, joined to the validation of the live policy."""

from collections.abc import Mapping
from typing import Any

from socialexp.models.local.model import LocalModel
from socialexp.training.engine.loop import Supervised
from socialexp.training.rl.trainer import PolicyTrainer
from socialexp.training.rl.validation import Scorings


class OfflineTrainer(PolicyTrainer[list[Any]]):
    """Takes the batches and the updates of `supervised`, and validates between them."""

    def __init__(self, supervised: Supervised[Any], model: LocalModel, scorings: Scorings | None) -> None:
        super().__init__(supervised.optimizer, supervised.total, model, scorings)
        self._supervised = supervised

    async def prepare(self, step: int) -> list[Any]:
        return await self._supervised.prepare(step)

    def learn(self, batch: list[Any], rate: float) -> Mapping[str, float]:
        return self._supervised.learn(batch, rate)
