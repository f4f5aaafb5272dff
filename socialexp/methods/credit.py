"""What a rule that divides an episode's outcome among one seat's utterances must offer."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from socialexp.core import runtime
from socialexp.core.component import component
from socialexp.core.usage import Calls
from socialexp.dialogue.actions import write_action
from socialexp.dialogue.data import DialogueData
from socialexp.dialogue.episodes import EndRules
from socialexp.dialogue.parties import Player
from socialexp.dialogue.rule_roles import RulePlayer
from socialexp.dialogue.state import Task, Turn
from socialexp.methods.dialogue_stages import Side
from socialexp.methods.utility import Utility
from socialexp.models.roles import Role, Rules


@component
class Cast:
    """Those whom a credit rule calls on."""

    judge: Role
    rules: EndRules
    players: tuple[Player, Player] | None = None
    """For a rule that plays dialogues on: who takes the credited seat, and who the other."""
    explorer: Player | None = None
    """For a rule that credits alternatives to what was said: who says them."""

    @property
    def needs_rules(self) -> bool:
        """Whether any of them can only play or score a game."""
        return any(isinstance(one, Rules | RulePlayer) for one in (self.judge, *(self.players or ())))


def rollouts_played() -> Counter[str]:
    """This rank's count for the running stage, under "rollouts". A rule that plays on adds to it."""
    return runtime.current().shared("rollouts played", Counter)


@dataclass(frozen=True)
class Earned:
    """One utterance's credit."""

    turn: int
    """Its index among the episode's turns."""
    parts: Mapping[str, float]
    """Each is rescaled on its own before they are combined."""
    stderr: float | None = None
    """Of the combined value; None if it is not known."""
    alternative: Turn | None = None
    """The utterance that earned it, if that is not the one that the episode has at this turn."""


@component
class CreditRule(Utility, ABC):
    at_once: ClassVar[int] = 256
    """How many sides may be assessed at the same time."""
    legend: ClassVar[str] = "Credit is the utterance's part of the judge's scores."
    """What its values mean, to print under them."""

    def cast(self, agent: Player, data: DialogueData) -> Cast:
        """Only those whom it needs, since they become part of the credit stage's key."""
        self.refuse_unscored(data)
        return Cast(judge=data.judge, rules=data.rules)

    @abstractmethod
    async def assess(self, side: Side, cast: Cast, seed: int) -> list[Earned]:
        """The credit of each of the side's turns. Raises `Failure` rather than guess at any."""

    @property
    def credits_alternatives(self) -> bool:
        return False

    async def assess_alternatives(self, side: Side, cast: Cast, seed: int) -> list[Earned]:
        """The credit of other utterances at the side's turns, from which the reward model learns too."""
        return []

    def combine(self, parts: Mapping[str, float]) -> float:
        """One number from an utterance's parts: a weighted mean. By default the parts are dimensions."""
        return self.weighted(parts)

    def calls(self, cast: Cast, tasks: Sequence[Task], seat: int, utterances: int) -> list[Calls]:
        """The most API calls for one side of this length: always the same entries, in the same order."""
        return []

    def entry(self, earned: Earned) -> dict[str, Any]:
        """As it is stored under "credit", or under "alternatives"."""
        value = self.combine(earned.parts)
        entry = {"turn": earned.turn, "value": value, "stderr": earned.stderr, "parts": dict(earned.parts)}
        return entry | {"text": write_action(earned.alternative)} if earned.alternative else entry
