"""A task, and the turns taken on it so far."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

ActionKind = Literal["speak", "non-verbal communication", "action", "none", "leave"]
TurnKind = ActionKind | Literal["private"]
"""A private turn answers a game's question. No player chooses that kind, and the partner never sees it."""


@dataclass(frozen=True)
class Character:
    name: str
    public: str = ""
    """What an acquaintance knows: age, gender, occupation, pronouns and public information."""
    personality: str = ""
    """What a friend also knows: personality and values."""
    secret: str = ""


@dataclass(frozen=True)
class Task:
    """A scenario with its two characters. Character and goal `i` belong to seat `i`."""

    id: str
    scenario_id: str
    scenario: str
    """What both agents are told."""
    characters: tuple[Character, Character]
    goals: tuple[str, str]
    relationship: int = 0
    """How close the characters are on SOTOPIA's scale, from 0 (strangers) to 5 (family)."""
    judge_notes: str = ""
    """Text that only the judge sees."""
    game: Mapping[str, Any] | None = field(default=None, hash=False)
    """The name and hidden terms of the game that scores the task, as JSON; None for an open conversation."""


@dataclass(frozen=True)
class Turn:
    """One action by the agent in seat 0 or 1."""

    seat: int
    kind: TurnKind
    text: str = ""
    thinking: str = ""
    """The speaker's private reasoning. Like `strategy`, it is stored but never shown to partner or judge."""
    strategy: str = ""
    cut_off: bool = False
    """Whether the token limit ended the reply, so that `text` is only its start."""
    invalid: str = ""
    """What the game found wrong with this turn's move, if anything."""
    rejected: tuple["Turn", ...] = ()
    """The invalid attempts that came before it, which the partner never saw."""
    forfeit: str = ""
    """Why the tested agent could not play on, if this turn stands for that. Its kind is then "leave"."""

    def record(self) -> dict[str, Any]:
        """Return the turn as JSON. The fields that mark a fault are left out where there is none."""
        fields = vars(self) | {"rejected": [turn.record() for turn in self.rejected]}
        faults = ("cut_off", "invalid", "rejected", "forfeit")
        return {name: value for name, value in fields.items() if value or name not in faults}

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Turn":
        return cls(**{**record, "rejected": tuple(map(cls.from_record, record.get("rejected", ())))})


TURN_ORDERS: dict[str, Callable[["Dialogue"], int]] = {}
"""Each game's choice of the next seat, by the game's name. `GameRules` enters them."""


@dataclass(frozen=True)
class Dialogue:
    """An immutable dialogue state: a task and the turns taken so far."""

    task: Task
    turns: tuple[Turn, ...] = ()
    rejected: tuple[Turn, ...] = ()
    """The invalid attempts at the next turn so far."""

    @property
    def next_seat(self) -> int:
        if self.task.game and (order := TURN_ORDERS.get(self.task.game.get("name", ""))):
            return order(self)
        return self.other_seat

    @property
    def other_seat(self) -> int:
        """The seat that did not take the last turn. Before the first turn it is seat 0."""
        return 1 - self.turns[-1].seat if self.turns else 0

    @property
    def forfeit(self) -> str:
        """Why the tested agent forfeited this dialogue, or an empty string if it did not."""
        return self.turns[-1].forfeit if self.turns else ""

    @property
    def words(self) -> int:
        return sum(len(turn.text.split()) for turn in self.turns)

    def add(self, turn: Turn) -> "Dialogue":
        return Dialogue(self.task, (*self.turns, turn))

    def before(self, index: int) -> "Dialogue":
        """Return the dialogue as it was just before turn `index`."""
        return Dialogue(self.task, self.turns[:index])
