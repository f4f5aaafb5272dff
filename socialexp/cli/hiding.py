"""Keeping secrets out of the configs that Hydra is given, since it saves them in YAML files and pickles.

Each value that holds a secret becomes `${hidden:N}`, which reads it from the environment. SLURM passes that
on to the jobs.
"""

import json
import os
from collections.abc import Iterator, Sequence
from typing import Any

from hydra.core.override_parser.types import QuotedString
from omegaconf import DictConfig, OmegaConf

from socialexp.cli.compose import as_current, parse
from socialexp.errors import UserError
from socialexp.tasks.job import Job

VARIABLE = "SOCIALEXP_HIDDEN"


def _revealed(index: int) -> Any:
    if VARIABLE not in os.environ:
        raise UserError(f"The command's keys and passwords reach a job in {VARIABLE}. Let SLURM export it.")
    return json.loads(os.environ[VARIABLE])[index]


OmegaConf.register_new_resolver("hidden", _revealed, replace=True)


class Hidden:
    """The values that have been hidden from Hydra for these jobs, which have these configs."""

    def __init__(self, jobs: Sequence[Job], configs: Sequence[DictConfig]) -> None:
        pairs = zip(jobs, configs, strict=True)
        self._holders = [(job, one) for job, one in pairs if _has_secret(OmegaConf.to_container(one), job)]
        self._values: list[Any] = []

    def environment(self) -> dict[str, str]:
        return {VARIABLE: json.dumps(self._values)} if self._values else {}

    def hide_in_configs(self) -> None:
        for job, config in self._holders:
            with as_current(config):
                found = list(_secrets(config, OmegaConf.to_container(config), job))
            for node, key, value in found:
                node[key] = self._reference(value)

    def override(self, text: str) -> str:
        """Return an override without secrets, which Hydra can parse and which sweeps over as many values."""
        if not any(_has_secret(text, job) for job, _ in self._holders):
            return text
        (item,) = parse([text])
        values = item.sweep_iterator() if item.is_sweep_override() else [item.value()]
        plain = (value.text if isinstance(value, QuotedString) else value for value in values)
        return f"{item.get_key_element()}={','.join(map(self._reference, plain))}"

    def _reference(self, value: Any) -> str:
        if value not in self._values:
            self._values.append(value)
        return f"${{hidden:{self._values.index(value)}}}"


def _has_secret(value: Any, job: Job) -> bool:
    return job.without_secrets(text := str(value)) != text


def _secrets(node: Any, raw: Any, job: Job) -> Iterator[tuple[Any, Any, Any]]:
    """Yield each value under a node that holds a secret, after its parent and its key."""
    for key, value in raw.items() if isinstance(raw, dict) else enumerate(raw):
        if _has_secret(value, job):
            yield from (
                _secrets(node[key], value, job)
                if isinstance(value, dict | list)
                else [(node, key, node[key])]
            )
