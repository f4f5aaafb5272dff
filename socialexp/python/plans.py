"""A plan as objects: the stages of a command, and what their API calls would cost."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from socialexp.cli.command import Command
from socialexp.errors import UserError
from socialexp.pipeline import store
from socialexp.tasks.execute import runtime_of
from socialexp.tasks.plan import Cost, DryRun, costs, local_use, memory, steps


@dataclass(frozen=True)
class StagePlan:
    """One stage, however many jobs need it."""

    name: str
    key: str
    cached: bool
    jobs: int
    calls: int
    """An upper bound on its API calls."""
    reason: str
    """Why it must run. It is empty if the stage is cached."""


@dataclass(frozen=True)
class CostPlan:
    """What a command would do and cost."""

    jobs: int
    dollars: float | None
    """The estimated price of all calls, or None if a model has no known price."""
    stages: tuple[StagePlan, ...] = field(repr=False)
    costs: Mapping[tuple[str, str], Cost] = field(repr=False)
    """The calls, tokens and dollars, by role and model."""
    local: Mapping[tuple[str, str], Cost] = field(repr=False)
    """The calls and tokens of local models."""
    memory_gib: Mapping[str, float] | None = field(repr=False)
    """What it needs on each kind of device, or None if a model's files cannot be had."""


def plan_of(command: Command) -> CostPlan:
    """Return the plan of a command with `task=plan`."""
    with runtime_of(command.settings[0]).active():
        planned = steps(runs := [task.subject for task in command.tasks if isinstance(task, DryRun)])
        by_role, local, memory_gib = costs(planned), local_use(planned), None
        with suppress(UserError):  # The printed plan has the cause.
            needs = memory(runs, [settings.trainer for settings in command.settings])
            memory_gib = {device: max(by_stage.values()) for device, by_stage in needs.items()}
        stages = tuple(
            StagePlan(
                step.stage.name,
                store.stored_key(step.stage),
                step.cached,
                step.jobs,
                sum(calls.count for calls in step.calls),
                step.reason,
            )
            for step in planned
        )
    prices = [cost.dollars for cost in by_role.values()]
    dollars = None if None in prices else sum((price or 0.0 for price in prices), 0.0)
    return CostPlan(len(command.jobs), dollars, stages, by_role, local, memory_gib)
