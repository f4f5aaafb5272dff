"""Refusing a disk whose locks hold within one node only. Nodes would overwrite each other's work on it."""

import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from socialexp.errors import UserError
from socialexp.io.disks import nearest_existing
from socialexp.io.locks import Lock, is_locked
from socialexp.pipeline.ranks import Ranks
from socialexp.tasks.job import Job

LOCAL_LOCKS = {"localflock", "nolock", "local_lock=all", "local_lock=posix"}
"""The mount options with which Lustre and NFS keep record locks to one node."""
REMEDY = "Choose a folder on a disk whose locks all nodes share, or have this one mounted with such locks."


def _folders(job: Job) -> dict[str, Path]:
    return {"cache_dir": job.settings.cache_dir, "run_dir": Path(job.run_dir)}


def unshared(job: Job, ranks: Ranks) -> str | None:
    """Return why the ranks cannot work together in the job's folders, or None. Every rank must call this."""
    for setting, folder in _folders(job).items():
        with ExitStack() as held:
            probe = ranks.broadcast(_locked_file(folder, held) if ranks.is_main else None)
            seen = ranks.gather(probe is None or _looks_locked(probe))
        if not all(seen):
            rank = seen.index(False)
            return f"Rank {rank} does not see the lock that rank 0 holds in {setting}, {folder}. {REMEDY}"
    return None


def _locked_file(folder: Path, held: ExitStack) -> Path | None:
    """Lock a new file on the folder's disk until `held` closes. A read-only cache needs none."""
    path = nearest_existing(folder) / f".{uuid.uuid4().hex}"
    with suppress(OSError), ExitStack() as stack:
        stack.callback(path.unlink, missing_ok=True)
        stack.enter_context(Lock(path))
        held.push(stack.pop_all())
        return path
    return None


def _looks_locked(path: Path) -> bool:
    with suppress(OSError):
        return is_locked(path)
    return False


def check_mounts(job: Job) -> None:
    """Raise `UserError` if a folder's disk is mounted with local locks. It is for jobs that never meet."""
    mounts = {Path(mount.mountpoint): mount.opts.split(",") for mount in psutil.disk_partitions(all=True)}
    for setting, folder in _folders(job).items():
        path = folder.resolve()
        options = next((mounts[each] for each in (path, *path.parents) if each in mounts), [])
        if local := LOCAL_LOCKS.intersection(options):
            raise UserError(
                f"The jobs of this sweep may run on different nodes, and {setting}, {folder}, is mounted "
                f"with {min(local)}, which keeps a lock to one node. {REMEDY}"
            )
