"""Who sits where in an episode, and whose performance it measures."""

from collections.abc import Collection
from dataclasses import dataclass

from socialexp.dialogue.parties import Player
from socialexp.dialogue.state import Task


@dataclass(frozen=True)
class Seating:
    """The players of one episode. Each brings its own model and policy."""

    players: tuple[Player, ...]
    """The player in each seat."""
    scored: tuple[int, ...] = ()
    """The seats of the agent that is trained or tested. All others are its partners."""

    @classmethod
    def of(cls, task: Task, agent: Player, partner: Player | None, scored: Collection[int]) -> "Seating":
        """Put the agent in the `scored` seats, and the partner in the rest. With None it plays itself."""
        seats = range(len(task.characters))
        return cls(tuple(agent if seat in scored else partner or agent for seat in seats), tuple(scored))
