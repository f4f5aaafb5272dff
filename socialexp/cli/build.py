"""Building a validated job from a composed config. A class's annotations are the schema of its node."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

import pydantic
from hydra.core.utils import env_override
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf

from socialexp.cli.api_roles import with_api_settings
from socialexp.cli.compose import resolving
from socialexp.cli.layout import anchored
from socialexp.cli.partners import with_partners
from socialexp.cli.sources import file_that_sets
from socialexp.cli.trained import as_trained
from socialexp.errors import UserError
from socialexp.tasks.job import Job, Runnable, Settings

ROLES = ("model", "partner", "judge", "train_partner", "train_judge", "teacher")
SHARED = ("engine", *ROLES, "policy", "data", "benchmark", "method")
"""The top-level nodes that a task refers to. Each comes after those that it refers to itself."""


class UnknownKeys(UserError):
    """A node has keys that its class does not take."""

    def __init__(self, *keys: str) -> None:
        super().__init__(*keys)
        self.keys = keys

    def __str__(self) -> str:
        return f"There is no key {self.keys[0]}. Add --cfg job to list the keys."


def build_settings(config: Mapping[str, Any]) -> Settings:
    try:
        return Settings(**{key: config[key] for key in Settings.__annotations__ if key in config})
    except pydantic.ValidationError as error:
        raise _complaint(error, "") from None


def build_task(config: Mapping[str, Any]) -> Runnable:
    """Build the task, and validate the nodes that it does not use."""
    shared = [key for key in SHARED if config.get(key) is not None]
    try:
        task = build(config, "task")
    except (UserError, InstantiationException):
        for key in shared:  # Find the fault in a node by itself, to name the key that the user typed.
            build(config, key)
        raise
    for key in shared:
        if not _holds(config["task"], config[key]):
            build(config, key)
    return task


def _holds(node: Any, part: Any) -> bool:
    return node == part or (isinstance(node, dict) and any(_holds(value, part) for value in node.values()))


def build(config: Mapping[str, Any], key: str) -> Any:
    """Instantiate the node `config[key]`, turning validation and import errors into `UserError`."""
    try:
        return instantiate({key: with_partners(config[key], config)}, _convert_="all")[key]
    except InstantiationException as error:
        found = re.search(r"full_key: (\S+)", str(error))
        where, cause = found[1] if found else key, error.__cause__
        if isinstance(cause, pydantic.ValidationError):
            raise _complaint(cause, "" if where == "task" else where) from None
        if isinstance(cause, UserError):
            raise cause from None
        if isinstance(cause, ImportError):
            said = " ".join(str(cause).splitlines()[:2])  # Hydra's second line has the error of the import.
            raise UserError(
                f"{where}: {said}. Is its package installed, or its folder in PYTHONPATH?"
            ) from None
        raise


def _complaint(error: pydantic.ValidationError, where: str) -> UserError:
    def key_of(problem: Any) -> str:
        # A union adds its members' names to the location. They are not config keys.
        path = [str(part) for part in problem["loc"] if re.fullmatch(r"[a-z_0-9]+", str(part))]
        return ".".join(filter(None, [where, *path]))

    problem, *_ = problems = error.errors()
    if problem["type"] == "unexpected_keyword_argument":
        return UnknownKeys(*(key_of(one) for one in problems if one["type"] == problem["type"]))
    if problem["type"] == "missing":
        return UserError(f"{key_of(problem)} has no value. Give it one.")
    value = problem["input"]
    shown = value.label() if hasattr(value, "label") else repr(value)[:80]
    return UserError(f"{key_of(problem)} cannot be {shown}: {problem['msg'][0].lower()}{problem['msg'][1:]}.")


def job_of(
    config: DictConfig,
    hydra: DictConfig,
    run_dir: Path,
    sweep: str | None,
    number: int,
    build: Callable[[dict[str, Any]], Runnable] = build_task,
) -> Job:
    """Resolve and build a composed config. A trained run under `method=none` defaults to its own policy."""
    overrides, choices = list(hydra.overrides.task), dict(hydra.runtime.choices)
    choices["cost"] = choices.get("cost") or "paper"

    def resolve(composed: DictConfig) -> dict[str, Any]:
        plain = resolved_config(composed, overrides)
        return anchored(plain, Path(hydra.runtime.cwd), run_dir) if hydra.job.chdir else plain

    with env_override(hydra.job.env_set):
        resolved = resolve(config)
        if trained := as_trained(Path(str(resolved["model"]["name"])).expanduser(), overrides, choices):
            choices, adjusted = trained
            adjusted.run_dir = config.run_dir
            resolved = resolve(adjusted)
        whole, resolved["run_dir"] = resolved["run_dir"], str(run_dir)
        try:
            settings, task = build_settings(resolved), build(resolved)
        except UnknownKeys as error:
            raise _blaming_its_file(error, hydra) from None
    return Job(resolved, overrides, choices, str(run_dir), whole, sweep, number, settings, task)


def _blaming_its_file(error: UnknownKeys, hydra: DictConfig) -> UserError:
    """Name the file that sets keys which the chosen class does not take, unless an override added them."""
    if not (file := file_that_sets(error.keys[0], hydra)):
        return error
    group = error.keys[0].partition(".")[0]
    chosen = f"{group}={option}" if (option := hydra.runtime.choices.get(group)) else group
    deletions = " ".join(f"'~{key}'" for key in error.keys)
    return UserError(
        f"{file} sets {error.keys[0]}, which {chosen} does not take. Change that file, or add {deletions}."
    )


def resolved_config(config: DictConfig, overrides: list[str]) -> dict[str, Any]:
    """Return a composed config as plain values, without its `hydra` node."""
    with resolving():
        own = OmegaConf.create(
            {k: v for k, v in with_api_settings(config, overrides).items() if k != "hydra"}
        )
        return cast(dict[str, Any], OmegaConf.to_container(own, resolve=True, throw_on_missing=True))
