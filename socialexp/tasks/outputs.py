"""The files that socialexp has written in a folder. It replaces and removes those, and no others.

A task names what it may write in its `outputs`. Each name goes on record before it is written, so a killed
job's files are on record too.
"""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from socialexp.errors import UserError
from socialexp.io.files import load_json, write_json
from socialexp.pipeline.runtime import SCRATCH
from socialexp.stored.folders import unrecorded_outputs

RECORD = ".outputs.json"
JOB, CONFIG = "job.json", "config.yaml"
RESULTS, PREVIOUS = "results.json", "results.previous.json"
EVERY_JOB = (JOB, CONFIG, RESULTS, PREVIOUS, SCRATCH)
REPORT = ("table.md", "table.tex", "table.csv", "report.html")
SWEEP = ("multirun.yaml", *REPORT)


def recorded(folder: Path) -> set[str]:
    """Return the files and folders that are ours, as paths relative to `folder`."""
    if not (folder / RECORD).exists():
        return unrecorded_outputs(folder)
    # A folder that someone sent must not name files outside itself.
    names = map(Path, load_json(folder / RECORD)["outputs"])
    return {str(name) for name in names if not name.is_absolute() and ".." not in name.parts}


def refuse_foreign(folder: Path, names: Iterable[str]) -> None:
    """Raise `UserError` if the folder holds any of these names, and socialexp did not write it."""
    ours = recorded(folder)
    if taken := [
        name for name in dict.fromkeys(names) if name not in ours and os.path.lexists(folder / name)
    ]:
        raise UserError(
            f"{folder} holds {', '.join(taken)}, which socialexp did not write and this command would "
            "replace. Set another run_dir, or move that away."
        )


def reserve(folder: Path, names: Iterable[str]) -> None:
    """Put names on record that are about to be written, or raise `UserError` if one is another's."""
    refuse_foreign(folder, names := list(names))
    write_json(folder / RECORD, {"outputs": sorted(recorded(folder).union(names))})


@contextmanager
def writing(folder: Path, names: Iterable[str]) -> Iterator[None]:
    """Reserve the names for a block. Those that it leaves unwritten are free for the user again."""
    reserve(folder, names)
    try:
        yield
    finally:
        with suppress(OSError):  # A full disk must not hide the block's own error.
            written = [name for name in recorded(folder) if (folder / name).exists()]
            write_json(folder / RECORD, {"outputs": sorted(written)})


def clear(folder: Path) -> None:
    """Remove what earlier runs have left, so that none of it can pass for the new run's."""
    inside = folder.resolve()
    for name in sorted(recorded(folder) - {*EVERY_JOB, *SWEEP}, reverse=True):  # A folder's files go first.
        if not (path := folder / name).parent.resolve().is_relative_to(inside):
            continue
        if path.is_symlink() or not path.is_dir():
            path.unlink(missing_ok=True)
        elif not any(path.iterdir()):
            path.rmdir()


def copy(source: Path, folder: Path, name: Path) -> None:
    """Copy a file, or a folder with all that it holds, to the relative path `name` in `folder`."""
    targets = {path: name / path.relative_to(source) for path in (source, *source.rglob("*"))}
    reserve(folder, map(str, targets.values()))
    for path, target in targets.items():
        if path.is_file():
            (folder / target).parent.mkdir(parents=True, exist_ok=True)
            (folder / target).unlink(missing_ok=True)  # An open agent may have mapped it into its memory.
            shutil.copyfile(path, folder / target)
