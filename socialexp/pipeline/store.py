"""Building stages in a cache that many jobs use at once."""

import json
import shutil
import sys
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Any

from socialexp.errors import UserError
from socialexp.io.disks import check_writable
from socialexp.io.files import FORMAT, check_format, load_json, write_json
from socialexp.io.locks import Lock
from socialexp.io.secrets import without_secrets
from socialexp.pipeline import attempts, code, conditions, deferral, failures, inventory, lineage, runtime
from socialexp.pipeline.blocking import run_to_end
from socialexp.pipeline.lineage import FORCED_BY
from socialexp.pipeline.progress import say
from socialexp.pipeline.stages import DRAFT, RECORD, Stage, in_order
from socialexp.pipeline.work import stop_together

CURVES = "curves.jsonl"
VISIBLE_WITHIN = 180
"""Seconds to wait for a stage that another node built to become visible on this one."""


def pending(stages: Sequence[Stage], force: Collection[str] = ()) -> list[Stage]:
    """Return the stages that `build` would run, in order."""
    redone = _forced(stages, force)
    found: dict[str, Stage] = {}
    for stage in in_order(stages):
        if any(need.key in found for need in stage.needs()) or not _stands(stage, stage.key in redone):
            found[stage.key] = stage
    return list(found.values())


def _stands(stage: Stage, forced: bool) -> bool:
    return stage.done and _still_counts(stage, stage.folder, forced)


def _still_counts(stage: Stage, folder: Path, forced: bool) -> bool:
    """Return whether the work in a stage's folder, or in its draft, may be kept."""
    return (not forced or _begun_by_this_command(folder)) and not lineage.outdated_by(stage, folder)


def _begun_by_this_command(folder: Path) -> bool:
    mark, command = folder / FORCED_BY, runtime.current().command_id
    return command is not None and mark.exists() and load_json(mark)["command"] == command


def _forced(stages: Sequence[Stage], force: Collection[str]) -> set[str]:
    """Return the keys of the stages named in `force`, and of all stages that depend on them."""
    chain = in_order(stages)
    names = list(dict.fromkeys(stage.name for stage in chain))
    if unknown := sorted(set(force) - set(names)):
        raise UserError(f"force={unknown[0]} names no stage of this run. Its stages: {', '.join(names)}.")
    keys: set[str] = set()
    for stage in chain:
        if stage.name in force or any(need.key in keys for need in stage.needs()):
            keys.add(stage.key)
    return keys


def check(stages: Sequence[Stage], force: Collection[str] = ()) -> None:
    """Raise `UserError` for whatever would stop a pending stage, before any of them starts."""
    checked: list[Any] = []
    for stage in (to_build := pending(stages, force)):
        for part in (*(p for p in stage.components() if not isinstance(p, Stage)), stage):
            if hasattr(part, "check") and not any(part is other for other in checked):
                part.check()
                checked.append(part)
    if to_build:  # A cache that holds every stage may be read-only.
        check_writable(runtime.current().cache_dir / "stages", "cache_dir")


def build(stages: Sequence[Stage], force: Collection[str] = ()) -> None:
    """Make sure that these stages, and all that they need, are in the cache."""
    job = runtime.current()
    redone = _forced(stages, force)
    conditions.forget_our_reads()
    if job.ranks.is_main:
        inventory.hold(stage.folder for stage in in_order(stages))
    for stage in in_order(stages):
        forced = stage.key in redone
        if job.ranks.broadcast(_stands(stage, forced)):
            say(f"{stage.name}: cached")
        else:
            _build_in_own_folder(stage, forced)
            # Where the later stages lie depends on this one's result.
            job.stage_folders = {key: path for key, path in job.stage_folders.items() if path.exists()}
        stage.lies_in(job.ranks.broadcast(stage.folder))
        if job.ranks.is_main:
            inventory.hold([stage.folder])
        _wait_until_visible(stage)


def _build_in_own_folder(stage: Stage, forced: bool) -> None:
    ranks = runtime.current().ranks
    while True:
        stage.lies_in(ranks.broadcast(stage.own_folder()))
        with _locked(stage):
            if ranks.broadcast(stage.broken_condition(stage.folder)):
                continue  # Another job took the folder meanwhile, under other conditions.
            if ranks.broadcast(_stands(stage, forced)):
                say(f"{stage.name}: built by another job")
            else:
                _build(stage, forced)
            return


def build_in(stage: Stage, folder: Path, record: Path, around: AbstractContextManager[None]) -> None:
    """Build the stage in a trial's folder, inside `around`, unless that has written its `record` already."""
    ranks = runtime.current().ranks
    stage.lies_in(folder)
    with _locked(stage):
        if not ranks.broadcast(record.exists()):
            if ranks.is_main:
                shutil.rmtree(folder.with_suffix(DRAFT), ignore_errors=True)
            with around:
                _build(stage, forced=False)
    _wait_until_visible(stage)


def _wait_until_visible(stage: Stage) -> None:
    """Wait until this node sees the stage. NFS caches that a file was missing, so it may appear late."""
    deadline = time.monotonic() + VISIBLE_WITHIN
    while not stage.done:
        if time.monotonic() > deadline:
            raise UserError(f"This node cannot see {stage.folder}. All nodes must share cache_dir.")
        time.sleep(0.5)


@contextmanager
def _locked(stage: Stage) -> Iterator[None]:
    """Lock the stage for this job. The operating system frees the lock if the job dies."""
    job, waiting = runtime.current(), False
    lock = Lock(stage.folder.with_suffix(inventory.BUILDING))
    try:
        # The ranks meet at every try, since the other job may wait for batches longer than a collective does.
        while not job.ranks.broadcast(job.ranks.is_main and lock.acquire(seconds=1)):
            stop_together(job.stop_reason)
            if not waiting:
                say(f"{stage.name}: waiting for another job that is building it")
            waiting = True
        yield
    finally:
        lock.close()


def _build(stage: Stage, forced: bool) -> None:
    job = runtime.current()
    stop_together(job.stop_reason)
    _refuse_edited_code(stage)
    draft = stage.folder.with_suffix(DRAFT)
    if job.ranks.is_main:
        if not (draft.exists() or job.trial) and (begun := job.archive.draft(stage)):
            begun.rename(draft)
        if not _still_counts(stage, draft, forced):
            shutil.rmtree(draft, ignore_errors=True)
        if forced:
            write_json(draft / FORCED_BY, {"command": job.command_id})
        lineage.mark(stage, draft)
        stage.write_conditions(draft)
    job.ranks.barrier()

    say(f"{stage.name}: running")
    with attempts.counted(draft) as cost, _curves_into(draft / CURVES, stage.name):
        figures = run_to_end(_build_and_release(stage, draft))

    if job.ranks.is_main:
        seconds, usage = round(cost.seconds, 1), cost.usage
        record = {"name": stage.name, "key": stored_key(stage), "seconds": seconds, "usage": usage.record()}
        record["result"] = lineage.result_digest(stage, draft, CURVES)
        write_json(
            draft / RECORD, record | {"figures": dict(figures or {}), "inputs": without_secrets(stage.inputs)}
        )
        _publish(draft, stage.folder)
        attempts.discard(stage.folder)
        for name in stage.scratch:
            shutil.rmtree(stage.folder / name, ignore_errors=True)
        say(f"{stage.name}: {'tried' if job.trial else 'done'} in {seconds:.0f} s")
    job.ranks.barrier()


def _refuse_edited_code(stage: Stage) -> None:
    """Stop if a module that is yet to be imported has been edited, as its result would get the old key."""
    own = code.edited_since(stage.inputs["_code"], stage.classes)
    edited = [name for theirs in runtime.current().ranks.gather(own) for name in theirs]
    if edited:
        raise UserError(
            f"{edited[0]} was edited while this job ran, and {stage.name} uses it. "
            "Run the same command again: the finished stages are kept."
        )


async def _build_and_release(stage: Stage, folder: Path) -> Mapping[str, Any] | None:
    try:
        batches = bool(stage.batched_roles()) and not runtime.current().trial
        with deferral.allowed(any(runtime.current().ranks.gather(batches))):
            figures = dict(await stage.build(folder) or {})
        for note in (losses := failures.counts().notes()):
            say(f"  {note}")
        return figures | {"notes": [*figures.get("notes", ()), *losses]} if losses else figures
    finally:
        await runtime.current().release()
        if runtime.current().ranks.is_main:
            with suppress(*([OSError, UserError] if sys.exception() else [])):  # It must not hide the cause.
                stage.write_conditions(folder)


def _publish(draft: Path, folder: Path) -> None:
    old = folder.with_suffix(".old")
    shutil.rmtree(old, ignore_errors=True)
    if folder.exists():
        folder.rename(old)
    draft.rename(folder)
    shutil.rmtree(old, ignore_errors=True)


@contextmanager
def _curves_into(path: Path, stage_name: str) -> Iterator[None]:
    def append(_: str, step: int, metrics: Mapping[str, float]) -> None:
        with path.open("a", encoding="utf-8") as file:
            # The newline goes first, to close off a line that a kill cut short.
            file.write("\n" + json.dumps({"format": FORMAT, "step": step, "metrics": dict(metrics)}))

    job = runtime.current()
    job.stage_name = stage_name
    job.sinks.append(append)
    try:
        yield
    finally:
        job.sinks.remove(append)


def stored_key(stage: Stage) -> str:
    """Return the key in the name of the stage's folder, which need not be `stage.key`."""
    return stage.folder.name.removeprefix(f"{stage.name}-")


def record(stage: Stage) -> dict[str, Any]:
    """Return a finished stage's name, key, seconds, usage, figures and inputs, and its result's digest."""
    return load_json(stage.folder / RECORD)


def curves(stage: Stage) -> dict[int, dict[str, float]]:
    """Return a finished stage's metrics by step. A step repeated after a resume counts once."""
    return curves_in(stage.folder)


def curves_in(folder: Path) -> dict[int, dict[str, float]]:
    path = folder / CURVES
    points: dict[int, dict[str, float]] = {}
    for line in path.read_text(encoding="utf-8").splitlines() if path.exists() else ():
        try:
            point = json.loads(line)
        except json.JSONDecodeError:
            continue
        check_format(point, path)
        points.setdefault(point["step"], {}).update(point["metrics"])
    return points
