"""The training loop that every stage shares: steps, checkpoints, and keeping the ranks in sync."""

import asyncio
import functools
import math
import random
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

from torch import Tensor

from socialexp.errors import Stopped, UserError
from socialexp.io.hashing import derive_seed
from socialexp.pipeline import failures, runtime, trial
from socialexp.pipeline.progress import progress, say
from socialexp.training.engine.checkpoints import MAIN, Checkpoints
from socialexp.training.engine.heads import log_probs
from socialexp.training.engine.optimizers import Optimizer
from socialexp.training.engine.packing import Tree
from socialexp.training.engine.settings import SupervisedSettings, TrainingSettings

B = TypeVar("B")
T = TypeVar("T")

Pass = Callable[[Any], Tensor]
"""One micro-batch: a function that runs the model once and returns its part of the step's loss."""
Guard = Callable[[], AbstractAsyncContextManager[None]]
"""Returns a block whose stop or error on any rank saves a checkpoint and ends training on all."""


class Learner:
    """A network in training, with its optimizer."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer

    def idle(self, model: Any) -> Tensor:
        """Return the loss of a tiny dummy pass that runs the same modules as a real one."""
        return log_probs(model, [Tree([0], [[0]])], [1.0]).sum()

    def update(self, passes: Sequence[Pass], rate: float) -> dict[str, float]:
        """Accumulate the gradients of all ranks' micro-batches, and take one optimizer step."""
        ranks = runtime.current().ranks
        loss = 0.0
        with self.optimizer.passes() as model:
            # ZeRO communicates in every pass, so a rank with fewer micro-batches runs dummy passes.
            for index in range(max(ranks.gather(len(passes)))):
                part = passes[index](model) if index < len(passes) else self.idle(model) * 0
                self.optimizer.backward(part)
                loss += part.item()
        loss = sum(ranks.gather(loss))
        norm = self.optimizer.step(rate) if math.isfinite(loss) else math.nan
        if not math.isfinite(norm):
            raise UserError(
                f"{runtime.current().stage_name}: the loss or its gradient is not finite in update "
                f"{self.optimizer.updates + 1}, so training has stopped; the last checkpoint is intact. "
                "Look for a reward or target that is not a finite number, or lower the learning rate."
            )
        return {"loss": loss, "grad_norm": norm}


class TrainingLoop(Learner, ABC, Generic[B]):
    """The part of the training loop that differs between kinds of training: a step's data and its update."""

    def __init__(self, optimizer: Optimizer, total: int) -> None:
        super().__init__(optimizer)
        self.total = total
        self.auxiliary: dict[str, Learner] = {}
        """Further networks that `learn` updates, by name. They are checkpointed too."""
        self.counts: Counter[str] = Counter()
        """Counters summed over the steps so far. They are the same on every rank, and are checkpointed."""

    @abstractmethod
    async def prepare(self, step: int) -> B:
        """Return a step's data for this rank. It must change no state, as the step may be abandoned."""

    @abstractmethod
    def learn(self, batch: B, rate: float) -> Mapping[str, float]:
        """Update the model, and return the step's metrics."""

    async def review(self, step: int, guard: Guard) -> None:
        """Validate the model after `step` steps. Work that may stop on one rank goes inside `guard()`."""

    async def blocking(self, work: Callable[[], T]) -> T:
        """Run work that computes or waits for other ranks. A trainer with calls in flight uses a thread."""
        return work()

    def save(self, step: int, folder: Path) -> None:
        """Add to the checkpoint before `step` what resuming needs besides the optimizer and the counts."""

    def restore(self, step: int, folder: Path) -> None:
        """Load what `save` wrote."""

    async def aclose(self) -> None:
        """End whatever is still under way, however training ended."""


async def run(trainer: TrainingLoop[Any], settings: TrainingSettings, folder: Path) -> None:
    """Run the training loop to its last step, resuming from the latest checkpoint in `folder`, if any."""
    job, checkpoints = runtime.current(), Checkpoints(folder, settings.keep_checkpoints)
    learners = {MAIN: trainer, **trainer.auxiliary}
    start, trainer.counts = checkpoints.resume(learners)
    if start:
        trainer.restore(start, checkpoints.folder(start))
        failures.counts().resumed = True
        say(f"{job.stage_name}: resuming after step {start} of {trainer.total}")

    def save(step: int) -> None:
        checkpoints.save(learners, step, trainer.counts, functools.partial(trainer.save, step))

    @asynccontextmanager
    async def guard(step: int) -> AsyncIterator[None]:
        mine: Exception | None = None
        try:
            yield
        except (Stopped, UserError) as error:
            mine = error
        if errors := [error for error in await trainer.blocking(lambda: job.ranks.gather(mine)) if error]:
            save(step)
            raise mine or errors[0]

    saves = range(settings.checkpoint_every, trainer.total, settings.checkpoint_every)
    async with aclosing(trainer):
        with progress(job.stage_name, trainer.total, start) as advance:
            for step in trial.steps(start, trainer.total):
                if trial.is_due(step, saves):
                    with trial.occasion("checkpoint", len(saves)):
                        await trainer.blocking(functools.partial(save, step))
                async with guard(step):
                    job.check_stop()
                await asyncio.sleep(0)  # Ctrl-C cancels at an await, and a supervised step has no other.
                async with guard(step):
                    batch = await trainer.prepare(step)
                await trainer.review(step, functools.partial(guard, step))
                rate = settings.learning_rate_at(step, trainer.total)
                metrics = await trainer.blocking(functools.partial(trainer.learn, batch, rate))
                job.log(step + 1, {**metrics, "lr": rate})
                advance()
        await trainer.review(trainer.total, functools.partial(guard, trainer.total))


def batch_at(items: Sequence[T], step: int, size: int, seed: int) -> list[T]:
    """Return the batch for `step`. The items are reshuffled every epoch, and a batch may span two."""
    places = (divmod(place, len(items)) for place in range(step * size, (step + 1) * size))
    return [items[_shuffle(len(items), seed, epoch)[index]] for epoch, index in places]


@functools.lru_cache(maxsize=16)
def _shuffle(count: int, seed: int, epoch: int) -> list[int]:
    return random.Random(derive_seed(seed, "order", epoch)).sample(range(count), count)


class Supervised(TrainingLoop[list[T]]):
    """A training step that takes shuffled batches from a fixed set of items."""

    def __init__(
        self, optimizer: Optimizer, items: Sequence[T], settings: SupervisedSettings, seed: int
    ) -> None:
        super().__init__(optimizer, settings.total_steps(len(items)))
        self.items, self.settings, self._seed = items, settings, seed

    async def prepare(self, step: int) -> list[T]:
        return batch_at(self.items, step, min(self.settings.batch_size, len(self.items)), self._seed)

    def learn(self, batch: list[T], rate: float) -> Mapping[str, float]:
        return self.update(self.passes(runtime.current().ranks.share(batch), batch), rate)

    @abstractmethod
    def passes(self, mine: Sequence[T], batch: Sequence[T]) -> list[Pass]:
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
