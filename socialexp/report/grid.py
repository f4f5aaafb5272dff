"""The layout of a table as text, shared by the terminal, Markdown, LaTeX and the page."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from socialexp.dialogue.partners import WORST
from socialexp.evaluation.scales import BOUNDS, LENGTH, SHARE
from socialexp.evaluation.statistics import Estimate, excludes_zero
from socialexp.report.behaviour import Behaviour, Change
from socialexp.report.runs import Run
from socialexp.report.table import Cell, Column, Lead, Table

T = TypeVar("T")

MAX_HEADINGS = 9
BESIDE_HEADLINE = {"overall": "Overall", "secret": "Secret", "reply_words": "Reply words", "loss": "Loss"}
"""These are shown too. Training can raise the goal score by talking longer and giving secrets away."""
OF_GAMES = {
    "points": "Points",
    "partner_points": "Partner's points",
    "agreed": "Agreed",
    "pareto": "Pareto optimal",
}
HIGHER_IS_BETTER = ("overall", "secret", "points", "agreed", "pareto")
"""The best value of these is marked, as is that of the headline metric."""
JUDGES = {"judge": "Judge", "train_judge": "Judge in training"}
PEOPLE = "people (reference)"
_OF_A_ROW = ("Episodes", "Runs")
FAULTS = {"invalid_moves": "Invalid moves", "cut_off_turns": "Cut-off turns"}
"""An evaluation counts these for the tested model, and under `partner_NAME` for its partner."""
MET = {
    "trained_against": ("§", "The row was trained against this partner."),
    "validated_against": ("¶", "The row's checkpoint was chosen by its score with this partner."),
}


@dataclass(frozen=True)
class Entry:
    """The text of one table cell."""

    main: str = ""
    detail: str = ""
    """A smaller second line."""
    marked: bool = False
    """Whether it is a difference whose interval excludes zero."""
    alarming: bool = False
    best: bool = field(default=False, compare=False)
    """Whether it is the highest score of its column."""
    footnote: str = ""
    """The sign of a sentence in the legend."""
    link: tuple[str, str] | None = None
    """The words and the address of a link within the page."""

    @property
    def text(self) -> str:
        return f"{self.main}{'*' if self.marked else ''}{self.footnote}"


@dataclass(frozen=True)
class Panel:
    """A small titled table, whose entries are keyed by row and then by heading."""

    title: str
    rows: Mapping[str, Mapping[str, Entry]]
    caption: str = ""

    @property
    def headings(self) -> list[str]:
        return list(dict.fromkeys(name for row in self.rows.values() for name in row))

    def at(self, row: str, heading: str) -> Entry:
        return self.rows.get(row, {}).get(heading) or Entry()


def packed(items: Iterable[T], size: Callable[[T], int], room: int) -> list[list[T]]:
    """Split the items, in order, into groups that fit the room. One that is too large stands alone."""
    groups: list[list[T]] = []
    for item in items:
        if not groups or sum(map(size, (*groups[-1], item))) > room:
            groups.append([])
        groups[-1].append(item)
    return groups


def blocks(table: Table) -> list[Panel]:
    """Return the table's scores, as a panel for each benchmark and protocol."""
    return [(_by_partner if c.partners else _block)(c, table.baseline) for c in table.columns]


def partner_blocks(table: Table) -> Iterator[Panel]:
    """Yield the further scores with each partner of a panel."""
    for column in table.columns:
        yield from (_with_partner(column, name, table.baseline) for name in column.partners)


def measure_blocks(table: Table) -> Iterator[Panel]:
    return (behaviour_block(f"{part.name}: measures", part.measures) for part in table.parts if part.measures)


def behaviour_block(title: str, behaviours: Sequence[Behaviour]) -> Panel:
    """Return a heading for each behaviour. An entry shows the change by RL, where that is known."""
    rows: dict[str, dict[str, Entry]] = defaultdict(dict)
    for one in behaviours:
        for row, found in one.rows.items():
            rows[row][heading(one.name)] = _before_and_after(found)
    for one in behaviours:
        if one.people:
            rows[PEOPLE][heading(one.name)] = interval(one.people)
    return Panel(title, rows)


def _before_and_after(found: Change) -> Entry:
    if not (found.before and found.gain):
        return interval(found.after)
    gain = change(found.gain, "")
    means = f"{number(found.before['mean'])} → {number(found.after['mean'])}"
    return Entry(means, f"{gain.main} {gain.detail}", gain.marked)


def side_by_side(table: Table) -> list[list[Panel]]:
    """Return the blocks in groups that are narrow enough for a page."""
    return packed(blocks(table), lambda block: len(block.headings), MAX_HEADINGS)


def seed_blocks(table: Table) -> Iterator[Panel]:
    """Yield each seed's difference from the baseline, for the columns where several seeds have one."""
    for column in table.parts:
        by_row = {row: cell.seed_differences for row, cell in column.cells.items()}
        if len(seeds := sorted({seed for found in by_row.values() for seed in found})) > 1:
            rows = {
                row: {f"Seed {seed}": change(found.get(seed), column.headline) for seed in seeds}
                for row, found in by_row.items()
            }
            yield Panel(f"{column.name}: Δ baseline by seed", rows)


def order_blocks(table: Table) -> Iterator[Panel]:
    """Yield each row's place, and the places that it cannot be told apart from. A verdict covers two rows."""
    for column in table.columns:
        rows: dict[str, dict[str, Entry]] = defaultdict(dict)
        for name, part in (column.partners or {column.headline: column}).items():
            places = {row: str(place) for place, row in enumerate(part.ranking, 1)}
            for row, place in places.items() if len(places) > 2 else ():
                tied = [places[other] for other in places if {(row, other), (other, row)} & {*part.ties}]
                rows[row][heading(name)] = Entry(place, f"tied with {', '.join(tied)}" if tied else "")
        if rows:
            yield Panel(f"{column.name}: order", rows)


def ending_blocks(table: Table) -> Iterator[Panel]:
    """Yield how the episodes ended and the turns that went wrong, where runs counted them."""
    for column in table.parts:
        every = sum((cell.endings for cell in column.cells.values()), Counter[str]())
        names = [name for name, _ in every.most_common()]
        if rows := {row: _endings(cell, names) for row, cell in column.cells.items() if cell.endings}:
            yield Panel(f"{column.name}: how episodes ended", rows)


def _endings(cell: Cell, names: Sequence[str]) -> dict[str, Entry]:
    counts, total = cell.endings, cell.endings.total()
    entries = {heading(n): Entry(f"{counts[n] / total:.1%}", f"{counts[n]:,} of {total:,}") for n in names}
    for name, title in FAULTS.items():
        theirs = cell.count(f"partner_{name}")
        entries[title] = Entry(f"{cell.count(name):,}", f"partner {theirs:,}" if theirs else "")
    return entries


def further_blocks(table: Table) -> list[Panel]:
    """Return the blocks that follow the scores, each as a table of its own."""
    kinds = order_blocks, partner_blocks, ending_blocks, measure_blocks, seed_blocks
    return [block for kind in kinds for block in kind(table)]


def groups(table: Table) -> list[list[Panel]]:
    """Return all the blocks, grouped into the tables of a document."""
    return [*side_by_side(table), *([block] for block in further_blocks(table))]


def lines(rows: Sequence[str], group: Sequence[Panel]) -> list[tuple[str, list[Entry]]]:
    """Return each row that has entries in these blocks, with them from left to right. People come last."""
    places = [(block, title) for block in group for title in block.headings]
    across = {row: [block.at(row, title) for block, title in places] for row in (*rows, PEOPLE)}
    return [(row, entries) for row, entries in across.items() if any(entry.main for entry in entries)]


def _by_partner(column: Column, baseline: str) -> Panel:
    """Return a panel's headline metric with each partner and with the worst, each beside its gain."""
    blocks = {name: _with_partner(column, name, baseline) for name in column.partners}
    score = heading(column.headline)
    rows: dict[str, dict[str, Entry]] = {}
    for row, cell in column.cells.items():
        rows[row] = own = {}
        for name, block in blocks.items():
            own[heading(name)] = block.at(row, score) if cell.runs else _headline(cell, column.headline)
            own[f"Δ with {name.replace('_', ' ')}"] = block.at(row, "Δ baseline")
        if cell.worst:
            worst = own[heading(cell.worst)]
            own[heading(WORST)] = replace(worst, detail=f"{worst.detail} {cell.worst}", best=False)
            own[f"Δ with {WORST}"] = blocks[cell.worst].at(row, "Δ baseline")
        own |= {"Episodes": _episodes(column, cell), "Runs": _runs(cell)}
    return Panel(column.name, _filled(rows))


def _with_partner(column: Column, partner: str, baseline: str) -> Panel:
    """Return the scores with one partner of a panel, marked in the rows whose RL has met it."""
    block, score = _block(column.partners[partner], baseline), heading(column.headline)
    rows = {row: {t: e for t, e in own.items() if t not in _OF_A_ROW} for row, own in block.rows.items()}
    for row, cell in column.cells.items():
        if signs := [sign for how, (sign, _) in MET.items() if cell.met(partner, how)]:
            rows[row][score] = replace(rows[row][score], footnote=signs[0])
    return Panel(block.title, rows)


def _filled(rows: Mapping[str, Mapping[str, Entry]]) -> dict[str, dict[str, Entry]]:
    """Return the rows without the headings under which none has an entry."""
    filled = {title for entries in rows.values() for title, entry in entries.items() if entry.main}
    return {row: {title: e for title, e in own.items() if title in filled} for row, own in rows.items()}


def _episodes(column: Column, cell: Cell) -> Entry:
    return Entry() if (played := column.episodes(cell)) is None else Entry(f"{played:,.0f}")


def _block(column: Column, baseline: str) -> Panel:
    headline = column.headline
    beside = {metric: title for metric, title in (OF_GAMES | BESIDE_HEADLINE).items() if metric != headline}
    rows = {
        row: {
            heading(headline): _headline(cell, headline),
            "Δ baseline": change(cell.differences.get(headline), headline),
            "Δ by RL": change(cell.gains.get(headline), headline),
            **{title: interval(cell.estimates.get(metric), metric) for metric, title in beside.items()},
            "Episodes": _episodes(column, cell),
            "Runs": _runs(cell),
            "Paper": _paper(cell, headline),
        }
        for row, cell in column.cells.items()
    }
    if any(headline in cell.differences for cell in column.cells.values()):
        rows[baseline]["Δ baseline"] = Entry("baseline")
    titles = {headline: heading(headline), **beside}
    for metric in titles.keys() & {headline, *HIGHER_IS_BETTER}:
        for row in _best(column, metric):
            rows[row][titles[metric]] = replace(rows[row][titles[metric]], best=True)
    rows = _filled(rows)
    if people := column.people:
        shown = {metric: title for metric, title in titles.items() if title in next(iter(rows.values()))}
        rows[PEOPLE] = {title: interval(people.get(metric), metric) for metric, title in shown.items()}
        rows[PEOPLE]["Runs"] = Entry("not a model")
    return Panel(column.name, rows)


def _best(column: Column, metric: str) -> list[str]:
    """Return the row with the highest mean, and any that read the same. If all read the same, none."""
    means = {row: c.estimates[metric]["mean"] for row, c in column.cells.items() if metric in c.estimates}
    best = [row for row, mean in means.items() if number(mean, metric) == number(max(means.values()), metric)]
    return best if len(best) < len(means) else []


def heading(name: str) -> str:
    return name.replace("_", " ").capitalize()


def number(value: float, metric: str = "") -> str:
    return f"{value:z.{_digits(value, metric)}f}"


def _digits(value: float, metric: str) -> int:
    if (scale := BOUNDS.get(metric)) == LENGTH:
        return 1
    return 3 if scale == SHARE or (not scale and metric not in OF_GAMES and abs(value) <= 1) else 2


def interval(estimate: Mapping[str, Any] | None, metric: str = "", sign: str = "") -> Entry:
    """Format an estimate as its mean, with its interval as the second line."""
    if estimate is None or estimate["mean"] is None:
        return Entry()
    # A difference keeps its sign when it rounds to zero, so that the interval agrees with its mark.
    form = f"{sign or 'z'}.{_digits(estimate['mean'], metric)}f"
    if estimate["low"] is None:
        return Entry(f"{estimate['mean']:{form}}", "no interval")
    return Entry(f"{estimate['mean']:{form}}", f"[{estimate['low']:{form}}, {estimate['high']:{form}}]")


def change(difference: Estimate | None, metric: str) -> Entry:
    """Format a difference with its sign, and mark it if its interval excludes zero."""
    return replace(interval(difference, metric, "+"), marked=bool(difference and excludes_zero(difference)))


def _headline(cell: Cell, metric: str) -> Entry:
    if metric in cell.estimates:
        return interval(cell.estimates[metric], metric)
    return Entry("failed" if cell.runs or cell.failed_jobs else "unfinished", alarming=True)


def _runs(cell: Cell) -> Entry:
    parts = [f"{cell.count('failed')}/{cell.count('planned')} failed"] if cell.runs else []
    parts += [f"{cell.count(what)} {what}" for what in ("forfeited", "unparsed") if cell.count(what)]
    jobs = {"failed": cell.failed_jobs, "unfinished": len(cell.unfinished) - cell.failed_jobs}
    parts += [f"{counted(count, 'job')} {state}" for state, count in jobs.items() if count]
    alarming = bool(cell.count("failed") or cell.unfinished)
    return Entry(counted(len(cell.runs), "seed"), ", ".join(parts), alarming=alarming)


def _paper(cell: Cell, headline: str) -> Entry:
    if not cell.paper:
        return Entry()
    figures = {name: number(value, name) for name, value in cell.paper.metrics.items()}
    main = figures.pop(headline) + ("†" if cell.paper.departures else "")
    details = [f"{name} {figure}" for name, figure in figures.items()]
    if cell.paper.other_judges:
        return Entry(f"{main}‡", ", ".join([*details, "other judge"]))
    return Entry(main, ", ".join(details))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def verdicts(columns: Sequence[Column]) -> list[str]:
    """Return a sentence for each column of several rows: which is best, and whether it leads."""
    return [_verdict(part, part.lead) for column in columns for part in column.parts if part.lead]


def _verdict(column: Column, lead: Lead) -> str:
    title = f"Best {heading(column.headline).lower()} on {column.name}"
    best, second = (column.cells[row].estimates[column.headline]["mean"] for row in (lead.best, lead.second))
    if math.isclose(best, second):
        return f"{title}: {lead.best} ties with {lead.second}, so no row leads."
    opening = f"{title}: {lead.best}."
    if not lead.difference:
        return f"{opening} It shares no scored item with the second, {lead.second}."
    entry = interval(lead.difference, column.headline, "+")
    gap = f"{entry.main} {entry.detail}" if entry.detail.startswith("[") else f"{entry.main} (no interval)"
    if lead.clear:
        return f"{opening} It leads the second, {lead.second}, by {gap}."
    if lead.second in lead.rivals:
        return f"{opening} It does not clearly lead the second, {lead.second}: {gap}."
    rival = lead.rivals[0]
    return f"{opening} It is {gap} above the second, {lead.second}, but does not clearly lead {rival}."


def legend(table: Table) -> list[str]:
    """Return the sentences that explain this table, leaving out those that do not apply."""
    sentences = [
        f"Means with 95% intervals over scenarios or stories. {_on_seeds(table)}",
        *column_legend(table),
    ]
    if any(order_blocks(table)):
        sentences.append("Order: tied rows cannot be told apart, as their difference may be zero.")
    if any(seed_blocks(table)):
        sentences.append("By seed: the difference from the baseline within one seed, over its items alone.")
    return sentences


def interval_method(table: Table) -> str:
    """Return how the intervals were computed, for a table that is read away from the manual."""
    return (
        "Means with 95% intervals from Student's t, clustered by scenario or story (Bell-McCaffrey "
        f"correction), and widened for skew and for clusters that may have gone unseen. {_on_seeds(table)}"
    )


def _on_seeds(table: Table) -> str:
    if any(len(cell.runs) > 1 for _, _, cell in table.cells()):
        return "Where a row has several seeds, they also cover how those vary."
    return "With one seed, they do not cover how training varies."


def column_legend(table: Table) -> list[str]:
    """Return the sentences that explain the columns and marks that this table has."""
    cells = [cell for _, _, cell in table.cells()]
    sentences = []
    if any(cell.differences for cell in cells):
        sentences.append(f"Δ baseline: the paired difference from {table.baseline}.")
    for column in (column for column in table.columns if column.partners):
        sentences.append(
            f"{column.name} shows the {column.headline} with each partner, and with the one with whom it is "
            "lowest. The Δ beside it is from the baseline with that same partner."
        )
    for how, (sign, meaning) in MET.items():
        if any(cell.met(name, how) for _, column, cell in table.cells() for name in column.partners):
            sentences.append(f"{sign} {meaning}")
    if any(cell.gains for cell in cells):
        sentences.append("Δ by RL: the paired difference from the model as RL found it.")
    if any(cell.differences or cell.gains for cell in cells):
        sentences.append("* marks a difference whose own interval excludes zero.")
    if any(part.lead for part in table.parts):
        sentences.append("Bold marks the highest mean of a score.")
    measures = [one for part in table.parts for one in part.measures]
    sentences += dict.fromkeys(f"{heading(one.name)}: {one.meaning}" for one in measures if one.meaning)
    if any(found.gain for one in measures for found in one.rows.values()):
        sentences.append("An arrow leads from before RL to after it, beside the paired change.")
    if any("pareto" in cell.estimates for cell in cells):
        sentences.append("Pareto optimal: the share of the deals.")
    if any(run.episodes_played for cell in cells for run in cell.runs):
        sentences.append("Episodes: training's episodes, rollouts and judged prefixes, as a mean per seed.")
    if any(cell.count("forfeited") for cell in cells):
        sentences.append("Forfeited: the model gave no usable turn, and got the lowest score.")
    if any(cell.count("unparsed") for cell in cells):
        sentences.append("Unparsed: the questions or episodes that had a reply that could not be read.")
    if any(column.people for column in table.columns):
        sentences.append("People played each other, on the whole split, and the same rules score them.")
    for role, title in JUDGES.items():
        if judges := dict.fromkeys(filter(None, (cell.judge(role) for cell in cells))):
            sentences.append(f"{title}: {'; '.join(judges)}.")
    papers = [cell.paper for cell in cells if cell.paper]
    if sources := dict.fromkeys(paper.source for paper in papers):
        sentences.append(f"Paper: not measured here, but from {'; '.join(sources)}.")
    if departures := dict.fromkeys(key for paper in papers for key in paper.departures):
        sentences.append(f"† The run differs from the paper's in {', '.join(departures)}.")
    sentences += dict.fromkeys(f"‡ {paper.other_judges}" for paper in papers if paper.other_judges)
    return sentences


def caveats(table: Table) -> list[str]:
    """Return the table's notes: the runs' own caveats, and why any job has no result."""
    said_by = defaultdict(set)
    for run in table.runs:
        for note in run.results["notes"]:
            said_by[note].add(run)
    notes = [f"{whose}: {note}" if (whose := _whose(table, runs)) else note for note, runs in said_by.items()]
    for row, column, cell in table.cells():
        for run in cell.unfinished:
            outcome = "failed" if run.failed else "has not finished"
            cause = f": {run.job['error']}" if run.job.get("error") else "."
            notes.append(f"{table.title(row, column)}, seed {run.seed}, {outcome}{cause}")
    return list(dict.fromkeys(notes))


def _whose(table: Table, runs: set[Run]) -> str:
    """Name these runs by their benchmarks, rows and seeds, as briefly as possible. All need no name."""
    if runs.issuperset(table.runs):
        return ""
    whole = [column for column in table.columns if column.runs and runs.issuperset(column.runs)]
    if runs == {run for column in whole for run in column.runs}:
        return "; ".join(column.name for column in whole)
    named = []
    for row, column, cell in table.cells():
        if seeds := [str(run.seed) for run in cell.runs if run in runs]:
            title = row if runs.issuperset(table.runs_of(row)) else table.title(row, column)
            some = f"{title}, {'seed' if len(seeds) == 1 else 'seeds'} {' and '.join(seeds)}"
            named.append(title if len(seeds) == len(cell.runs) else some)
    return "; ".join(dict.fromkeys(named))
