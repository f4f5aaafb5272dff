"""A finished run as a player, built from its config, which someone else may have written."""

import pkgutil
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pydantic

from socialexp.dialogue.parties import ModelPlayer
from socialexp.dialogue.partners import Seated
from socialexp.errors import UserError
from socialexp.models.api.endpoint import Endpoint
from socialexp.models.local.engine import Vllm
from socialexp.models.local.model import LocalModel
from socialexp.models.local.weights import trained_weights
from socialexp.stored.configs import read_run_config
from socialexp.tasks.outputs import CONFIG, RESULTS

Server = Sequence[str | None]
"""An API's `base_url` and `api_key_env`."""


def player_of(
    run: Path | str, role: str = "partner", engine: Vllm | None = None, server: Server | None = None
) -> Seated:
    """Return a finished run's agent for any seat, with its own model, policy and sampling settings.

    Local weights generate on `engine`. A run of an API model may send a key only to the usual server, or to
    the `server` that the user chose.
    """
    run = Path(run).expanduser()
    config = _config_of(run, role)
    node = config["model"] | {"role": role}
    if "kv_cache_gib" in node:  # A local model. A stored engine would name a program to start.
        node |= {"engine": None, "device": "auto"}
        if trained_weights(run):
            node |= {"name": str(run), "revision": None}
    model = _built(node, run / CONFIG)
    if isinstance(model, LocalModel):
        model = replace(model, engine=engine)
    elif isinstance(model, Endpoint):
        usual = (None, None), (None, Endpoint.api_key_env)
        if (model.base_url, model.api_key_env) not in (*usual, tuple(server or ())):
            raise UserError(
                f"{run / CONFIG} chooses which key {role} sends, or to which server. If you trust it, set "
                f"api.base_url={model.base_url or 'null'} and api.api_key_env={model.api_key_env or 'null'}."
            )
    return _seated(model, run, config)


def with_own_policy(model: LocalModel) -> Seated:
    """Return the player of the run whose folder this model names.

    It is loaded as the user has set it, but reasons as it did in its run.
    """
    run = Path(model.name).expanduser()
    config = _config_of(run, model.role)
    stored = config["model"]
    own = {key: getattr(model, key) or stored[key] for key in ("thinking", "context") if key in stored}
    return _seated(replace(model, **own), run, config)


def _config_of(run: Path, role: str) -> dict[str, Any]:
    config = read_run_config(run / CONFIG) if (run / CONFIG).is_file() else {}
    if not ((run / RESULTS).is_file() and config.keys() >= {"model", "policy"}):
        raise UserError(f"{role}: {run} holds no finished run. If it is a sweep, name one of its jobs.")
    return config


def _seated(model: Any, run: Path, config: Mapping[str, Any]) -> Seated:
    player = ModelPlayer(model=model, policy=_built(config["policy"]["dialogue"], run / CONFIG))
    return Seated(role=model.role, name=f"run {run}", player=player)


def _built(node: Mapping[str, Any], file: Path) -> Any:
    def build(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(build, part))
        if not isinstance(part, dict):
            return part
        fields = {name: build(value) for name, value in part.items() if name != "_target_"}
        return pkgutil.resolve_name(part["_target_"])(**fields) if "_target_" in part else fields

    refuse_unknown_code(node, file)
    try:
        return build(node)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        raise UserError(f"{file} has a wrong {problem['loc'][0]}: {problem['msg'].lower()}.") from None


def refuse_unknown_code(node: Any, file: Path) -> None:
    """Raise `UserError` unless a stored config's node names only components, ours or an imported module's."""
    for name, value in _leaves(node):
        if not _is_harmless(name, value):
            remedy = "Import its module first, if you trust it. " if name == "_target_" else ""
            raise UserError(
                f"{file} has {name}: {value}. {remedy}A stored run may name only components "
                "that this process already knows, so that opening it runs no code of its choice."
            )


def _leaves(node: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if name.startswith("_") or not isinstance(node, dict | list):
        yield name, node
    elif isinstance(node, dict):
        for key, value in node.items():
            yield from _leaves(value, str(key))
    else:
        for value in node:
            yield from _leaves(value, name)


def _is_harmless(name: str, value: Any) -> bool:
    if name != "_target_":
        return not name.startswith("_") and "${" not in str(value)
    module = str(value).rpartition(".")[0]
    if not (module in sys.modules or re.fullmatch(r"socialexp(\.[a-z]\w*)*", module)):
        return False
    try:
        found = pkgutil.resolve_name(value)
    except (ImportError, AttributeError, ValueError):
        return False
    return isinstance(found, type) and pydantic.dataclasses.is_pydantic_dataclass(found)
