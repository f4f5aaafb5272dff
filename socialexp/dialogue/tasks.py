"""A source of tasks, for a benchmark or for training."""

from abc import ABC, abstractmethod
from typing import Literal

from socialexp.core.component import component
from socialexp.core.errors import UserError
from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.state import Task
from socialexp.models.roles import Role, Rules

Seats = Literal["listed", "both"]


@component
class TaskSet(ABC):
    @abstractmethod
    def tasks(self) -> list[Task]:
        """In a fixed order, each with an id of its own."""

    def demonstrations(self) -> list[Episode]:
        """Episodes to clone, where the data comes with any."""
        return []

    def listed_seats(self, task: Task) -> tuple[int, ...]:
        """The seats from which a benchmark plays this task."""
        return (0, 1)

    def pairs(self, seats: Seats = "listed") -> list[tuple[Task, int]]:
        """Each task with each seat that the evaluated agent takes."""
        return [
            (task, seat)
            for task in self.tasks()
            for seat in (self.listed_seats(task) if seats == "listed" else (0, 1))
        ]

    def check(self) -> None:
        self.tasks()

    def notes(self) -> list[str]:
        """Caveats to show beside results that used it."""
        return []


def check_rules_apply(source: TaskSet, *roles: Role) -> None:
    """Raise `UserError` if one of these roles is `rules` and the tasks are no game that rules know."""
    for role in roles:
        if isinstance(role, Rules) and any(task.game is None for task in source.tasks()):
            raise UserError(
                f"{role.role}=rules can only play and score the built-in bargain tasks. "
                f"Use {role.role}=api or {role.role}=local."
            )
