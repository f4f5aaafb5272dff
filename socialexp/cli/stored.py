"""Building parts of a run again from its config, which someone else may have written."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from socialexp.cli.build import build, build_settings, resolved_config
from socialexp.cli.compose import compose, isolated, parse, search_path
from socialexp.errors import UserError
from socialexp.models.api.endpoint import Endpoint
from socialexp.stored.configs import read_run_config
from socialexp.tasks.job import Settings
from socialexp.tasks.players import refuse_unknown_code

GROUPS = ("engine", "policy", "train_judge")
"""The groups in which another option may be chosen for a stored run."""
NODES = (*GROUPS, "model", "method", "data")
SETTINGS = ("cache_dir", "budget", "total_budget", "max_failure_rate")


@dataclass(frozen=True)
class RunConfig:
    """A run's resolved config."""

    values: dict[str, Any]
    file: Path | None = None
    """The config.yaml that it was read from. If None, the user composed it here, and all of it is trusted."""
    given: frozenset[str] = frozenset()
    """The keys that the user has overridden since."""

    @property
    def settings(self) -> Settings:
        return build_settings(self.values)

    def build(self, key: str, **changes: Any) -> Any:
        """Build a top-level node. A stored one may name only components, of ours or of an imported module."""
        node = self.values[key] | changes
        if self.file:
            refuse_unknown_code(node, self.file)
        chosen = {} if self.file else self.values  # A stored `api` must not choose where a key is sent.
        return build(chosen | {"engine": self.values.get("engine"), key: node}, key)

    def confirm(self, model: Endpoint) -> None:
        """Raise `UserError` if a stored config, and not the user, chose where an API key is sent."""
        if not self.file or model.role in self.given:
            return
        usual = {"base_url": (None,), "api_key_env": (None, Endpoint.api_key_env)}
        chosen = {f"{model.role}.{k}": v for k in usual if (v := getattr(model, k)) not in usual[k]}
        if open_ := [f'"{key}={value}"' for key, value in chosen.items() if key not in self.given]:
            raise UserError(
                f"{self.file} chooses which key {model.role} sends, or to which server. If you trust it, "
                f"repeat {' and '.join(open_)} among the overrides of socialexp.load."
            )


def read_config(run_dir: Path, overrides: Sequence[str] = ()) -> RunConfig:
    """Return a stored run's config with the user's overrides, and with this machine's cache and engine."""
    file = run_dir / "config.yaml"
    stored = read_run_config(file)
    if not all(key in stored for key in ("model", "policy", "method")):
        raise UserError(f"{file} is not a run's config. Copy the whole run folder, or run its command again.")
    values = stored | {"cache_dir": _usual_cache_dir(), "engine": None}

    parsed = _parse(overrides)
    fresh = _chosen([key for key in parsed if key in GROUPS], overrides)
    for group in fresh.keys() - {"engine"}:
        values = _replaced(values, values.get(group), fresh[group]) | {group: fresh[group]}
    # A stored engine names a program to start. Local models are known by their `kv_cache_gib`.
    engine = {"engine": fresh.get("engine")}
    values = _mapped(values, lambda node: node | engine if node.keys() & {"engine", "kv_cache_gib"} else node)
    for key, value in parsed.items():
        if key.partition(".")[0] not in fresh:
            values = _with_value(values, key, value, file)

    config = RunConfig(values, file, frozenset(parsed))
    for root in {key.partition(".")[0] for key in parsed if values[key.partition(".")[0]] is not None}:
        _ = config.build(root) if root in NODES else config.settings  # A wrong key or value is refused now.
    return config


def _usual_cache_dir() -> str:
    return OmegaConf.create((resources.files("socialexp.conf") / "config.yaml").read_text("utf-8")).cache_dir


def _parse(overrides: Sequence[str]) -> dict[str, Any]:
    parsed = parse(overrides)
    for item in parsed:
        key = item.key_or_group
        known = key in (*GROUPS, *SETTINGS) or ("." in key and key.partition(".")[0] in NODES)
        if not known or item.is_sweep_override() or item.is_delete():
            raise UserError(
                f"{item.input_line} does not apply to a stored run. socialexp.load takes one value for a key "
                f"under {', '.join(NODES)}, or for {', '.join((*GROUPS, *SETTINGS))}."
            )
    return {item.key_or_group: item.value() for item in parsed}


def _chosen(groups: Sequence[str], overrides: Sequence[str]) -> dict[str, Any]:
    """Compose the nodes of the groups in which the user chose an option."""
    if not groups:
        return {}
    theirs = [item for item in overrides if re.split(r"[.=]", item.lstrip("+"))[0] in groups]
    with isolated(), search_path():
        config = resolved_config(compose(["method=none", *theirs]), theirs)
    return {group: config[group] for group in groups}


def _with_value(values: dict[str, Any], key: str, value: Any, file: Path) -> dict[str, Any]:
    """Set a dotted key, also in the copies that interpolation made of the component that holds it."""
    *path, name = key.split(".")
    nodes = [values]
    for step in path:
        if not isinstance(node := nodes[-1].get(step), dict):
            raise UserError(f"There is no key {key} in {file}.")
        nodes.append(node)
    changed = nodes[-1] | {name: value}
    while path and "_target_" not in nodes[-1]:
        nodes.pop()
        changed = nodes[-1] | {path.pop(): changed}
    return _replaced(values, nodes[-1], changed)


def _replaced(values: dict[str, Any], old: Any, new: Any) -> dict[str, Any]:
    return _mapped(values, lambda node: new if node == old else node)


def _mapped(node: Any, change: Callable[[dict[str, Any]], Any]) -> Any:
    """Return a config with `change` applied to each of its mappings, the innermost first."""
    if not isinstance(node, dict):
        return node
    return change({name: _mapped(value, change) for name, value in node.items()})
