"""From a role in the config to the player or judge that fills it."""

from collections.abc import Sequence
from typing import Literal

from socialexp.core.errors import UserError
from socialexp.dialogue.bargain.judge import RuleJudge
from socialexp.dialogue.bargain.players import ScriptedPlayer
from socialexp.dialogue.dimensions import DIMENSIONS, Dimension
from socialexp.dialogue.judge import ModelJudge
from socialexp.dialogue.parties import Judge, ModelPlayer, Player
from socialexp.dialogue.policy import MAX_TOKENS, DirectPolicy
from socialexp.models.chat import ChatModel
from socialexp.models.roles import Role, Rules, SelfPlay


def player_for(role: Role, own: Player | None, max_tokens: int = MAX_TOKENS) -> Player:
    """A model plays directly, at temperature 1, whatever the agent's policy. `self` is `own`."""
    if isinstance(role, Rules):
        return ScriptedPlayer()
    if isinstance(role, SelfPlay) and own is not None:
        return own
    return ModelPlayer(model=_model(role), policy=DirectPolicy(max_tokens=max_tokens))


def teacher_for(role: Role, max_tokens: int = MAX_TOKENS) -> Player:
    return ScriptedPlayer(skill="mixed") if isinstance(role, Rules) else player_for(role, None, max_tokens)


def judge_for(
    role: Role, dimensions: Sequence[Dimension] = tuple(DIMENSIONS), seat: Literal[0, 1] | None = None
) -> Judge:
    """`dimensions` and `seat` spare a model work. Rules give what they know, for both seats."""
    if isinstance(role, Rules):
        return RuleJudge()
    return ModelJudge(model=_model(role), dimensions=tuple(dimensions), seat=seat)


def _model(role: Role) -> ChatModel:
    if not isinstance(role, ChatModel):
        raise UserError(f"{role.role}={role.label()} is not possible here. Use api, local or rules.")
    return role
