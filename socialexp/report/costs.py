"""What the runs cost in calls, tokens, money and time, by row and by model."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from socialexp.report.grid import Entry, Panel
from socialexp.report.runs import Run
from socialexp.report.table import Table

COUNTS = {
    "Calls": "calls",
    "Cached": "cached",
    "Failed": "failed",
    "Tokens in": "prompt_tokens",
    "Tokens out": "completion_tokens",
}


@dataclass(frozen=True)
class _Use:
    """What one role used in one stage."""

    who: str
    tally: Mapping[str, Any]
    free: bool
    """Whether the model is local, or was given a price of zero."""

    @property
    def unpriced(self) -> bool:
        return bool(self.tally["calls"]) and not self.free and not self.tally["dollars"]


@dataclass(frozen=True)
class _Stage:
    name: str
    seconds: float
    uses: list[_Use]
    uncounted: bool
    """Whether it is RL whose record holds no count of its samples."""


def by_row(table: Table) -> Panel:
    """Return what each row's stages cost over all its seeds and benchmarks, and what all rows did."""
    groups = {row: _stages(table.runs_of(row)) for row in table.rows}
    if len(groups) > 1:
        groups["All rows, with each shared stage once"] = _stages(table.runs)
    rows = {
        name: _entries([use for stage in stages for use in stage.uses]) | _minutes(stages)
        for name, stages in groups.items()
        if stages
    }
    caption = (
        "What the stages of the finished runs cost when they were built. "
        "A local model is free, and so is a cached reply. A price is unknown if none was given or listed."
    )
    if any(stage.uncounted for stages in groups.values() for stage in stages):
        caption += " Some of this RL did not count its samples."
    return Panel("Cost by row", rows, caption)


def by_model(title: str, runs: Iterable[Run]) -> Panel:
    """Return these runs' usage, with a line for each role and model."""
    uses = defaultdict(list)
    for use in (use for stage in _stages(runs) for use in stage.uses):
        uses[use.who].append(use)
    return Panel(title, {who: _entries(theirs) for who, theirs in uses.items()})


def by_stage(table: Table) -> Panel:
    named = defaultdict(list)
    for stage in _stages(table.runs):
        named[stage.name].append(stage)
    rows = {
        name: {"Built": Entry(str(len(stages))), "Price": _price([u for s in stages for u in s.uses])}
        | _minutes(stages)
        for name, stages in named.items()
    }
    return Panel("Cost by stage", rows)


def _stages(runs: Iterable[Run]) -> list[_Stage]:
    """Return the runs' stages. One that several runs share is there once."""
    shared = {record["key"]: (run, record) for run in runs for record in run.stages}
    return [_stage(run, record) for run, record in shared.values()]


def _stage(run: Run, record: Mapping[str, Any]) -> _Stage:
    uses, in_rl = [], record["figures"].get("on_policy", False)
    for role, tally in record["usage"].items():
        model = run.config.get(role) or next(_filling(role, run.config), {})
        name = model.get("name") or run.job["labels"].get(role) or run.results["protocol"].get(role)
        who = "model in RL" if in_rl and role == "model" else role
        uses.append(_Use(f"{who}: {name}" if name else who, tally, _is_free(model)))
    return _Stage(record["name"], record["seconds"], uses, in_rl and "model" not in record["usage"])


def _filling(role: str, node: Any) -> Iterator[Mapping[str, Any]]:
    """Yield the nodes of a config, at any depth, that fill this role."""
    if isinstance(node, Mapping):
        if node.get("role") == role:
            yield node
        for child in node.values():
            yield from _filling(role, child)


def _is_free(model: Mapping[str, Any]) -> bool:
    if isinstance(price := model.get("price"), Mapping):
        return not any(float(price.get(tokens, 0)) for tokens in ("prompt", "completion"))
    target = model.get("_target_", "")
    return target.startswith("socialexp.") and not target.endswith(".ApiModel")


def _entries(uses: Sequence[_Use]) -> dict[str, Entry]:
    totals = {title: sum(use.tally[key] for use in uses) for title, key in COUNTS.items()}
    counts = {title: Entry(f"{n:,}", alarming=title == "Failed" and n > 0) for title, n in totals.items()}
    return {"Price": _price(uses)} | counts


def _price(uses: Sequence[_Use]) -> Entry:
    dollars = sum(use.tally["dollars"] for use in uses)
    unknown = any(use.unpriced for use in uses)
    if not dollars:
        return Entry("unknown" if unknown else "free")
    known = "<$0.01" if dollars < 0.005 else f"${dollars:,.2f}"
    return Entry(f"{known} + unknown" if unknown else known)


def _minutes(stages: Sequence[_Stage]) -> dict[str, Entry]:
    return {"Minutes": Entry(f"{sum(stage.seconds for stage in stages) / 60:,.1f}")}
