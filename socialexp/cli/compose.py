"""Composing configs from overrides, with Hydra's errors turned into short advice."""

import difflib
import pickle
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any, ClassVar, cast

import hydra
import yaml
from hydra._internal.config_repository import ConfigRepository
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.object_type import ObjectType
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from socialexp.cli import groups
from socialexp.cli.slurm_request import Request, register_resolvers
from socialexp.errors import UserError, warn
from socialexp.io.files import read_text
from socialexp.io.unquoted import cuts
from socialexp.stored.configs import present_config, present_override
from socialexp.tasks.names import folder_name, key_of

OmegaConf.register_new_resolver("folder_name", folder_name, replace=True)
register_resolvers()

OURS = "config"
_primary = ContextVar("primary", default=OURS)


def primary() -> str:
    """Return the name of the config that composing starts from: ours, or the one of `--config-name`."""
    return _primary.get()


class Repository(ConfigRepository):
    """Hydra's repository with a cache of the packaged files, which Hydra would parse again for every job."""

    parsed: ClassVar[dict[tuple[str, str, bytes], bytes]] = {}
    """Pickles, since composing alters what it loads. They are found by the file's text, so edits count."""

    def load_config(self, config_path: str) -> ConfigResult | None:
        source = self._find_object_source(config_path, ObjectType.CONFIG)
        name = f"{config_path.removesuffix('.yaml')}.yaml"
        if source is None or source.scheme() != "pkg" or source.provider not in ("main", "hydra"):
            loaded = _under_present_names(super().load_config(config_path), config_path)
            if source and source.scheme() == "file":
                _warn_of_cuts(Path(source.path, name))
            return loaded
        text = (resources.files(source.path) / name).read_bytes()
        for later in self.sources[self.sources.index(source) :]:
            if (
                later.scheme() == "file"
                and (own := Path(later.path, name)).is_file()
                and own.read_bytes() != text
            ):
                warn(f"{own} is not read, since socialexp has a file of that name. Give yours another.")
        if (key := (source.path, config_path, text)) not in self.parsed:
            self.parsed[key] = pickle.dumps(super().load_config(config_path))
        return pickle.loads(self.parsed[key])

    def get_group_options(
        self, group_name: str, results_filter: ObjectType | None = ObjectType.CONFIG
    ) -> list[str]:
        """Leave out the shared parts, named `_...`, so that `glob(*)` sweeps only real options."""
        return [name for name in super().get_group_options(group_name, results_filter) if name[0] != "_"]


def _warn_of_cuts(file: Path) -> None:
    for cut in cuts(read_text(file)):
        if cut.likely:
            warn(cut.message(file))


def _under_present_names(loaded: ConfigResult | None, config_path: str) -> ConfigResult | None:
    """Rename the former keys in a user's file, so that it overrides ours and is overridden as before."""
    if loaded is not None and loaded.provider != "schema":
        package = loaded.header.get("package") or config_path.rpartition("/")[0].replace("/", ".")
        given = OmegaConf.to_container(loaded.config)
        if (present := present_config(given, package.removeprefix("_global_").lstrip("."))) != given:
            loaded.config = OmegaConf.create(present)
    return loaded


@contextmanager
def search_path(
    config_dir: str | None = None, config_path: str | None = None, config_name: str | None = None
) -> Iterator[None]:
    """Initialise Hydra with our configs and the user's. The arguments are Hydra's flags of these names.

    `config_path` is searched before our configs, and `config_dir` after them.
    """
    for flag, given in (("--config-dir", config_dir), ("--config-path", config_path)):
        if given and not given.startswith("pkg://") and not Path(given).is_dir():
            raise UserError(f"{flag} {given} is not a folder.")
    name = (config_name or OURS).removesuffix(".yaml")
    if config_path and Path(config_path).is_dir() and not Path(config_path, f"{name}.yaml").is_file():
        raise UserError(
            f"--config-path {config_path} has no {name}.yaml. Name its primary config with --config-name, "
            "or bring only options with --config-dir."
        )
    with hydra.initialize_config_module("socialexp.conf", version_base="1.3", job_name="socialexp"):
        loader = GlobalHydra.instance().config_loader()
        if config_dir:
            folder, last = f"file://{Path(config_dir).resolve()}", SearchPathQuery(provider="schema")
            loader.get_search_path().prepend("command-line", folder, anchor=last)
        if config_path:
            folder = config_path if "://" in config_path else f"file://{Path(config_path).resolve()}"
            loader.get_search_path().prepend("config-path", folder, anchor=SearchPathQuery(provider="main"))
        loader.repository = Repository(loader.get_search_path())  # type: ignore[attr-defined]
        token = _primary.set(name)
        try:
            yield
        finally:
            _primary.reset(token)


def compose(overrides: Sequence[str]) -> DictConfig:
    """Return one job's config, including its `hydra` node."""
    try:
        return hydra.compose(primary(), list(overrides), return_hydra_config=True)
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        if (present := [present_override(item) for item in overrides]) == list(overrides):
            raise UserError(_advice(error, overrides)) from None
    except KeyError as error:
        raise UserError(f"hydra.job.env_copy names {error}, which is not in the environment.") from None
    # Folders are named after the overrides, so the config keeps them as they were typed.
    config, typed = compose(present), dict(zip(present, overrides, strict=True))
    given: Any = OmegaConf.to_container(config.hydra.overrides.task)
    config.hydra.overrides.task = [typed.get(item, item) for item in given]
    return config


def typed_overrides(config: DictConfig) -> list[str]:
    """Return a job's overrides, other than those of Hydra's own keys, with their interpolations as typed."""
    return cast(list[str], OmegaConf.to_container(config.hydra.overrides.task))


@dataclass(frozen=True)
class Composed:
    """The configs of one command line."""

    jobs: list[DictConfig]
    is_sweep: bool
    whole: DictConfig | None
    """The config of the line as typed, or None if it lists several values. Hydra sets up a sweep from it."""


def expand(overrides: Sequence[str], multirun: bool) -> Composed:
    """Compose each job's config, from the overrides that Hydra's sweeper will give it."""
    swept = [item.input_line for item in _parse(overrides) if item.is_sweep_override()]
    opening = _product(overrides)[0] if swept else list(overrides)
    first = compose(opening)
    if not first.hydra.runtime.choices.get("method"):
        raise UserError(
            "This config chooses no method. A primary config of your own must build on socialexp's, with "
            "`defaults: [config, _self_]` and another name. To resume a run, repeat its command."
        )
    if not (multirun or first.hydra.mode == RunMode.MULTIRUN or submits(first.hydra)):
        if swept:
            raise UserError(
                f"{swept[0]} lists several values. Add -m to sweep over them, or quote the value."
            )
        return Composed([first], is_sweep=False, whole=first)
    grid = _grid(first, overrides)
    configs = [first if job == opening else compose(job) for job in _product([*_grid(first), *overrides])]
    # Hydra reads one grid for the whole command, from a config in which swept groups keep their default.
    if any(_grid(one, overrides) != grid for one in configs) or (grid and "experiment" in map(key_of, swept)):
        raise UserError(
            "An experiment brings its own grid of jobs, which may differ by scale, and Hydra sweeps one grid "
            "at a time. Give a command one experiment and one scale, and join the results with task=report."
        )
    return Composed(configs, is_sweep=True, whole=None if swept else first)


def _grid(config: DictConfig, overrides: Sequence[str] = ()) -> list[str]:
    """Return the sweeps that a config lists, other than those that these overrides replace."""
    listed = config.hydra.sweeper.get("params") or {}
    return [f"{key}={values}" for key, values in listed.items() if key not in map(key_of, overrides)]


def _product(overrides: Sequence[str]) -> list[list[str]]:
    """Return each job's overrides, as Hydra's sweeper will."""
    from hydra._internal.core_plugins.basic_sweeper import BasicSweeper

    parsed = _parse(overrides)
    for item in filter(lambda item: item.is_sweep_override(), parsed):
        if item.is_hydra_override():
            raise UserError(f"Hydra cannot sweep over its own key {item.key_or_group}. Give it one value.")
        if not item.is_discrete_sweep():
            raise UserError(f"{item.input_line} lists no values. Use a,b,c or range(start,stop,step).")
        if next(iter(item.sweep_string_iterator()), None) is None:
            raise UserError(f"{item.input_line} matches no value, so there is no job to run.")
    return BasicSweeper.split_arguments(parsed, None)[0]


def submits(node: Any) -> bool:
    """Return whether this `hydra` node submits the jobs to SLURM instead of running them here."""
    return node.launcher._target_.endswith("SlurmLauncher")


def with_site_package(overrides: Sequence[str]) -> list[str]:
    """Spell out `hydra/launcher/site=NAME`. Hydra knows that group only with the package that it fills."""
    return [re.sub(r"^hydra/launcher/site=", "hydra/launcher/site@hydra.launcher=", o) for o in overrides]


def slurm_request(overrides: Sequence[str], composed: Composed) -> Request:
    """Return what SLURM is asked for. Hydra reads it from a config in which swept keys keep their default."""
    fixed = [item.input_line for item in _parse(overrides) if not item.is_sweep_override()]
    whole = compose(fixed) if composed.whole is None else composed.whole
    try:
        return Request.of(whole.hydra.launcher)
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key}: {str(error).splitlines()[0]}") from None


def _parse(overrides: Sequence[str]) -> list[Any]:
    try:
        return OverridesParser.create(GlobalHydra.instance().config_loader()).parse_overrides(list(overrides))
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
        group, _, option = error.missing_cfg_file.partition("/")
        if known := groups.options(group):
            return f"There is no {group}={option}. Choose from: {', '.join(known)}."
    if match := re.match(r"Could not override '([^']+)'", str(error)):
        key = match[1]
        others = [item for item in overrides if key_of(item) != key]
        if len(others) < len(overrides) and not groups.options(key):
            known = [*groups.LISTED, *_keys(OmegaConf.to_container(compose(others)))]
            close = difflib.get_close_matches(key, known, n=1, cutoff=0.75)
            hint = f" Did you mean {close[0]}?" if close else ""
            return f"There is no key {key} in this run's config.{hint} Add --cfg job to list the keys."
    return str(error).partition("\n\nConfig search path")[0].strip()


def _keys(node: Any, prefix: str = "") -> Iterator[str]:
    if isinstance(node, dict):
        for key, value in node.items():
            yield f"{prefix}{key}"
            yield from _keys(value, f"{prefix}{key}.")
