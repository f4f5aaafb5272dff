"""A table for the terminal, Markdown and a spreadsheet. Names and notes stay plain text in each."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from socialexp.io.sheets import inert
from socialexp.report import grid
from socialexp.report.grid import Entry, Panel
from socialexp.report.table import Cell, Column, Table

GAP = 2
"""Spaces between two columns in the terminal."""

EPISODE_COUNTS = ("forfeited", *grid.FAULTS, *(f"partner_{name}" for name in grid.FAULTS))
SHEET_HEADER = (
    *("row", "benchmark", "metric", "mean", "low", "high", "seeds", "planned", "failed", "unparsed"),
    *("failed_jobs", "unfinished_jobs", "baseline", "difference", "difference_low", "difference_high"),
    *("rl_gain", "rl_gain_low", "rl_gain_high", "paper", "paper_source", "episodes_played"),
    *("judge", "train_judge", "paper_caveat", "n", "difference_n", "rl_gain_n"),
    *("best", "second", "lead", "lead_low", "lead_high", "leads"),
    *EPISODE_COUNTS,
    "endings",
)


def one_line(text: str) -> str:
    """Return the text without line breaks, or control characters that a terminal would act on."""
    return " ".join("".join(" " if unicodedata.category(c) in ("Cc", "Cs") else c for c in text).split())


def print_table(table: Table, console: Console) -> None:
    wholes = [*grid.blocks(table), *grid.further_blocks(table)]
    for block in (part for whole in wholes for part in _fitted(table, whole, console.width)):
        shown = RichTable(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
        shown.add_column(Text(one_line(block.title)), overflow="fold")
        for title in block.headings:
            shown.add_column(Text(one_line(title)), justify="right", overflow="fold")
        for row, entries in grid.lines(table, [block]):
            style = "italic" if row == grid.PEOPLE else None
            shown.add_row(Text(one_line(row)), *map(_terminal_entry, entries), style=style)
        console.print(Text(), shown)
    for verdict in grid.verdicts(table.columns):
        console.print(Text("\n" + one_line(verdict)))
    console.print(Text("\n" + one_line(" ".join(grid.legend(table))), "dim"))
    for note in grid.caveats(table):
        console.print(Text(f"Note: {one_line(note)}"))


def _fitted(table: Table, block: Panel, width: int) -> Iterator[Panel]:
    """Split the block into parts narrow enough that its figures do not wrap."""

    def needed(title: str) -> int:
        entries = [block.at(row, title) for row in block.rows]
        return GAP + max(len(title), *(max(len(entry.text), len(entry.detail)) for entry in entries))

    room = width - min(max(map(len, [block.title, *table.rows, *block.rows])), width // 2)
    for titles in grid.packed(block.headings, needed, room):
        yield Panel(block.title, {row: {t: block.at(row, t) for t in titles} for row in block.rows})


def _terminal_entry(entry: Entry) -> Text:
    style = "red" if entry.alarming else "bold" if entry.best else ""
    return Text.assemble((entry.text, style), "\n", (entry.detail, "dim"))


def markdown(table: Table) -> str:
    parts = []
    for group in [*grid.side_by_side(table), *([block] for block in grid.further_blocks(table))]:
        titles = [f"{b.title}: {title}" if len(group) > 1 else title for b in group for title in b.headings]
        lines = [[in_markdown(group[0].title) if len(group) == 1 else "", *map(in_markdown, titles)]]
        lines.append([":--", *["--:"] * len(titles)])
        for row, entries in grid.lines(table, group):
            lines.append(
                [f"*{row}*" if row == grid.PEOPLE else in_markdown(row), *map(_markdown_entry, entries)]
            )
        parts.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
    parts += map(in_markdown, grid.verdicts(table.columns))
    parts.append(in_markdown(" ".join(grid.legend(table))))
    parts.append("\n".join(f"- Note: {in_markdown(note)}" for note in grid.caveats(table)))
    return "\n\n".join(filter(None, parts)) + "\n"


def _markdown_entry(entry: Entry) -> str:
    main = f"**{entry.main}**" if entry.best else entry.text.replace("*", "\\*")
    detail = entry.detail if not entry.detail or entry.detail.startswith("[") else f"({entry.detail})"
    return f"{main} {detail}".strip()


def in_markdown(text: str) -> str:
    """Return the text on one line, escaped so that Markdown shows it as it is."""
    # An underscore within a word is never emphasis, and most names have one.
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))


def sheet(table: Table) -> list[list[Any]]:
    """Return an unrounded row under `SHEET_HEADER` for every metric of every cell and of the people."""
    lines = [
        {"row": row, "benchmark": column.name, "baseline": table.baseline}
        | _of_cell(column, cell)
        | _of_metric(column, cell, metric)
        for row, column, cell in table.cells()
        for metric in dict.fromkeys([column.headline, *cell.estimates])
    ]
    for column in table.columns:
        people = {"row": grid.PEOPLE, "benchmark": column.name}
        lines += [people | {"metric": metric, **found} for metric, found in column.people.items()]
    return [[line.get(name) for name in SHEET_HEADER] for line in lines]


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
    changes = {"difference": cell.differences.get(metric), "rl_gain": cell.gains.get(metric)}
    if (lead := column.lead) and metric == column.headline:
        line |= {"best": lead.best, "second": lead.second, "leads": lead.clear}
        changes["lead"] = lead.difference
    for name, found in changes.items():
        if found:
            line |= {name: found["mean"]} | {f"{name}_{key}": value for key, value in found.items()}
    if (paper := cell.paper) and metric in paper.metrics:
        line |= {
            "paper": paper.metrics[metric],
            "paper_source": paper.source,
            "paper_caveat": paper.caveat or None,
        }
    return line


def delimited(table: Table, delimiter: str) -> str:
    """Return the sheet as text. With tabs it is for pasting, and then no cell holds a tab or a line break."""
    writer = csv.writer(text := io.StringIO(), delimiter=delimiter)
    for line in (SHEET_HEADER, *sheet(table)):
        flat = (one_line(cell) if isinstance(cell, str) and delimiter == "\t" else cell for cell in line)
        writer.writerow(map(inert, flat))
    return text.getvalue()
