"""Running a job on as many ranks as its config asks for, wherever the command was started."""

import functools
import os
import sys
from pathlib import Path

from socialexp.cluster import shared_disks, slurm
from socialexp.cluster.node import Node, give_up, meet, run_node
from socialexp.cluster.process_group import join
from socialexp.errors import UserError
from socialexp.pipeline.progress import console
from socialexp.pipeline.ranks import Ranks, Trainer
from socialexp.tasks.execute import Exit, execute, fail_unstarted
from socialexp.tasks.job import Job

_joined = functools.cache(join)  # The jobs of a sweep share torchrun's one process group.


def under_torchrun() -> bool:
    return "TORCHELASTIC_RUN_ID" in os.environ


def leads() -> bool:
    """Return whether this is the first of the copies of the command that torchrun or srun started."""
    return os.environ.get("RANK" if under_torchrun() else "SLURM_PROCID", "0") == "0"


def check_layout(trainer: Trainer) -> None:
    """Raise `UserError` unless the command was started in a way that gives the job its ranks."""
    if under_torchrun():
        if (started := int(os.environ["WORLD_SIZE"])) != trainer.nodes * trainer.processes:
            raise UserError(
                f"torchrun started {started} ranks. Set trainer.nodes and trainer.processes to match."
            )
    elif slurm.step_layout() != (trainer.nodes, trainer.nodes):
        raise UserError(
            f"trainer.nodes={trainer.nodes} needs one copy of the command on each of so many nodes. "
            "Add hydra/launcher=slurm, or start it with launchers/job.sbatch or launchers/torchrun.sh."
        )


def launch(job: Job) -> Exit:
    """Run a job, in this process or as child ranks, and requeue it if SLURM's warning stopped it."""
    trainer = job.settings.trainer
    if slurm.restarts() > job.settings.max_requeues:  # SLURM requeues too, after a preemption or a crash.
        return _out_of_requeues(job)
    try:
        check_layout(trainer)
        ranks = _joined() if under_torchrun() else None
    except UserError as error:
        console.print(f"Error: {error}")
        return Exit.FAILED
    if ranks:
        status = execute_together(job, ranks)
        if status == Exit.FAILED and ranks.size > 1:
            sys.exit(status)  # The other ranks may still be in this job, so no next one can start.
        return status
    if trainer == Trainer() and not slurm.job_id():
        return execute(job)

    index = slurm.node_index() if trainer.nodes > 1 else 0
    node = Node(index, trainer, Path(job.run_dir) / ".launch" / slurm.attempt())
    try:
        node = meet(node)
    except UserError as error:
        return give_up(job, node, str(error))
    status, warned = run_node(job, node)
    if warned and status not in (Exit.DONE, Exit.OVER_BUDGET) and slurm.job_id():
        if slurm.restarts() >= job.settings.max_requeues:
            return _out_of_requeues(job)
        if index == 0:
            slurm.requeue()
        sys.exit(0)  # Do not return, since submitit would record that as the job's result.
    return status


def execute_together(job: Job, ranks: Ranks) -> Exit:
    """Run a job as one of its ranks, unless their nodes share no locks."""
    if job.settings.trainer.nodes > 1 and (cause := shared_disks.unshared(job, ranks)):
        if ranks.is_main:
            console.print(f"Error: {cause}")
            fail_unstarted(job, cause)
        ranks.barrier()  # The first rank to end has the others killed.
        return Exit.FAILED
    return execute(job, ranks)


def _out_of_requeues(job: Job) -> Exit:
    if leads():
        console.print(
            f"This job has been requeued {slurm.restarts()} time(s), and max_requeues is "
            f"{job.settings.max_requeues}, so it ends here. The same command resumes it."
        )
    return Exit.SIGNALLED
