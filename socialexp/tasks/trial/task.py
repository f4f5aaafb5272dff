"""One job's trial: each pending stage is built in part, in a folder that only this trial uses."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

from socialexp.errors import OverBudget, UserError
from socialexp.io.files import load_json, write_json
from socialexp.io.hashing import digest
from socialexp.io.locks import Lock, is_locked
from socialexp.models.api.model import ApiModel
from socialexp.models.api.retirement import retirement
from socialexp.models.local.model import LocalModel
from socialexp.pipeline import deferral, runtime, store
from socialexp.pipeline.component import NonNegative, Share, component
from socialexp.pipeline.inventory import IN_USE
from socialexp.pipeline.stages import Stage, in_order
from socialexp.pipeline.trial import TALLIES, Cost, Limits, Trial
from socialexp.tasks.plan import Preview
from socialexp.tasks.servers import try_servers
from socialexp.tasks.trial.forecast import FORECAST, Forecast, StageForecast
from socialexp.tasks.trial.peak import Peak, peak_memory

TERMS = ".trial.json"
COPIES = (
    "In a trial, work.each runs only some items, and gives their results to the others. Pair results with "
    "items by their place in the list."
)


@component
class TrialSettings:
    """How large a trial is. The keys are explained in conf/task/_trial.yaml."""

    budget: NonNegative
    share: Share
    seconds: NonNegative
    seed: int | None


@dataclass(frozen=True)
class Terms:
    """What the jobs of one trial agree on. The command writes it to `TERMS` in its folder."""

    total_budget: float
    """Where the trial's budget ends on the command's ledger, which also holds its earlier trials."""
    stage_budget: float
    offset: float


@contextmanager
def workspace(cache_dir: Path, command_dir: Path) -> Iterator[Path]:
    """Hold the folder of a trial's stages. It is on the real stages' disk, which all nodes share.

    The command and each of its ranks hold it. Whoever comes or leaves removes all that nobody holds.
    """
    folder = cache_dir.resolve() / f".trial-{digest(str(command_dir.resolve()))[:16]}"
    _remove_abandoned(folder.parent)
    try:
        with Lock(folder / IN_USE, shared=True):
            yield folder
    finally:
        _remove_abandoned(folder.parent)


def _remove_abandoned(cache_dir: Path) -> None:
    for folder in cache_dir.glob(".trial-*"):
        with suppress(OSError):  # It may be another user's.
            if not is_locked(folder / IN_USE):
                shutil.rmtree(folder)


@component
class TrialRun(Preview):
    """The task that runs a part of every pending stage, and writes what the whole would take."""

    settings: TrialSettings

    outputs: ClassVar[tuple[str, ...]] = (FORECAST,)

    def check(self) -> None:
        self.subject.check()

    def run(self, run_dir: Path) -> None:
        job = runtime.current()
        command_dir = job.command_dir or run_dir
        terms = Terms(**job.ranks.broadcast(load_json(command_dir / TERMS) if job.ranks.is_main else {}))
        dollars = terms.stage_budget / job.ranks.size
        limits = Limits(self.settings.share, self.settings.seconds, dollars, terms.offset)
        ours = job.total_budget is None or terms.total_budget <= job.total_budget
        job.total_budget = terms.total_budget if ours else job.total_budget
        try:
            with workspace(job.cache_dir, command_dir) as folder:
                forecast = _Trials(limits, folder).forecast(self.subject.stages, self.subject.pending())
        except OverBudget:
            if not ours or job.budget is not None:
                raise
            raise UserError(
                f"trial.budget={self.settings.budget:g} cannot pay for the least that {job.stage_name} "
                "needs. Raise it. task=plan has the price of the whole command."
            ) from None
        if job.ranks.is_main:
            forecast.write(run_dir)


class _Trials:
    """The trials of one job's stages. Every rank makes the same calls."""

    def __init__(self, limits: Limits, folder: Path) -> None:
        self._limits, self._folder = limits, folder
        self._unfinished: set[str] = set()

    def forecast(self, stages: Sequence[Stage], pending: Sequence[Stage]) -> Forecast:
        ranks = runtime.current().ranks
        to_try = ranks.broadcast([stage.key for stage in pending])
        with self._measured("start", "", [], []) as start:
            try_servers(pending)
        found = [
            self._tried(stage)
            if stage.key in to_try
            else StageForecast(stage.name, store.stored_key(stage), cached=True)
            for stage in in_order(stages)
        ]
        return Forecast(found, start)

    def _tried(self, stage: Stage) -> StageForecast:
        ranks, folder = runtime.current().ranks, self._folder / f"{stage.name}-{stage.key}"
        record = folder.with_suffix(".json")

        @contextmanager
        def recorded() -> Iterator[None]:
            parts = list(stage.components())
            batched = [model for model in stage.batched_roles() if model.batch]
            with self._measured(stage.name, stage.key, parts, batched) as found:
                yield
            if ranks.is_main:
                write_json(record, asdict(found[0]))

        store.build_in(stage, folder, record, recorded())
        forecast = StageForecast(**ranks.broadcast(load_json(record) if ranks.is_main else {}))
        if any(unit == "steps" and ran < total for unit, ran, total in forecast.tried):
            self._unfinished.add(stage.key)
        return forecast

    @contextmanager
    def _measured(
        self, name: str, key: str, parts: Sequence[Any], batched: Sequence[ApiModel]
    ) -> Iterator[list[StageForecast]]:
        """Run the block as a trial. The yielded list then gets the forecast, over all ranks."""
        job, found = runtime.current(), list[StageForecast]()
        with peak_memory() as peak:
            job.trial = trial = Trial(self._limits, self._folder, self._watch, [m.role for m in batched])
            try:
                yield found
            except LookupError as error:
                error.add_note(COPIES)
                raise
            finally:
                job.trial = None
        own = _Rank(_by_role(trial.forecast()), _by_role(trial.spent()), peak, trial.loops, trial.batch_waits)
        found.append(_forecast(StageForecast(name, key), job.ranks.gather(own), parts, batched))

    def _watch(self, model: LocalModel, sampler: Any, live: bool) -> Any:
        from socialexp.tasks.trial import samplers  # It needs torch, and a job of API models does not.

        return samplers.watch(self._unfinished, model, sampler, live)


@dataclass(frozen=True)
class _Rank:
    forecast: Cost
    spent: Cost
    peak: Peak
    loops: Sequence[tuple[str, int, int]]
    batch_waits: int


def _by_role(cost: Cost) -> Cost:
    """Leave out the servers, which are objects of this process."""
    return Cost({key: amount for key, amount in cost.items() if isinstance(key[1], str | None)})


def _forecast(
    stage: StageForecast, ranks: Sequence[_Rank], parts: Sequence[Any], batched: Sequence[ApiModel]
) -> StageForecast:
    whole = sum((rank.forecast for rank in ranks), Cost())
    roles = sorted(role for role, calls in whole.of("calls").items() if calls)
    usage = {role: {unit: whole[unit, role] for unit in TALLIES} for role in roles}
    for role, model in {model.role: model for model in batched if model.role in usage}.items():
        usage[role]["dollars"] *= _batch_rate(model, usage[role])
    asked = [part for part in parts if isinstance(part, ApiModel) and part.role in usage]
    ends = (retirement(model.name, model.url, model.shutdown, timedelta.max) for model in asked)
    seconds = fmean(rank.forecast.total("seconds") for rank in ranks)
    gpu_gib, ram_gib = max(rank.peak.gpu_gib for rank in ranks), max(rank.peak.ram_gib for rank in ranks)
    return replace(
        stage,
        seconds=seconds,
        cpu_seconds=whole.total("cpu_seconds"),
        gpu_hours=seconds / 3600 * _gpus(gpu_gib > 0, parts),
        dollars=sum(u["dollars"] for u in usage.values()) if all(m.tariff() for m in asked) else None,
        peak_gib=gpu_gib or ram_gib,
        ram_gib=ram_gib,
        batch_waits=max(rank.batch_waits for rank in ranks),
        usage=usage,
        shutdowns={end.name: end.day.isoformat() for end in ends if end},
        tried=[_over_ranks(loop) for loop in zip(*(rank.loops for rank in ranks), strict=False)],
        tried_seconds=ranks[0].spent.total("seconds"),
        tried_dollars=sum(rank.spent.total("dollars") for rank in ranks),
    )


def _over_ranks(loop: Sequence[tuple[str, int, int]]) -> tuple[str, int, int]:
    """Ranks take every step together, and divide the items."""
    (unit, *_), ran, total = zip(*loop, strict=True)
    return loop[0] if unit == "steps" else (unit, sum(ran), sum(total))


def _batch_rate(model: ApiModel, used: dict[str, float]) -> float:
    """Return what calls of this size cost in a batch, as a share of their direct price."""
    sizes = [round(used[unit] / used["calls"]) for unit in ("prompt_tokens", "completion_tokens")]
    (direct,) = model.calls(1, *sizes)
    with deferral.allowed():
        (batched,) = model.calls(1, *sizes)
    return batched.dollars / direct.dollars if batched.dollars and direct.dollars else 1.0


def _gpus(on_ranks: bool, parts: Sequence[Any]) -> int:
    """Return how many GPUs a stage uses: one for each rank, and those of the vLLM servers that it starts."""
    trainer = runtime.current().trainer
    engines = {part.engine for part in parts if isinstance(part, LocalModel) and part.engine}
    served = {gpu for engine in engines if not engine.url for gpu in engine.devices()}
    return trainer.nodes * len(served.union(range(trainer.processes) if on_ranks else ()))
