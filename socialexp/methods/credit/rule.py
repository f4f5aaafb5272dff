"""The interface of credit rules, which divide an episode's outcome among one seat's utterances."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from socialexp.dialogue.actions import write_action
from socialexp.dialogue.casting import RulePlayer
from socialexp.dialogue.data import DialogueData
from socialexp.dialogue.episodes import EndRules
from socialexp.dialogue.parties import Player
from socialexp.dialogue.partners import PoolPlayer
from socialexp.dialogue.sizes import TURN_TOKENS
from socialexp.dialogue.state import Task, Turn
from socialexp.methods.dialogue_stages import Side
from socialexp.methods.utility import Utility
from socialexp.models.roles import Role, Rules
from socialexp.pipeline import failures
from socialexp.pipeline.component import component, unkeyed
from socialexp.pipeline.usage import Calls


@component
class Cast:
    """The judge, the end rules and the players that a credit rule uses."""

    judge: Role
    rules: EndRules
    players: tuple[Player, Player] | None = None
    """The players of rollouts, if the rule has any: first the credited seat's, then the partner's."""
    explorer: Player | None = None
    """The player that samples alternative utterances, if the rule credits any."""
    turn_tokens: float = unkeyed(TURN_TOKENS)
    """The tokens that a turn is expected to take in a prompt, for the cost plan."""

    def against(self, member: str) -> "Cast":
        """Return the cast whose rollouts are played by this member, if their partner is a pool."""
        if not (self.players and isinstance(pool := self.players[1], PoolPlayer) and member):
            return self
        return replace(self, players=(self.players[0], pool.members[member] or self.players[0]))

    @property
    def needs_rules(self) -> bool:
        """Whether the judge or a rollout player is rule-based, and so works only in a game."""
        return any(isinstance(one, Rules | RulePlayer) for one in (self.judge, *(self.players or ())))


ROLLOUTS = failures.Items("rollouts", "are in no coalition's mean")


def rollouts_played() -> int:
    """Return how many `ROLLOUTS` the credit rules have counted on this rank, in the running stage."""
    return failures.counts().totals[ROLLOUTS]["count"]


@dataclass(frozen=True)
class UtteranceCredit:
    """One utterance's credit."""

    turn: int
    """The utterance's index among the episode's turns."""
    parts: Mapping[str, float]
    """The components of the credit, by name. Each is rescaled separately before they are combined."""
    stderr: float | None = None
    """The standard error of the combined value, or None if it is unknown."""
    alternative: Turn | None = None
    """The sampled alternative that has this credit, or None for the episode's own utterance."""


@component
class CreditRule(Utility, ABC):
    """A rule for credit assignment, which gives a value to each of one seat's utterances."""

    at_once: ClassVar[int] = 256
    """How many sides may be assessed at the same time."""
    legend: ClassVar[str] = "Credit is the utterance's part of the judge's scores."
    """A sentence that explains the rule's values, printed under them."""

    def cast(self, agent: Player, data: DialogueData) -> Cast:
        """Return only the judge and players that the rule needs, since they enter the stage's cache key."""
        self.refuse_unscored(data)
        return Cast(judge=data.judge, rules=data.rules)

    def check_sides(self, utterances: int) -> None:
        """Raise `UserError` unless it can assess sides of up to so many utterances."""

    def for_sides(self, sides: Sequence[Side], cast: Cast) -> "CreditRule":
        """Return the rule with which to assess these sides, if it shares a budget among them."""
        return self

    @property
    def budget(self) -> int | None:
        """The most dialogues that it may have judged for all sides together, if there is a limit."""
        return None

    def affordable(self, sides: Sequence[Side], cast: Cast, rows: Sequence[Mapping[str, Any]]) -> int:
        """Return how many further sides are sure to fit the budget, once the first have given `rows`."""
        return len(sides) - len(rows)

    @abstractmethod
    async def assess(self, side: Side, cast: Cast, seed: int) -> list[UtteranceCredit]:
        """Return the credit of each of the side's turns. Raise `Failure` rather than guess at any."""

    @property
    def credits_alternatives(self) -> bool:
        return False

    async def assess_alternatives(self, side: Side, cast: Cast, seed: int) -> list[UtteranceCredit]:
        """Return the credit of alternative utterances at the side's turns, as more reward model data."""
        return []

    def combine(self, parts: Mapping[str, float]) -> float:
        """Combine an utterance's parts into one number, by default a weighted mean of dimensions."""
        return self.weighted(parts)

    def calls(self, cast: Cast, tasks: Sequence[Task], seat: int, utterances: int) -> list[Calls]:
        """Return upper bounds on the API calls for one side with this many utterances.

        The list must have the same entries, in the same order, for every length.
        """
        return []

    def entry(self, credit: UtteranceCredit) -> dict[str, Any]:
        """Return the record that credit.jsonl stores under "credit" or "alternatives"."""
        value = self.combine(credit.parts)
        entry = {"turn": credit.turn, "value": value, "stderr": credit.stderr, "parts": dict(credit.parts)}
        return entry | {"text": write_action(credit.alternative)} if credit.alternative else entry
