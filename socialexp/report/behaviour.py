"""What the agents learned: each measure, and how their episodes ended, before and after RL."""

import functools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from socialexp.evaluation.scales import SHARE, Bounds, from_record
from socialexp.evaluation.statistics import Estimate, paired, pooled
from socialexp.report.names import numbered
from socialexp.report.runs import Run

Item = Mapping[str, Any]

ENDED = "ended: "


@dataclass(frozen=True)
class Change:
    """One measure of one row, with its seeds pooled."""

    after: Estimate
    before: Estimate | None
    gain: Estimate | None
    """The paired difference from the model before RL."""


@dataclass(frozen=True)
class Behaviour:
    """One measure, or the share of one ending, for the rows of a column."""

    name: str
    rows: Mapping[str, Change]
    people: Estimate | None = None
    meaning: str = ""


def measures(rows: Mapping[str, Sequence[Run]]) -> list[Behaviour]:
    """Return the rows' measures. Two that share a name and not their settings or code stay apart."""
    kinds = {
        (name, record["definition"]): record
        for runs in rows.values()
        for run in runs
        for name, record in run.measures.items()
    }
    found = []
    for title, ((name, definition), record) in zip(
        numbered([n for n, _ in kinds]), kinds.items(), strict=True
    ):
        having = {
            row: [run for run in runs if run.measures.get(name, {}).get("definition") == definition]
            for row, runs in rows.items()
        }
        scale = from_record({name: record["scale"]})[name] if record["scale"] else None
        changes = _changes(having, functools.partial(_measured, name), scale)
        found.append(Behaviour(title, changes, record["people"], record["meaning"]))
    return found


def endings(rows: Mapping[str, Sequence[Run]]) -> Iterator[Behaviour]:
    """Yield the share of the scored episodes that ended in each way, the commonest first."""
    items = (item for runs in rows.values() for run in runs for item in (*run.scores, *run.scores_before))
    for ending, _ in Counter(filter(None, map(_ending, items))).most_common():
        yield Behaviour(ENDED + ending, _changes(rows, functools.partial(_ended, ending), SHARE))


def _measured(name: str, item: Item) -> float | None:
    return item.get("measures", {}).get(name)


def _ending(item: Item) -> str | None:
    return None if item["error"] else item.get("outcome")


def _ended(ending: str, item: Item) -> float | None:
    return float(_ending(item) == ending) if _ending(item) else None


def _changes(
    rows: Mapping[str, Sequence[Run]], value_of: Callable[[Item], float | None], scale: Bounds | None
) -> dict[str, Change]:
    def valued(items: Sequence[Item]) -> list[dict[str, Any]]:
        values = zip(items, map(value_of, items), strict=True)
        return [
            {"id": item["id"], "cluster": item["cluster"], "metrics": {"": value}}
            for item, value in values
            if value is not None
        ]

    changes, scales = {}, {"": scale} if scale else None
    for row, runs in rows.items():
        after = {run.seed: valued(run.scores) for run in runs}
        before = {run.seed: valued(run.scores_before) for run in runs if run.scores_before}
        if estimate := pooled(after, "", scales):
            gain = paired({seed: after[seed] for seed in before}, before, "", scales)
            changes[row] = Change(estimate, pooled(before, "", scales), gain)
    return changes
