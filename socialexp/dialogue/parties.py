"""The interfaces of an episode's players and judge, and who sits where."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import ClassVar

from socialexp.dialogue.rules import Scales
from socialexp.dialogue.state import Dialogue, Task, Turn
from socialexp.io.hashing import derive_seed
from socialexp.models.chat import ChatModel
from socialexp.models.rating import Rating
from socialexp.models.roles import Role
from socialexp.pipeline.component import component
from socialexp.pipeline.usage import Calls

Scores = Mapping[str, Rating]
"""One seat's ratings, by dimension."""


@component
class Player(ABC):
    """A model or a script that takes turns in a dialogue."""

    @abstractmethod
    async def act(self, dialogue: Dialogue, seed: int) -> Turn:
        """Return the turn of `dialogue.next_seat`. Raises `Failure` if it cannot produce an action."""

    def drawn(self, seed: int) -> "tuple[str, Player | None]":
        """Return who plays the episode with this seed. A pool gives a member's name and player."""
        return "", self

    def calls(self, turns: int, prompt_tokens: float) -> list[Calls]:
        """Estimate the API calls needed to play `turns` turns."""
        return []

    def longest_turn(self) -> float:
        """Return the token limit on what it says in a turn, for the cost plan."""
        return math.inf


@component
class DialoguePolicy(ABC):
    """How a model is prompted for a turn, and how its reply is read."""

    @abstractmethod
    async def act(self, model: ChatModel, dialogue: Dialogue, seed: int) -> Turn: ...

    @abstractmethod
    def calls(self, model: ChatModel, turns: int, prompt_tokens: float) -> list[Calls]: ...

    def longest_turn(self) -> float:
        """Return the token limit on what the model says in a turn, for the cost plan."""
        return math.inf


@component
class ModelPlayer(Player):
    """A player that prompts a chat model through a dialogue policy."""

    model: ChatModel
    policy: DialoguePolicy

    async def act(self, dialogue: Dialogue, seed: int) -> Turn:
        return await self.policy.act(self.model, dialogue, seed)

    def calls(self, turns: int, prompt_tokens: float) -> list[Calls]:
        return self.policy.calls(self.model, turns, prompt_tokens)

    def longest_turn(self) -> float:
        return self.policy.longest_turn()


@component
class Judge(ABC):
    """A model or a set of rules that scores dialogues."""

    @abstractmethod
    async def score(self, dialogue: Dialogue) -> tuple[Scores, Scores]:
        """Return both seats' scores for the dialogue so far. Raises `Failure` rather than guess."""

    def calls(self, dialogues: int, prompt_tokens: float) -> list[Calls]:
        """Estimate the API calls needed to score `dialogues` dialogues."""
        return []


@component
class JudgeRole(Role, ABC):
    """A judge written in Python, which can fill `judge` and `train_judge`."""

    dimensions: ClassVar[tuple[str, ...]] = ("goal",)
    """The SOTOPIA dimensions that `score` always returns, and that credit assignment may therefore weight."""
    scales: ClassVar[Scales] = {}
    """The range of each further metric that `score` returns. Its intervals rest on it."""

    @abstractmethod
    async def score(self, dialogue: Dialogue, seat: int) -> Scores:
        """Return the seat's ratings for the dialogue so far: "goal" from 0 to 10, and any others.

        Raise `Failure` for a dialogue that cannot be rated.
        """

    def label(self) -> str:
        return type(self).__name__


def drawn(partner: Player | None, seed: int) -> tuple[str, Player | None]:
    """Return an episode's partner, with its name if a pool drew it. None is the agent itself."""
    return partner.drawn(seed) if partner else ("", None)


@dataclass(frozen=True)
class Seating:
    """The players of one episode. Each brings its own model and policy."""

    players: tuple[Player, ...]
    """The player in each seat."""
    scored: tuple[int, ...] = ()
    """The seats of the agent that is trained or tested. All others are its partners."""

    @classmethod
    def of(cls, task: Task, agent: Player, partner: Player | None, scored: Collection[int]) -> "Seating":
        """Put the agent in the `scored` seats, and the partner in the rest. With None it plays itself.

        A pool from which no member was `drawn` for the episode gives one by the task and the seats.
        """
        _, partner = drawn(partner, derive_seed(task.id, *scored))
        seats = range(len(task.characters))
        return cls(tuple(agent if seat in scored else partner or agent for seat in seats), tuple(scored))
