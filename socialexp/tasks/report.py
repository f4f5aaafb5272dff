"""`task=report`: one table and one page for any runs and sweeps."""

from pathlib import Path
from typing import ClassVar

from socialexp.errors import UserError
from socialexp.pipeline.component import Count, component
from socialexp.report.browser import PAGE_ITEMS
from socialexp.tasks.outputs import REPORT


@component
class Compare:
    """The task that writes one report for all the runs in `folders`."""

    outputs: ClassVar[tuple[str, ...]] = REPORT

    folders: Path | tuple[Path, ...]
    baseline: str | None = None
    names: dict[str, str] | tuple[str, ...] | None = None
    transcripts: Count = PAGE_ITEMS

    @property
    def paths(self) -> list[Path]:
        return [
            path.expanduser()
            for path in (self.folders if isinstance(self.folders, tuple) else [self.folders])
        ]

    def check(self) -> None:
        from socialexp.report.runs import find_runs

        if not self.paths:
            raise UserError(
                "task=report needs folders of runs or sweeps: report.folders=[outputs/a,outputs/b]."
            )
        find_runs(self.paths)

    def run(self, run_dir: Path) -> None:
        from socialexp.report.write import write_report

        write_report(self.paths, run_dir, self.baseline, self.transcripts, self.names or ()).show()
