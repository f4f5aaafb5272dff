"""The short forms in which a config may name a partner, spelled out as nodes that Hydra can build."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from socialexp.errors import UserError
from socialexp.tasks.outputs import JOB

WORDS = {
    "clone": "socialexp.dialogue.casting.Clone",
    "self": "socialexp.models.roles.SelfPlay",
    "past": "socialexp.dialogue.partners.Past",
    "rules": "socialexp.models.roles.Rules",
}


def with_partners(node: Any, config: Mapping[str, Any]) -> Any:
    """Return a node of this config, with every partner in it spelled out."""
    if not isinstance(node, dict):
        return node
    if str(node.get("role")).endswith("partner") and "_target_" in node:
        return _partner(node, node["role"], config)
    spelled = {name: with_partners(value, config) for name, value in node.items()}
    if (given := node.get("validation_partner")) is not None:
        spelled["validation_partner"] = _partner(given, "data.validation_partner", config)
    return spelled


def _partner(given: Any, role: str, config: Mapping[str, Any]) -> Any:
    """Spell out one of `WORDS`, a run's folder, a clone's keys, or a whole node. `role` is its key."""
    if given is None:
        return None
    if isinstance(given, str):
        if given in WORDS:
            return {"_target_": WORDS[given], "role": role}
        api = config.get("api", {})
        return {
            "_target_": "socialexp.tasks.players.player_of",
            "run": given,
            "role": role,
            "engine": config.get("engine"),
            "server": [api.get("base_url"), api.get("api_key_env")],
        }
    if not isinstance(given, dict):
        raise UserError(f"{role} cannot be {given!r}. Give {', '.join(WORDS)}, a run or {{seed: N}}.")
    node = {"_target_": WORDS["clone"], **given, "role": role}
    if isinstance(members := node.get("members"), dict):
        node["members"] = {
            name: _partner(one, f"{role}.members.{name}", config) for name, one in members.items()
        }
    is_local = "kv_cache_gib" in node
    if is_local and (Path(str(node.get("name"))).expanduser() / JOB).is_file():
        return {"_target_": "socialexp.tasks.players.with_own_policy", "model": node}
    return node
