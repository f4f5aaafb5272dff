"""Validation during RL: the policy's score over time, the best checkpoint, and a reward-hacking warning."""

import math
import shutil
import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

from socialexp.errors import Failure, UserError
from socialexp.io.files import load_json, write_json
from socialexp.models.chat import ChatModel
from socialexp.pipeline import runtime
from socialexp.pipeline.component import Count, component
from socialexp.pipeline.progress import say
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import own_share
from socialexp.training.rl.live import LiveModel
from socialexp.training.rl.objective import Sampler

Metrics = Mapping[str, float]

CLEAR_FALL = 2.0
"""The fall of the validation score, in standard errors, below which it is taken for noise."""


@component
class ValidationSettings:
    """How often and on how many items the policy is validated during RL."""

    every: Count | None = None
    """Steps between two validations. The start and the end of RL are validated too. None turns it off."""
    size: Count = 256
    """How many episodes or questions a validation has. They are the same each time, with the same seeds."""
    keep_best: bool = True
    """Whether RL's result is the checkpoint with the best validation score, and not the last one."""


@component
class Validation(ABC):
    """A validation set: held-out items, and the benchmark's own way to score a model on each."""

    headline: ClassVar[str]
    """The metric by which checkpoints are compared."""

    settings: ValidationSettings

    @abstractmethod
    def items(self) -> Sequence[Any]:
        """Return the validation items, the same on every rank."""

    @abstractmethod
    async def metrics(self, item: Any, model: ChatModel) -> Metrics:
        """Score the model on one item. Raises `Failure` if the item cannot be scored."""

    def calls(self, scorings: int) -> list[Calls]:
        return []

    def steps(self, total: int) -> list[int]:
        """Return the step counts after which the policy is validated."""
        return [*range(0, total, self.settings.every or total), total]

    async def share(self, sampler: Sampler) -> list[Metrics | None]:
        """Return the metrics of this rank's share of the items, with None for an item that failed."""
        model = LiveModel(sampler=sampler)

        async def scored(item: Any) -> Metrics | None:
            try:
                return await self.metrics(item, model)
            except Failure:
                return None

        return await own_share(self.items(), scored)


@dataclass(frozen=True)
class Scoring:
    """The result of one validation: the headline metric's mean and standard error after `step` steps."""

    step: int
    score: float
    stderr: float
    reward: float | None
    """The mean training reward since the previous validation; at step 0, that of the first step."""


class Scorings:
    """A run's validation results. They are stored with its checkpoints, so a resumed run keeps its best."""

    def __init__(self, validation: Validation, stage_folder: Path, is_control: bool) -> None:
        self._is_control = is_control
        self.validation, self._root = validation, stage_folder / "checkpoints"
        self._record = self._root / "validation.json"
        stored = load_json(self._record)["scorings"] if self._record.exists() else []
        self.all = [Scoring(**entry) for entry in runtime.current().ranks.broadcast(stored)]

    @property
    def best(self) -> Scoring:
        # A control seldom beats its start. Were that kept, the control would be the clone over again.
        candidates = self.all[1:] if self._is_control and len(self.all) > 1 else self.all
        return max(candidates, key=lambda scoring: (scoring.score, scoring.step))

    @property
    def best_folder(self) -> Path:
        return self._root / f"best-{self.best.step}"

    def due(self, step: int, total: int) -> bool:
        return step in self.validation.steps(total) and all(step > known.step for known in self.all)

    def add(
        self, step: int, mine: Sequence[Metrics | None], reward: float | None, save: Callable[[Path], None]
    ) -> None:
        """Record one validation, and save the policy if it is the best so far and `keep_best` is set.

        Every rank calls this with its own results. `save` writes the policy into a folder.
        """
        job, headline = runtime.current(), self.validation.headline
        rows = [row for theirs in job.ranks.gather(mine) for row in theirs]
        if not (scored := [row for row in rows if row]):
            raise UserError(f"All {len(rows)} validation items failed after step {step} of RL.")
        values = [row[headline] for row in scored]
        stderr = statistics.pstdev(values) / math.sqrt(len(values))
        self.all.append(Scoring(step, statistics.fmean(values), stderr, reward))
        names = dict.fromkeys(name for row in scored for name in row)
        means = {name: statistics.fmean(row[name] for row in scored if name in row) for name in names}
        means["failed"] = 1 - len(scored) / len(rows)
        job.log(step, {f"validation/{name}": mean for name, mean in means.items()})
        beside = "" if reward is None else f"; reward {reward:.3g}"
        say(f"  rl: after {step} steps, validation {headline} {means[headline]:.3g} ± {stderr:.2g}{beside}")
        if warning := hacking_warning(self.all, headline):
            say(f"Warning: {warning}")

        if self.validation.settings.keep_best and self.best.step == step:
            save(self.best_folder)
        if job.ranks.is_main:
            write_json(self._record, {"scorings": [asdict(scoring) for scoring in self.all]})
            for folder in set(self._root.glob("best-*")) - {self.best_folder}:
                shutil.rmtree(folder)

    def figures(self) -> dict[str, Any]:
        headline = self.validation.headline
        warnings = [hacking_warning(self.all[: end + 1], headline) for end in range(len(self.all))]
        notes = [warning for warning in warnings if warning][-1:]
        kept = self.best if self.validation.settings.keep_best else self.all[-1]
        if kept.step == 0:
            notes.append("No checkpoint of RL beat its start on the validation tasks, so the start was kept.")
        return {"validation": list(map(asdict, self.all)), "kept_step": kept.step, "notes": notes}


def hacking_warning(scorings: Sequence[Scoring], headline: str) -> str | None:
    """Return a warning if the last score is clearly below the best, though the reward has risen since."""
    best, last = max(scorings, key=lambda scoring: scoring.score), scorings[-1]
    fell = best.score - last.score > CLEAR_FALL * math.hypot(best.stderr, last.stderr)
    if not fell or best.reward is None or last.reward is None or last.reward <= best.reward:
        return None
    return (
        f"From step {best.step} to step {last.step} of RL, the reward rose from {best.reward:.3g} to "
        f"{last.reward:.3g} while the validation {headline} fell from {best.score:.3g} to {last.score:.3g}. "
        "The policy may be exploiting its reward: read its transcripts, and raise method.grpo.kl."
    )
