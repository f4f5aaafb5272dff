"""Reading a job's SLURM environment, waiting for jobs, and requeueing."""

import math
import os
import subprocess
import time
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any, cast

from socialexp.errors import UserError
from socialexp.pipeline.progress import console

POLL_SECONDS = 15
POLLS_UNANSWERED = 40
"""How many `squeue` calls in a row may fail before giving up. A busy controller lets some time out."""


def job_id() -> str | None:
    return os.environ.get("SLURM_JOB_ID")


def step_layout() -> tuple[int, int]:
    """Return the numbers of nodes and of tasks that srun started this command on."""
    return int(os.environ.get("SLURM_STEP_NUM_NODES", 1)), int(os.environ.get("SLURM_STEP_NUM_TASKS", 1))


def node_index() -> int:
    return int(os.environ["SLURM_PROCID"])


def restarts() -> int:
    """Return how often this job has been requeued, by itself or by SLURM."""
    return int(os.environ.get("SLURM_RESTART_COUNT", 0))


def attempt() -> str:
    """Return a name that a job's nodes share, and that is new each time the job starts."""
    if step_layout()[0] == 1:
        return uuid.uuid4().hex
    names = ("SLURM_JOB_ID", "SLURM_RESTART_COUNT", "SLURM_STEP_ID")
    return "-".join(os.environ.get(name, "0") for name in names)


class Queue:
    """Which jobs are queued or running, by `squeue`. Its methods are those of submitit's own watcher."""

    def __init__(self) -> None:
        self._listed: set[str] = set()
        self._asked, self._unanswered = -math.inf, 0

    def register_job(self, job: str) -> None:
        """Count a job, or an element of a job array, as queued until squeue says otherwise."""
        self._listed.add(job)

    def is_done(self, job: str, mode: str = "") -> bool:
        if job in self._listed and time.monotonic() - self._asked >= POLL_SECONDS:
            self._ask()
        return job not in self._listed

    def get_state(self, job: str, mode: str = "") -> str:
        return "ENDED" if self.is_done(job) else "QUEUED"

    def _ask(self) -> None:
        listing = ["squeue", "--me", "--all", "--array", "--noheader", "--format=%i"]
        # A user's defaults, such as SQUEUE_STATES, could hide a job that goes on.
        env = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
        listed = subprocess.run(listing, capture_output=True, text=True, env=env)
        self._asked, self._unanswered = time.monotonic(), self._unanswered + 1 if listed.returncode else 0
        if not listed.returncode:
            self._listed &= set(listed.stdout.split())
        elif self._unanswered == POLLS_UNANSWERED:
            raise UserError(
                f"squeue keeps failing: {listed.stderr.strip()}. The jobs may go on in SLURM. "
                "Once they have ended, run this again."
            )


@contextmanager
def watched_by_squeue() -> Iterator[None]:
    """Have submitit wait by `Queue`. It would ask `sacct`, and without accounting never see a killed job."""
    from submitit.slurm.slurm import SlurmJob

    usual, SlurmJob.watcher = SlurmJob.watcher, cast(Any, Queue())
    try:
        yield
    finally:
        SlurmJob.watcher = usual


def wait_for(jobs: Collection[str]) -> None:
    """Wait until none of these jobs, or elements of a job array, is queued or running."""
    queue = Queue()
    for job in jobs:
        queue.register_job(job)
    while not all(map(queue.is_done, jobs)):
        time.sleep(POLL_SECONDS)


def requeue() -> None:
    # The last element of an array has the array's own id, which would requeue every element.
    array = os.environ.get("SLURM_ARRAY_JOB_ID")
    name = f"{array}_{os.environ['SLURM_ARRAY_TASK_ID']}" if array else str(job_id())
    console.print(f"Requeueing SLURM job {name}.")
    subprocess.run(["scontrol", "requeue", name], check=True, timeout=120)
