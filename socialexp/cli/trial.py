"""What a command with `task=trial` does around its jobs: agree on the terms, and add up the forecasts."""

import random
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import asdict, replace
from pathlib import Path

from hydra.core.utils import env_override

from socialexp.cli.command import Command
from socialexp.cluster.launch import leads
from socialexp.errors import UserError
from socialexp.io.files import write_json
from socialexp.io.locks import Lock
from socialexp.models.chat import ChatModel
from socialexp.pipeline.progress import console
from socialexp.pipeline.spending.ledger import Balance, balance_of, in_dollars
from socialexp.pipeline.stages import Stage
from socialexp.stored.configs import read_run_config
from socialexp.tasks import outputs
from socialexp.tasks.execute import Exit, runtime_of
from socialexp.tasks.job import Job
from socialexp.tasks.trial.forecast import FORECAST, Forecast, StageForecast, duration
from socialexp.tasks.trial.task import TERMS, Terms, TrialRun, TrialSettings, workspace


def run_trial(command: Command, started: float, launch_jobs: Callable[[], Exit]) -> Exit:
    """Check the command and run its jobs' trials. If all finish, write and print the whole forecast."""
    folder = command.folder
    command.check()
    if not leads():
        return command.run(launch_jobs)
    outputs.refuse_foreign(folder, [FORECAST])
    for job in command.jobs:
        _refuse_anothers_folder(job)
    with closing(lock := Lock(folder / ".trial.lock")), ExitStack() as held:
        if not lock.acquire(seconds=0):
            raise UserError(f"Another trial is running in {folder}. Wait for it, or set another run_dir.")
        (folder / FORECAST).unlink(missing_ok=True)
        for cache_dir in {settings.cache_dir for settings in command.settings}:
            held.enter_context(workspace(cache_dir, folder))
        before = _spent(folder)
        write_json(folder / TERMS, asdict(_terms(command, before)))
        checked = time.monotonic()
        status = command.run(launch_jobs)
        (folder / TERMS).unlink()  # Not after Ctrl-C, since submitted jobs go on.
        if status == Exit.DONE:
            forecast = Forecast.of_jobs([Forecast.read(Path(job.run_dir)) for job in command.jobs])
            # All the time outside the stages recurs in the real run, unless it was spent in a queue.
            now = time.monotonic()
            outside = (checked if command.allocation else now - forecast.total("tried_seconds")) - started
            own = StageForecast("command", "", seconds=outside, tried_seconds=outside)
            forecast = replace(forecast, starts=[own, *forecast.starts])
            with outputs.writing(folder, [FORECAST]):
                forecast.write(folder)
            forecast.show()
            console.print(
                f"The trial took {duration(now - started)} and {in_dollars(_spent(folder) - before)}. "
                f"Written to {folder / FORECAST}"
            )
        return status


def _refuse_anothers_folder(job: Job) -> None:
    """A run that has stopped is known by its job.json and config.yaml, which a trial would replace."""
    path, ours = Path(job.run_dir) / outputs.CONFIG, job.config["task"]["_target_"]
    if path.exists() and read_run_config(path).get("task", {}).get("_target_") != ours:
        raise UserError(f"{job.run_dir} holds a job that is no trial. Give the trial another run_dir.")


def _terms(command: Command, spent: float) -> Terms:
    """Divide the budget among the stages that pay, and say so."""
    settings = _settings(command)
    paying = set()
    for job in command.jobs:
        # A job whose files are missing has no stages. Its own check has said so.
        with env_override(command.environment), runtime_of(job.settings).active(), suppress(UserError):
            assert isinstance(job.task, TrialRun)
            paying |= {stage.key for stage in job.task.subject.pending() if _pays(stage)}
    limit = f", for at most {in_dollars(settings.budget)} (trial.budget)" if paying else ""
    console.print(f"A trial runs a little of every stage{limit}. Its scores mean nothing.")
    # An earlier trial's items would be answered from the cache, and so seem free.
    offset = random.Random(settings.seed).random()
    return Terms(spent + settings.budget, settings.budget / (len(paying) + 1), offset)


def _pays(stage: Stage) -> bool:
    return any(isinstance(part, ChatModel) and not part.is_free for part in stage.components())


def _settings(command: Command) -> TrialSettings:
    settings = {task.settings if isinstance(task, TrialRun) else None for task in command.tasks}
    if len(settings) > 1 or not (first := settings.pop()):
        raise UserError("task=trial and its keys hold for the whole sweep, and cannot differ by job.")
    return first


def _spent(folder: Path) -> float:
    return (balance_of(folder) or Balance()).spent
