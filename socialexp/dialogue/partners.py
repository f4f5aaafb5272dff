"""Partners beyond a single model: a run with its own policy, the agent's past, a pool and a panel."""

import math
import random
import re
from collections.abc import Mapping
from dataclasses import field

from socialexp.dialogue.parties import Player
from socialexp.dialogue.state import Dialogue, Turn
from socialexp.errors import UserError
from socialexp.io.hashing import derive_seed
from socialexp.models.roles import Role
from socialexp.pipeline.component import Count, Positive, component, unkeyed
from socialexp.pipeline.usage import Calls

WORST = "worst"


@component
class Seated(Role):
    """A player that brings its own policy and sampling settings, as a finished run does."""

    name: str = unkeyed("agent")
    player: Player

    def label(self) -> str:
        return self.name


@component
class Past(Role):
    """The agent as it was earlier in its training."""

    checkpoints: Count = 4
    """How many evenly spaced checkpoints an RL that plays whole episodes keeps. The first is the clone."""
    rounds: tuple[Player, ...] = ()
    """The agent at the start of each round so far, for a method that plays in rounds."""

    def label(self) -> str:
        return "past"


@component
class Members(Role):
    """Several partners, by name. Setting one to None removes it."""

    members: Mapping[str, Role | None]

    def __post_init__(self) -> None:
        if not self.present:
            raise UserError(f"{self.role}.members is empty. Add one, as in +{self.role}.members.own=clone.")
        for name, member in self.present.items():
            if not re.fullmatch(r"[A-Za-z]\w*", name, re.ASCII) or name == WORST:
                raise UserError(
                    f"{self.role}.members cannot have the name {name!r}. It becomes part of a metric's name, "
                    f"so use letters, digits and _, and not {WORST!r}."
                )
            if isinstance(member, Members):
                raise UserError(f"{self.role}.members.{name} must be one partner, and not a pool or a panel.")

    @property
    def present(self) -> dict[str, Role]:
        return {name: member for name, member in self.members.items() if member}

    def _listed(self) -> str:
        labels = {name: member.label() for name, member in self.present.items()}
        return ", ".join(name if name == label else f"{name}: {label}" for name, label in labels.items())


@component
class Pool(Members):
    """Partners of which one is drawn for each episode."""

    weights: Mapping[str, Positive] = field(default_factory=dict)
    """How often a member is drawn, in proportion to the others. One that is not listed has the weight 1."""
    per_group: bool = False
    """Whether all the episodes of one GRPO group have the same partner."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if unknown := self.weights.keys() - self.members.keys():
            raise UserError(f"{self.role}.weights.{min(unknown)} names none of {self.role}.members.")

    def label(self) -> str:
        return f"pool ({self._listed()})"


@component
class Panel(Members):
    """Partners that each play the whole benchmark."""

    def label(self) -> str:
        return f"panel ({self._listed()})"


def members_of(role: Role) -> list[Role]:
    """Return a pool's or a panel's members. Any other role is its own only member."""
    return list(role.present.values()) if isinstance(role, Members) else [role]


@component
class PoolPlayer(Player):
    """The players of a pool. A member that is None stands for the agent itself."""

    members: Mapping[str, Player | None]
    weights: Mapping[str, float]
    per_group: bool = False

    def drawn(self, seed: int) -> tuple[str, Player | None]:
        names = sorted(self.members)  # A stage's key does not hold their order.
        chance = random.Random(derive_seed(seed, "partner"))
        [name] = chance.choices(names, [self.weights[name] for name in names])
        return name, self.members[name]

    async def act(self, dialogue: Dialogue, seed: int) -> Turn:
        raise TypeError("A pool takes no seat itself. Seat one of its members, with Seating.of.")

    def calls(self, turns: int, prompt_tokens: float) -> list[Calls]:
        """Divide the turns among the members by their weights."""
        total = sum(self.weights.values())
        return [
            calls
            for name, player in self.members.items()
            if player
            for calls in player.calls(math.ceil(turns * self.weights[name] / total), prompt_tokens)
        ]

    def longest_turn(self) -> float:
        return max((player.longest_turn() for player in self.members.values() if player), default=0)


@component
class PastPlayer(Player):
    """The agent of one of the rounds so far. RL that plays whole episodes seats a checkpoint in its place."""

    rounds: tuple[Player, ...]
    checkpoints: Count

    async def act(self, dialogue: Dialogue, seed: int) -> Turn:
        # The task decides, so that an episode and its rollouts have one partner throughout.
        return await self.rounds[derive_seed(dialogue.task.id) % len(self.rounds)].act(dialogue, seed)

    def longest_turn(self) -> float:
        return self.rounds[0].longest_turn()
