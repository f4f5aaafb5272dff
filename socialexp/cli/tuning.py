"""Tuning with Hydra's Optuna sweeper. Each trial is an ordinary job under `score_on=validation`."""

import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from socialexp.cli.compose import parse, values_of
from socialexp.cluster.launch import under_torchrun
from socialexp.errors import UserError
from socialexp.io.files import load_json, write_text
from socialexp.pipeline.progress import console
from socialexp.tasks.execute import Exit
from socialexp.tasks.job import Job
from socialexp.tasks.names import key_of
from socialexp.tasks.outputs import JOB, RESULTS
from socialexp.tasks.run import TrainAndEvaluate

BEST = "optimization_results.yaml"
"""The file that names the best trial, in the sweeper's format."""
NUMBERED = "hydra.sweep.subdir='${hydra.job.num}-${folder_name:${hydra.overrides.task}}'"
"""A sampler may draw the same settings twice, and two jobs cannot run in one folder at once."""


def check_tuning(samples: Sequence[Job], sweeper: Any, submitted: bool) -> None:
    """Raise `UserError` unless these samples of the search space give validation scores that compare."""
    tasks = [job.task for job in samples if isinstance(job.task, TrainAndEvaluate)]
    if len(tasks) < len(samples):
        raise UserError(
            "Only task=run can be tuned. To plan or try one trial, leave out the sweeper, give each key one "
            "value, and add score_on=validation."
        )
    if any(task.score_on != "validation" for task in tasks):
        raise UserError("A test that chose the settings says nothing of them. Leave out score_on.")
    scored = [(task.seed, task.scored_benchmark) for task in tasks]
    if len(samples) == 1:
        raise UserError("There is nothing to tune. Give a key several values, as a,b,c or interval(a,b).")
    for job, own in zip(samples, scored, strict=True):
        if own != scored[0]:
            key = _varied([samples[0], job])[0]
            raise UserError(
                f"Trials compare only under one seed and one validation, and these vary with {key}. "
                f"Give {key} one value."
            )
    if sweeper.storage:  # The sweeper needs Optuna 2, which cannot open a database with SQLAlchemy 2.
        raise UserError("Leave out hydra.sweeper.storage. The same command resumes a tuning from the cache.")
    if not submitted and (under_torchrun() or samples[0].settings.trainer.nodes > 1):
        raise UserError("One process must choose the trials. Use trainer.processes or hydra/launcher=slurm.")


def search_space(overrides: Sequence[str]) -> list[str]:
    """Return the overrides as the sweeper must get them to read them as Hydra does.

    It would let a fixed value win over a later sweep of its key, and count a range's stop among its values.
    """
    last = {item.get_key_element(): item for item in parse(overrides)}
    return [
        f"{key}={','.join(values_of(item))}" if item.is_range_sweep() else str(item.input_line)
        for key, item in last.items()
    ]


def set_up(sweeper: Any, job: Job) -> None:
    """Make the sweeper seek the best score, draw the same trials each time, and go on after a failed one."""
    sweeper.params = None  # They are among the overrides.
    sweeper.direction = "maximize"
    sweeper.max_failure_rate = sweeper.max_failure_rate or 1.0
    if "seed" in sweeper.sampler and sweeper.sampler.seed is None:
        sweeper.sampler.seed = job.settings.seed


def score_of(job: Job, status: Exit) -> float:
    """Return a trial's validation score. To the sweeper, a trial that raises has failed and has none."""
    if status != Exit.DONE:
        raise UserError(f"{job.run_dir} did not finish, and has no score.")
    return _score(Path(job.run_dir))


def _score(trial: Path) -> float:
    results = load_json(trial / RESULTS)
    return results["metrics"][results["headline"]]["mean"]


def follows_from_failed_trials(error: Exception) -> bool:
    """Return whether the sweeper raised only because every trial failed, or the last one of a grid."""
    return any(words in str(error) for words in ("No trials are completed", "`Study.stop`"))


def name_best(folder: Path, samples: Sequence[Job], trials: Sequence[Path]) -> None:
    """Write and print the best finished trial. The sweeper names no folder, and nothing if it raised."""
    if not (finished := [trial for trial in trials if load_json(trial / JOB)["status"] == "done"]):
        return
    best, tuned = max(finished, key=_score), _varied(samples)
    chosen = [item for item in load_json(best / JOB)["overrides"] if key_of(item) in tuned]
    settings = {item.get_key_element(): item.value() for item in parse(chosen)}
    record = {"name": "optuna", "best_params": settings, "best_value": _score(best), "best_trial": best.name}
    write_text(folder / BEST, yaml.safe_dump(record, sort_keys=False))
    console.print(f"The best validation score is {_score(best):.4g}, with {shlex.join(chosen)}")


def _varied(samples: Sequence[Job]) -> list[str]:
    return [key_of(item) for job in samples for item in job.overrides if item not in samples[0].overrides]
