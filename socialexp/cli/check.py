"""Finding out which jobs cannot work, or would be the very same run, before the first of them starts."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from socialexp.cli import hardware
from socialexp.cli.allocation import Allocation
from socialexp.cluster.launch import check_layout
from socialexp.errors import UserError
from socialexp.tasks.execute import runtime_of
from socialexp.tasks.job import Job
from socialexp.tasks.names import key_of, settings
from socialexp.tasks.plan import Preview, needed_models, retirement_warnings
from socialexp.tasks.run import TrainAndEvaluate


def check_jobs(jobs: Sequence[Job], allocation: Allocation | None) -> list[str]:
    """Return a warning for each job that cannot work. If none can, raise the first job's error.

    It also warns of idle hardware, and of models about to be shut down. Submitted jobs have an `allocation`.
    """
    problems = []
    warnings: list[str] = []
    models = []
    if allocation:
        for job in jobs:  # They share it, so one that does not fit stops them all.
            hardware.check_allocation(job, allocation)
    for job in jobs:
        with runtime_of(job.settings).active() as runtime:
            runtime.submitting = allocation is not None
            try:
                if not allocation:
                    check_layout(runtime.trainer)
                hardware.check_devices(job)
                job.check_folder()
                job.task.check()
                real = _real(job)
                if allocation:
                    warnings += hardware.allocation_warnings(real, allocation)
                warnings += hardware.idle_ranks(real)
                models += needed_models(real.task)
            except UserError as error:
                problems.append(error)
                name = job.without_secrets(" ".join(settings(job.overrides)))
                warnings.append(f"the job {name} will fail: {error}")
    if len(problems) == len(jobs):
        raise problems[0]
    return [*retirement_warnings(models), *warnings]


def _real(job: Job) -> Job:
    """Return the job that a plan or a trial is about, and any other as it is."""
    return replace(job, task=job.task.subject) if isinstance(job.task, Preview) else job


def check_rows(jobs: Sequence[Job]) -> list[str]:
    """Raise `UserError` if overrides make one run of several variants. Warn of any other jobs that are one.

    An ablation's table would otherwise show one model's score under the names of different methods.
    """
    warnings = []
    for same in _same_runs(jobs) if len(jobs) > 1 else ():
        variants = list(dict.fromkeys(str(job.choices.get("variant")) for job in same))
        shared = set.intersection(*(set(job.overrides) for job in same))
        causes = [key_of(item) for item in settings(same[0].overrides) if item in shared]
        causes = [key for key in causes if key not in ("experiment", "task", "seed")]
        if len(variants) > 1 and causes:
            raise UserError(
                f"The variants {', '.join(variants)} would be one and the same run, since the command line "
                f"wins over a variant. Among {', '.join(causes)}, remove the override that replaces what "
                f"sets them apart. Or keep only one of them, as in variant={variants[-1]}."
            )
        swept = sorted({key_of(item) for job in same for item in job.overrides if item not in shared})
        warnings.append(
            f"Jobs that differ only in {', '.join(swept)} are the same run, and will share its result."
            if swept
            else "This sweep lists the same job twice, and runs it once."
        )
    return warnings


def _same_runs(jobs: Sequence[Job]) -> Iterator[list[Job]]:
    by_keys = defaultdict(list)
    for job in jobs:
        if isinstance(task := _real(job).task, TrainAndEvaluate):
            # A job whose files are missing has no keys. Its own check says so.
            with runtime_of(job.settings).active(), suppress(UserError):
                by_keys[tuple(stage.key for stage in task.stages)].append(job)
    return (same for same in by_keys.values() if len(same) > 1)
