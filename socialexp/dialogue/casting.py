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
        if seat is None:  # An evaluation takes whatever it gives beside the goal.
            return OwnJudge(role=role, dimensions=("goal",))
        check_own_judge(role, dimensions)
        return OwnJudge(role=role, dimensions=tuple(dimensions), seat=seat)
    return ModelJudge(model=_model(role), dimensions=tuple(dimensions), seat=seat)


def check_own_judge(role: Role, weighed: Sequence[Dimension]) -> None:
    """Raise `UserError` if credit weighs a dimension that a judge written in Python does not give."""
    for name in weighed:
        if isinstance(role, JudgeRole) and name not in role.dimensions:
            raise UserError(
                f"The judge {role.label()} does not score {name}. Set method.credit.weights.{name}=0, "
                f"or have it give that score and list {name!r} in its `dimensions`."
            )


def _model(role: Role) -> ChatModel:
    if not isinstance(role, ChatModel):
        raise UserError(f"{role.role}={role.label()} is not possible here. Use api, local or rules.")
    return role
