"""The settings that change no result. They name no folder or ledger, and set no row or block apart."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from socialexp.models.api.model import ApiModel
from socialexp.models.local.engine import Vllm
from socialexp.models.local.model import LocalModel
from socialexp.training.engine.settings import TrainingSettings
from socialexp.training.reward_model.settings import RewardModelSettings


def _unkeyed(cls: Any) -> set[str]:
    return {field.name for field in dataclasses.fields(cls) if not field.metadata.get("keyed", True)}


OF_THE_JOB = {
    *("run_dir", "cache_dir", "force", "budget", "total_budget", "max_requeues", "max_failure_rate"),
    *("trainer", "wandb", "hydra"),
}
ROLES = {"api", "model", "teacher", "judge", "partner", "train_judge", "train_partner"}
KEYED_INDIRECTLY = {
    "name",
    "revision",
    "engine",
    "base_url",
    "explains",
    "dialect",
    "thinking",
    "system_messages",
}
"""These fields of a model are `unkeyed` only because they enter its key in another form."""
OF_A_MODEL = (_unkeyed(ApiModel) | _unkeyed(LocalModel)) - KEYED_INDIRECTLY
OF_THE_ENGINE = {field.name for field in dataclasses.fields(Vllm)} - {"args"}
OF_TRAINING, OF_A_REWARD_MODEL = _unkeyed(TrainingSettings), _unkeyed(RewardModelSettings)


def is_neutral(key: str, config: Mapping[str, Any] | None = None) -> bool:
    """Return whether a dotted config key changes no result.

    That goes by where the key stands, and never by a word in it: a game may well have a `price` of its own.
    With the resolved `config`, a model is also known where it is nested, as in `method.data.judge`.
    """
    path = key.split(".")
    match path:
        case [root, *_] if root.partition("/")[0] in OF_THE_JOB:
            return True
        case ["engine", name, *_]:
            return name in OF_THE_ENGINE
        case ["method", part, name] if name in (OF_A_REWARD_MODEL if part == "reward_model" else OF_TRAINING):
            return True
    node: Any = config or {}
    for depth, name in enumerate(path[:-1], 1):
        node = node.get(name) if isinstance(node, Mapping) else None
        if (depth == 1 and name in ROLES) or _is_model(node):
            within = path[depth:]
            return within[0] in OF_A_MODEL or (within[0] == "engine" and is_neutral(".".join(within)))
    return False


def _is_model(node: Any) -> bool:
    target = node.get("_target_", "") if isinstance(node, Mapping) else ""
    return target.startswith("socialexp.") and target.endswith((".ApiModel", ".LocalModel"))
