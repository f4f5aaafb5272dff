"""`task=report`: one table and one page for any runs and sweeps."""

from pathlib import Path
from typing import ClassVar

from socialexp.errors import UserError
from socialexp.pipeline.component import Count, component
from socialexp.report.browser import PAGE_ITEMS
from socialexp.report.runs import find_runs
from socialexp.report.write import write_report
from socialexp.tasks.job import OneOrMore, UserPath
from socialexp.tasks.outputs import REPORT


@component
class Compare:
    """The task that writes one report for all the runs in `folders`."""

    outputs: ClassVar[tuple[str, ...]] = REPORT

    folders: OneOrMore[UserPath]
    baseline: str | None = None
    names: dict[str, str] | tuple[str, ...] | None = None
    transcripts: Count = PAGE_ITEMS

    def check(self) -> None:
        if not self.folders:
            raise UserError(
                "task=report needs folders of runs or sweeps: report.folders=[outputs/a,outputs/b]."
            )
        find_runs(self.folders)

    def run(self, run_dir: Path) -> None:
        write_report(self.folders, run_dir, self.baseline, self.transcripts, self.names or ()).show()
