"""From a role in the config to the player or judge that fills it."""

from collections.abc import Sequence
from typing import Literal

from socialexp.core.component import component
from socialexp.core.errors import UserError
from socialexp.dialogue.dimensions import DIMENSIONS, Dimension
from socialexp.dialogue.judge import ModelJudge, OwnJudge
from socialexp.dialogue.parties import Judge, JudgeRole, ModelPlayer, Player
from socialexp.dialogue.policy import MAX_TOKENS, DirectPolicy
from socialexp.dialogue.rule_roles import RuleJudge, RulePlayer
from socialexp.models.chat import ChatModel
from socialexp.models.roles import Role, Rules, SelfPlay


@component
class Clone(Role):
    """The agent as RL found it, playing through the agent's policy. It stays so while the agent learns."""

    player: Player | None = None

    def label(self) -> str:
        return "clone"


def with_clone(role: Role, clone: Player) -> Role:
    return Clone(role=role.role, player=clone) if isinstance(role, Clone) else role


def player_for(role: Role, own: Player | None, max_tokens: int = MAX_TOKENS) -> Player:
    """A model plays directly, at temperature 1, whatever the agent's policy. `self` is `own`.

    `clone` is the player that `with_clone` gave it, and until then `own`.
    """
    if isinstance(role, Rules):
        return RulePlayer()
    if isinstance(role, Clone) and role.player:
        return role.player
    if isinstance(role, SelfPlay | Clone) and own is not None:
        return own
    return ModelPlayer(model=_model(role), policy=DirectPolicy(max_tokens=max_tokens))


def teacher_for(role: Role, max_tokens: int = MAX_TOKENS) -> Player:
    return RulePlayer(teaching=True) if isinstance(role, Rules) else player_for(role, None, max_tokens)


def judge_for(
    role: Role, dimensions: Sequence[Dimension] = tuple(DIMENSIONS), seat: Literal[0, 1] | None = None
) -> Judge:
    """`dimensions` and `seat` spare a model work. Rules give what they know, for both seats."""
    if isinstance(role, Rules):
        return RuleJudge()
    if isinstance(role, JudgeRole):
        return OwnJudge(role=role, dimensions=tuple(dimensions) if seat is not None else ("goal",))
    return ModelJudge(model=_model(role), dimensions=tuple(dimensions), seat=seat)


def _model(role: Role) -> ChatModel:
    if not isinstance(role, ChatModel):
        raise UserError(f"{role.role}={role.label()} is not possible here. Use api, local or rules.")
    return role
