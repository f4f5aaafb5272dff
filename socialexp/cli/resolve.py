"""Turning a composed config into a job."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from hydra.core.utils import env_override
from omegaconf import DictConfig, OmegaConf

from socialexp.cli.api_roles import with_api_settings
from socialexp.cli.build import UnknownKeys, build_settings, build_task
from socialexp.cli.compose import resolving
from socialexp.cli.layout import anchored
from socialexp.cli.sources import file_that_sets
from socialexp.cli.trained import as_trained
from socialexp.errors import UserError
from socialexp.tasks.job import Job, Runnable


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
