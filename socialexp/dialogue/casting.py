"""The player or judge that fills a role in the config, be it a model or a game's own rules."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import field, replace
from typing import Any, Literal

from socialexp.dialogue.data import DialogueData
from socialexp.dialogue.dimensions import DIMENSIONS, Dimension, checked_scores
from socialexp.dialogue.judge import ModelJudge, OwnJudge
from socialexp.dialogue.parties import Judge, JudgeRole, ModelPlayer, Player, Scores
from socialexp.dialogue.partners import Members, Past, PastPlayer, Pool, PoolPlayer, Seated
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
    seed: int | None = None
    """The seed under which it is cloned. None is the run's own."""
    source: Mapping[str, Any] = field(default_factory=dict)
    """The keys of `data.source` in which its cloning data differs from the run's own."""

    @property
    def is_other(self) -> bool:
        """Whether it is cloned apart from the agent. `with_clones` then gives it its player."""
        return self.seed is not None or bool(self.source)

    def label(self) -> str:
        seed = [] if self.seed is None else [f"seed={self.seed}"]
        return " ".join(["clone", *seed, *(f"{key}={value}" for key, value in sorted(self.source.items()))])


def with_clone(role: Role, clone: Player, *later: Player) -> Role:
    """Return the role with the agent's own clone seated in it. `later` are the agents of later rounds."""
    if isinstance(role, Members):
        return replace(role, members={n: m and with_clone(m, clone, *later) for n, m in role.members.items()})
    if isinstance(role, Past):
        return replace(role, rounds=(clone, *later))
    return replace(role, player=clone) if isinstance(role, Clone) and not role.is_other else role


def against_clone(data: DialogueData, clone: Player, *later: Player) -> DialogueData:
    """Return the data with its partners `clone` and `past` fixed, for a method that plays in rounds."""
    validating = data.validation_partner and with_clone(data.validation_partner, clone, *later)
    return replace(data, partner=with_clone(data.partner, clone, *later), validation_partner=validating)


def player_for(role: Role, own: Player | None, max_tokens: int = MAX_TOKENS) -> Player:
    """Return the player for a role. A bare model is prompted directly at temperature 1.

    The role `self` gives `own`. So do `clone` and `past`, unless `with_clone` has seated others in them.
    """
    if isinstance(role, Rules):
        return RulePlayer()
    if isinstance(role, Pool):
        return _pool_player(role, lambda member: player_for(member, own, max_tokens))
    if isinstance(role, Clone | Seated) and role.player:
        return role.player
    if own is not None:
        if isinstance(role, Past):
            return PastPlayer(rounds=role.rounds or (own,), checkpoints=role.checkpoints)
        if isinstance(role, SelfPlay) or (isinstance(role, Clone) and not role.is_other):
            return own
    return ModelPlayer(model=_model(role), policy=DirectPolicy(max_tokens=max_tokens))


def live_partner(data: DialogueData, clone: Player, role: Role | None = None) -> Player | None:
    """Return the partner of a policy that is being trained, or None if it plays its own latest weights.

    `role` is by default the training partner.
    """
    role = role or data.partner
    if isinstance(role, Pool):
        return _pool_player(role, lambda member: live_partner(data, clone, member))
    return None if isinstance(role, SelfPlay) else player_for(role, clone, data.max_tokens)


def _pool_player(pool: Pool, player: Callable[[Role], Player | None]) -> PoolPlayer:
    return PoolPlayer(
        members={name: player(member) for name, member in pool.present.items()},
        weights={name: pool.weights.get(name, 1.0) for name in pool.present},
        per_group=pool.per_group,
    )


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
