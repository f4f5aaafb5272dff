"""Writing the report of some run folders: a table in four formats, and a page."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console

from socialexp.io.files import atomic, write_text
from socialexp.io.sheets import write_sheet
from socialexp.report import formats
from socialexp.report.browser import PAGE_ITEMS
from socialexp.report.latex import latex
from socialexp.report.page import pieces
from socialexp.report.runs import find_runs
from socialexp.report.table import Names, Table, build_table

LOG_WIDTH = 160


@dataclass(frozen=True)
class Report:
    """A written report: its table, and the path of its page."""

    table: Table
    page: Path

    def show(self) -> None:
        """Print the table with its notes, and where the page is."""
        console = Console(markup=False, highlight=False, emoji=False)
        if not console.is_terminal:
            console.width = LOG_WIDTH
        formats.print_table(self.table, console)
        console.print(f"Report: {self.page}", soft_wrap=True)


def write_report(
    folders: Sequence[Path],
    out: Path,
    baseline: str | None = None,
    transcripts: int = PAGE_ITEMS,
    names: Names = (),
) -> Report:
    """Write report.html, table.md, table.tex and table.csv for all runs in and under `folders`."""
    table = build_table(find_runs(folders), baseline, names)
    write_text(out / "table.md", formats.markdown(table))
    write_text(out / "table.tex", latex(table))
    write_sheet(out / "table.csv", formats.SHEET_HEADER, formats.sheet(table))
    with atomic(out / "report.html") as file:
        file.writelines(pieces(table, transcripts))
    return Report(table, out / "report.html")
