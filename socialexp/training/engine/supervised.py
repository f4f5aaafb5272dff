"""What cloning and the reward models share: a fixed set of sequences, taken in batches."""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from socialexp.errors import UserError
from socialexp.pipeline import runtime
from socialexp.training.engine import loop
from socialexp.training.engine.optimizers import Optimizer
from socialexp.training.engine.settings import SupervisedSettings

T = TypeVar("T")


class Supervised(loop.TrainingLoop[list[T]]):
    """A training step that takes shuffled batches from a fixed set of items."""

    def __init__(
        self, optimizer: Optimizer, items: Sequence[T], settings: SupervisedSettings, seed: int
    ) -> None:
        super().__init__(optimizer, settings.total_steps(len(items)))
        self.items, self.settings, self._seed = items, settings, seed

    async def prepare(self, step: int) -> list[T]:
        return loop.batch_at(self.items, step, min(self.settings.batch_size, len(self.items)), self._seed)

    def learn(self, batch: list[T], rate: float) -> Mapping[str, float]:
        return self.update(self.passes(runtime.current().ranks.share(batch), batch), rate)

    @abstractmethod
    def passes(self, mine: Sequence[T], batch: Sequence[T]) -> list[loop.Pass]:
        """Return this rank's micro-batches. Over all ranks, their losses sum to the mean loss of `batch`."""


def fitting(items: Sequence[T], length: Callable[[T], int], limit: int) -> tuple[list[T], dict[str, Any]]:
    """Return the examples of at most `limit` tokens, and the counts of those kept and dropped."""
    stage = runtime.current().stage_name
    if not items:
        raise UserError(f"{stage} has no examples to learn from. Raise data.limit, or use other data.")
    kept = [item for item in items if length(item) <= limit]
    remedy = "Raise its max_length, and model.context if that is lower."
    if not kept:
        shortest = min(map(length, items))
        raise UserError(
            f"{stage}: every example is over {limit} tokens; the shortest has {shortest}. {remedy}"
        )
    dropped = len(items) - len(kept)
    note = f"{stage} left out {dropped} of {len(items)} examples that are over {limit} tokens. {remedy}"
    return kept, {"examples": len(kept), "too_long": dropped, "notes": [note] if dropped else []}
