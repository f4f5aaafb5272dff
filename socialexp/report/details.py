"""The page's smaller tables: every metric, breakdowns, analyses, calibration, usage and settings."""

import itertools
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any

from socialexp.evaluation.questions import breakdowns
from socialexp.report import browser, costs, grid, items, names
from socialexp.report.grid import Entry, Panel, heading, interval
from socialexp.report.runs import Run
from socialexp.report.table import Cell, Column, Table

Rows = dict[str, dict[str, Entry]]

COMPARED_ROWS = 12
REWARD_MODEL = {
    "examples": "Examples",
    "held_out": "Held out",
    "held_out_correlation": "Correlation",
    "held_out_mse": "Squared error",
    "held_out_mse_of_mean": "Error of guessing the mean",
    "held_out_accuracy": "Pairs right",
}
AGREEMENT = {
    "correlation": "With the people's mean",
    "one_person": "With one person",
    "people": "Between two people",
    "bias": "Bias",
}
ANALYSES = {
    "option_mentions": "How much each reasoning stage mentions the options. Early mentions suggest reasoning "
    "filled in behind an answer that was already chosen.",
    "stage_accuracy": "The share of traces in which a judge finds the stage correct.",
    "distractors": "The change when irrelevant events are added to the story.",
}


def metrics(table: Table) -> list[Panel]:
    """Return each benchmark's panels: all metrics, the rows' differences, before RL, and by category."""
    panels = []
    for column in table.parts:
        panels += [_all_metrics(column), _between_rows(column), _before_rl(column)]
        panels += _by_category(table, column)
    return [panel for panel in panels if panel.rows]


def _metric_name(metric: str) -> str:
    # The table's count of "unparsed" is one of questions, and this is a share of replies.
    return "Unparsed replies" if metric == "unparsed" else heading(metric)


def _all_metrics(column: Column) -> Panel:
    rows: Rows = defaultdict(dict)
    for row, cell in column.cells.items():
        for metric, estimate in cell.estimates.items():
            rows[_metric_name(metric)][row] = interval(estimate, metric)
    for metric, estimate in column.people.items():
        rows[_metric_name(metric)][grid.PEOPLE] = interval(estimate, metric)
    return Panel(f"{column.name}: all metrics", rows)


def _between_rows(column: Column) -> Panel:
    best = column.ranking[:COMPARED_ROWS] if len(column.ranking) > 2 else []
    rows: Rows = defaultdict(dict)
    for row, other in itertools.combinations(best, 2):
        rows[row][other] = grid.change(column.difference(row, other), column.headline)
    caption = "Each row minus each row below it. Among many pairs, one in twenty gets a * by chance."
    if len(column.ranking) > COMPARED_ROWS:
        caption += f" These are the best {COMPARED_ROWS} rows."
    return Panel(f"{column.name}: differences between rows", rows, caption)


def _before_rl(column: Column) -> Panel:
    cells = column.cells
    rows: Rows = {}
    for metric in dict.fromkeys([column.headline, *(m for cell in cells.values() for m in cell.before)]):
        for row, cell in cells.items():
            if metric in cell.before:
                rows[f"{_metric_name(metric)}: {row}" if len(cells) > 1 else _metric_name(metric)] = {
                    "Before RL": interval(cell.before[metric], metric),
                    "After RL": interval(cell.estimates.get(metric), metric),
                    "Δ by RL": _gain(cell, metric),
                }
    caption = "A change is paired, so it uses only the items that have the metric both times."
    if any("pareto" in cell.before for cell in cells.values()):
        caption += " For Pareto, those are the games that were deals both times."
    return Panel(f"{column.name}: before and after RL", rows, caption)


def _gain(cell: Cell, metric: str) -> Entry:
    """Format a change by RL, with its own count if it is not the difference of the two means beside it."""
    entry = grid.change(gain := cell.gains.get(metric), metric)
    if gain and gain["n"] < max(cell.before[metric]["n"], cell.estimates[metric]["n"]):
        return replace(entry, detail=f"{entry.detail}, on the {gain['n']:,} that have it both times")
    return entry


def _by_category(table: Table, column: Column) -> Iterator[Panel]:
    """Yield a panel for each kind of category, with counts, and links to the wrong answers."""
    split: dict[str, Rows] = defaultdict(lambda: defaultdict(dict))
    means: dict[tuple[str, str], list[float]] = defaultdict(list)
    metric = "accuracy" if any("sets" in run.results["protocol"] for run in column.runs) else column.headline
    for name, run in column.named_runs():
        graded = items.graded(run.results["protocol"], run.scores)
        wrong = Counter(c for q in graded if q["metrics"]["accuracy"] < 1 for c in q["categories"].items())
        for category, values in (breakdowns(graded) or run.results.get("breakdowns", {})).items():
            for value, estimates in values.items():
                if not (found := estimates.get(metric)):
                    continue
                entry = interval(found, metric)
                if "n" in found:
                    entry = replace(entry, detail=f"{entry.detail}, n = {found['n']:,}")
                if count := wrong[category, value]:
                    filters = {"category": f"{category}: {value}", "outcome": "wrong"}
                    address = browser.address(table.title(name, column), **filters)
                    entry = replace(entry, link=(f"{count:,} wrong", address))
                split[category][value][name] = entry
                means[category, value].append(found["mean"])
    blank = {name: Entry() for name, _ in column.named_runs()}
    for category, rows in split.items():
        weakest_first = sorted(rows, key=lambda value: fmean(means[category, value]))
        ordered = {value: blank | rows[value] for value in weakest_first}
        title = f"{column.name}: {metric} by {category.replace('_', ' ')}"
        yield Panel(title, ordered, "The weakest comes first. n is the number of items that were scored.")


def behaviours(table: Table) -> list[Panel]:
    """Return a panel of each partner's measures and endings, where they say more than the table's endings."""
    caption = "An arrow leads from before RL to after it, beside the paired change. An ending is a share."
    return [
        replace(grid.behaviour_block(part.name, part.behaviours), caption=caption)
        for part in table.parts
        if any(cell.endings and (part.measures or cell.before) for cell in part.cells.values())
    ]


def reward_models(table: Table) -> Panel:
    """Return how well each run's reward models predict the examples that were kept back from them."""
    found = {}
    for row in table.rows:
        runs = table.runs_of(row)
        for run in runs:
            name = f"{row}, seed {run.seed}" if any(other.seed != run.seed for other in runs) else row
            for stage in run.stages:
                if "held_out" in (figures := stage["figures"]):
                    shown = {
                        t: _figure(figures[key], "") for key, t in REWARD_MODEL.items() if key in figures
                    }
                    found[name, stage["key"]] = shown
    rows = dict(zip(names.numbered([name for name, _ in found]), found.values(), strict=True))
    caption = (
        "Each is measured on examples that were held out of its training. A useful one has a correlation "
        "well above 0 and less error than guessing the mean, or gets well over half of the pairs right."
    )
    return Panel("Reward models", rows, caption)


def analyses(table: Table) -> list[Panel]:
    panels = []
    for column in table.columns:
        found: dict[str, dict[str, dict[str, Entry]]] = defaultdict(dict)
        for name, run in column.named_runs():
            for analysis, parts in run.results.get("analyses", {}).items():
                sign = "+" if _kind(analysis) == "distractors" else ""
                named = parts.items() if isinstance(parts, Mapping) else [("value", parts)]
                found[analysis][name] = {heading(part): _figure(value, sign) for part, value in named}
        for analysis, rows in found.items():
            panels.append(
                Panel(f"{heading(analysis)} on {column.name}", rows, ANALYSES.get(_kind(analysis), ""))
            )
    return panels


def _kind(analysis: str) -> str:
    """Return an analysis's name without the set name that a suite puts in front of it."""
    return analysis.rpartition(" ")[2]


def _figure(value: Any, sign: str) -> Entry:
    """Format one value of an analysis. A user's own analysis may return any JSON."""
    if value is None or (isinstance(value, Mapping) and {"mean", "low", "high"} <= value.keys()):
        return interval(value, sign=sign)
    return Entry(grid.number(value) if isinstance(value, float) else str(value))


def gate_shares(table: Table) -> dict[str, float]:
    """Return each row's share of reply groups that the gate sent to the goal reward, over steps and seeds."""
    shares: dict[str, dict[int, float]] = defaultdict(dict)
    for row, _, cell in table.cells():
        for run in cell.runs:
            steps = [point["metrics"] for point in run.records("curves.jsonl")]
            if gated := [step["gate/goal"] for step in steps if step.get("gate/goal") is not None]:
                shares[row][run.seed] = fmean(gated)
    return {row: fmean(by_seed.values()) for row, by_seed in shares.items()}


def calibrations(table: Table) -> list[Panel]:
    """Return a panel per judge. An uncalibrated judge's panel has no rows, and its caption says why."""
    by_judge: dict[tuple[str, ...], Any] = {}
    for column in table.columns:
        # A judge is identified by its name, followed by its settings.
        judge = tuple(value for key, value in column.protocol.items() if key.partition(".")[0] == "judge")
        for run in column.runs if judge else ():
            by_judge[judge] = by_judge.get(judge) or run.results.get("calibration")
    return [_calibration(judge[0], found) for judge, found in by_judge.items()]


def _calibration(judge: str, found: Mapping[str, Any] | None) -> Panel:
    if judge == "rules":
        return Panel(judge, {}, "Fixed rules give these scores, so there is no calibration against people.")
    if not found:
        advice = "There is no calibration of this judge. Run task=calibrate, then this run's command again."
        return Panel(judge, {}, advice)
    rows = {
        heading(dimension): {
            title: interval(figures.get(key), sign="+" if key == "bias" else "")
            for key, title in AGREEMENT.items()
        }
        for dimension, figures in found["dimensions"].items()
    }
    caption = f"Correlations on {found['episodes']} episodes. Bias is the judge's score minus the people's."
    return Panel(judge, rows, caption)


def usage(table: Table) -> list[Panel]:
    """Return panels of the calls, money and time that the stages took: by row, by model and by stage."""
    panels = [costs.by_row(table), costs.by_model("Cost by model", table.runs), costs.by_stage(table)]
    if len(table.rows) > 1:
        panels += [costs.by_model(f"{row}: cost by model", table.runs_of(row)) for row in table.rows]
    return [panel for panel in panels if panel.rows]


def command(run: Run) -> str:
    """Return the command of the run's job, as a shell takes it."""
    return shlex.join(["socialexp", *run.job.get("command", run.job["overrides"])])


def settings(table: Table) -> list[Panel]:
    """Return panels of the rows' resolved settings: those in which they differ, and those that they share."""
    by_row = {}
    for row in table.rows:
        configured = [run for run in table.runs_of(row) if run.config]
        resolved = names.settings(configured[0]) if configured else {}
        # The labels come first. Where an override was typed, the config has the value that it came to.
        by_row[row] = table.traits[row] | resolved
    differing: Rows = {}
    shared: Rows = {}
    for key in dict.fromkeys(key for theirs in by_row.values() for key in theirs):
        values = {row: Entry(theirs.get(key, "")) for row, theirs in by_row.items()}
        if len(set(values.values())) > 1:
            differing[key] = values
        else:
            shared[key] = {"Value": values[table.rows[0]]}
    title = "Settings that all rows share" if len(by_row) > 1 else "Settings"
    return [panel for panel in (Panel("Settings that differ", differing), Panel(title, shared)) if panel.rows]
