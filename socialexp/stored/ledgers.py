"""Joining the ledgers of one command. e5b5592 gave it a new folder for each `concurrency` and the like."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

import yaml

from socialexp.io.files import load_json, read_text
from socialexp.pipeline.spending.ledger import LEDGER, Ledger


def join_ledgers(folder: Path, settings: Callable[[Iterable[str]], list[str]]) -> None:
    """Copy into a default folder's ledger what its command has spent in others. Twice counts as once."""
    if not (named := re.fullmatch(r"([\w-]+)-[0-9a-f]{6}", folder.name)):
        return
    for path in folder.parent.glob(f"{named[1]}-{'[0-9a-f]' * 6}/{LEDGER}"):
        if path.parent != folder:
            own, typed = _overrides(folder), _overrides(path.parent)
            if own and typed and sorted(settings(own)) == sorted(settings(typed)):
                _copy(path.parent, folder)


def _overrides(folder: Path) -> list[str]:
    if (folder / "multirun.yaml").exists():
        return yaml.safe_load(read_text(folder / "multirun.yaml"))["hydra"]["overrides"]["task"]
    return load_json(folder / "job.json")["overrides"] if (folder / "job.json").exists() else []


def _copy(source: Path, target: Path) -> None:
    with Ledger(source).locked() as theirs:
        processes, holds = theirs.processes, theirs.holds
    with Ledger(target).locked() as ours:
        for name, entry in processes.items():
            if name not in ours.processes or entry.answered > ours.processes[name].answered:
                ours.write(entry)
        for name, hold in holds.items():
            if name not in ours.holds or (hold.settled and not ours.holds[name].settled):
                ours.write(hold)
