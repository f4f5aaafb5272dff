"""The code behind a component: the file that defines its class, and every file that this one imports.

A user's file always enters a key. One of ours does so only if it differs from the release, whose digests
are in stored/code.json. So an edit redoes the stages that import the file, and an upgrade redoes none.
"""

import functools
import hashlib
import importlib.metadata
import importlib.util
import json
import re
import sys
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from socialexp.errors import UserError
from socialexp.pipeline import reads
from socialexp.pipeline.compiled import compiled
from socialexp.pipeline.component import parts
from socialexp.pipeline.syntax import PACKAGE, Outline, Source, is_ours

ROOT = Path(__file__).parents[1]
RELEASE = ROOT / "stored/code.json"

_IMPORTS_BY_NAME = re.compile(r"importlib\b(?!\.metadata|\.resources)|pkgutil\b|runpy\b")


@dataclass
class Reach:
    """All the code that some classes can run."""

    ours: set[str] = field(default_factory=set)
    """Our modules. They are looked for only if one of ours was edited."""
    theirs: set[str] = field(default_factory=set)
    """The user's modules."""
    typed: set[type] = field(default_factory=set)
    """The classes that no importable file defines: those of a notebook or a script, or made by a function."""
    libraries: dict[str, str] = field(default_factory=dict)
    """The version of each installed distribution that the user's code imports."""
    imports_by_name: bool = False
    """Whether the user's code may import modules that its source does not name."""

    def edits(self) -> dict[str, str]:
        """Return the digests of our modules that differ from the release."""
        return {name: source(name).digest() for name in self.ours & edited_modules()}

    def digests(self) -> dict[str, str]:
        found = self.edits() | self.libraries | {name: source(name).digest() for name in self.theirs}
        return found | {cls.__qualname__: _compiled(cls).digest[:12] for cls in self.typed}

    def new_defaults(self) -> dict[str, str]:
        """Return the defaults of the fields that were added to our modules since the release."""
        touched = self.ours & _touched()
        fields = {name: _release()[name][2:] if name in _release() else () for name in touched}
        return {k: v for name in touched for k, v in source(name).defaults.items() if k not in fields[name]}


def digest_of(*components: Any) -> dict[str, str]:
    """Return the digests of the user's code, and of ours if edited, that these components can run."""
    found = list(components)
    for each in found:
        found += parts(each)
    return digests({type(each) for each in found})


def digests(classes: Collection[type]) -> dict[str, str]:
    if not _touched() and all(is_ours(cls.__module__) for cls in classes):
        return {}
    return _digests(frozenset(classes))


@functools.cache
def _digests(classes: frozenset[type]) -> dict[str, str]:
    return reach(classes).digests()


def reach(classes: Collection[type]) -> Reach:
    found = Reach()
    bases = {base for cls in classes for base in cls.__mro__ if hasattr(base, "__dataclass_fields__")}
    found.typed = {cls for cls in bases if "<locals>" in cls.__qualname__ or not path_of(cls.__module__)}
    homes = {cls.__module__ for cls in bases - found.typed}
    installed = {name for home in homes if not is_ours(home) for name in _distributions(home)}
    pending = [*homes, *(name for cls in found.typed for name in _compiled(cls).uses)]
    seen = set()
    while pending:
        if (name := pending.pop()) in seen:
            continue
        seen.add(name)
        if is_ours(name):
            for module in _our_modules(name) if _touched() else ():
                found.ours.add(module)
                pending += filter(is_ours, _imports(module))
        elif (top := name.partition(".")[0]) in sys.stdlib_module_names:
            found.imports_by_name |= bool(_IMPORTS_BY_NAME.match(name))
        elif (owners := _distributions(top)) and installed.isdisjoint(owners):
            found.libraries |= {f"{owner} (version)": importlib.metadata.version(owner) for owner in owners}
        else:
            for module in filter(path_of, _with_packages(name)):
                found.theirs.add(module)
                pending += source(module).imports
    return found


def look_again() -> None:
    """Forget what a notebook may have changed since its last command.

    It is done between commands only, so that a class which changes a variable keeps its key through a job.
    """
    for cached in (_compiled, _distributions, _digests, _touched):
        cached.cache_clear()


def edited_since(keyed: Mapping[str, str], classes: Collection[type]) -> list[str]:
    """Return the code that no longer has these digests: the modules edited before their import."""
    _touched.cache_clear()
    return sorted({name for name, _ in keyed.items() ^ reach(classes).digests().items()})


_compiled = functools.cache(compiled)


def _with_packages(name: str) -> Iterator[str]:
    while name:
        yield name
        name = name.rpartition(".")[0]


@functools.cache
def _our_modules(name: str) -> list[str]:
    """Return the keyed modules behind an imported name, which may be one of the package's exports."""
    export = name.removeprefix(f"{PACKAGE}.")
    homes: Mapping[str, str] = sys.modules[PACKAGE]._homes()
    names = homes.values() if export == "*" else [homes.get(export, name)]
    return [module for each in names for module in _with_packages(each) if module in _keyed_modules()]


@functools.cache
def _keyed_modules() -> dict[str, Path]:
    files = (path for package in reads.SCIENCE for path in (ROOT / package).rglob("*.py"))
    named = {".".join((PACKAGE, *path.relative_to(ROOT).with_suffix("").parts)): path for path in files}
    return {name.removesuffix(".__init__"): path for name, path in named.items() if reads.is_keyed(name)}


@functools.cache
def _release() -> dict[str, list[str]]:
    """Return each released module's digest of its bytes, digest of its code, and fields with a default."""
    return {name: line.split() for name, line in json.loads(RELEASE.read_bytes())["modules"].items()}


def release_line(name: str) -> str:
    """Return a module's entry in stored/code.json, as it would be if it were released now."""
    return " ".join([_checksum(text(name)), source(name).digest(), *sorted(source(name).defaults)])


@functools.cache
def _touched() -> frozenset[str]:
    """Return our modules whose bytes differ from the release. If none does, nothing of ours is parsed."""
    released = {name: line[0] for name, line in _release().items()}
    return frozenset(name for name in _keyed_modules() if _checksum(text(name)) != released.get(name))


def edited_modules() -> frozenset[str]:
    """Return our modules whose code differs from the release, by more than a new field with a default."""
    return frozenset(name for name in _touched() if not _is_as_released(name))


def _is_as_released(name: str) -> bool:
    if name not in _release():
        return False
    _, digest, *fields = _release()[name]
    return source(name).digest(fields) == digest


def _checksum(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:12]


def _imports(ours: str) -> set[str]:
    """Return what one of our modules imports. As released, it does so only by import statements."""
    return source(ours, outline=ours not in _touched()).imports


def source(name: str, outline: bool = False) -> Source:
    is_package = getattr(path_of(name), "stem", None) == "__init__"
    return _parsed(text(name), name if is_package else name.rpartition(".")[0], outline)


@functools.cache
def _parsed(text: bytes, package: str, outline: bool) -> Source:
    return (Outline if outline else Source)(text, package)


def text(name: str) -> bytes:
    """Return the source that this process runs for a module: as it was imported, or else as it is now."""
    path = str(path_of(name))
    if name in sys.modules:
        return _read(path, reads.imported.setdefault(path, reads.stamp(path)))
    return _read(path, reads.stamp(path))


@functools.cache
def _read(path: str, stamp: reads.Stamp) -> bytes:
    if reads.stamp(path) != stamp:
        raise UserError(f"{path} was edited after Python imported it. Reload it, or start Python again.")
    return Path(path).read_bytes()


def path_of(name: str) -> Path | None:
    """Return a module's source file. The running program has none, since it does more than define classes."""
    if name in _keyed_modules():
        return _keyed_modules()[name]
    file = _places(name)[0] if name != "__main__" else None
    return Path(file) if file and file.endswith(".py") else None


def _places(name: str) -> tuple[str | None, list[str]]:
    """Return a module's file and a package's folders, without importing it, which may take seconds."""
    if (loaded := sys.modules.get(name)) and loaded.__name__ == name:
        return vars(loaded).get("__file__"), list(vars(loaded).get("__path__", ()))
    if parent := name.rpartition(".")[0]:
        folders = _places(parent)[1]
        spec = PathFinder.find_spec(name.rpartition(".")[2], folders) if folders else None
    else:
        spec = importlib.util.find_spec(name) if name.isidentifier() and not loaded else None
    return (spec.origin, list(spec.submodule_search_locations or ())) if spec else (None, [])


@functools.cache
def _distributions(name: str) -> list[str]:
    """Return the installed distributions that hold a module. An editable install is the user's own code."""
    top = name.partition(".")[0]
    file, folders = _places(top)
    site = Path(folders[0] if folders else file or "").parent
    if not (file or folders) or not any(site.glob("*.dist-info")):
        return []
    if any(site.glob(f"{top}-*.dist-info")):  # The usual case, which spares reading every distribution.
        return [top]
    return importlib.metadata.packages_distributions().get(top, [])
