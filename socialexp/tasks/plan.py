"""`task=plan`: the stages of a run or a sweep, their calls and price, and the memory that they need."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from socialexp.errors import UserError
from socialexp.models.api.model import ApiModel
from socialexp.models.api.retirement import Retirement, retirement
from socialexp.models.local.devices import GIB
from socialexp.pipeline import runtime, store
from socialexp.pipeline.component import component, parts
from socialexp.pipeline.ranks import Trainer
from socialexp.pipeline.reasons import why_pending
from socialexp.pipeline.spending.ledger import Balance, in_dollars
from socialexp.pipeline.stages import Stage, in_order
from socialexp.pipeline.usage import Calls, counting_local_calls
from socialexp.tasks.crossplay import Crossplay
from socialexp.tasks.explain import Explain
from socialexp.tasks.memory import Need, memory_needed
from socialexp.tasks.rejudge.task import Rejudge
from socialexp.tasks.run import StagedTask, TrainAndEvaluate
from socialexp.tasks.servers import trial_calls
from socialexp.training.engine.stage import TrainingStage

Planned = TrainAndEvaluate | Rejudge | Crossplay


@component
class Preview:
    """A task that looks ahead at another."""

    planned: TrainAndEvaluate
    rejudge: Rejudge | None = None
    crossplay: Crossplay | None = None

    @property
    def subject(self) -> Planned:
        """The task in question: `task=crossplay` or `task=rejudge` if the command sets its keys."""
        if self.crossplay and self.crossplay.runs:
            return self.crossplay
        again = self.rejudge
        return again if again and (again.path or again.panel or again.agent) else self.planned


@component
class DryRun(Preview):
    """The task that prints a run's stages and API cost without running it."""

    def check(self) -> None:
        """Check nothing, since a plan needs no key and no large machine."""

    def run(self, run_dir: Path) -> None:
        print_plan([self.subject], [runtime.current().trainer])


@dataclass(frozen=True)
class PlannedStage:
    """One stage of a plan."""

    stage: Stage
    jobs: int
    """How many jobs need it. It is built once."""
    cached: bool
    trials: Sequence[Calls]
    """The calls with which the job that ends in this stage tests its API servers."""
    reason: str
    """Why it is not cached."""

    @property
    def calls(self) -> Sequence[Calls]:
        return () if self.cached else [*self.stage.planned_calls(), *self.trials]


@dataclass(frozen=True)
class Cost:
    """The expected usage of one role and model."""

    calls: int
    prompt_tokens: float
    completion_tokens: float
    dollars: float | None
    """The total price, or None if the model has no known price."""
    batch_saving: float = 0.0
    """The dollars that batches have taken off `dollars`."""
    price_source: str = ""


def steps(runs: Sequence[Planned]) -> list[PlannedStage]:
    """Return the runs' distinct stages in build order, each marked as cached or not."""
    jobs = Counter(stage.key for run in runs for stage in in_order(run.stages))
    pending = [stages for run in runs if (stages := run.pending())]
    to_build = {stage.key for stages in pending for stage in stages}
    trials = {stages[-1].key: trial_calls(stages) for stages in pending}
    force = {name for run in runs for name in run.force}
    plan = []
    for stage in in_order([stage for run in runs for stage in run.stages]):
        cached = stage.key not in to_build
        reason = "" if cached else why_pending(stage, to_build, force)
        plan.append(PlannedStage(stage, jobs[stage.key], cached, trials.get(stage.key, ()), reason))
    return plan


def costs(plan: Sequence[PlannedStage]) -> dict[tuple[str, str], Cost]:
    """Return the plan's expected API cost, by role and model."""
    return _by_role(calls for step in plan for calls in step.calls)


def local_use(plan: Sequence[PlannedStage]) -> dict[tuple[str, str], Cost]:
    """Return the most that local models are expected to read and write, by role and model."""
    with counting_local_calls():
        listed = [calls for step in plan if not step.cached for calls in step.stage.calls()]
    return _by_role(calls for calls in listed if calls.local and calls.count)


def memory(runs: Sequence[Planned], trainers: Sequence[Trainer]) -> dict[str, dict[str, float]]:
    """Return the GiB that the runs need under their trainers, by device and then by stage, most first."""
    needs: list[Need] = []
    for run, trainer in zip(runs, trainers, strict=True):
        pending = run.pending()
        with replace(runtime.current(), trainer=trainer).entered():
            needs += memory_needed(pending)
            for stage in (one for one in pending if isinstance(one, TrainingStage)):
                needs += memory_needed([stage])
    found: dict[str, dict[str, float]] = defaultdict(dict)
    for need in sorted(needs, key=lambda need: -need.bytes):
        found[need.device].setdefault(need.stage, need.bytes / GIB)
    return found


def _by_role(listed: Iterable[Calls]) -> dict[tuple[str, str], Cost]:
    grouped: dict[tuple[str, str], list[Calls]] = defaultdict(list)
    for calls in listed:
        grouped[calls.role, calls.model].append(calls)
    return {key: _cost(entries) for key, entries in grouped.items()}


def _cost(entries: Sequence[Calls]) -> Cost:
    priced = [c.dollars for c in entries if c.dollars is not None]
    return Cost(
        calls=sum(c.count for c in entries),
        prompt_tokens=sum(c.count * c.prompt_tokens for c in entries),
        completion_tokens=sum(c.count * c.completion_tokens for c in entries),
        dollars=sum(priced) if len(priced) == len(entries) else None,
        batch_saving=sum(c.count * c.batch_saving for c in entries),
        price_source=", ".join(dict.fromkeys(c.price_source for c in entries if c.price_source)),
    )


def print_plan(runs: Sequence[Planned], trainers: Sequence[Trainer], balance: Balance | None = None) -> None:
    """Print the runs' stages, needs and price. `balance` is what their command has spent already."""
    plan = steps(runs)
    console = Console(markup=False, highlight=False, emoji=False)
    table = plain_table("stage", "key", "state", right=("jobs", "API calls"))
    table.add_column("why it runs")
    for step in plan:
        state, calls = "cached" if step.cached else "to run", sum(c.count for c in step.calls)
        key = store.stored_key(step.stage)[:8]
        table.add_row(step.stage.name, key, state, str(step.jobs), f"{calls:,}", step.reason)
    console.print(f"{len(runs)} job(s), {len(plan)} stage(s), {sum(s.cached for s in plan)} cached", table)
    for note in dict.fromkeys(note for run in runs for note in run.cost_notes):
        console.print(note)

    _print_local(console, local_use(plan))
    _print_memory(console, runs, trainers)
    if by_role := costs(plan):
        _print_costs(console, by_role)
    else:
        console.print("No API calls.")
    if balance:
        console.print(str(balance))
    if by_role and (total_budget := runtime.current().total_budget) is not None:
        console.print(_verdict(list(by_role.values()), total_budget, balance or Balance()))


def _print_local(console: Console, by_role: Mapping[tuple[str, str], Cost]) -> None:
    table = plain_table("role", "local model", right=("calls", "prompt tokens", "reply tokens"))
    for (role, model), use in by_role.items():
        counts = use.calls, use.prompt_tokens, use.completion_tokens
        table.add_row(role, model, *(f"{count:,.0f}" for count in counts))
    if by_role:
        console.print(table, "That is at most, and without training's passes. task=trial gives the time.")


def _print_memory(console: Console, runs: Sequence[Planned], trainers: Sequence[Trainer]) -> None:
    try:
        for device, by_stage in memory(runs, trainers).items():
            sizes = {stage: f"{gib:.{0 if gib > 10 else 1}f}" for stage, gib in by_stage.items()}
            listed = ", ".join(f"{size} for {stage}" for stage, size in sizes.items())
            console.print(f"It needs {next(iter(sizes.values()))} GiB on {device}: {listed}.")
    except UserError as error:
        console.print(f"The memory that it needs is not known. {error}")


def _print_costs(console: Console, by_role: Mapping[tuple[str, str], Cost]) -> None:
    table = plain_table("role", "model", right=("calls", "prompt tokens", "reply tokens", "price"))
    for (role, model), cost in by_role.items():
        price = "no price" if cost.dollars is None else in_dollars(cost.dollars)
        tokens = f"{cost.prompt_tokens:,.0f}", f"{cost.completion_tokens:,.0f}"
        table.add_row(role, model, f"{cost.calls:,}", *tokens, price)
    total = sum(cost.dollars or 0 for cost in by_role.values())
    all_priced = all(cost.dollars is not None for cost in by_role.values())
    unpriced = "" if all_priced else ", without the models that have no price"
    console.print(table, f"About {in_dollars(total)} in all{unpriced}.")
    if saved := sum(cost.batch_saving for cost in by_role.values()):
        console.print(f"Batches have taken {in_dollars(saved)} off that.")
    sources = (f"{model}, {cost.price_source}" for (_, model), cost in by_role.items() if cost.price_source)
    if listed := "; ".join(dict.fromkeys(sources)):
        console.print(f"Prices: {listed}.")
    console.print(
        "Calls are an upper bound, failed ones aside: dialogues that end early and cached replies cost less."
    )
    console.print("Tokens are estimates.")


def _verdict(planned: Sequence[Cost], total_budget: float, balance: Balance) -> str:
    """Return whether the planned calls fit what is left of the budget. They include uncollected batches."""
    if any(cost.dollars is None for cost in planned):
        return "Under total_budget this would not start, since a model has no price. Set its role's price."
    left = max(total_budget - balance.spent, 0.0)
    budget = f"total_budget={total_budget:g}"
    if balance.spent:
        budget += f", of which {in_dollars(left)} is left"
    spare = left - sum(cost.dollars or 0 for cost in planned)
    if spare >= 0:
        return f"The price fits {budget}, with {in_dollars(spare)} to spare."
    return f"The price does not fit {budget}: it needs up to {in_dollars(-spare)} more."


def plain_table(*left: str, right: Sequence[str]) -> Table:
    table = Table(*left, box=box.SIMPLE_HEAD)
    for name in right:
        table.add_column(name, justify="right")
    return table


def needed_models(task: Any) -> list[ApiModel]:
    """Return the API models in the part of a task's work that is not cached."""
    held: list[Any] = []
    if isinstance(task, StagedTask):
        held = [part for stage in task.pending() for part in stage.components()]
    elif isinstance(task, Explain) and not task.reward_model:
        held = list(_within(task.cast))
    return [part for part in held if isinstance(part, ApiModel)]


def retirement_warnings(models: Iterable[ApiModel]) -> list[str]:
    """Return one warning for each model whose shutdown is near or past, with all the roles that it fills."""
    roles: dict[Retirement, dict[str, None]] = defaultdict(dict)
    for model in models:
        if found := retirement(model.name, model.url, model.shutdown):
            roles[found][model.role] = None
    return [found.message(list(filled)) for found, filled in roles.items()]


def _within(value: Any) -> Iterator[Any]:
    for part in parts(value):
        yield part
        yield from _within(part)
