"""Where config files are found: ours and the user's, the options of a group, and a run's preset."""

import functools
import pickle
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib import resources
from pathlib import Path
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.object_type import ObjectType
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult, ConfigSource
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from socialexp.errors import UserError, warn
from socialexp.io.files import read_text
from socialexp.io.unquoted import cuts

OURS = "config"
NO_PRESET = "none"
GROUPS = (
    *("method", "model", "benchmark", "data", "policy", "credit", "router", "analyses", "advantage", "loss"),
    *("partner", "judge", "train_partner", "train_judge", "teacher", "api"),
    *("scale", "cost", "trainer", "engine", "task", "experiment", "variant", "measures"),
)
"""The groups that `--help` lists."""


@dataclass
class Search:
    """Where the current command looks for its config files."""

    primary: str = OURS
    before: str | None = None
    """The user's folder that is searched before ours."""
    after: str | None = None
    overrides: list[str] = field(default_factory=list)
    """The override of `hydra.searchpath`, if there is one."""
    listed: dict[tuple[Any, ...], list[str]] = field(default_factory=dict)
    """The groups' options so far. Hydra copies its whole repository to list them."""


searching: ContextVar[Search | None] = ContextVar("searching", default=None)


def primary() -> str:
    """Return the name of the config that composing starts from: ours, or the one of `--config-name`."""
    return (searching.get() or Search()).primary


def loader() -> ConfigLoader:
    return GlobalHydra.instance().config_loader()


class Packaged(ConfigSource):
    """A package's config files. Hydra's own source would parse each again for every job."""

    @staticmethod
    def scheme() -> str:
        return "packaged"

    def available(self) -> bool:
        return True

    def is_group(self, config_path: str) -> bool:
        return (_folder_of(self.path) / config_path).is_dir()

    def is_config(self, config_path: str) -> bool:
        return self._file(config_path).is_file()

    def load_config(self, config_path: str) -> ConfigResult:
        text = self._file(config_path).read_text("utf-8")
        return ConfigResult(
            self.provider, self.full_path(), pickle.loads(_parsed(text)), self._get_header_dict(text)
        )

    def list(self, config_path: str, results_filter: ObjectType | None) -> list[str]:
        """Leave out the shared parts, named `_...`, so that `glob(*)` sweeps only real options."""
        names: list[str] = []
        for path in (_folder_of(self.path) / config_path).glob("[!_]*"):
            self._list_add_result(names, str(Path(config_path, path.name)), path.name, results_filter)
        return sorted(names)

    def _file(self, config_path: str) -> Path:
        return _folder_of(self.path) / self._normalize_file_name(config_path)


@functools.cache
def _folder_of(package: str) -> Path:
    return Path(str(resources.files(package)))


@functools.cache
def _parsed(text: str) -> bytes:
    """Return a pickle, since composing alters what it loads."""
    return pickle.dumps(OmegaConf.create(text))


class OurSearchPath(SearchPathPlugin):
    """Adds our files and the user's. It leaves alone any other Hydra application in the process."""

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if search := searching.get():
            for place in search_path.get_path():
                if place.path in ("pkg://hydra.conf", "pkg://socialexp.conf"):
                    place.path = place.path.replace("pkg", Packaged.scheme())
            if search.before:
                search_path.prepend("config-path", search.before, SearchPathQuery(provider="main"))
            if search.after:
                search_path.append("command-line", search.after)


Plugins.instance().register(Packaged)
Plugins.instance().register(OurSearchPath)


def options(group: str) -> list[str]:
    """Return a group's options, including the user's own and those in its subfolders."""
    names = [*_listed(group, ObjectType.CONFIG)]
    for folder in _listed(group, ObjectType.GROUP):
        names += [f"{folder}/{name}" for name in options(f"{group}/{folder}")]
    return sorted(names)


def _listed(group: str, kind: ObjectType) -> list[str]:
    search = searching.get() or Search()
    if (key := (group, kind, *search.overrides)) not in search.listed:
        own = None if search.primary == OURS else search.primary  # It may set hydra.searchpath too.
        names = loader().get_group_options(group, kind, own, search.overrides)
        search.listed[key] = [name for name in names if not name.startswith("_")]
    return search.listed[key]


def first_preset(*folders: str | None, _root_: DictConfig) -> str:
    """Return the method's preset from the first of these folders that has one.

    A method without any takes that of the method that it builds on. `_root_` holds the groups' choices.
    """
    held = {folder: _listed(f"preset/{folder}", ObjectType.CONFIG) for folder in folders if folder}
    methods = _root_.get("method"), _root_.get("preset_method")
    found = (f"{folder}/{method}" for method in methods for folder in held if method in held[folder])
    return next(found, NO_PRESET)


def has_preset(name: str) -> bool:
    folder, _, option = f"preset/{name}".rpartition("/")
    return option in _listed(folder, ObjectType.CONFIG)


@dataclass(frozen=True)
class ConfigFile:
    """A file that is merged into a job's config."""

    name: str
    """Its path within a config folder, without `.yaml`."""
    package: str
    """The key under which it is merged."""
    sources: list[ConfigSource]
    """All that have a file of this name. The first is read."""

    @property
    def path(self) -> Path:
        return self._path_in(self.sources[0])

    def _path_in(self, source: ConfigSource) -> Path:
        folder = _folder_of(source.path) if source.scheme() in ("pkg", "packaged") else Path(source.path)
        return folder / f"{self.name}.yaml"

    def sets(self, key: str) -> bool:
        """Return whether it gives this dotted key a value."""
        node: Any = OmegaConf.to_container(self.sources[0].load_config(self.name).config)
        for name in reversed(self.package.split(".")) if self.package else ():
            node = {name: node}
        for name in key.split("."):
            if not isinstance(node, dict) or name not in node:
                return False
            node = node[name]
        return True

    def check(self) -> None:
        """Refuse a file of the user's that ours would hide. Warn of a value that YAML has cut short."""
        for hidden in map(self._path_in, self.sources[1:]) if self.sources[0].provider == "main" else ():
            if hidden.is_file() and hidden.read_bytes() != self.path.read_bytes():
                raise UserError(
                    f"{hidden} would not be read, since socialexp has a file of that name. Rename yours."
                )
        if self.sources[0].scheme() == "file":
            for cut in cuts(read_text(self.path)):
                if cut.likely:
                    warn(cut.message(self.path))


def files_of(hydra: DictConfig) -> Iterator[ConfigFile]:
    """Yield the files of the job that has this `hydra` node, in the order in which they are merged."""
    given: Any = OmegaConf.to_container(hydra.overrides)
    merged = loader().compute_defaults_list(primary(), [*given["hydra"], *given["task"]], RunMode.RUN)
    sources = _sources(hydra.runtime.config_sources)
    for entry in merged.defaults:
        name = entry.config_path.removesuffix(".yaml")
        if holders := [source for source in sources if source.is_config(name)]:
            yield ConfigFile(name, entry.package, holders)


def _sources(places: Sequence[Any]) -> list[ConfigSource]:
    kinds: Any = Plugins.instance().discover(ConfigSource)
    by_scheme = {kind.scheme(): kind for kind in (*kinds, Packaged)}
    files = (place for place in places if place.schema != "structured")
    return [by_scheme[place.schema](place.provider, f"{place.schema}://{place.path}") for place in files]


def file_that_sets(key: str, hydra: DictConfig) -> Path | None:
    """Return the last file to set this key of a job's config, or None if no file does."""
    return next((file.path for file in reversed(list(files_of(hydra))) if file.sets(key)), None)
