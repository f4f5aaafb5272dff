"""`task=ratings`: write a blinded sheet that compares two runs, or summarise raters' filled copies."""

from pathlib import Path
from typing import Any, ClassVar

from socialexp.errors import UserError
from socialexp.io.files import write_json
from socialexp.pipeline import runtime
from socialexp.pipeline.component import Count, component
from socialexp.report import names, rating_sheet
from socialexp.report.pairs import Subject, pairs
from socialexp.report.preferences import preferences, summary
from socialexp.report.runs import Run, find_runs
from socialexp.tasks.job import OneOrMore, UserPath

USAGE = (
    "task=ratings writes a sheet from ratings.runs=[FIRST,SECOND], "
    "or reads filled ones from ratings.key=KEY and ratings.filled=[SHEET,...]. Give one or the other."
)


@component
class Ratings:
    """The task that writes a sheet from `runs`, or reads the `filled` sheets with their `key`."""

    outputs: ClassVar[tuple[str, ...]] = ("preferences.json",)
    """The sheet and its key are not among them, since no later run may clear those."""

    runs: tuple[UserPath, ...] = ()
    compare: Subject = "replies"
    items: Count | None = None
    key: UserPath | None = None
    filled: OneOrMore[UserPath] = ()
    seed: int = 0

    def check(self) -> None:
        if self.key and self.filled and not self.runs:
            self._read(self.key)
        elif len(self.runs) == 2 and not (self.key or self.filled):
            self._draw()
        else:
            raise UserError(USAGE)

    def run(self, run_dir: Path) -> None:
        if not runtime.current().ranks.is_main:
            return
        if self.key:
            found = self._read(self.key)
            write_json(run_dir / "preferences.json", found)
            print(f"{summary(found)}\nFigures: {run_dir / 'preferences.json'}")
            return
        rows, key = self._draw()
        rating_sheet.write(run_dir, rows, key)
        print(f"Sheet of {len(rows)} items, to copy for each rater: {run_dir / rating_sheet.SHEET}")
        print(f"Key, to keep from them: {run_dir / rating_sheet.KEY}")
        if key["identical"]:
            print(f"Left out: {key['identical']} items on which the runs do not differ.")

    def _draw(self) -> tuple[list[list[str]], dict[str, Any]]:
        first, second = runs = [_finished_run(folder) for folder in self.runs]
        common = pairs(first, second, self.compare)
        if not (differing := [pair for pair in common if pair.texts[0] != pair.texts[1]]):
            raise UserError(
                f"The {self.compare} of {first.folder} and {second.folder} do not differ on any item."
            )
        rows, items = rating_sheet.draw(differing, self.items, self.seed)
        traits = names.row_traits(runs)
        titles = names.row_names([traits[run] | {"seed": str(run.seed)} for run in runs])
        return rows, {
            "compare": self.compare,
            "runs": [
                {"name": name, "folder": str(run.folder)} for name, run in zip(titles, runs, strict=True)
            ],
            "identical": len(common) - len(differing),
            "items": items,
        }

    def _read(self, key_path: Path) -> dict[str, Any]:
        key = rating_sheet.read_key(key_path)
        return preferences(rating_sheet.read_votes(self.filled, key), key)


def _finished_run(folder: Path) -> Run:
    run, *others = find_runs([folder])
    if others:
        raise UserError(f"{folder} holds {len(others) + 1} runs. Name one of them, such as {run.folder}.")
    if not run.results:
        raise UserError(f"The run in {folder} has not finished. Run its command again first.")
    return run
