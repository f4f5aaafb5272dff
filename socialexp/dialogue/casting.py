"""The player or judge that fills a role in the config, be it a model or a game's own rules."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from socialexp.dialogue.data import DialogueData
from socialexp.dialogue.dimensions import DIMENSIONS, Dimension, checked_scores
from socialexp.dialogue.judge import ModelJudge, OwnJudge
from socialexp.dialogue.parties import Judge, JudgeRole, ModelPlayer, Player, Scores
from socialexp.dialogue.policy import MAX_TOKENS, DirectPolicy
from socialexp.dialogue.rules import rules_of
from socialexp.dialogue.state import Character, Dialogue, Task, Turn
from socialexp.errors import UserError
from socialexp.models.chat import ChatModel
from socialexp.models.roles import Role, Rules, SelfPlay
from socialexp.pipeline.component import component


@component
class RuleJudge(Judge):
    """A judge that scores a dialogue by the rules of its task's game."""

    async def score(self, dialogue: Dialogue) -> tuple[Scores, Scores]:
        game = rules_of(dialogue.task)
        needed, author = ("goal", *game.dimensions), f"{game.__name__}.scores()"
        first, second = (
            checked_scores(game.scores(dialogue, seat), needed, author, game.scales) for seat in (0, 1)
        )
        return first, second


@component
class RulePlayer(Player):
    """The scripted player of the task's game: its partner, or its teacher if `teaching`."""

    teaching: bool = False

    async def act(self, dialogue: Dialogue, seed: int) -> Turn:
        return rules_of(dialogue.task).scripted_turn(dialogue, seed, self.teaching)


EXAMPLE = Dialogue(Task("", "", "They meet.", (Character("Ann"), Character("Bob")), ("Talk.", "Talk.")))
"""A dialogue for `example_calls`, which show what a component asks of a role."""


@component
class Clone(Role):
    """A frozen copy of the agent from the start of RL, which plays through the agent's policy."""

    player: Player | None = None

    def label(self) -> str:
        return "clone"


def with_clone(role: Role, clone: Player) -> Role:
    """Return the role with `clone` as its player if it is a `Clone`, and otherwise unchanged."""
    return Clone(role=role.role, player=clone) if isinstance(role, Clone) else role


def against_clone(data: DialogueData, clone: Player) -> DialogueData:
    """Return the data with `train_partner=clone` fixed to this player, for a method that plays in rounds."""
    return replace(data, partner=with_clone(data.partner, clone))


def player_for(role: Role, own: Player | None, max_tokens: int = MAX_TOKENS) -> Player:
    """Return the player for a role. A model is prompted directly at temperature 1, not by the agent's policy.

    The role `self` gives `own`. The role `clone` gives the player that `with_clone` set, or else `own`.
    """
    if isinstance(role, Rules):
        return RulePlayer()
    if isinstance(role, Clone) and role.player:
        return role.player
    if isinstance(role, SelfPlay | Clone) and own is not None:
        return own
    return ModelPlayer(model=_model(role), policy=DirectPolicy(max_tokens=max_tokens))


def live_partner(data: DialogueData, clone: Player) -> Player | None:
    """Return the partner of a policy that is being trained, or None if it plays its own latest weights."""
    return None if isinstance(data.partner, SelfPlay) else player_for(data.partner, clone, data.max_tokens)


def teacher_for(role: Role, max_tokens: int = MAX_TOKENS) -> Player:
    """Return the player that generates demonstrations for behaviour cloning."""
    return RulePlayer(teaching=True) if isinstance(role, Rules) else player_for(role, None, max_tokens)


def judge_for(
    role: Role, dimensions: Sequence[Dimension] = tuple(DIMENSIONS), seat: Literal[0, 1] | None = None
) -> Judge:
    """Return the judge for a role.

    `dimensions` and `seat` limit what a model has to rate. Rules always give all their scores for both seats.
    """
    if isinstance(role, Rules):
        return RuleJudge()
    if isinstance(role, JudgeRole):
        if seat is None:  # Evaluation requires only the goal, and keeps any other scores.
            return OwnJudge(role=role, dimensions=("goal",))
        check_own_judge(role, dimensions)
        return OwnJudge(role=role, dimensions=tuple(dimensions), seat=seat)
    return ModelJudge(model=_model(role), dimensions=tuple(dimensions), seat=seat)


def check_own_judge(role: Role, weighed: Sequence[Dimension]) -> None:
    """Raise `UserError` if credit assignment weights a dimension that a `JudgeRole` does not score."""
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
