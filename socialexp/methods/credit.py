"""What a rule that divides an episode's outcome among one seat's utterances must offer."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from socialexp.core.component import NonNegative, component
from socialexp.core.errors import UserError
from socialexp.core.usage import Calls
from socialexp.dialogue.data import DialogueData
from socialexp.dialogue.dimensions import Dimension
from socialexp.dialogue.episodes import EndRules
from socialexp.dialogue.parties import Player
from socialexp.dialogue.rule_roles import RulePlayer
from socialexp.dialogue.rules import GameRules
from socialexp.dialogue.state import Task
from socialexp.methods.dialogue_stages import Side
from socialexp.models.roles import Role, Rules


@component
class Cast:
    """Those whom a credit rule calls on."""

    judge: Role
    rules: EndRules
    players: tuple[Player, Player] | None = None
    """For a rule that plays dialogues on: who takes the credited seat, and who the other."""

    @property
    def needs_rules(self) -> bool:
        """Whether any of them can only play or score a game."""
        return any(isinstance(one, Rules | RulePlayer) for one in (self.judge, *(self.players or ())))


@dataclass(frozen=True)
class Earned:
    """One utterance's credit."""

    turn: int
    """Its index among the episode's turns."""
    parts: Mapping[str, float]
    """Each is rescaled on its own before they are combined."""
    stderr: float | None = None
    """Of the combined value; None if it is not known."""


@component
class CreditRule(ABC):
    at_once: ClassVar[int] = 256
    """How many sides may be assessed at the same time."""
    legend: ClassVar[str] = "Credit is the utterance's part of the judge's scores."
    """What its values mean, to print under them."""

    weights: Mapping[Dimension, NonNegative]
    """Of the judge's dimensions. Only their ratios count, and one with weight 0 is not asked for."""

    def __post_init__(self) -> None:
        if not self.dimensions:
            raise UserError("method.credit.weights are all 0. Give at least one dimension a weight.")

    @property
    def dimensions(self) -> tuple[Dimension, ...]:
        return tuple(sorted(name for name, weight in self.weights.items() if weight))

    def weighted(self, by_dimension: Mapping[Any, float]) -> float:
        total = sum(self.weights[name] * by_dimension[name] for name in self.dimensions)
        return total / sum(self.weights.values())

    def cast(self, agent: Player, data: DialogueData) -> Cast:
        """Only those whom it needs, since they become part of the credit stage's key."""
        scored = data.source.dimensions if isinstance(data.source, GameRules) else self.dimensions
        unscored = [name for name in self.dimensions if name not in scored]
        if unscored and isinstance(data.judge, Rules):
            raise UserError(
                f"{data.judge.role}=rules scores only {' and '.join(scored)}. "
                f"Set method.credit.weights.{unscored[0]}=0, or choose {data.judge.role}=api or local."
            )
        return Cast(judge=data.judge, rules=data.rules)

    @abstractmethod
    async def assess(self, side: Side, cast: Cast, seed: int) -> list[Earned]:
        """The credit of each of the side's turns. Raises `Failure` rather than guess at any."""

    def combine(self, parts: Mapping[str, float]) -> float:
        """One number from an utterance's parts: a weighted mean. By default the parts are dimensions."""
        return self.weighted(parts)

    def calls(self, cast: Cast, tasks: Sequence[Task], seat: int, utterances: int) -> list[Calls]:
        """The most API calls for one side of this length: always the same entries, in the same order."""
        return []

    def entry(self, earned: Earned) -> dict[str, Any]:
        """As it is stored under "credit"."""
        value = self.combine(earned.parts)
        return {"turn": earned.turn, "value": value, "stderr": earned.stderr, "parts": dict(earned.parts)}
