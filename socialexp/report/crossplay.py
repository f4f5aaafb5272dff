"""The matrix of a cross-play: as a sheet, Markdown and LaTeX, and as a heat map that leads to transcripts."""

import heapq
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from socialexp.evaluation.crossplay import Row, over_pairings
from socialexp.evaluation.dialogue import tally
from socialexp.evaluation.scales import Scales
from socialexp.evaluation.statistics import Estimate
from socialexp.io.files import atomic, write_text
from socialexp.io.hashing import derive_seed
from socialexp.io.sheets import write_sheet
from socialexp.report import browser, formats, grid, latex
from socialexp.report.grid import Entry, Panel
from socialexp.report.items import Item, episode_item, labelled
from socialexp.report.write import plain_console, template

FILES = ("crossplay.csv", "crossplay.md", "crossplay.tex", "report.html")
HEADLINE = "goal"
TABLED = (HEADLINE, "overall", "agreed", "pareto")
"""The metrics that get a matrix in Markdown and LaTeX. The sheet and the page have them all."""
COUNTS = ("planned", "failed", "forfeited")
SHEET_HEADER = ("agent", "partner", "metric", "mean", "low", "high", "n", "pairings", *COUNTS)
LEGEND = (
    "Each cell is the score of its row's agent with its column's partner, from both seats. Each seed meets "
    "the next seed of the other row, also on the diagonal. Means with 95% intervals over scenarios and "
    "pairings."
)


@dataclass(frozen=True)
class Meeting:
    """One row's results with one partner, over all their pairings."""

    estimates: Mapping[str, Estimate]
    pairings: int
    counts: Mapping[str, int]
    items: Sequence[Item]
    """A sample of the transcripts."""

    @classmethod
    def of(cls, pairings: Iterable[Iterable[Row]], scales: Scales, sample: int) -> "Meeting":
        """Read the pairings one at a time, since all their transcripts may not fit in memory."""
        scores, counts, kept = [], Counter[str](), list[Row]()
        for rows in map(list, pairings):
            scores.append([{"cluster": row["cluster"], "metrics": row["metrics"]} for row in rows])
            counts.update(tally(rows)["counts"])
            kept = heapq.nsmallest(sample, [*kept, *rows], key=lambda row: derive_seed("page", row["id"]))
        metrics = dict.fromkeys(name for rows in scores for row in rows for name in row["metrics"])
        estimates = {name: found for name in metrics if (found := over_pairings(scores, name, scales))}
        items = [
            episode_item(row, row["metrics"].get(HEADLINE), "tested")
            | {"categories": {"seeds": f"{row['agent_seed']} with {row['partner_seed']}"}}
            for row in sorted(kept, key=lambda row: row["id"])
        ]
        return cls(estimates, len(scores), counts, labelled(items))


@dataclass(frozen=True)
class Matrix:
    """Every row's results with every row."""

    benchmark: str
    rows: Sequence[str]
    cells: Mapping[tuple[str, str], Meeting]
    """The meetings, by agent and partner."""
    notes: Sequence[str] = field(default_factory=list)

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys([HEADLINE, *(m for cell in self.cells.values() for m in cell.estimates)]))

    @property
    def caveats(self) -> list[str]:
        lost = [
            f"{agent} with {partner}: of {cell.counts['planned']} episodes, {cell.counts['failed']} failed "
            f"and are in no mean, and {cell.counts['forfeited']} were forfeited and have the lowest scores."
            for (agent, partner), cell in self.cells.items()
            if cell.counts["failed"] or cell.counts["forfeited"]
        ]
        return [*self.notes, *lost]

    def panel(self, metric: str) -> Panel:
        rows = {a: {partner: self._entry(a, partner, metric) for partner in self.rows} for a in self.rows}
        return Panel(f"{self.benchmark}: {metric.replace('_', ' ')} in cross-play", rows)

    def _entry(self, agent: str, partner: str, metric: str) -> Entry:
        entry = grid.interval(self.cells[agent, partner].estimates.get(metric), metric)
        link = "transcripts", browser.address(_title(agent, partner))
        return replace(entry, main=entry.main or "none", link=link)

    def heat(self, metric: str) -> dict[tuple[str, str], float]:
        """Return each cell's place between the lowest mean, at 0, and the highest, at 1."""
        means = {at: c.estimates[metric]["mean"] for at, c in self.cells.items() if metric in c.estimates}
        low, high = min(means.values(), default=0), max(means.values(), default=0)
        return {at: round((mean - low) / (high - low), 2) if high > low else 0 for at, mean in means.items()}

    def sheet(self) -> list[list[Any]]:
        lines = (
            {"agent": agent, "partner": partner, "metric": metric, "pairings": cell.pairings}
            | {**cell.counts, **cell.estimates.get(metric, {})}
            for (agent, partner), cell in self.cells.items()
            for metric in dict.fromkeys([HEADLINE, *cell.estimates])
        )
        return [[line.get(name) for name in SHEET_HEADER] for line in lines]

    def write(self, out: Path) -> None:
        groups = [[self.panel(metric)] for metric in TABLED if metric in self.metrics]
        exports = {
            **formats.pasted(SHEET_HEADER, self.sheet()),
            "md": formats.markdown_of(self.rows, groups, [LEGEND], self.caveats),
            "tex": latex.latex_of(self.rows, groups, lambda group: [LEGEND], self.caveats),
        }
        write_sheet(out / "crossplay.csv", SHEET_HEADER, self.sheet())
        write_text(out / "crossplay.md", exports["md"])
        write_text(out / "crossplay.tex", exports["tex"])
        page = template("crossplay.html")
        with atomic(out / "report.html") as file:
            file.writelines(
                page.generate(matrix=self, legend=LEGEND, exports=exports, sources=list(self._sources()))
            )

    def _sources(self) -> Iterator[dict[str, Any]]:
        for (agent, partner), cell in self.cells.items():
            yield {
                "name": f"{browser.EVALUATION}: {_title(agent, partner)}",
                "kind": browser.EVALUATION,
                "tasks": self.benchmark,
                "model": agent,
                "partner": partner,
                "metric": HEADLINE,
                "total": cell.counts["planned"],
                "sizedBy": "crossplay.transcripts",
                "items": cell.items,
            }

    def show(self, out: Path) -> None:
        console = plain_console()
        formats.print_panels(self.rows, [self.panel(HEADLINE)], console)
        formats.print_notes([LEGEND], self.caveats, console)
        console.print(f"Report: {out / 'report.html'}", soft_wrap=True)


def _title(agent: str, partner: str) -> str:
    return f"{agent} with {partner}"
