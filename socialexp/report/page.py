"""Rendering report.html, a single file that needs no network."""

import functools
from collections.abc import Iterator

import jinja2

from socialexp.report import browser, charts, details, formats, glossary, grid
from socialexp.report.latex import latex
from socialexp.report.table import Table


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


def pieces(table: Table, transcripts: int = browser.PAGE_ITEMS) -> Iterator[str]:
    """Yield the page's HTML in pieces, so that it can be streamed to a file."""
    return template("report.html").generate(
        title=_title(table),
        table=table,
        runs=table.runs,
        grid=grid,
        whiskers=[(column, charts.whiskers(table, column)) for column in table.columns],
        curves=charts.curves(table),
        gate_shares=details.gate_shares(table),
        metrics=details.metrics(table),
        analyses=details.analyses(table),
        calibrations=details.calibrations(table),
        usage=details.usage(table),
        reward_models=details.reward_models(table),
        settings=details.settings(table),
        command=details.command,
        terms=glossary.TERMS,
        exports={
            "tsv": formats.delimited(table, "\t"),
            "csv": "\ufeff" + formats.delimited(table, ","),  # The mark tells Excel that it is UTF-8.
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
