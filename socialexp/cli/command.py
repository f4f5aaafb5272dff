"""A whole command: its jobs, what is checked before the first starts, and the table after the last."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.utils import env_override

from socialexp.cli import tuning
from socialexp.cli.allocation import Allocation
from socialexp.cli.build import job_of
from socialexp.cli.check import check_jobs, check_rows
from socialexp.cli.compose import Composed, as_current, expand, resolving, submits, tunes, with_site_package
from socialexp.cli.layout import default_folder, place
from socialexp.cli.unread import check_overrides
from socialexp.cluster import slurm
from socialexp.cluster.launch import leads
from socialexp.errors import UserError
from socialexp.io.files import load_json
from socialexp.pipeline.progress import console
from socialexp.pipeline.spending.ledger import balance_of, used_up
from socialexp.report.write import write_report
from socialexp.tasks import outputs
from socialexp.tasks.execute import Exit, runtime_of
from socialexp.tasks.folder import OVER_BUDGET, begin_forcing, end_forcing, finish, last_written
from socialexp.tasks.job import Job, Runnable, Settings
from socialexp.tasks.names import key_of
from socialexp.tasks.outputs import JOB, RESULTS
from socialexp.tasks.plan import DryRun, needed_models, print_plan, retirement_warnings
from socialexp.tasks.rejudge.task import Rejudge
from socialexp.tasks.run import TrainAndEvaluate
from socialexp.tasks.trial.task import TrialRun


@dataclass(frozen=True)
class Command:
    """The jobs of one command line, composed and built but not yet run."""

    overrides: list[str]
    jobs: list[Job]
    composed: Composed
    folder: Path
    environment: dict[str, str]
    """The variables of `hydra.job.env_set`, such as an API key, which Hydra sets while a job runs."""
    allocation: Allocation | None
    """What SLURM is asked for, if the jobs are submitted."""
    earlier: dict[Path, int | None]
    """When earlier commands last wrote the job.json in each job's folder."""
    warnings: Sequence[str]
    """What the user should know of overrides that have no effect."""

    @property
    def tasks(self) -> list[Runnable]:
        return [job.task for job in self.jobs]

    @property
    def settings(self) -> list[Settings]:
        return [job.settings for job in self.jobs]

    @property
    def is_sweep(self) -> bool:
        return self.composed.is_sweep

    @property
    def is_tuning(self) -> bool:
        return tunes(self.composed.jobs[0].hydra)

    @property
    def folders(self) -> list[Path]:
        """Its jobs' folders. A tuning's jobs are known only by the folders that they have written since."""
        if not self.is_tuning:
            return [Path(job.run_dir) for job in self.jobs]
        written = filter(self._has_written, _job_folders(self.folder))
        return sorted(written, key=lambda folder: load_json(folder / JOB)["number"])

    def _has_written(self, folder: Path) -> bool:
        return last_written(folder) not in (None, self.earlier.get(folder))

    @property
    def _sweep_outputs(self) -> list[str]:
        return [*outputs.SWEEP, tuning.BEST] if self.is_tuning else [*outputs.SWEEP]

    @property
    def is_plan(self) -> bool:
        return isinstance(self.tasks[0], DryRun)

    @property
    def is_trial(self) -> bool:
        return any(isinstance(task, TrialRun) for task in self.tasks)

    def print_plan(self) -> None:
        # The command that the plan is for has no `task=plan`, and so by default another folder.
        run = self.folder
        planned = [task.subject for task in self.tasks if isinstance(task, DryRun)]
        if run == default_folder(self.overrides):
            others = [item for item in self.overrides if key_of(item) != "task"]
            if not isinstance(planned[0], TrainAndEvaluate):
                others.append("task=rejudge" if isinstance(planned[0], Rejudge) else "task=crossplay")
            run = default_folder(others)
        with env_override(self.environment), runtime_of(self.settings[0]).active():
            self._warn([*self.warnings, *check_rows(self.jobs)])
            print_plan(planned, [settings.trainer for settings in self.settings], balance_of(run))
            self._warn(retirement_warnings(model for task in planned for model in needed_models(task)))

    def check(self) -> None:
        self._warn(self.warnings)
        if self.is_sweep:
            outputs.refuse_foreign(self.folder, self._sweep_outputs)
        with env_override(self.environment):
            self._warn(check_jobs(self.jobs, self.allocation))
            self._warn(check_rows(self.jobs))

    def _warn(self, warnings: Sequence[str]) -> None:
        for warning in dict.fromkeys(warnings) if leads() else ():
            console.print(f"Warning: {warning}")

    def run(self, launch_jobs: Callable[[], Exit]) -> Exit:
        """Launch the jobs, wait for them and conclude. `launch_jobs` may exit with a job's status."""
        # A trial may share its folder with a run whose `force` is half done, and must leave that to resume.
        if leads() and not self.is_trial and any(forced := [job.config["force"] for job in self.jobs]):
            begin_forcing(self.folder, forced)
        writes = self.is_sweep and leads()
        with outputs.writing(self.folder, self._sweep_outputs) if writes else nullcontext():
            if self.is_tuning:
                (self.folder / tuning.BEST).unlink(missing_ok=True)
            try:
                with slurm.watched_by_squeue() if self.allocation else nullcontext():
                    launched = launch_jobs()
                self._wait_for_slurm()
            except KeyboardInterrupt:
                if self.allocation:
                    console.print(
                        "The jobs go on in SLURM. Wait for them, or scancel them, before you run this again."
                    )
                raise
            finally:
                with env_override(self.environment):
                    concluded = self.conclude()
            if self.is_tuning and launched == Exit.DONE:
                tuning.name_best(self.folder, self.jobs, self.folders)
        return launched or concluded

    def _wait_for_slurm(self) -> None:
        """Wait for the submitted jobs to leave SLURM, and mark any still recorded as running as failed.

        submitit stops waiting at a job that SLURM ended, though others go on and it may be requeued.
        """
        if self.allocation and (self.is_tuning or self.finished() < len(self.jobs)):
            slurm.wait_for([path.name for path in self.folder.glob(".slurm/*")])
            for folder in self.folders:
                finish(folder, "failed", f"SLURM ended it. Its log is under {self.folder / '.slurm'}.")

    def finished(self) -> int:
        return sum(record["status"] == "done" for record in self.outcomes())

    def outcomes(self) -> list[dict[str, Any]]:
        """Return each job's job.json, if this command wrote it. A queued job's older one does not count."""
        return [load_json(folder / JOB) for folder in filter(self._has_written, self.folders)]

    def conclude(self) -> Exit:
        """Return the command's status, after writing a sweep's table and ending a completed `force`."""
        if not leads():
            return Exit.DONE
        done, planned = self.finished(), len(self.folders)
        if done == planned and not self.is_trial:
            end_forcing(self.folder)
        if self.is_sweep:
            self._write_table()
        if balance := balance_of(self.folder):
            console.print(str(balance))
        return self._unfinished(done, planned) if self.is_sweep and done < planned else Exit.DONE

    def _unfinished(self, done: int, planned: int) -> Exit:
        """Say how a sweep goes on, and return its status. A failed job outweighs a spent budget."""
        outcomes, total = self.outcomes(), self.settings[0].total_budget
        stopped = sum(outcome.get(OVER_BUDGET, False) for outcome in outcomes)
        said = f"{done} of {planned} jobs finished"
        if stopped:
            said += f", and a budget stopped {stopped}"
        raised = f" with a total_budget above {total:g}" if used_up(self.folder, total) else ""
        console.print(f"{said}. The same command{raised} runs what is missing.")
        failed = any(outcome["status"] == "failed" for outcome in outcomes)
        return Exit.OVER_BUDGET if stopped and not failed else Exit.FAILED

    def _write_table(self) -> None:
        started = [folder for folder in self.folders if (folder / JOB).exists()]
        if all(isinstance(task, Rejudge) for task in self.tasks):
            started = [folder for folder in started if any(folder.rglob(RESULTS))]
        if started and all(isinstance(task, TrainAndEvaluate | Rejudge) for task in self.tasks):
            report = write_report(started, self.folder)
            report.show()
            self.settings[0].wandb.log_sweep(self.folder, report, self.folder.name)


def read_command(overrides: Sequence[str], multirun: bool = False) -> Command:
    """Compose and build every job, so that a wrong key or value stops the command before any runs."""
    composed = expand(with_site_package(overrides), multirun)
    warnings = check_overrides(composed.overrides, composed)
    root, folders = place(composed)
    jobs, first = [], composed.jobs[0]
    for number, (config, folder) in enumerate(zip(composed.jobs, folders, strict=True)):
        with as_current(config):
            jobs.append(
                job_of(config, config.hydra, folder, root.name if composed.is_sweep else None, number)
            )
    if len({job.settings.total_budget for job in jobs}) > 1:
        raise UserError(
            "total_budget holds for the whole sweep, and cannot differ by job. Use budget for that."
        )
    with as_current(first), resolving():
        environment = dict(first.hydra.job.env_set)
        allocation = Allocation.of(first.hydra.launcher) if submits(first.hydra) else None
    if tunes(first.hydra):
        tuning.check_tuning(jobs, first.hydra.sweeper, submitted=allocation is not None)
        folders = _job_folders(root)
    earlier = {folder: last_written(folder) for folder in folders}
    return Command(composed.overrides, jobs, composed, root, environment, allocation, earlier, warnings)


def _job_folders(root: Path) -> list[Path]:
    return [path.parent for path in root.rglob(JOB)]
