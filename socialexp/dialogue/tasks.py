"""A source of tasks, for a benchmark or for training."""

from abc import ABC, abstractmethod
from typing import Literal

from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.partners import members_of
from socialexp.dialogue.rules import game_of
from socialexp.dialogue.state import Task
from socialexp.errors import UserError
from socialexp.models.roles import Role, Rules
from socialexp.pipeline.component import component

Seats = Literal["listed", "both"]


@component
class TaskSet(ABC):
    """The base class of dialogue data sets and benchmarks' task sources."""

    @abstractmethod
    def tasks(self) -> list[Task]:
        """Return the tasks in a fixed order, each with a unique id."""

    def demonstrations(self) -> list[Episode]:
        """Return the episodes for behaviour cloning, if the data comes with any."""
        return []

    def cloned_seat(self, task: Task) -> int | None:
        """Return the one seat to clone in this task's demonstrations, or None for every seat."""
        return None

    def people(self) -> list[tuple[Episode, int]]:
        """Return human-played episodes, each with a seat to score. Tables show them as a reference."""
        return []

    def listed_seats(self, task: Task) -> tuple[int, ...]:
        """Return the seats from which a benchmark plays this task."""
        return (0, 1)

    def pairs(self, seats: Seats = "listed") -> list[tuple[Task, int]]:
        """Return every (task, seat) that the evaluated agent plays."""
        return [
            (task, seat)
            for task in self.tasks()
            for seat in (self.listed_seats(task) if seats == "listed" else (0, 1))
        ]

    def check(self) -> None:
        self.tasks()

    def notes(self) -> list[str]:
        """Return caveats to show beside results that used these tasks."""
        return []

    def overlap_notes(self, benchmark: str) -> list[str]:
        """Return caveats for a model that was trained on these tasks and is scored on `benchmark`."""
        return []


def check_rules_apply(source: TaskSet, *roles: Role) -> None:
    """Raise `UserError` if one of these roles is `rules` and the tasks' game cannot fill it."""
    ruled = [one.role for role in roles for one in members_of(role) if isinstance(one, Rules)]
    for game in {game_of(task) for task in source.tasks()} if ruled else ():
        for role in ruled:
            remedy = f"Use {role}=api or {role}=local."
            if game is None:
                raise UserError(f"{role}=rules can only play and score games, such as bargain. {remedy}")
            if "judge" not in role and not game.has_script():
                remedy = f"Use {role}=clone, self, api or local." if "partner" in role else remedy
                raise UserError(f"{role}=rules needs a scripted player, and {game.name} has none. {remedy}")
