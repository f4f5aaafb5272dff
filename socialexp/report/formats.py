"""A table for the terminal, Markdown and a spreadsheet. Names and notes stay plain text in each."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from socialexp.dialogue.partners import WORST
from socialexp.evaluation.statistics import Estimate
from socialexp.io.sheets import inert
from socialexp.report import grid
from socialexp.report.grid import Entry, Panel
from socialexp.report.table import Cell, Column, Table

GAP = 2
"""Spaces between two columns in the terminal."""

_RANKING = ("best", "second", "lead")
EPISODE_COUNTS = ("forfeited", *grid.FAULTS, *(f"partner_{name}" for name in grid.FAULTS))
SHEET_HEADER = (
    *("row", "benchmark", "metric", "mean", "low", "high", "seeds", "planned", "failed", "unparsed"),
    *("failed_jobs", "unfinished_jobs", "baseline", "difference", "difference_low", "difference_high"),
    *("rl_gain", "rl_gain_low", "rl_gain_high", "paper", "paper_source", "episodes_played"),
    *("judge", "train_judge", "paper_caveat", "n", "difference_n", "rl_gain_n"),
    *("best", "second", "lead", "lead_low", "lead_high", "leads"),
    *EPISODE_COUNTS,
    *("endings", "partner", *grid.MET, "difference_by_seed"),
)


def one_line(text: str) -> str:
    """Return the text without line breaks, or control characters that a terminal would act on."""
    return " ".join("".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in text).split())


def print_table(table: Table, console: Console) -> None:
    print_panels(table.rows, [*grid.blocks(table), *grid.further_blocks(table)], console)
    for verdict in grid.verdicts(table.columns):
        console.print(Text("\n" + one_line(verdict)))
    print_notes(grid.legend(table), grid.caveats(table), console)


def print_panels(rows: Sequence[str], panels: Sequence[Panel], console: Console) -> None:
    for block in (part for whole in panels for part in _fitted(rows, whole, console.width)):
        shown = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
        shown.add_column(Text(one_line(block.title)), overflow="fold")
        for title in block.headings:
            shown.add_column(Text(one_line(title)), justify="right", overflow="fold")
        for row, entries in grid.lines(rows, [block]):
            style = "italic" if row == grid.PEOPLE else None
            shown.add_row(Text(one_line(row)), *map(_terminal_entry, entries), style=style)
        console.print(Text(), shown)


def print_notes(legend: Sequence[str], notes: Sequence[str], console: Console) -> None:
    console.print(Text("\n" + one_line(" ".join(legend)), "dim"))
    for note in notes:
        console.print(Text(f"Note: {one_line(note)}"))


def _fitted(rows: Sequence[str], block: Panel, width: int) -> Iterator[Panel]:
    """Split the block into parts narrow enough that its figures do not wrap."""

    def needed(title: str) -> int:
        entries = [block.at(row, title) for row in block.rows]
        return GAP + max(len(title), *(max(len(entry.text), len(entry.detail)) for entry in entries))

    room = width - min(max(map(len, [block.title, *rows, *block.rows])), width // 2)
    for titles in grid.packed(block.headings, needed, room):
        yield Panel(block.title, {row: {t: block.at(row, t) for t in titles} for row in block.rows})


def _terminal_entry(entry: Entry) -> Text:
    style = "red" if entry.alarming else "bold" if entry.best else ""
    return Text.assemble((entry.text, style), "\n", (entry.detail, "dim"))


def markdown(table: Table) -> str:
    paragraphs = [*grid.verdicts(table.columns), " ".join(grid.legend(table))]
    return markdown_of(table.rows, grid.groups(table), paragraphs, grid.caveats(table))


def markdown_of(
    rows: Sequence[str], groups: Sequence[Sequence[Panel]], paragraphs: Sequence[str], notes: Sequence[str]
) -> str:
    parts = []
    for group in groups:
        titles = [f"{b.title}: {title}" if len(group) > 1 else title for b in group for title in b.headings]
        lines = [[in_markdown(group[0].title) if len(group) == 1 else "", *map(in_markdown, titles)]]
        lines.append([":--", *["--:"] * len(titles)])
        for row, entries in grid.lines(rows, group):
            lines.append(
                [f"*{row}*" if row == grid.PEOPLE else in_markdown(row), *map(_markdown_entry, entries)]
            )
        parts.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
    parts += map(in_markdown, paragraphs)
    parts.append("\n".join(f"- Note: {in_markdown(note)}" for note in notes))
    return "\n\n".join(filter(None, parts)) + "\n"


def _markdown_entry(entry: Entry) -> str:
    main = f"**{entry.main}**{entry.footnote}" if entry.best else entry.text.replace("*", "\\*")
    detail = entry.detail if not entry.detail or entry.detail.startswith("[") else f"({entry.detail})"
    return f"{main} {detail}".strip()


def in_markdown(text: str) -> str:
    """Return the text on one line, escaped so that Markdown shows it as it is."""
    # An underscore within a word is never emphasis, and most names have one.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))


def sheet(table: Table) -> list[list[Any]]:
    """Return an unrounded row under `SHEET_HEADER` for every metric of every cell and of the people."""
    lines = [
        {"row": row, "benchmark": column.name, "baseline": table.baseline} | line
        for row, column, cell in table.cells()
        for line in (_panel_lines if column.partners and cell.runs else _lines)(column, row)
    ]
    for column in table.columns:
        people = {"row": grid.PEOPLE, "benchmark": column.name}
        lines += [people | {"metric": metric, **found} for metric, found in column.people.items()]
    return [[line.get(name) for name in SHEET_HEADER] for line in lines]


def _lines(column: Column, row: str) -> Iterator[dict[str, Any]]:
    cell = column.cells[row]
    shared = _of_cell(column, cell)
    for metric in dict.fromkeys([column.headline, *cell.estimates]):
        yield shared | _of_metric(column, cell, metric)
    for one in column.measures:
        if found := one.rows.get(row):
            yield shared | {"metric": f"measure/{one.name}", **found.after} | _ends("rl_gain", found.gain)


def _panel_lines(column: Column, row: str) -> Iterator[dict[str, Any]]:
    cell = column.cells[row]
    for name, part in column.partners.items():
        partner = {"partner": name, **{how: cell.met(name, how) for how in grid.MET}}
        for line in _lines(part, row):
            yield line | partner | {"metric": f"{line['metric']}_{name}"}
            if name == cell.first_partner:
                yield line | partner
            if (name, line["metric"]) == (cell.worst, column.headline):
                unranked = {key: value for key, value in line.items() if not key.startswith(_RANKING)}
                yield unranked | partner | {"metric": f"{column.headline}_{WORST}"}


def _ends(name: str, found: Estimate | None) -> dict[str, Any]:
    return {name: found["mean"]} | {f"{name}_{key}": value for key, value in found.items()} if found else {}


def _of_cell(column: Column, cell: Cell) -> dict[str, Any]:
    counts = ("planned", "failed", "unparsed", *(EPISODE_COUNTS if cell.endings else ()))
    return {
        "seeds": len(cell.runs),
        **{name: cell.count(name) for name in counts},
        "failed_jobs": cell.failed_jobs,
        "unfinished_jobs": len(cell.unfinished) - cell.failed_jobs,
        "episodes_played": column.episodes(cell),
        **{role: cell.judge(role) or None for role in grid.JUDGES},
        "endings": "; ".join(f"{name}: {count}" for name, count in cell.endings.most_common()) or None,
    }


def _of_metric(column: Column, cell: Cell, metric: str) -> dict[str, Any]:
    line: dict[str, Any] = {"metric": metric, **cell.estimates.get(metric, {})}
    line |= _ends("difference", cell.differences.get(metric)) | _ends("rl_gain", cell.gains.get(metric))
    if (lead := column.lead) and metric == column.headline:
        line |= {"best": lead.best, "second": lead.second, "leads": lead.clear} | _ends(
            "lead", lead.difference
        )
    if metric == column.headline and len(cell.seed_differences) > 1:
        seeds = {seed: grid.change(found, metric) for seed, found in sorted(cell.seed_differences.items())}
        line["difference_by_seed"] = "; ".join(f"{seed}: {e.main} {e.detail}" for seed, e in seeds.items())
    if (paper := cell.paper) and metric in paper.metrics:
        line |= {
            "paper": paper.metrics[metric],
            "paper_source": paper.source,
            "paper_caveat": paper.caveat or None,
        }
    return line


def pasted(header: Sequence[str], lines: Sequence[Sequence[Any]]) -> dict[str, str]:
    """Return a sheet as the page offers it. The mark before the CSV tells Excel that it is UTF-8."""
    return {"tsv": _delimited([header, *lines], "\t"), "csv": "\ufeff" + _delimited([header, *lines], ",")}


def _delimited(lines: Sequence[Sequence[Any]], delimiter: str) -> str:
    """Return a sheet as text. With tabs it is for pasting, and then no cell holds a tab or a line break."""
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter)
    for line in lines:
        flat = (one_line(cell) if isinstance(cell, str) and delimiter == "\t" else cell for cell in line)
        writer.writerow(map(inert, flat))
    return text.getvalue()
