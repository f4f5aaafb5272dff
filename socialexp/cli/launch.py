"""Handing a command's jobs to Hydra's sweeper and launcher, which compose and build none of them again."""

import copy
import dataclasses
import functools
import logging
import lzma
import pickle
import sys
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.core.utils import env_override
from hydra.types import RunMode
from omegaconf import DictConfig

from socialexp.cli import tuning
from socialexp.cli.build import build_task, job_of
from socialexp.cli.command import Command
from socialexp.cli.compose import grid_of, parse, product, submits, tunes, typed_overrides
from socialexp.cli.hiding import Hidden
from socialexp.cli.sources import loader, primary
from socialexp.cli.trial import run_trial
from socialexp.cluster.launch import launch
from socialexp.errors import UserError
from socialexp.tasks.execute import Exit, keep
from socialexp.tasks.job import Job, Runnable, Unbuilt
from socialexp.tasks.names import key_of

Overrides = tuple[str, ...]


def run_command(command: Command, started: float) -> Exit:
    """Check the command's jobs, run them and conclude. It may exit with a job's status.

    The command line and `socialexp.run` both come here, inside `search_path`. They `started` on it
    at that time of `time.monotonic`.
    """
    if command.is_trial:
        return run_trial(command, started, lambda: _launch_jobs(command))
    command.check()
    return command.run(lambda: _launch_jobs(command))


def _launch_jobs(command: Command) -> Exit:
    built = _InThisProcess()
    for job in () if command.is_tuning else command.jobs:
        built[job.number] = dataclasses.replace(job, overrides=_with_run_dir(job.overrides, command.folder))
    _show_logs(command.composed.jobs[0].hydra)
    hydra: Any = copy.copy(GlobalHydra.instance().hydra)
    with env_override(command.environment):
        hidden = Hidden(command.jobs, command.composed.jobs)
        hydra.config_loader, overrides = _precompose(command, hidden)
    start = hydra.multirun if command.is_sweep else hydra.run
    try:
        with env_override(hidden.environment()):
            returned = start(primary(), functools.partial(run_job, built=built), overrides)
    except Exception as error:  # A job records its own errors, so this one is the launcher's.
        if command.is_tuning and tuning.follows_from_failed_trials(error):
            return Exit.DONE  # The trials' outcomes give the status.
        if not keep(error, command.jobs[0]):
            print(command.jobs[0].without_secrets(traceback.format_exc()), file=sys.stderr)
        return Exit.FAILED
    return Exit.DONE if command.is_sweep else Exit(returned.return_value)


def _show_logs(node: Any) -> None:
    """Give `hydra.verbose` somewhere to write. Our config sets up no logging, unless the user chooses one."""
    if node.verbose and node.job_logging.root is None:
        logging.basicConfig(format="[%(asctime)s][%(name)s][%(levelname)s] - %(message)s")


def _precompose(command: Command, hidden: Hidden) -> tuple["_Precomposed", list[str]]:
    """Return the loader and the overrides that Hydra gets, with the command's folder and with no secret."""
    configs, folder = command.composed.jobs, command.folder
    grid, mode = grid_of(configs[0]), RunMode.MULTIRUN if command.is_sweep else RunMode.RUN
    # The sweeper would reveal what is hidden in its grid, and an override replaces that.
    given = [*(item for item in grid if hidden.override(item) != item), *command.overrides]
    if command.is_tuning:
        given = tuning.search_space([tuning.NUMBERED, *grid, *command.overrides])
    line = parse(list(map(hidden.override, _with_run_dir(given, folder))))
    ours = [str(item.input_line) for item in line if not item.is_hydra_override()]
    hydras = [str(item.input_line) for item in line if item.is_hydra_override()]
    hydras += [f"hydra.mode={mode.name}", f"hydra.sweep.dir={_quoted(folder)}"]
    for config in configs:
        node = config.hydra
        node.mode, node.overrides.hydra = mode, hydras
        node.overrides.task = _with_run_dir(typed_overrides(config), folder)
    hidden.hide_in_configs()
    if not command.is_sweep:
        return _Precomposed(configs[0], {}), [*ours, *hydras]
    whole = pickle.loads(pickle.dumps(configs[0]))  # Hydra sets up the sweep from it.
    whole.hydra.overrides.task = ours
    if command.is_tuning:
        tuning.set_up(whole.hydra.sweeper, command.jobs[0])
        return _Precomposed(whole, {}), [*ours, *hydras]
    jobs = dict(zip(map(tuple, product([*grid, *ours])), configs, strict=False))
    return _Precomposed(whole, jobs), [*ours, *hydras]


def _with_run_dir(overrides: Sequence[str], folder: Path) -> list[str]:
    """Return the overrides with this folder as their last one and their only `run_dir`."""
    return [item for item in overrides if key_of(item) != "run_dir"] + [f"run_dir={_quoted(folder)}"]


def _quoted(folder: Path) -> str:
    return QuotedString(str(folder), Quote.single).with_quotes()


class _Precomposed:
    """Hydra's config loader, but that it hands back the configs that are composed already."""

    def __init__(self, whole: DictConfig, jobs: Mapping[Overrides, DictConfig]) -> None:
        self.whole: DictConfig | None = whole
        # submitit stores a copy of this loader for every job. Similar configs compress to very little.
        pickles = {overrides: pickle.dumps(config) for overrides, config in jobs.items()}
        self.packed = lzma.compress(pickle.dumps(pickles), preset=0)

    def load_configuration(self, *args: Any, **kwargs: Any) -> DictConfig:
        whole, self.whole = self.whole, None  # Hydra asks for it first, and once.
        return loader().load_configuration(*args, **kwargs) if whole is None else whole

    def load_sweep_config(self, master_config: DictConfig, sweep_overrides: list[str]) -> DictConfig:
        if pickled := _unpacked(self.packed).get(tuple(sweep_overrides)):
            return pickle.loads(pickled)
        return loader().load_sweep_config(master_config, sweep_overrides)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # pickle looks for its hooks.
            raise AttributeError(name)
        return getattr(loader(), name)


@functools.lru_cache(maxsize=1)
def _unpacked(packed: bytes) -> dict[Overrides, bytes]:
    return pickle.loads(lzma.decompress(packed))


class _InThisProcess(dict[int, Job]):
    """The built jobs by number. Another process gets none: its environment may resolve them otherwise."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return dict, ()


def run_job(config: DictConfig, built: Mapping[int, Job]) -> float:
    """Run one job, and return its exit status or, to Optuna, its score.

    Hydra's launcher calls this, here or on a cluster's nodes.
    """
    node: Any = HydraConfig.get()
    _show_logs(node)
    in_sweep = node.mode == RunMode.MULTIRUN
    run_dir = Path(node.runtime.output_dir)
    sweep, number = (Path(config.run_dir).name, int(node.job.num)) if in_sweep else (None, 0)
    if in_sweep:
        print(f"\nJob {number + 1}: {run_dir.name}", file=sys.stderr)
    job = built.get(number)
    # A sweeper from a plugin may choose other jobs.
    if not job or (job.overrides, job.run_dir) != (list(node.overrides.task), str(run_dir)):
        job = job_of(config, node, run_dir, sweep, number, build=_build_or_defer)
    status = launch(job)
    # A failed or over-budget job leaves the rest of its sweep running. A signal or Ctrl-C stops the sweep,
    # unless the job was submitted: the command that waits for it needs a result.
    if in_sweep and not submits(node) and status not in (Exit.DONE, Exit.FAILED, Exit.OVER_BUDGET):
        sys.exit(int(status))
    return tuning.score_of(job, status) if tunes(node) else int(status)


def _build_or_defer(config: dict[str, Any]) -> Runnable:
    try:
        return build_task(config)
    except UserError as error:
        return Unbuilt(str(error))
