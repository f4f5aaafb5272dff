"""A whole command: its jobs, what is checked before the first starts, and the table after the last."""

import os
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from socialexp.cluster import slurm
from socialexp.cluster.launch import check_layout, leads
from socialexp.config.build import Task, build_settings, build_task
from socialexp.config.compose import expand, submits
from socialexp.config.job import Job, job_of
from socialexp.config.names import folder_name, key_of, settings
from socialexp.core.errors import UserError
from socialexp.core.files import load_json, write_json
from socialexp.core.progress import console
from socialexp.report.write import write_report
from socialexp.tasks.execute import Exit, runtime_of
from socialexp.tasks.folder import JOB, finish
from socialexp.tasks.plan import Plan, print_plan
from socialexp.tasks.run import Run

UNFINISHED = ".unfinished.json"


@dataclass(frozen=True)
class Command:
    overrides: list[str]
    """What Hydra is given: the user's, with the folder settled."""
    jobs: list[Job]
    tasks: list[Task]
    folder: Path
    is_sweep: bool
    submits: bool

    @property
    def is_plan(self) -> bool:
        return isinstance(self.tasks[0], Plan)

    def print_plan(self) -> None:
        with runtime_of(build_settings(self.jobs[0].config)).active():
            print_plan([task.planned for task in self.tasks if isinstance(task, Plan)])

    def check(self) -> None:
        """Say at once which jobs cannot work. If none can, start nothing."""
        problems = []
        for job, task in zip(self.jobs, self.tasks, strict=True):
            with runtime_of(build_settings(job.config)).active() as runtime:
                runtime.submitting = self.submits
                try:
                    if not self.submits:
                        check_layout(runtime.trainer)
                    task.check()
                except UserError as error:
                    problems.append((job, error))
        if len(problems) == len(self.jobs):
            raise problems[0][1]
        for job, problem in problems:
            console.print(f"Warning: the job {' '.join(settings(job.overrides))} will fail: {problem}")

    def begin(self) -> None:
        """Give the jobs one id, which lasts until all have finished, so that `force` acts only once."""
        if leads() and any(job.config["force"] for job in self.jobs):
            if not (mark := self.folder / UNFINISHED).exists():
                write_json(mark, {"id": uuid.uuid4().hex})
            os.environ["SOCIALEXP_COMMAND_ID"] = load_json(mark)["id"]  # SLURM passes it on too.

    def _finished(self) -> int:
        records = [Path(job.run_dir) / JOB for job in self.jobs]
        return sum(record.exists() and load_json(record)["status"] == "done" for record in records)

    def wait_for_slurm(self) -> None:
        """submitit stops waiting at a job that SLURM ended, though others go on and it may be requeued."""
        if self.submits and self._finished() < len(self.jobs):
            slurm.wait_for([path.name for path in self.folder.glob(".slurm/*")])
            for job in self.jobs:
                finish(
                    Path(job.run_dir), "failed", f"SLURM ended it. Its log is under {self.folder / '.slurm'}."
                )

    def conclude(self) -> Exit:
        """Write a sweep's table."""
        if not leads():
            return Exit.DONE
        started = [Path(job.run_dir) for job in self.jobs if (Path(job.run_dir) / JOB).exists()]
        done = self._finished()
        if done == len(self.jobs):
            (self.folder / UNFINISHED).unlink(missing_ok=True)
        if not self.is_sweep:
            return Exit.DONE
        if started and all(isinstance(task, Run) for task in self.tasks):
            report = write_report(started, self.folder)
            report.show()
            build_settings(self.jobs[0].config).wandb.log_sweep(self.folder, report, self.folder.name)
        if done < len(self.jobs):
            console.print(f"{done} of {len(self.jobs)} jobs finished. The same command runs what is missing.")
            return Exit.FAILED
        return Exit.DONE


def read_command(overrides: Sequence[str], multirun: bool = False) -> Command:
    """Compose and build every job, so that a wrong key or value stops the command before any runs."""
    configs, is_sweep = expand(overrides, multirun)
    root = Path(str(configs[0].run_dir or Path("outputs") / folder_name(overrides))).expanduser().resolve()
    if any(config.run_dir != configs[0].run_dir for config in configs):
        raise UserError("run_dir is the folder of the whole sweep, and cannot differ by job.")
    if is_sweep:
        jobs = [job_of(c, c.hydra, root / c.hydra.sweep.subdir, root.name, n) for n, c in enumerate(configs)]
    else:
        jobs = [job_of(configs[0], configs[0].hydra, root)]
    for job in jobs:
        build_settings(job.config)

    settled = [item for item in overrides if key_of(item) != "run_dir"] + [f"run_dir={_quoted(str(root))}"]
    settled += ["hydra.mode=MULTIRUN"] * is_sweep
    tasks = [build_task(job.config) for job in jobs]
    return Command(settled, jobs, tasks, root, is_sweep, submits(configs[0].hydra))


def _quoted(text: str) -> str:
    from hydra.core.override_parser.types import Quote, QuotedString

    return QuotedString(text, Quote.single).with_quotes()
