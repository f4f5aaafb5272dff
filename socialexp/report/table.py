"""Runs arranged for comparison: a row per trained model, a column per benchmark and protocol."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from socialexp.dialogue.partners import WORST
from socialexp.errors import UserError
from socialexp.evaluation.scales import Scales
from socialexp.evaluation.statistics import Estimate, excludes_zero, paired, pooled
from socialexp.report import behaviour, names
from socialexp.report.behaviour import Behaviour
from socialexp.report.names import Traits
from socialexp.report.papers import Published, published
from socialexp.report.runs import Run

Names = Mapping[str, str] | Sequence[str]
"""New names for rows: by a row's name, variant or method, or one for each row in order."""


@dataclass
class Cell:
    """The runs of one row under one protocol."""

    runs: list[Run] = field(default_factory=list)
    """The finished runs, one per seed."""
    unfinished: list[Run] = field(default_factory=list)
    estimates: dict[str, Estimate] = field(default_factory=dict)
    differences: dict[str, Estimate] = field(default_factory=dict)
    """The paired difference from the baseline's cell, by metric."""
    seed_differences: dict[int, Estimate] = field(default_factory=dict)
    """The headline metric's difference from the baseline, for each seed that both cells have."""
    before: dict[str, Estimate] = field(default_factory=dict)
    """The estimates of the model before RL, by metric."""
    gains: dict[str, Estimate] = field(default_factory=dict)
    """The paired difference from the model before RL, by metric."""
    paper: Published | None = None
    worst: str | None = None
    """The partner of a panel with whom the headline metric's mean is lowest."""

    @property
    def scores(self) -> dict[int, list[dict[str, Any]]]:
        return {run.seed: run.scores for run in self.runs}

    def count(self, what: str) -> int:
        """Return one of the runs' counts, such as "planned" or "failed", summed over them."""
        return sum(run.results["counts"].get(what, 0) for run in self.runs)

    @property
    def endings(self) -> Counter[str]:
        """How many of the scored episodes ended in each way."""
        return sum((Counter(run.results.get("endings", {})) for run in self.runs), Counter())

    def judge(self, role: str) -> str:
        """Return the name of the runs' "judge" or "train_judge". It is empty if they had none."""
        return ", ".join(dict.fromkeys(run.judges[role] for run in self.runs if role in run.judges))

    @property
    def first_partner(self) -> str:
        """The partner of its panel whose metrics also have their plain names."""
        return next(iter(self.runs[0].partners))

    def met(self, partner: str, how: str) -> bool:
        """Return whether a run was "trained_against" or "validated_against" this partner of its panel."""
        return any(run.partners.get(partner, {}).get(how) for run in self.runs)

    @property
    def failed_jobs(self) -> int:
        return sum(run.failed for run in self.unfinished)


@dataclass(frozen=True)
class Lead:
    """The row with the highest mean of a column's headline metric, against the others."""

    best: str
    second: str
    difference: Estimate | None
    """The best row's paired difference from the second."""
    rivals: list[str]
    """The rows from which that difference's interval is not above zero, the highest first."""

    @property
    def clear(self) -> bool:
        """Whether the best row leads.

        It was chosen by its score, so beating the second is not enough. If it must beat every other row, a
        row that is not truly best passes at most 5% of the time, for normal means (Sood, arXiv:2503.01065).
        """
        return not self.rivals


@dataclass(eq=False)
class Column:
    """The cells of one benchmark under one protocol."""

    benchmark: str
    protocol: Traits
    name: str = ""
    headline: str = "score"
    cells: dict[str, Cell] = field(default_factory=dict)
    """The cells by row name, in the order of the rows."""
    lead: Lead | None = None
    partners: dict[str, "Column"] = field(default_factory=dict)
    """With a panel, the column that each partner alone would give. Those that no row has met come first."""

    @property
    def parts(self) -> list["Column"]:
        """The column of each partner, or else this one."""
        return list(self.partners.values()) or [self]

    @functools.cached_property
    def measures(self) -> list[Behaviour]:
        return behaviour.measures({row: cell.runs for row, cell in self.cells.items()})

    @functools.cached_property
    def behaviours(self) -> list[Behaviour]:
        """The measures, and then the share of each ending."""
        return [*self.measures, *behaviour.endings({row: cell.runs for row, cell in self.cells.items()})]

    @property
    def scales(self) -> Scales:
        return {metric: scale for run in self.runs for metric, scale in run.scales.items()}

    @property
    def ranking(self) -> list[str]:
        """The rows that have a score, the best first."""
        found = {row: cell.estimates.get(self.headline) for row, cell in self.cells.items()}
        means = {row: estimate["mean"] for row, estimate in found.items() if estimate}
        return sorted(means, key=lambda row: -means[row])

    def difference(self, row: str, other: str) -> Estimate | None:
        """Return the headline metric's paired difference of one row from another."""
        return paired(self.cells[row].scores, self.cells[other].scores, self.headline, self.scales)

    @functools.cached_property
    def ties(self) -> list[tuple[str, str]]:
        """The pairs of rows that cannot be told apart, since their difference may be zero."""
        gaps = {pair: self.difference(*pair) for pair in itertools.combinations(self.ranking, 2)}
        return [pair for pair, gap in gaps.items() if not (gap and excludes_zero(gap))]

    @property
    def runs(self) -> list[Run]:
        return [run for cell in self.cells.values() for run in cell.runs]

    def named_runs(self) -> Iterator[tuple[str, Run]]:
        """Yield the finished runs, each named by its row, and by its seed if the row has several."""
        for row, cell in self.cells.items():
            yield from ((f"{row}, seed {run.seed}" if len(cell.runs) > 1 else row, run) for run in cell.runs)

    @property
    def people(self) -> dict[str, Estimate]:
        """The human players' scores on the same split. They are not a row, and so never the baseline."""
        found = (run.results["people"] for run in self.runs if run.results.get("people"))
        return max(found, key=lambda people: any(e["low"] is not None for e in people.values()), default={})

    @property
    def jobs(self) -> list[Run]:
        """All the column's runs, finished or not."""
        return [run for cell in self.cells.values() for run in cell.runs + cell.unfinished]

    def episodes(self, cell: Cell) -> float | None:
        """Return the mean training episodes per run of the cell; None if unknown or the column has none."""
        if not any(run.episodes_played for run in self.runs):
            return None
        known = [run.episodes_played for run in cell.runs if run.episodes_played is not None]
        return fmean(known) if known else None


@dataclass(frozen=True)
class Table:
    """The comparison of all runs, with the name of the baseline row."""

    traits: dict[str, Traits]
    """The settings that define each row, by row name."""
    columns: list[Column]
    baseline: str

    @property
    def rows(self) -> list[str]:
        return list(self.traits)

    @property
    def runs(self) -> list[Run]:
        """All the finished runs."""
        return [run for column in self.columns for run in column.runs]

    def runs_of(self, row: str) -> list[Run]:
        return [run for name, _, cell in self.cells() if name == row for run in cell.runs]

    def cells(self) -> list[tuple[str, Column, Cell]]:
        return [(row, c, c.cells[row]) for row in self.rows for c in self.columns if row in c.cells]

    @property
    def parts(self) -> list[Column]:
        """The columns, with those of a panel's partners in its place."""
        return [part for column in self.columns for part in column.parts]

    def title(self, row: str, column: Column) -> str:
        return row if self.columns == [column] else f"{row} on {column.name}"


def build_table(runs: Sequence[Run], baseline: str | None = None, new_names: Names = ()) -> Table:
    """Arrange the runs in a table. `baseline` is a row's name, variant or method (default: first row)."""
    traits, protocols = _places(runs)
    rows = _rows(traits, new_names, "report.names")
    row_of = {run: next(name for name in rows if rows[name] == traits[run]) for run in runs}

    columns: list[Column] = []
    # Finished runs go first: only they know their protocol.
    for run in sorted(runs, key=lambda run: not run.results):
        cell = _column_for(run, protocols.get(run), columns).cells.setdefault(row_of[run], Cell())
        if all(other.seed != run.seed for other in cell.runs + cell.unfinished):
            (cell.runs if run.results else cell.unfinished).append(run)

    base = next(iter(rows)) if baseline is None else _row_called(baseline, rows, "report.baseline=")
    for column, title in zip(columns, _titles(columns), strict=True):
        column.name = title
        column.cells = {row: column.cells[row] for row in rows if row in column.cells}
        column.partners = _by_partner(column)
        for part in column.parts:
            for row, cell in part.cells.items():
                _measure(cell, part.cells.get(base) if row != base else None, part)
            part.lead = _lead(part)
        for row, cell in column.cells.items():
            if cell.runs and column.partners:
                _join(cell, {name: part.cells[row] for name, part in column.partners.items()}, column)
            elif cell.runs:
                cell.paper = published(rows[row], column.protocol, column.headline, cell.judge("train_judge"))
    return Table(rows, columns, base)


def rows_of(runs: Sequence[Run], new_names: Names, key: str) -> dict[str, list[Run]]:
    """Return the runs of each row of their table. `key` is the setting that gave the new names."""
    traits, _ = _places(runs)
    rows = _rows(traits, new_names, key)
    return {name: [run for run in runs if traits[run] == own] for name, own in rows.items()}


def _rows(traits: Mapping[Run, Traits], new_names: Names, key: str) -> dict[str, Traits]:
    distinct = list({frozenset(t.items()): t for t in traits.values()}.values())
    return _renamed(dict(zip(names.row_names(distinct), distinct, strict=True)), new_names, key)


def _by_partner(column: Column) -> dict[str, Column]:
    def met(name: str) -> list[bool]:
        cells = column.cells.values()
        return [
            any(cell.met(name, how) for cell in cells) for how in ("trained_against", "validated_against")
        ]

    partners = {}
    for name in sorted(column.runs[0].partners if column.runs else (), key=met):
        cells = {
            row: Cell([run.against(name) for run in c.runs]) for row, c in column.cells.items() if c.runs
        }
        title = f"{column.name} with {name}"
        partners[name] = Column(column.benchmark, column.protocol, title, column.headline, cells)
    return partners


def _join(cell: Cell, by_partner: Mapping[str, Cell], column: Column) -> None:
    """Give a panel's cell its partners' figures as METRIC_NAME. The plain names are its first partner's."""
    scores = {name: own.estimates.get(column.headline) for name, own in by_partner.items()}
    means = {name: score["mean"] for name, score in scores.items() if score}
    cell.worst = min(means, key=means.__getitem__, default=None)
    first = by_partner[cell.first_partner]
    cell.seed_differences = first.seed_differences
    for kind in ("estimates", "differences", "before", "gains"):
        joined = getattr(cell, kind)
        for name, own in by_partner.items():
            joined |= {f"{metric}_{name}": found for metric, found in getattr(own, kind).items()}
        if found := joined.get(f"{column.headline}_{cell.worst}"):
            joined[f"{column.headline}_{WORST}"] = found
        joined |= getattr(first, kind)


def _places(runs: Sequence[Run]) -> tuple[dict[Run, Traits], dict[Run, Traits]]:
    """Return each run's row, and each finished run's protocol. No two results share both and a seed.

    A server's address counts only if that takes it. Results that still would share a place, as after
    `force=`, are numbered as repeats. The copies of one result keep one place.
    """
    finished = [run for run in runs if run.results]
    addressed = names.row_traits(runs), names.protocol_traits(finished)
    rows, protocols = ({run: names.without_addresses(t) for run, t in side.items()} for side in addressed)
    if len(_repeats(*addressed)) < len(_repeats(rows, protocols)):
        rows, protocols = addressed
    for run, number in _repeats(rows, protocols).items():
        rows[run] = rows[run] | {"repeat": str(number)}
    return rows, protocols


def _repeats(rows: Mapping[Run, Traits], protocols: Mapping[Run, Traits]) -> dict[Run, int]:
    """Return the runs whose row, protocol and seed already have another result, numbered from 2."""
    results: dict[Any, list[Any]] = {}
    repeats = {}
    for run, protocol in protocols.items():
        place = frozenset(rows[run].items()), run.benchmark, frozenset(protocol.items()), run.seed
        known = results.setdefault(place, [])
        if (scores := [(item["id"], item["metrics"]) for item in run.scores]) not in known:
            known.append(scores)
        if index := known.index(scores):
            repeats[run] = index + 1
    return repeats


def _renamed(rows: dict[str, Traits], new_names: Names, key: str) -> dict[str, Traits]:
    if isinstance(new_names, Mapping):
        given = {_row_called(old, rows, f"In {key}, "): new for old, new in new_names.items()}
    elif len(new_names) in (0, len(rows)):
        given = dict(zip(rows, new_names, strict=False))
    else:
        raise UserError(f"{key} must name all {len(rows)} rows, in this order: {'; '.join(rows)}.")
    if len(renamed := {given.get(row, row): traits for row, traits in rows.items()}) < len(rows):
        raise UserError(f"{key} gives two rows the same name.")
    return renamed


def _column_for(run: Run, protocol: Traits | None, columns: list[Column]) -> Column:
    same = [column for column in columns if column.benchmark == run.benchmark]
    if protocol is not None:
        fitting = [column for column in same if column.protocol == protocol]
    else:
        protocol = names.evaluation_overrides(run)
        fitting = [column for column in same if any(names.evaluated_alike(run, job) for job in column.jobs)]
    if not fitting:
        columns.append(Column(run.benchmark, protocol, headline=run.results.get("headline", "score")))
    return fitting[0] if fitting else columns[-1]


def _titles(columns: list[Column]) -> list[str]:
    titles = []
    for column in columns:
        peers = [c for c in columns if c.benchmark == column.benchmark and (c.runs or not column.runs)]
        titles.append(names.column_name(column.benchmark, column.protocol, [c.protocol for c in peers]))
    return names.numbered(titles)


def _row_called(wanted: str, rows: Mapping[str, Traits], where: str) -> str:
    """Return the one row that has this name, variant, method or model."""
    if wanted in rows:
        return wanted
    found = [row for row, traits in rows.items() if wanted in map(traits.get, ("variant", "method", "model"))]
    if len(found) != 1:
        problem = "several rows" if found else "no row"
        raise UserError(f"{where}{wanted} names {problem}. The rows: {'; '.join(found or rows)}.")
    return found[0]


def _measure(cell: Cell, baseline: Cell | None, column: Column) -> None:
    scores, scales = cell.scores, column.scales
    before = {run.seed: run.scores_before for run in cell.runs if run.scores_before}
    theirs = baseline.scores if baseline else {}
    for metric in dict.fromkeys(name for run in cell.runs for name in run.results["metrics"]):
        if estimate := pooled(scores, metric, scales):
            cell.estimates[metric] = estimate
        if difference := paired(scores, theirs, metric, scales):
            cell.differences[metric] = difference
        if earlier := pooled(before, metric, scales):
            cell.before[metric] = earlier
        if gain := paired({seed: scores[seed] for seed in before}, before, metric, scales):
            cell.gains[metric] = gain
    for seed in scores.keys() & theirs.keys():
        if difference := paired({seed: scores[seed]}, {seed: theirs[seed]}, column.headline, scales):
            cell.seed_differences[seed] = difference


def _lead(column: Column) -> Lead | None:
    if len(ranking := column.ranking) < 2:
        return None
    best, *others = ranking
    gaps = {row: column.difference(best, row) for row in others}
    rivals = [row for row, gap in gaps.items() if not gap or (gap["low"] or 0) <= 0]
    return Lead(best, others[0], gaps[others[0]], rivals)
