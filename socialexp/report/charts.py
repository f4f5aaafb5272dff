"""The geometry of the page's charts: positions as percentages of a chart's width and height."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from socialexp.report import grid
from socialexp.report.runs import Run
from socialexp.report.table import Column, Table

MAX_POINTS = 100
LEADING = (
    *("validation/goal", "validation/accuracy", "partner/", "reward", "gate/goal", "goal_variance"),
    *("signal", "kl", "entropy", "completion_tokens", "loss"),
)
"""The charts of metrics with these prefixes come first, in this order."""

CURVES = {
    "validation/": "On held-out items.",
    "partner/": "The mean reward of the step's episodes against this member of the pool.",
    "reward/": "The mean of this reward over the step's samples.",
    "reward": "The mean reward of the step's samples.",
    "gate/goal": "The share of reply groups that were rewarded for the goal.",
    "gate/follow": "The share of reply groups that were rewarded for following their strategy.",
    "signal": "The share of groups whose rewards differed. Only those teach anything.",
    "kl": "How far the policy has moved from its start, per token.",
    "entropy": "How varied the samples are, per token.",
    "prompt_tokens": "The mean length of a prompt.",
    "completion_tokens": "The mean length of a sample.",
    "cut_off": "The share of samples that reached the token limit.",
    "malformed": "The share of samples that were no valid turn.",
    "failed": "The share of samples whose reward failed.",
    "failed_states": "How many of the step's prompts were dropped, because they failed.",
    "grad_norm": "The size of the gradient.",
    "lr": "The learning rate.",
}
"""A name that ends in a slash stands for all the metrics under it."""

Points = list[tuple[float, float]]


@dataclass(frozen=True)
class Axis:
    """A linear axis that runs from its first tick to its last."""

    ticks: list[float]

    @classmethod
    def over(cls, values: Sequence[float]) -> "Axis":
        """Return an axis whose round-numbered ticks enclose the values."""
        low, high = min(values), max(values)
        if math.isclose(low, high, rel_tol=1e-4, abs_tol=1e-12):
            low, high = low - (abs(low) or 1) / 10, high + (abs(high) or 1) / 10
        unit = 10 ** math.floor(math.log10((high - low) / 4))
        step = next(unit * factor for factor in (1, 2, 5, 10) if (high - low) / (unit * factor) <= 4)
        return cls([index * step for index in range(math.floor(low / step), math.ceil(high / step) + 1)])

    def at(self, value: float) -> float:
        """Return the value's position, as a percentage of the axis's length."""
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 1)


@dataclass(frozen=True)
class Line:
    """One run's curve, as (step, value) points."""

    name: str
    colour: int
    points: Points

    @property
    def readings(self) -> list[tuple[float, str]]:
        """Each point's step, with its value as the page shows it."""
        return [
            (step, f"{value:,.0f}" if abs(value) >= 1000 else f"{value:z.4g}") for step, value in self.points
        ]


@dataclass(frozen=True)
class Chart:
    """The curves of one metric in one stage."""

    stage: str
    metric: str
    lines: list[Line]
    y: Axis
    x: Axis
    unit: str = ""
    """What the x axis counts, unless that is steps."""

    @property
    def meaning(self) -> str:
        """A sentence on what the curve shows, or nothing if the metric is not one of ours."""
        group, slash, _ = self.metric.partition("/")
        return CURVES.get(self.metric) or CURVES.get(group + slash, "")


def curves(table: Table) -> dict[str, list[Chart]]:
    """Return the charts of the table's training curves, with a line for each row and seed."""
    return grouped((name, colour, run.records("curves.jsonl")) for name, colour, run in _lines(table))


def by_episodes(table: Table) -> list[Chart]:
    """Return the charts of score against training episodes, with a line for each row's mean over its seeds.

    The test score is known before and after RL. The validation score has the points between.
    """
    charts = []
    for column in table.columns:
        played = {
            row: count for row, cell in column.cells.items() if (count := column.episodes(cell)) is not None
        }
        for part in column.parts:
            tested = {row: _tested(part, row, count) for row, count in played.items()}
            charts.append(_by_episodes(table, f"{grid.heading(part.headline)} on {part.name}", tested))
        validated = {row: _validated(column.cells[row].runs) for row in played}
        charts.append(_by_episodes(table, f"Validation score in training for {column.name}", validated))
    return [chart for chart in charts if chart]


def _tested(column: Column, row: str, episodes: float) -> Points:
    cell = column.cells[row]
    ends = (0, cell.before.get(column.headline)), (round(episodes), cell.estimates.get(column.headline))
    return [(x, score["mean"]) for x, score in ends if score]


def _validated(runs: Sequence[Run]) -> Points:
    """Return the seeds' mean episodes and mean score at each validation."""
    by_scoring = zip(*(run.validations for run in runs), strict=False)
    return [(round(fmean(x for x, _ in seeds)), fmean(y for _, y in seeds)) for seeds in by_scoring]


def _by_episodes(table: Table, title: str, points: Mapping[str, Points]) -> Chart | None:
    lines = [Line(row, table.rows.index(row), own) for row, own in points.items() if own]
    if len(lines) < 2:
        return None
    episodes, scores = zip(*(point for line in lines for point in line.points), strict=True)
    return Chart("", title, lines, Axis.over(scores), Axis([0, max(*episodes, 1)]), "episodes")


def spans(table: Table) -> dict[str, list[dict[str, Any]]]:
    """Return what each line's training had used at the start and the end of each stage, by its name."""
    return {name: run.results["spans"] for name, _, run in _lines(table) if run.results.get("spans")}


def _lines(table: Table) -> Iterator[tuple[str, int, Run]]:
    for row, _, cell in table.cells():
        yield from ((f"{row}, seed {run.seed}", table.rows.index(row), run) for run in cell.runs)


def grouped(runs: Iterable[tuple[str, int, Iterable[Mapping[str, Any]]]]) -> dict[str, list[Chart]]:
    """Return a chart per metric in titled groups, the last stage first. A run is (name, colour, points)."""
    series: dict[tuple[str, str], dict[tuple[str, int], dict[int, float]]] = defaultdict(dict)
    for name, colour, points in runs:
        for point in points:
            for metric, value in point["metrics"].items():
                if value is not None and math.isfinite(value):
                    # Runs on several benchmarks share one training, and so one line.
                    series[point["stage"], metric].setdefault((name, colour), {})[point["step"]] = value

    by_stage: dict[str, list[Chart]] = defaultdict(list)
    for (stage, metric), by_run in series.items():
        lines = [Line(*run, _thinned(sorted(by_step.items()))) for run, by_step in by_run.items()]
        steps, values = zip(*(point for line in lines for point in line.points), strict=True)
        y = Axis([0, 0.5, 1]) if metric.startswith("gate/") or metric == "signal" else Axis.over(values)
        by_stage[stage].append(
            Chart(stage, metric, lines, y, Axis([min(*steps, max(steps) - 1), max(steps)]))
        )
    groups = {}
    for stage, charts in reversed(by_stage.items()):
        leading = [chart for start in LEADING for chart in charts if chart.metric.startswith(start)]
        groups[f"Stage {stage}"] = leading
        groups[f"Stage {stage}: other metrics"] = [c for c in charts if not c.metric.startswith(LEADING)]
    return {title: charts for title, charts in groups.items() if charts}


def _thinned(points: Sequence[tuple[int, float]]) -> Points:
    """Downsample a curve to at most `MAX_POINTS` points by averaging neighbouring steps."""
    size = math.ceil(len(points) / MAX_POINTS)
    chunks = (points[start : start + size] for start in range(0, len(points), size))
    return [(chunk[-1][0], fmean(value for _, value in chunk)) for chunk in chunks]


@dataclass(frozen=True)
class Whisker:
    """One row's mean and interval in a dot-and-whisker plot."""

    row: str
    colour: int
    low: float
    mean: float
    high: float
    entry: grid.Entry


def whiskers(table: Table, column: Column) -> tuple[Axis, list[Whisker]] | None:
    """Return the axis and each row's whisker for the headline metric, or None with fewer than two rows."""
    marks = []
    for colour, row in enumerate(table.rows):
        if row in column.cells and (found := column.cells[row].estimates.get(column.headline)):
            low, high = (found["mean"] if end is None else end for end in (found["low"], found["high"]))
            marks.append(
                Whisker(row, colour, low, found["mean"], high, grid.interval(found, column.headline))
            )
    if len(marks) < 2:
        return None
    return Axis.over([end for mark in marks for end in (mark.low, mark.high)]), marks
