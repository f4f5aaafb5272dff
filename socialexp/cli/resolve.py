"""Turning a composed config into a job."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

from hydra.core.utils import env_override
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from socialexp.cli.api_roles import with_api_settings
from socialexp.cli.build import build_settings, build_task
from socialexp.cli.layout import anchored
from socialexp.cli.trained import as_trained
from socialexp.errors import UserError
from socialexp.tasks.job import Job, Runnable


def job_of(
    config: DictConfig,
    hydra: DictConfig,
    run_dir: Path,
    sweep: str | None = None,
    number: int = 0,
    build: Callable[[dict[str, Any]], Runnable] = build_task,
) -> Job:
    """Resolve and build a composed config. A trained run under `method=none` defaults to its own policy."""
    overrides, choices = list(hydra.overrides.task), dict(hydra.runtime.choices)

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
        settings, task = build_settings(resolved), build(resolved)
    return Job(
        resolved,
        overrides,
        choices,
        str(run_dir),
        sweep,
        number,
        settings=settings,
        task=task,
        command_dir=whole,
    )


def resolved_config(config: DictConfig, overrides: list[str]) -> dict[str, Any]:
    """Return a composed config as plain values, without its `hydra` node."""
    try:
        own = OmegaConf.create(
            {k: v for k, v in with_api_settings(config, overrides).items() if k != "hydra"}
        )
        return cast(dict[str, Any], OmegaConf.to_container(own, resolve=True, throw_on_missing=True))
    except MissingMandatoryValue as error:
        raise UserError(f"This command needs a value for {error.full_key}.") from None
    except OmegaConfBaseException as error:
        raise UserError(f"{error.full_key}: {str(error).splitlines()[0]}") from None
