"""The state of a folder: its lock, the job's status in job.json, and an unfinished `force`."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Literal

from socialexp.errors import UserError
from socialexp.io.files import load_json, write_json
from socialexp.io.locks import Lock
from socialexp.io.secrets import without_credentials
from socialexp.pipeline.progress import console
from socialexp.pipeline.runtime import SCRATCH
from socialexp.tasks import outputs
from socialexp.tasks.names import settings
from socialexp.tasks.outputs import JOB, PREVIOUS, RESULTS

COMMAND_ID = "SOCIALEXP_COMMAND_ID"
"""The variable that holds the id of a command with `force`. SLURM passes it on to the jobs."""
UNFINISHED = ".unfinished.json"
OVER_BUDGET = "over_budget"
"""The key that marks, in job.json, a job that a budget stopped."""

Reproduces = Callable[[Mapping[str, Any]], bool]
"""Tells whether a job would give the results that a results.json holds."""


@contextmanager
def claimed(
    run_dir: Path,
    description: Mapping[str, Any],
    names: Sequence[str] = (),
    reproduces: Reproduces | None = None,
) -> Iterator[None]:
    """Lock the folder for one job that writes these names in it, and mark the job as running."""
    lock = Lock(run_dir / ".lock")
    if not lock.acquire(seconds=0):
        raise UserError(f"Another job is running in {run_dir}. Wait for it, or set another run_dir.")
    with closing(lock):
        _refuse_to_overwrite(run_dir, description, reproduces)
        with outputs.writing(run_dir, [*outputs.EVERY_JOB, *names]):
            # Move earlier results aside, so that they cannot pass for this attempt's if it fails.
            if (results := run_dir / RESULTS).exists():
                results.replace(run_dir / PREVIOUS)
            write_json(run_dir / JOB, {"status": "running", "error": None, **description})
            shutil.rmtree(run_dir / SCRATCH, ignore_errors=True)  # A killed job leaves it behind.
            try:
                yield
            finally:
                shutil.rmtree(run_dir / SCRATCH, ignore_errors=True)


def _refuse_to_overwrite(
    run_dir: Path, description: Mapping[str, Any], reproduces: Reproduces | None
) -> None:
    """Let only the command that gave the stored results replace them, or one that gives the same."""
    if stored := [path for path in (run_dir / RESULTS, run_dir / PREVIOUS) if path.exists()]:
        results = load_json(stored[0])
        before = settings(map(without_credentials, _command(results)))
        changed = sorted(set(before) ^ set(settings(_command(description))))
        if changed and not (reproduces and reproduces(results)):
            raise UserError(
                f"{run_dir} holds the results of another command (the two differ in {', '.join(changed)}). "
                "Set another run_dir, or delete that folder. Cached stages are reused either way."
            )


def _command(job: Mapping[str, Any]) -> list[str]:
    """Return the overrides that wrote a folder. A run that was scored again also keeps its original's."""
    return job.get("command", job.get("overrides", []))


def last_written(run_dir: Path) -> int | None:
    """Return the modification time of the folder's job.json in nanoseconds, or None if it has none."""
    return (run_dir / JOB).stat().st_mtime_ns if (run_dir / JOB).exists() else None


def finish(
    run_dir: Path,
    status: Literal["done", "failed", "stopped"],
    error: str | None = None,
    over_budget: bool = False,
) -> None:
    """Record how a running job ended. Only the first call counts, as other ranks' errors follow from it."""
    if (run_dir / JOB).exists() and (job := load_json(run_dir / JOB))["status"] == "running":
        mark = {OVER_BUDGET: True} if over_budget else {}
        write_json(run_dir / JOB, job | {"status": status, "error": error} | mark)


def begin_forcing(folder: Path, forced: Sequence[object]) -> None:
    """Give the command an id, so that its jobs, requeues and reruns redo a forced stage only once."""
    mark = folder / UNFINISHED
    if mark.exists() and load_json(mark).get("force", forced) == forced:
        console.print(f"Resuming: what force has redone stays. To redo it again, delete {mark}.")
    else:
        write_json(mark, {"id": uuid.uuid4().hex, "force": forced})
    os.environ[COMMAND_ID] = load_json(mark)["id"]


def end_forcing(folder: Path) -> None:
    """Mark the command as finished, so that the next `force` redoes its stages."""
    (folder / UNFINISHED).unlink(missing_ok=True)
