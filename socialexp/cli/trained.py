"""The defaults that a trained run brings along when `model.name` names its folder."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from socialexp.cli.compose import compose, leaves
from socialexp.errors import UserError
from socialexp.io.files import load_json
from socialexp.stored.configs import read_run_config
from socialexp.tasks.names import key_of

Choices = dict[str, Any]

MODEL_KEYS = ("dtype", "thinking", "context", "kv_cache_gib")
"""The settings with which a chat and an export load the model as its run did."""


def as_trained(run: Path, overrides: list[str], choices: Choices) -> tuple[Choices, DictConfig] | None:
    """Return the groups' options and the config with the run's own settings, or None if it brings none.

    Under `method=none` it brings its policy, to an export also its model's settings, and to a chat also its
    benchmark, if that is one of dialogues. Whatever the overrides set wins.
    """
    given, task = set(map(key_of, overrides)), choices["task"]
    whole = task in ("chat", "export")
    groups = ["policy"] if (whole or choices["method"] == "none") and "policy" not in given else []
    if not ((groups or whole) and (run / "job.json").is_file() and (run / "config.yaml").is_file()):
        return None
    labels, stored = load_json(run / "job.json")["labels"], read_run_config(run / "config.yaml")
    if "policy" not in stored:  # It has the scores of an export, and no model.
        return None
    if task == "chat" and "benchmark" not in given and "max_turns" in stored["benchmark"]:
        groups.append("benchmark")
    chosen = {group: _option(run, labels, group) for group in groups}
    config = compose([*overrides, *(f"{group}={option}" for group, option in chosen.items())])
    if "benchmark" in chosen and OmegaConf.is_missing(config.benchmark, "source"):
        raise UserError(
            f"{run} played a game of your own. Repeat the --config-dir and the experiment= or variant= that "
            "it was trained with, or choose another benchmark."
        )

    nodes = {group: stored[group] for group in groups}
    if "benchmark" in nodes:  # A stored judge would choose where a key is sent.
        nodes["benchmark"] = {k: v for k, v in nodes["benchmark"].items() if k not in ("partner", "judge")}
    if whole:
        nodes["model"] = {key: value for key, value in stored["model"].items() if key in MODEL_KEYS}
    for key, value in leaves(nodes):
        if key not in given and _is_plain(key, value) and _is_open(config, key):
            OmegaConf.update(config, key, value)
    return choices | chosen, config


def _option(run: Path, labels: Mapping[str, Any], group: str) -> str:
    # Refuse a path, with which a run from someone else could make Hydra load a file of theirs.
    if not re.fullmatch(r"\w[\w/-]*", name := str(labels[group])):
        example = "policy=direct" if group == "policy" else "benchmark=bargain"
        raise UserError(f"{run / 'job.json'} names no {group}. Choose one, as in {example}.")
    return name


def _is_open(config: DictConfig, key: str) -> bool:
    """Return whether the config has this key. A benchmark's key that follows another goes on doing so."""
    if OmegaConf.select(config, key, default=...) is ...:
        return False
    parent, _, name = key.rpartition(".")
    return not (
        key.startswith("benchmark.") and OmegaConf.is_interpolation(OmegaConf.select(config, parent), name)
    )


def _is_plain(key: str, value: Any) -> bool:
    """Return whether it is a scalar, and no `_target_` or interpolation, which choose what code runs."""
    is_field = all(name.isidentifier() and not name.startswith("_") for name in key.split("."))
    return is_field and not isinstance(value, list) and "${" not in str(value)
