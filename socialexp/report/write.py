"""Writing the report of some run folders: a table in four formats, and a page that needs no network."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
from rich.console import Console

from socialexp.io.files import atomic, write_text
from socialexp.io.sheets import write_sheet
from socialexp.report import browser, charts, details, formats, grid
from socialexp.report.latex import latex
from socialexp.report.runs import find_runs
from socialexp.report.table import Names, Table, build_table

LOG_WIDTH = 160
TERMS = {
    "Credit": "How much one utterance helped its speaker in a training episode, as the method estimates it. "
    "The figure after ± is its standard error.",
    "Reward": "Beside an utterance, its credit rescaled to run from 0 to 10. A reward model learns to "
    "predict it, and then scores the policy's samples in RL.",
    "Signal": "RL compares a group of samples with each other. A group has signal if their rewards differ, "
    "and teaches nothing if they do not.",
    "Voting": "A question may be asked several times, with its options reordered. The most frequent choice "
    "is then the answer, or with scoring=mean the score is the share of right replies.",
    "Unparsed": "A reply that could not be read. As an answer it counts as wrong, and a turn is asked for "
    "again. The Runs column counts the questions or episodes that had one, and the metric "
    '"Unparsed replies" is their share of all replies.',
    "Forfeit": "The tested model gave no usable turn. The episode ends there, with the lowest score.",
    "Invalid move": "A move that the game could not take. The game said why, and asked again.",
    "Failed": "An item that a partner, a judge or a server left without a score. It is in no mean.",
    "Leads": "The best row leads if its difference from every other row has an interval above zero.",
    "Before RL": "The model as reinforcement learning found it, which is after cloning if the method clones.",
}


@dataclass(frozen=True)
class Report:
    """A written report: its table, and the path of its page."""

    table: Table
    page: Path

    def show(self) -> None:
        """Print the table with its notes, and where the page is."""
        console = plain_console()
        formats.print_table(self.table, console)
        console.print(f"Report: {self.page}", soft_wrap=True)


def plain_console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = LOG_WIDTH
    return console


def write_report(
    folders: Sequence[Path],
    out: Path,
    baseline: str | None = None,
    transcripts: int = browser.PAGE_ITEMS,
    names: Names = (),
) -> Report:
    """Write report.html, table.md, table.tex and table.csv for all runs in and under `folders`."""
    table = build_table(find_runs(folders), baseline, names)
    write_text(out / "table.md", formats.markdown(table))
    write_text(out / "table.tex", latex(table))
    write_sheet(out / "table.csv", formats.SHEET_HEADER, formats.sheet(table))
    with atomic(out / "report.html") as file:
        file.writelines(_page(table, transcripts))
    return Report(table, out / "report.html")


@functools.cache
def template(name: str) -> jinja2.Template:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("socialexp.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    return templates.get_template(name)


def _page(table: Table, transcripts: int) -> Iterator[str]:
    """Yield the page's HTML in pieces, so that it can be streamed to a file."""
    return template("report.html").generate(
        title=_title(table),
        table=table,
        runs=table.runs,
        grid=grid,
        whiskers=[(column, charts.whiskers(table, column)) for column in table.parts],
        by_episodes=charts.by_episodes(table),
        curves=charts.curves(table),
        spans=charts.spans(table),
        behaviours=details.behaviours(table),
        gate_shares=details.gate_shares(table),
        metrics=details.metrics(table),
        analyses=details.analyses(table),
        calibrations=details.calibrations(table),
        usage=details.usage(table),
        reward_models=details.reward_models(table),
        settings=details.settings(table),
        command=details.command,
        terms=TERMS,
        exports={
            **formats.pasted(formats.SHEET_HEADER, formats.sheet(table)),
            "md": formats.markdown(table),
            "tex": latex(table),
        },
        sources=list(browser.sources(table, transcripts)),
    )


def _title(table: Table) -> str:
    jobs = [run.job for column in table.columns for run in column.jobs]
    experiments = {job.get("experiment") for job in jobs}
    benchmarks = list(dict.fromkeys(column.benchmark for column in table.columns))
    subject = table.rows[0] if len(table.rows) == 1 else grid.counted(len(table.rows), "setting")
    if len(table.rows) > 1 and len(experiments) == 1:
        subject = experiments.pop() or subject
    return (
        f"{subject} on {' and '.join(benchmarks) if len(benchmarks) < 3 else f'{len(benchmarks)} benchmarks'}"
    )
