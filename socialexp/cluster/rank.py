"""The entry point of one rank of a job, which `node.py` starts as a child process."""

import os
import pickle
import sys
import threading

from socialexp.cluster.launch import execute_together
from socialexp.cluster.node import REPORTED
from socialexp.cluster.process_group import join
from socialexp.errors import UserError
from socialexp.pipeline.progress import console
from socialexp.pipeline.ranks import Trainer
from socialexp.tasks.execute import Exit, execute, fail_unstarted
from socialexp.tasks.job import Job


def _exit_with_parent() -> None:
    """Exit once the parent closes stdin. An orphan would hold its GPU and the job's locks for ever."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(Exit.FAILED)


def _run(job: Job) -> Exit:
    try:
        ranks = None if job.settings.trainer == Trainer() else join()
    except UserError as error:
        console.print(f"Error: {error}")
        fail_unstarted(job, str(error))
        return Exit.FAILED
    return execute_together(job, ranks) if ranks else execute(job)


def main() -> None:
    job: Job = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    status = _run(job)
    sys.stdout.flush()
    # An orderly shutdown of the process group would wait for ranks that may be gone.
    os._exit(REPORTED if status == Exit.FAILED else status)


if __name__ == "__main__":
    main()
