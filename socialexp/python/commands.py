"""The command line's work as functions, such as `run` and `plan`, which return results and raise errors."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from socialexp.cli.command import Command, read_command
from socialexp.cli.compose import isolated, search_path
from socialexp.cli.launch import run_command
from socialexp.cli.stored import RunConfig, read_config
from socialexp.errors import Stopped, UserError
from socialexp.pipeline import code
from socialexp.python.plans import CostPlan, plan_of
from socialexp.python.results import Result, StoredRun
from socialexp.python.rewards import RewardFunction, reward_of
from socialexp.report.runs import find_runs
from socialexp.tasks.execute import Exit, kept_errors
from socialexp.tasks.outputs import RESULTS
from socialexp.tasks.rejudge.task import Rejudge
from socialexp.tasks.trial.forecast import Forecast

Folder = str | os.PathLike[str]

SWEEP_FLAGS = ("-m", "--multirun")


def run(*overrides: str, multirun: bool = False, config_dir: Folder | None = None) -> Result:
    """Do what `socialexp OVERRIDES` does, and return the result of the run or the sweep.

    `multirun=True` and the override "-m" both sweep, and `config_dir` is a folder of your own configs.
    It raises `UserError` for what you can mend, `Stopped` for a spent budget or a signal, and any other error
    as it is.
    """
    with _command(overrides, multirun, config_dir) as command:
        if command.is_plan:
            raise UserError("task=plan runs nothing. Call socialexp.plan with the other overrides.")
        _run(command)
    if isinstance(command.tasks[0], Rejudge):  # Each run that it wrote has the config of its original.
        return load(command.folder)
    configs = {Path(job.run_dir): RunConfig(job.config) for job in command.jobs if not command.is_tuning}
    scored = [folder for folder in command.folders if (folder / RESULTS).exists()]
    runs = find_runs(scored) if scored else []
    return Result(command.folder, [StoredRun(one, configs.get(one.folder)) for one in runs])


def plan(*overrides: str, multirun: bool = False, config_dir: Folder | None = None) -> CostPlan:
    """Print and return the stages and the API cost of `run` with the same arguments. It calls no model."""
    with _command(_as_task("plan", overrides), multirun, config_dir) as command:
        if not command.is_plan:
            raise UserError(
                "Only training, evaluation, rejudging and cross-play have a plan. Leave out task=."
            )
        command.print_plan()
        return plan_of(command)


def trial(*overrides: str, multirun: bool = False, config_dir: Folder | None = None) -> Forecast:
    """Run a little of `run` with the same arguments, and print and return what the whole would take."""
    with _command(_as_task("trial", overrides), multirun, config_dir) as command:
        if not command.is_trial:
            raise UserError("Only runs, rejudging and cross-play have a trial. Leave out task=.")
        _run(command)
    return Forecast.read(command.folder)


def _as_task(name: str, overrides: Sequence[str]) -> list[str]:
    implied = ("task=run", "task=rejudge", "task=crossplay", "task=plan", "task=trial")
    return [f"task={name}", *(item for item in overrides if item not in implied)]


def _run(command: Command) -> None:
    with kept_errors() as errors:
        try:
            finished = run_command(command, time.monotonic()) == Exit.DONE
        except SystemExit:  # It is how a job stops Hydra's launcher.
            finished = False
        if not finished:
            raise _cause(command, errors)


def load(folder: Folder, *overrides: str) -> Result:
    """Open the folder of a run or a sweep, or one that holds several.

    The overrides, such as "model.device=cpu", apply to the agent and the rewards. They change no file.
    """
    path = Path(folder).expanduser().resolve()
    runs = find_runs([path])
    given = _checked(overrides)
    configs = {one: read_config(one.folder, given) for one in runs if given and one.results}
    return Result(path, [StoredRun(one, configs.get(one)) for one in runs])


def reward(*overrides: str, tokenizer: Any, config_dir: Folder | None = None) -> RewardFunction:
    """Return the reward of the RL that these overrides describe, as a function for TRL, without running it.

    `tokenizer` is that of the policy to train. A reward model that it needs must be in the cache.
    """
    return reward_of(config_of(overrides, config_dir), tokenizer, None)


def config_of(overrides: Sequence[str], config_dir: Folder | None) -> RunConfig:
    """Return the config of the one job that the overrides describe."""
    with _command(overrides, False, config_dir) as command:
        if len(command.jobs) > 1:
            raise UserError(
                f"These overrides describe {len(command.jobs)} jobs. Choose one, with a variant and a seed."
            )
        return RunConfig(command.jobs[0].config)


@contextmanager
def _command(overrides: Sequence[str], multirun: bool, config_dir: Folder | None) -> Iterator[Command]:
    given = _checked([item for item in overrides if item not in SWEEP_FLAGS])
    configs = None if config_dir is None else str(Path(config_dir).expanduser())
    with isolated(), search_path(configs):
        code.look_again()
        yield read_command(given, multirun or len(given) < len(overrides))


def _checked(overrides: Sequence[str]) -> list[str]:
    for item in overrides:
        if not isinstance(item, str):
            raise TypeError(
                f"An override is one string, such as 'seed=1', and not {item!r}. Unpack a list with *."
            )
        if item.startswith("-"):
            raise UserError(
                f"{item} is a flag of the command line. Here there are only -m and the argument config_dir."
            )
    return list(overrides)


def _cause(command: Command, errors: Sequence[BaseException]) -> BaseException:
    """Return the error to raise for a command that did not finish: an interrupt, or else the first."""
    outcomes = command.outcomes()
    # A job that ran in other processes has left only the text of its error.
    recorded = [
        (Stopped if outcome["status"] == "stopped" else UserError)(outcome["error"])
        for outcome in outcomes
        if outcome["error"]
    ]
    interrupts = [error for error in errors if isinstance(error, KeyboardInterrupt)]
    unknown = UserError(f"The command in {command.folder} did not finish. Its last messages say why.")
    error = [*interrupts, *errors, *recorded, unknown][0]
    if command.is_sweep:
        done = command.finished()
        error.add_note(
            f"{done} of {len(command.folders)} jobs finished. socialexp.load({str(command.folder)!r}) opens "
            "them, and the same call runs what is missing."
        )
    return error
