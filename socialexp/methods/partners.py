"""The partners that a method itself makes, and those that its training has met."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

import pydantic

from socialexp.dialogue.casting import Clone, player_for
from socialexp.dialogue.data import DialogueData
from socialexp.dialogue.parties import DialoguePolicy, ModelPlayer, Player
from socialexp.dialogue.partners import Panel, PoolPlayer
from socialexp.errors import UserError
from socialexp.methods.dialogue_stages import Demonstrations
from socialexp.methods.method import Method
from socialexp.methods.validation import DialogueValidation
from socialexp.models.chat import ChatModel
from socialexp.models.roles import SelfPlay
from socialexp.pipeline.component import parts
from socialexp.pipeline.stages import Stage, in_order
from socialexp.training.rl.validation import ValidationSettings

T = TypeVar("T")


def with_clones(holder: T, method: Method, model: ChatModel, policy: DialoguePolicy, seed: int) -> T:
    """Return a component in which every clone of another seed, or of other data, has its player.

    Each is the model that `method` starts RL from under that seed, so its stages are those of any such run.
    """

    def seated(clone: Clone) -> Clone:
        if not clone.is_other or clone.player:
            return clone
        other = _cloning(method, clone).train(model, seed if clone.seed is None else clone.seed)
        return replace(clone, player=other.clone or ModelPlayer(model=other.start, policy=policy))

    return _each_clone(_without_idle_partner(holder), seated)


def _without_idle_partner(holder: Any) -> Any:
    """Drop the validation partner of a method that does not validate, so that nothing asks for its clone."""
    data, validation = getattr(holder, "data", None), getattr(holder, "validation", None)
    if isinstance(data, DialogueData) and isinstance(validation, ValidationSettings) and not validation.every:
        return replace(holder, data=replace(data, validation_partner=None))
    return holder


def _cloning(method: Any, clone: Clone) -> Method:
    """Return the method with the clone's data, and with no partner that would need a clone in turn."""
    data, skips = getattr(method, "data", None), getattr(method, "cloning", True) is None
    if skips or not isinstance(data, DialogueData):
        cause = "method.cloning=null" if skips else f"method={method.name}"
        raise UserError(
            f"{clone.role} is a clone of another seed or of other data, and {cause} clones no "
            "dialogues. Train one with method=cloning, and name its run's folder."
        )
    try:
        source = replace(data.source, **clone.source)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        raise UserError(
            f"{clone.role}.source.{problem['loc'][0]} does not suit data.source: {problem['msg'].lower()}."
        ) from None
    alone = replace(data, source=source, partner=Clone(role=data.partner.role), validation_partner=None)
    return replace(method, data=alone)


def _each_clone(value: Any, change: Callable[[Clone], Clone]) -> Any:
    """Return `value` with each clone in it changed. Whatever holds no changed clone stays the same object."""
    if isinstance(value, Clone):
        return change(value)
    held: dict[Any, Any] = {}
    if dataclasses.is_dataclass(value) and not isinstance(value, Stage):
        held = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    elif isinstance(value, Mapping):
        held = dict(value)
    changed = {name: new for name, old in held.items() if (new := _each_clone(old, change)) is not old}
    if not changed:
        return value
    return held | changed if isinstance(value, Mapping) else replace(value, **changed)


def panel_record(panel: Panel, trained: ChatModel) -> dict[str, dict[str, Any]]:
    """Return each member's label, and whether training played it, or `keep_best` chose a checkpoint by it.

    It is read off the finished stages, so a partner is known by its weights, under whatever name.
    """
    stages = in_order([part for part in parts(trained) if isinstance(part, Stage)])
    used = [part for stage in stages if not isinstance(stage, Demonstrations) for part in parts(stage)]
    in_training = _played(part for part in used if not isinstance(part, DialogueValidation))
    in_choosing = _played(
        part for part in used if isinstance(part, DialogueValidation) and part.settings.keep_best
    )
    record = {}
    for name, member in panel.present.items():
        who = None if isinstance(member, SelfPlay) else _identity(player_for(member, None))
        met = {"trained_against": who in in_training, "validated_against": who in in_choosing}
        record[name] = {"label": member.label(), **met}
    return record


def _played(components: Iterable[Any]) -> list[Any]:
    """Return the identities of the players in these components, with None if the live policy plays itself."""
    found = [part for part in components if not isinstance(part, Stage)]
    for each in found:
        found += (part for part in parts(each) if not isinstance(part, Stage))
    players: list[Player | None] = [part for part in found if isinstance(part, Player)]
    players += [part.partner for part in found if hasattr(part, "partner")]
    players += [one for part in found if isinstance(part, PoolPlayer) for one in part.members.values()]
    return [player and _identity(player) for player in players]


def _identity(player: Player) -> Any:
    return player.model.identity() if isinstance(player, ModelPlayer) else player
