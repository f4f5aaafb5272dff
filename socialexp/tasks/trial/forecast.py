"""What a trial expects of each stage and of the whole command, as trial.json and as a table."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any, Self

from rich.console import Console

from socialexp.io.files import load_json, write_json
from socialexp.models.api import retirement
from socialexp.pipeline.spending.ledger import in_dollars
from socialexp.tasks.plan import plain_table

FORECAST = "trial.json"
BATCH_SECONDS = 24 * 3600
"""The longest that a provider may take over a batch."""


@dataclass(frozen=True)
class StageForecast:
    """What one stage will take. A cached one takes nothing."""

    name: str
    key: str
    cached: bool = False
    jobs: int = 1
    """How many jobs need it. It is built once."""
    seconds: float = 0.0
    """Without the waits for batches."""
    cpu_seconds: float = 0.0
    """Those of its ranks, without any server's."""
    gpu_hours: float = 0.0
    dollars: float | None = 0.0
    """None if it asks a model that has no known price."""
    peak_gib: float = 0.0
    """The most that a rank took of a GPU in the trial, or without one, of RAM."""
    ram_gib: float = 0.0
    batch_waits: int = 0
    usage: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """The calls and tokens of each role."""
    shutdowns: Mapping[str, str] = field(default_factory=dict)
    """The day on which each API model that it asks shuts down, where one is known."""
    tried: Sequence[Sequence[Any]] = ()
    """For each loop: "items" or "steps", how many the trial ran, and how many there are."""
    tried_seconds: float = 0.0
    tried_dollars: float = 0.0


@dataclass(frozen=True)
class Forecast:
    """What a command will take, if its jobs run one after another."""

    stages: Sequence[StageForecast] = field(repr=False)
    starts: Sequence[StageForecast] = field(repr=False)
    """What comes before the stages: the command's checks, and each job's test calls."""

    @classmethod
    def of_jobs(cls, jobs: Sequence["Forecast"]) -> Self:
        """Return the forecast of a sweep, in which a stage that jobs share counts once."""
        stages: dict[str, StageForecast] = {}
        for stage in (stage for job in jobs for stage in job.stages):
            known = stages.get(stage.key)
            stages[stage.key] = replace(known, jobs=known.jobs + 1) if known else stage
        return cls(list(stages.values()), [start for job in jobs for start in job.starts])

    @classmethod
    def read(cls, folder: Path) -> Self:
        record = load_json(folder / FORECAST)
        return cls(*([StageForecast(**one) for one in record[part]] for part in ("stages", "starts")))

    def write(self, folder: Path) -> None:
        totals = ("seconds", "gpu_hours", "dollars", "peak_gib", "batch_waits", "shuts_down_first")
        write_json(folder / FORECAST, {name: getattr(self, name) for name in totals} | asdict(self))

    def total(self, figure: str) -> Any:
        return sum(getattr(part, figure) or 0 for part in (*self.starts, *self.stages))

    @property
    def seconds(self) -> float:
        return self.total("seconds")

    @property
    def gpu_hours(self) -> float:
        return self.total("gpu_hours")

    @property
    def dollars(self) -> float | None:
        return None if any(stage.dollars is None for stage in self.stages) else self.total("dollars")

    @property
    def peak_gib(self) -> float:
        on_gpus = [stage for stage in self.stages if stage.gpu_hours]
        return max((stage.peak_gib for stage in on_gpus or self.stages), default=0.0)

    @property
    def batch_waits(self) -> int:
        return self.total("batch_waits")

    @property
    def shuts_down_first(self) -> dict[str, str]:
        """The models that a run begun today would still need on their last day, if batches take longest."""
        found, seconds = dict[str, str](), 0.0
        for stage in self.stages:
            seconds += stage.seconds + stage.batch_waits * BATCH_SECONDS
            # Today may be nearly over.
            end = retirement.today() + timedelta(days=1, seconds=seconds)
            found |= {name: day for name, day in stage.shutdowns.items() if date.fromisoformat(day) <= end}
        return found

    def show(self) -> None:
        table = plain_table("stage", "key", right=("jobs", "time", "GPU hours", "peak GiB", "price"))
        for stage in self.stages:
            price = "no price" if stage.dollars is None else in_dollars(stage.dollars)
            cells = duration(stage.seconds), f"{stage.gpu_hours:.1f}", f"{stage.peak_gib:.1f}", price
            table.add_row(
                stage.name, stage.key[:8], str(stage.jobs), *(["cached"] if stage.cached else cells)
            )
        console = Console(markup=False, highlight=False, emoji=False)
        console.print(table, *self._sentences(), sep="\n")

    def _sentences(self) -> Iterator[str]:
        gpus = f" and {self.gpu_hours:,.1f} GPU hours" if self.gpu_hours else ""
        unpriced = ", without the models that have no price" if self.dollars is None else ""
        yield (
            f"The command will take about {duration(self.seconds)}{gpus}, and cost about "
            f"{in_dollars(self.total('dollars'))}{unpriced}. A rank took at most {self.peak_gib:.1f} GiB of "
            f"{'a GPU' if self.gpu_hours else 'RAM'}."
        )
        if self.batch_waits:
            yield f"It also waits for batches {self.batch_waits} time(s) or more, for up to a day each."
        for name, day in self.shuts_down_first.items():
            yield f"Warning: {name} shuts down on {day}, and the command may need it until then."


def duration(seconds: float) -> str:
    for unit, length in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.1f} {unit}"
    return f"{seconds:.0f} s"
