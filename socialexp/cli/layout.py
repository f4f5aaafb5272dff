"""Where a command and its jobs are written, by `run_dir` or by Hydra's own keys."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from socialexp.cli.compose import Composed, as_current, resolving, submits, typed_overrides
from socialexp.cli.sources import OURS, primary
from socialexp.errors import UserError
from socialexp.io.secrets import without_credentials
from socialexp.stored.configs import cache_after_chdir
from socialexp.tasks.names import folder_in, folder_name, key_of, settings

PATH_KEYS = {"path", "test_path", "folders", "runs", "key", "filled", "reward_model", "python"}
"""The keys under which a config names files to read."""


def default_folder(overrides: Sequence[str]) -> Path:
    """Return the folder of a command that names none."""
    named = overrides if primary() == OURS else [*overrides, f"config={primary()}"]
    return folder_in(_absolute("outputs"), named)


def place(composed: Composed) -> tuple[Path, list[Path]]:
    """Return the folders of the command and of each job, and write them into the configs.

    Hydra then finds plain paths there, so it uses the same folders on every node and at any time.
    """
    configs, earlier = composed.jobs, composed.jobs[0]
    key = "hydra.sweep.dir" if composed.is_sweep else "hydra.run.dir"
    roots, folders = [], []
    for number, config in enumerate(configs):
        OmegaConf.copy_cache(earlier, config)  # So ${now:...} is one time for all jobs.
        job, earlier = config.hydra.job, config
        job.override_dirname = without_credentials(_raw(job, "override_dirname"))
        if composed.is_sweep:
            job.id, job.num = str(number), number
        config.run_dir = str(_absolute(_run_dir(config, composed.overrides)))  # Other keys may refer to it.
        roots.append(root := _absolute(_text(config, key)))
        config.run_dir = config.hydra.run.dir = config.hydra.sweep.dir = str(root)
        folders.append(_job_folder(config, root) if composed.is_sweep else root)
        config.hydra.runtime.output_dir = str(folders[-1])
    if len(set(roots)) > 1:
        raise UserError(
            "run_dir, like hydra.sweep.dir, is the folder of the whole sweep, and cannot differ by job. "
            "hydra.sweep.subdir names each job's folder."
        )
    _refuse_sharing(configs, folders)
    return roots[0], folders


def _run_dir(config: DictConfig, overrides: Sequence[str]) -> str:
    if (given := _raw(config, "run_dir")) in (None, ""):
        return str(default_folder(overrides))
    typed = [item.partition("=")[2] for item in overrides if key_of(item) == "run_dir"]
    # Hydra reads 1.10 and 2026_01_31 as numbers.
    if typed and isinstance(given, int | float) and "," not in typed[-1]:
        return typed[-1]
    return _text(config, "run_dir") or str(default_folder(overrides))


def _job_folder(config: DictConfig, root: Path) -> Path:
    sweep = config.hydra.sweep
    if submits(config.hydra) and "job.id" in str(_raw(sweep, "subdir")):
        raise UserError(
            "hydra.sweep.subdir cannot use hydra.job.id under SLURM: each submission gets another id, so no "
            "job could resume. Use ${hydra.job.num}."
        )
    name = _text(config, "hydra.sweep.subdir")
    with as_current(config), resolving():
        overrides = list(config.hydra.overrides.task)
    sweep.subdir = folder_in(root, overrides).name if name == folder_name(overrides) else name
    return Path(os.path.normpath(root / sweep.subdir))


def _refuse_sharing(configs: Sequence[DictConfig], folders: Sequence[Path]) -> None:
    by_folder: dict[Path, list[str]] = {}
    by_overrides: dict[tuple[str, ...], Path] = {}
    for config, folder in zip(configs, folders, strict=True):
        given = typed_overrides(config)
        if changed := set(by_folder.setdefault(folder, settings(given))) ^ set(settings(given)):
            raise UserError(
                f"Jobs that differ in {', '.join(sorted(set(map(key_of, changed))))} would share the folder "
                f"{folder}. Give hydra.sweep.subdir a part that tells them apart, such as ${{hydra.job.num}}."
            )
        if by_overrides.setdefault(tuple(given), folder) != folder:
            raise UserError("This sweep lists the same job twice. Give each value once.")


def _raw(node: DictConfig, key: str) -> Any:
    """Return a key's value with its interpolations as they were written."""
    plain: Any = OmegaConf.to_container(node)
    return plain.get(key)


def _text(config: DictConfig, key: str) -> str:
    with as_current(config), resolving():
        value = OmegaConf.select(config, key, throw_on_missing=True)
    return "" if value is None else str(value)


def _absolute(folder: str) -> Path:
    return Path(folder).expanduser().resolve()


def anchored(config: dict[str, Any], start: Path, run_dir: Path) -> dict[str, Any]:
    """Return a resolved config whose paths still lead to the same files after `hydra.job.chdir`.

    They are relative to `start`, the folder in which the command was typed.
    """
    return _anchored(config, start) | {
        "cache_dir": str(cache_after_chdir(config["cache_dir"], start, run_dir))
    }


def _anchored(node: Any, start: Path, is_path: bool = False) -> Any:
    if isinstance(node, dict):
        keys = PATH_KEYS | ({"name"} if "kv_cache_gib" in node else set())  # A local model may be a folder.
        return {key: _anchored(value, start, key in keys) for key, value in node.items()}
    if isinstance(node, list):
        return [_anchored(value, start, is_path) for value in node]
    found = is_path and isinstance(node, str) and node and (start / node).exists()
    return str(start / node) if found else node
