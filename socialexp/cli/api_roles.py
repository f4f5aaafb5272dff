"""`api=`: one hosted model, with its settings, for every API role that names no model of its own.

Interpolation alone cannot do it: a role that names another model must get none of these settings.
"""

import functools
from collections.abc import Iterator, Sequence
from importlib import resources
from typing import Any

import yaml
from omegaconf import DictConfig, OmegaConf

from socialexp.errors import UserError
from socialexp.tasks.names import key_of

Node = dict[str, Any]

FOLLOWS = ("${api.", "${oc.select:api.")
"""How a role's `name` begins for as long as no variant, file or override has chosen its model."""
BY_COST = "${oc.select:cost."
"""How a role's key begins whose default comes from `cost=`."""
NOT_SETTINGS = ("name", "judge_name", "needs")


def with_api_settings(config: DictConfig, overrides: Sequence[str]) -> Node:
    """Return the config, unresolved, with each API role's settings filled in.

    A role's own keys win over those of `api`, and those over what `api.needs` says of the role's model.
    """
    raw: Any = OmegaConf.to_container(config)
    api, typed = _checked(raw.get("api")), set(map(key_of, overrides))
    shared = {key: value for key, value in api.items() if key not in NOT_SETTINGS}

    def own(node: Node, path: str) -> Node:
        changed = {key for key, usual in _usual().items() if node.get(key, usual) != usual}
        chosen = {key for key in changed if not str(node[key]).startswith(BY_COST)}
        return {key: node[key] for key in node if key in chosen or f"{path}.{key}" in typed}

    def filled(role: Node, path: str, name: str) -> Node:
        settings, its_own = api["needs"].get(name) or {}, own(role, path)
        if str(role["name"]).startswith(FOLLOWS):
            settings = _merged(shared | settings, own(shared, "api"))
        if "base_url" in its_own:  # One provider's key must not go to another server.
            its_own["api_key_env"] = role["api_key_env"]
        return role | _merged(settings, its_own)

    for path, role in list(_roles(raw)):
        settled = filled(role, path, str(OmegaConf.select(config, f"{path}.name")))
        # A panel's member starts from the judge, and must not keep what only the judge's model needs.
        panel = raw.get("rejudge", {}).get("panel") if path == "judge" else None
        for index, given in enumerate(panel if isinstance(panel, list) else ()):
            member = given if isinstance(given, dict) else {"name": given}
            start = role | {"extra_body": None} if "base_url" in member else role
            its = filled(start, path, str(member.get("name")))
            if differing := {key: value for key, value in its.items() if value != settled[key]}:
                raw["rejudge"]["panel"][index] = differing | member
        role.update(settled)
    return raw


@functools.cache
def _usual() -> Node:
    return yaml.safe_load((resources.files("socialexp.conf") / "model/_api.yaml").read_text("utf-8"))


def _checked(api: Any) -> Node:
    if not isinstance(api, dict):
        raise UserError("api takes a group's option, as in api=gpt_4o or api=custom api.name=NAME.")
    if unknown := api.keys() - {*_usual(), *NOT_SETTINGS}:
        raise UserError(f"There is no key api.{min(unknown)}. It takes the keys of conf/model/_api.yaml.")
    if api.get("name") is None:
        raise UserError("This command needs a value for api.name.")
    return api


def _merged(below: Node, above: Node) -> Node:
    bodies = below.get("extra_body"), above.get("extra_body")
    if isinstance(bodies[0], dict) and isinstance(bodies[1], dict):
        return below | above | {"extra_body": bodies[0] | bodies[1]}
    return below | above


def _roles(node: Node, prefix: str = "") -> Iterator[tuple[str, Node]]:
    """Yield the nodes that are API models, with their dotted keys."""
    for key, value in node.items():
        if isinstance(value, dict) and f"{prefix}{key}" not in ("api", "hydra"):
            if value.keys() >= {"_target_", "name", "api_key_env"}:
                yield f"{prefix}{key}", value
            yield from _roles(value, f"{prefix}{key}.")
