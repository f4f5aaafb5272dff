"""Composing configs from overrides, with Hydra's errors turned into short advice."""

import difflib
import itertools
import os
import pickle
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import IntervalSweep, Override
from hydra.core.singleton import Singleton
from hydra.core.utils import JobRuntime
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from hydra.version import VersionBase
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from socialexp.cli import allocation, sources
from socialexp.cli.sources import options, primary
from socialexp.errors import UserError
from socialexp.tasks.names import folder_name, key_of

_SEED = re.compile(r"seed=\d+")
_TAKE_LISTS = ("analyses", "measures")


def _by_scale(paper: Any, laptop: Any, *, _root_: DictConfig) -> Any:
    return laptop if _root_.scale.name == "laptop" else paper


OmegaConf.register_new_resolver("by_scale", _by_scale, replace=True)
OmegaConf.register_new_resolver("first_preset", sources.first_preset, replace=True)
OmegaConf.register_new_resolver("folder_name", folder_name, replace=True)
OmegaConf.register_new_resolver("with_engine", allocation.with_engine, replace=True)
OmegaConf.register_new_resolver("cpus_per_gpu", allocation.cpus_per_gpu, replace=True)
OmegaConf.register_new_resolver("memory_per_gpu", allocation.memory_per_gpu, replace=True)


@contextmanager
def search_path(
    config_dir: str | None = None, config_path: str | None = None, config_name: str | None = None
) -> Iterator[None]:
    """Initialise Hydra with our configs and the user's. The arguments are Hydra's flags of these names.

    `config_path` is searched before our configs, and `config_dir` after them.
    """
    name = (config_name or sources.OURS).removesuffix(".yaml")
    search = sources.Search(name, _place("--config-path", config_path), _place("--config-dir", config_dir))
    if config_path and Path(config_path).is_dir() and not Path(config_path, f"{name}.yaml").is_file():
        raise UserError(
            f"--config-path {config_path} has no {name}.yaml. Name its primary config with --config-name, "
            "or bring only options with --config-dir."
        )
    token = sources.searching.set(search)
    try:
        with hydra.initialize_config_module("socialexp.conf", job_name="socialexp", version_base="1.3"):
            yield
    finally:
        sources.searching.reset(token)


def _place(flag: str, given: str | None) -> str | None:
    if not given or given.startswith("pkg://"):
        return given
    if not Path(given).is_dir():
        raise UserError(f"{flag} {given} is not a folder.")
    return f"file://{Path(given).resolve()}"


def compose(overrides: Sequence[str]) -> DictConfig:
    """Return one job's config, including its `hydra` node."""
    if search := sources.searching.get():
        search.overrides = [item for item in overrides if key_of(item) == "hydra.searchpath"]
    try:
        return hydra.compose(primary(), list(overrides), return_hydra_config=True)
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, ValueError) as error:
        raise UserError(_advice(error, overrides)) from None
    except KeyError as error:
        raise UserError(f"hydra.job.env_copy names {error}, which is not in the environment.") from None


@contextmanager
def as_current(config: DictConfig) -> Iterator[None]:
    """Let `${hydra:...}` read this config's `hydra` node, as it does once Hydra has started the job."""
    holder: Any = HydraConfig.instance()
    before, holder.cfg = holder.cfg, config
    try:
        yield
    finally:
        holder.cfg = before


@contextmanager
def resolving() -> Iterator[None]:
    """Turn the error of an interpolation, or of a value that is missing, into a `UserError`."""
    try:
        yield
    except MissingMandatoryValue as error:
        raise UserError(f"This command needs a value for {error.full_key}.") from None
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key}: {str(error).splitlines()[0]}") from None


def typed_overrides(config: DictConfig) -> list[str]:
    """Return a job's overrides, other than those of Hydra's own keys, with their interpolations as typed."""
    return cast(list[str], OmegaConf.to_container(config.hydra.overrides.task))


def leaves(node: dict[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each value of a plain config that is no mapping, with its dotted key."""
    for key, value in node.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


@dataclass(frozen=True)
class Composed:
    """The configs of one command line."""

    overrides: list[str]
    jobs: list[DictConfig]
    """If Optuna chooses the jobs as they run, these are only samples of its search space, to be checked."""
    is_sweep: bool


def expand(overrides: Sequence[str], multirun: bool) -> Composed:
    """Compose each job's config, from the overrides that Hydra's sweeper will give it."""
    swept = [str(item.input_line) for item in parse(overrides) if item.is_sweep_override()]
    opening = _samples(overrides)[0] if swept else list(overrides)
    first = compose(opening)
    if not first.hydra.runtime.choices.get("method"):
        raise UserError(
            "This config chooses no method. A primary config of your own must build on socialexp's, with "
            "`defaults: [config, _self_]` and another name. To resume a run, repeat its command."
        )
    tuning = tunes(first.hydra)
    if tuning and "score_on" not in map(key_of, overrides):
        return expand([*overrides, "score_on=validation"], multirun)
    is_sweep = multirun or tuning or first.hydra.mode == RunMode.MULTIRUN or submits(first.hydra)
    if swept and not is_sweep:
        raise UserError(f"{swept[0]} lists several values. Add -m to sweep over them, or quote the value.")
    jobs = (_samples if tuning else product)([*grid_of(first), *overrides]) if is_sweep else [opening]
    configs = [first] if jobs == [opening] else list(_compose_each(jobs, opening, first))
    # Hydra's sweeper reads one grid for the whole command.
    grid = grid_of(first, overrides)
    if any(grid_of(one, overrides) != grid for one in configs) or (
        grid and "experiment" in map(key_of, swept)
    ):
        raise UserError(
            "An experiment brings its own grid of jobs, which may differ by scale, and Hydra sweeps one grid "
            "at a time. Give a command one experiment and one scale, and join the results with task=report."
        )
    for node in {str(config.hydra.runtime.choices): config.hydra for config in configs}.values():
        _check_files(node)
    return Composed(list(overrides), configs, is_sweep)


def _compose_each(jobs: Sequence[list[str]], opening: list[str], first: DictConfig) -> Iterator[DictConfig]:
    """Yield each job's config. Composing is slow, so a job that differs only in its seed gets a copy."""

    def but_seed(job: Sequence[str]) -> tuple[str, ...]:
        return tuple("seed" if _SEED.fullmatch(item) else item for item in job)

    composed = {but_seed(opening): first}
    for job in jobs:
        if but_seed(job) not in composed:
            composed[but_seed(job)] = compose(job)
        config = pickle.loads(pickle.dumps(composed[but_seed(job)]))  # This is quicker than deepcopy.
        for seed in filter(_SEED.fullmatch, job):
            config.seed = int(seed.removeprefix("seed="))
            typed = typed_overrides(config)
            config.hydra.overrides.task = [seed if _SEED.fullmatch(item) else item for item in typed]
            config.hydra.job.override_dirname = _override_dirname(config)
        yield config


def _override_dirname(config: DictConfig) -> str:
    form = config.hydra.job.config.override_dirname
    named = sorted(item for item in typed_overrides(config) if key_of(item) not in form.exclude_keys)
    return form.item_sep.join(named).replace("=", form.kv_sep)


def _check_files(node: DictConfig) -> None:
    preset = node.runtime.choices.get("preset")
    # A run may have no preset, so Hydra passes over one that it does not find.
    if preset not in (None, sources.NO_PRESET) and not sources.has_preset(preset):
        raise UserError(f"There is no preset={preset}. Choose from: none, {', '.join(options('preset'))}.")
    if any(place.schema in ("file", "pkg") for place in node.runtime.config_sources):
        for file in sources.files_of(node):
            file.check()


def grid_of(config: DictConfig, overrides: Sequence[str] = ()) -> list[str]:
    """Return the sweeps that a config lists, other than those that these overrides replace."""
    listed = config.hydra.sweeper.get("params") or {}
    return [f"{key}={values}" for key, values in listed.items() if key not in map(key_of, overrides)]


def product(overrides: Sequence[str]) -> list[list[str]]:
    """Return each job's overrides, as Hydra's sweeper will."""
    return [list(job) for job in itertools.product(*_alternatives(overrides, values_of))]


def _samples(overrides: Sequence[str]) -> list[list[str]]:
    """Return the job that takes every first value, and each job that differs from it in one key."""
    alternatives = _alternatives(overrides, _sampled_values)
    first = [items[0] for items in alternatives]
    changes = ((index, item) for index, items in enumerate(alternatives) for item in items[1:])
    return [first, *([*first[:index], item, *first[index + 1 :]] for index, item in changes)]


def _alternatives(overrides: Sequence[str], values: Callable[[Override], list[str]]) -> list[list[str]]:
    by_key = {item.get_key_element(): values(item) for item in parse(overrides)}
    return [[f"{key}={value}" for value in its] for key, its in by_key.items()]


def _sampled_values(item: Override) -> list[str]:
    """Return every choice, but only the ends of an interval or a range."""
    if isinstance(sweep := item.value(), IntervalSweep):
        return [str(sweep.start), str(sweep.end)]
    values = values_of(item)
    return [values[0], values[-1]] if item.is_range_sweep() and len(values) > 2 else values


def values_of(item: Override) -> list[str]:
    if not item.is_sweep_override():
        return [item.get_value_element_as_str()]
    if item.is_hydra_override():
        raise UserError(f"Hydra cannot sweep over its own key {item.key_or_group}. Give it one value.")
    if not item.is_discrete_sweep():
        raise UserError(
            f"{item.input_line} lists no values. Use a,b,c or range(start,stop,step), or tune with "
            "hydra/sweeper=optuna."
        )
    if not (values := list(item.sweep_string_iterator())):
        raise UserError(f"{item.input_line} matches no value, so there is no job to run.")
    return values


def submits(node: Any) -> bool:
    """Return whether this `hydra` node submits the jobs to SLURM instead of running them here."""
    return node.launcher._target_.endswith("SlurmLauncher")


def tunes(node: Any) -> bool:
    """Return whether this `hydra` node lets Optuna choose the jobs."""
    return node.sweeper._target_.endswith("OptunaSweeper")


def with_site_package(overrides: Sequence[str]) -> list[str]:
    """Spell out `hydra/launcher/site=NAME`. Hydra knows that group only with the package that it fills."""
    return [re.sub(r"^hydra/launcher/site=", "hydra/launcher/site@hydra.launcher=", o) for o in overrides]


def parse(overrides: Sequence[str]) -> list[Override]:
    loader = sources.loader() if sources.searching.get() else None  # Only `glob` needs it.
    try:
        return OverridesParser.create(loader).parse_overrides(list(overrides))
    except OverrideParseException as error:
        key, _, value = error.override.partition("=")
        raise UserError(
            f"Cannot read the override {error.override}. Write key=value, and put a value with special "
            f"characters in two pairs of quotes: \"{key}='{value or '...'}'\"."
        ) from None


def _advice(error: Exception, overrides: Sequence[str]) -> str:
    if isinstance(error, MissingConfigException) and error.missing_cfg_file:
        if error.missing_cfg_file == primary():
            return f"There is no config {primary()}.yaml. Name its folder with --config-dir."
        if error.missing_cfg_file == "hydra/sweeper/optuna":
            return "Tuning needs Hydra's Optuna sweeper: pip install 'hydra-optuna-sweeper>=1.3,<1.4'."
        group, _, option = error.missing_cfg_file.partition("/")
        if known := options(group):
            return f"There is no {group}={option}. Choose from: {', '.join(known)}."
    if str(error).startswith("Config group override must be"):
        for item in parse(overrides):
            group = item.key_or_group
            if not (item.is_delete() or isinstance(item.value(), str | list | dict)) and options(group):
                none = f" For none, write '{group}=[]'." if group in _TAKE_LISTS else ""
                return f"There is no {item.input_line}. Choose from: {', '.join(options(group))}.{none}"
    if match := re.match(r"Could not override '([^']+)'", str(error)):
        key = match[1]
        others = [item for item in overrides if key_of(item) != key]
        if len(others) < len(overrides) and not options(key):
            config: Any = OmegaConf.to_container(compose(others))
            known = [*sources.GROUPS, *config, *(name for name, _ in leaves(config))]
            close = difflib.get_close_matches(key, known, n=1, cutoff=0.75)
            hint = f" Did you mean {close[0]}?" if close else ""
            if "." in key:
                hint += f" A class's field that no YAML file lists is set with +{key}=VALUE."
            return f"There is no key {key} in this run's config.{hint} Add --cfg job to list the keys."
    return str(error).partition("\n\nConfig search path")[0].strip()


_OF_AN_APPLICATION = (GlobalHydra, HydraConfig, JobRuntime, VersionBase)
"""Hydra's singletons that describe one application. The others hold plugins and registered configs."""

_one_at_a_time = threading.RLock()


@contextmanager
def isolated() -> Iterator[None]:
    """Set aside the caller's own Hydra application, and restore it and the environment afterwards.

    Both belong to the whole process, so a command on another thread waits for this one.
    """
    with _one_at_a_time:
        environment = dict(os.environ)
        theirs = {kind: Singleton._instances.pop(kind, None) for kind in _OF_AN_APPLICATION}
        try:
            yield
        finally:
            for kind, instance in theirs.items():
                Singleton._instances.pop(kind, None)
                if instance is not None:
                    Singleton._instances[kind] = instance
            for name in os.environ.keys() - environment.keys():
                del os.environ[name]
            os.environ.update(environment.items() - os.environ.items())
