"""The result of a run or a sweep."""

import functools
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from socialexp.cli.stored import RunConfig, read_config
from socialexp.errors import UserError
from socialexp.evaluation.statistics import Estimate
from socialexp.io.files import load_json
from socialexp.python.agent import Agent, agent_of
from socialexp.python.items import Answer, Metric, ScoredEpisode, metrics_of
from socialexp.python.rewards import RewardFunction, RewardModelFunction, reward_of
from socialexp.report import formats
from socialexp.report.runs import Run
from socialexp.report.table import Cell, Column, Table, build_table
from socialexp.stored.runs import upgraded_results
from socialexp.tasks.outputs import RESULTS
from socialexp.tasks.results import AXES

if TYPE_CHECKING:
    import pandas


class StoredRun:
    """One run's folder. Running the command again may replace it, so `Result` reads the figures at once."""

    def __init__(self, run: Run, config: RunConfig | None) -> None:
        self.run, self._config = run, config
        self.curves = run.records("curves.jsonl") if run.results else []

    @property
    def folder(self) -> Path:
        """The folder, for reading what is too large to hold. It must still be this run's."""
        folder = self.run.folder
        stored = load_json(folder / RESULTS) if (folder / RESULTS).exists() else None
        if not stored or upgraded_results(stored, {}).get("stages", []) != self.run.stages:
            raise UserError(
                f"{folder} no longer holds this result's episodes and weights: it has been run again, or "
                "moved. To keep two runs whole, give each its own run_dir."
            )
        return folder

    @property
    def config(self) -> RunConfig:
        return self._config or read_config(self.folder)


def _flat(item: dict[str, Any]) -> dict[str, Any]:
    categories = {f"category/{name}": value for name, value in item.get("categories", {}).items()}
    measures = {f"measure/{name}": value for name, value in item.get("measures", {}).items()}
    known = {key: item[key] for key in ("id", "cluster", "error", "partner", "outcome") if key in item}
    return known | item["metrics"] | measures | categories


def _used(run: Run, point: dict[str, Any]) -> dict[str, float]:
    """Return what a run's training had used by a point of its curves."""
    for span in run.results.get("spans", ()):
        first, last = span["steps"]
        if span["stage"] == point["stage"] and point["step"] <= last:
            share = (point["step"] - first) / (last - first)
            return {f"total/{axis}": span[axis][0] + share * (span[axis][1] - span[axis][0]) for axis in AXES}
    return {}


def _ends(name: str, found: Estimate | None) -> dict[str, float | None]:
    ends = (found["mean"], found["low"], found["high"]) if found else (None, None, None)
    return dict(zip((name, f"{name}_low", f"{name}_high"), ends, strict=True))


class Result:
    """What a run or a sweep has measured and trained.

    Its runs are arranged as in the report: a row for each trained model, a benchmark for each column, and in
    each cell the seeds. Metrics belong to one cell, and episodes and the agent to one run.
    `select` narrows it.
    """

    def __init__(self, folder: Path, runs: Sequence[StoredRun]) -> None:
        self.folder = folder
        self._stored = {one.run: one for one in runs}
        self._table = build_table(list(self._stored)) if runs else Table({}, [], "")

    def __repr__(self) -> str:
        lines = [f"Result({str(self.folder)!r})"]
        for row, column, cell in self._table.cells():
            headline = _metrics(cell).get(column.headline)
            score = f"{column.headline} {headline}" if headline else "no score"
            counts = f"{len(cell.runs)} seed(s), {cell.count('scored')} of {cell.count('planned')} scored"
            unfinished = f", {len(cell.unfinished)} job(s) unfinished" if cell.unfinished else ""
            lines.append(f"  {row} on {column.name}: {score} ({counts}{unfinished})")
        return "\n".join(lines)

    # Any result has these.

    @property
    def rows(self) -> list[str]:
        """The names of the table's rows."""
        return self._table.rows

    @property
    def runs(self) -> list["Result"]:
        """The result of each finished run by itself."""
        return [Result(one.run.folder, [one]) for _, _, one in self._finished()]

    @property
    def unfinished(self) -> dict[Path, str]:
        """The folder of each job that has no results, with its error or its status."""
        return {
            run.folder: run.job.get("error") or run.job["status"] for run in self._stored if not run.results
        }

    @property
    def notes(self) -> list[str]:
        """The caveats that belong beside these numbers."""
        return list(dict.fromkeys(note for run in self._stored for note in run.results.get("notes", ())))

    def select(
        self, row: str | None = None, *, benchmark: str | None = None, seed: int | None = None
    ) -> "Result":
        """Return the part with this row, benchmark and seed, each named as in `frame`."""
        jobs = [
            (name, column.name, run)
            for name, column, cell in self._table.cells()
            for run in cell.runs + cell.unfinished
        ]
        chosen = [
            self._stored[run]
            for name, column, run in jobs
            if row in (None, name) and benchmark in (None, column) and seed in (None, run.seed)
        ]
        if not chosen:
            raise UserError(
                f"No run has row={row!r}, benchmark={benchmark!r} and seed={seed}. {self._choices()}"
            )
        return Result(chosen[0].run.folder if len(chosen) == 1 else self.folder, chosen)

    def frame(self, before: bool = False) -> "pandas.DataFrame":
        """Return a line for each episode or question, with a column for each metric. A failed one has NaN.

        With `before`, they are those of the model before RL, which `evaluate_before=true` scores.
        """
        if before and not any(run.scores_before for run in self._table.runs):
            raise UserError("No model was evaluated before RL. Add evaluate_before=true.")
        return _frame(
            [
                {"row": row, "benchmark": benchmark, "seed": one.run.seed} | _flat(item)
                for row, benchmark, one in self._finished()
                for item in (one.run.scores_before if before else one.run.scores)
            ],
            ("row", "benchmark", "seed", "id", "cluster", "error"),
        )

    def table(self) -> "pandas.DataFrame":
        """Return table.csv: a line for each row, benchmark and metric, with intervals and differences."""
        lines = [dict(zip(formats.SHEET_HEADER, line, strict=True)) for line in formats.sheet(self._table)]
        return _frame(lines, formats.SHEET_HEADER)

    def by_seed(self) -> "pandas.DataFrame":
        """Return each seed's difference from the baseline in the headline metric, with each partner."""
        return _frame(
            [
                place | {"seed": seed} | _ends("difference", found)
                for place, part in self._parts()
                for seed, found in sorted(part.cells[place["row"]].seed_differences.items())
            ],
            ("row", "benchmark", "partner", "seed"),
        )

    def behaviour(self) -> "pandas.DataFrame":
        """Return a line for each row, partner and measure or ending: before RL, after it, and the change."""
        return _frame(
            [
                place
                | {"measure": one.name}
                | (_ends("before", found.before) | _ends("after", found.after) | _ends("change", found.gain))
                | _ends("people", one.people)
                for place, part in self._parts()
                for one in part.behaviours
                if (found := one.rows.get(place["row"]))
            ],
            ("row", "benchmark", "partner", "measure"),
        )

    def curves(self) -> "pandas.DataFrame":
        """Return a line for each step of each training stage, with a column for each logged metric."""
        return _frame(
            [
                {"row": row, "benchmark": benchmark, "seed": one.run.seed}
                | {"stage": point["stage"], "step": point["step"], **point["metrics"]}
                | _used(one.run, point)
                for row, benchmark, one in self._finished()
                for point in one.curves
            ],
            ("row", "benchmark", "seed", "stage", "step"),
        )

    # These belong to one cell, whose seeds are pooled.

    @property
    def metrics(self) -> dict[str, Metric]:
        """Each metric's mean and interval."""
        return _metrics(self._cell())

    @property
    def gains(self) -> dict[str, Metric]:
        """Each metric's paired difference from the model before RL. It needs `evaluate_before=true`."""
        return metrics_of(self._cell().gains)

    @property
    def counts(self) -> dict[str, int]:
        """How many episodes or questions were "planned", "scored", "failed" and "unparsed"."""
        total: Counter[str] = Counter()
        for run in self._cell().runs:
            total.update(run.results["counts"])
        return dict(total)

    # These belong to one run.

    @property
    def episodes(self) -> list[ScoredEpisode]:
        """The evaluation's episodes, failed ones included."""
        return [ScoredEpisode.of(row) for row in self._items("episodes.jsonl", instead="answers")]

    @property
    def answers(self) -> list[Answer]:
        """The evaluation's questions with their replies, failed ones included."""
        return [Answer.of(row) for row in self._items("answers.jsonl", instead="episodes")]

    @property
    def weights(self) -> Path | None:
        """The folder of the trained PEFT adapter or model, or None if the run trained none."""
        folder = self._trained().folder
        return next((folder / name for name in ("adapter", "model") if (folder / name).is_dir()), None)

    @functools.cached_property
    def agent(self) -> Agent:
        """The evaluated model, prompted by the run's policy."""
        return agent_of(self._one().config, self.weights)

    @functools.cached_property
    def reward_model(self) -> RewardModelFunction:
        """The trained reward model of SAVOIR or Sotopia-RL, as a function of any prompts and completions."""
        return RewardModelFunction(self._one().config, self._trained().folder)

    def reward(self, tokenizer: Any) -> RewardFunction:
        """Return the reward of the run's RL as a function for TRL. `tokenizer` is the policy's."""
        return reward_of(self._one().config, tokenizer, self._trained().folder)

    def _items(self, name: str, instead: str) -> list[dict[str, Any]]:
        one = self._one()
        if not (one.folder / name).exists():
            raise UserError(
                f"{one.folder} has no {name}. The benchmark {one.run.benchmark} gives .{instead}."
            )
        return one.run.records(name)

    def _finished(self) -> list[tuple[str, str, StoredRun]]:
        cells = self._table.cells()
        return [(row, column.name, self._stored[run]) for row, column, cell in cells for run in cell.runs]

    def _parts(self) -> Iterator[tuple[dict[str, Any], Column]]:
        """Yield each row, benchmark and partner that has runs, with the column of that partner alone."""
        for row, column, cell in self._table.cells():
            alone = {column.protocol.get("partner"): column}
            for partner, part in (column.partners or alone).items() if cell.runs else ():
                yield {"row": row, "benchmark": column.name, "partner": partner}, part

    def _cell(self) -> Cell:
        cells = [cell for _, _, cell in self._table.cells()]
        if not any(cell.runs for cell in cells):
            why = next(iter(self.unfinished.values()), "its task evaluates no model")
            raise UserError(f"{self.folder} has no results: {why}")
        if len(cells) > 1:
            raise UserError(
                f"This result has {len(cells)} cells. Choose one with .select(). {self._choices()}"
            )
        return cells[0]

    def _one(self) -> StoredRun:
        if len(runs := self._cell().runs) > 1:
            raise UserError(f"This result has {len(runs)} runs. Choose one with .select(). {self._choices()}")
        return self._stored[runs[0]]

    def _trained(self) -> StoredRun:
        """Return the one run, unless it only has new scores: its base model must not pass for its agent."""
        if origin := (one := self._one()).run.results.get("rejudged"):
            raise UserError(f"{one.folder} holds no model, only new scores. Load {origin['path']} instead.")
        return one

    def _choices(self) -> str:
        benchmarks = [column.name for column in self._table.columns]
        seeds = sorted({run.seed for run in self._stored})
        return f"Rows: {self.rows}. Benchmarks: {benchmarks}. Seeds: {seeds}."


def _metrics(cell: Cell) -> dict[str, Metric]:
    """Return the metrics as the table gives them. A single run may also have some that no item holds."""
    return metrics_of((cell.runs[0].results["metrics"] if len(cell.runs) == 1 else {}) | cell.estimates)


def _frame(lines: Sequence[dict[str, Any]], first: Sequence[str]) -> "pandas.DataFrame":
    import pandas

    return pandas.DataFrame(
        lines, columns=list(dict.fromkeys([*first, *(key for line in lines for key in line)]))
    )
