"""A task, and the turns taken on it so far."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

ActionKind = Literal["speak", "non-verbal communication", "action", "none", "leave"]
TurnKind = ActionKind | Literal["private"]
"""A private turn answers a game's question. No player chooses that kind, and the partner never sees it."""


@dataclass(frozen=True)
class Character:
    name: str
    public: str = ""
    """Age, gender, occupation, pronouns and public information: what an acquaintance knows."""
    personality: str = ""
    """Personality and values: what a friend knows too."""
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
    """SOTOPIA's scale, from 0 (strangers) to 5 (family)."""
    judge_notes: str = ""
    """Shown to the judge alone."""
    game: Mapping[str, Any] | None = field(default=None, hash=False)
    """The name and the hidden terms of the game that scores it, as JSON. None is an open conversation."""


@dataclass(frozen=True)
class Turn:
    seat: int
    kind: TurnKind
    text: str = ""
    thinking: str = ""
    """Private to the speaker, as is `strategy`: stored, and never shown to the partner or the judge."""
    strategy: str = ""


@dataclass(frozen=True)
class Dialogue:
    task: Task
    turns: tuple[Turn, ...] = ()

    @property
    def next_seat(self) -> int:
        return 1 - self.turns[-1].seat if self.turns else 0

    def add(self, turn: Turn) -> "Dialogue":
        return Dialogue(self.task, (*self.turns, turn))

    def before(self, index: int) -> "Dialogue":
        """As it stood when turn `index` was about to be taken."""
        return Dialogue(self.task, self.turns[:index])
