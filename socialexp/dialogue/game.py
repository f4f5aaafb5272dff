"""The base class of games: task sets that rules score, so that no judge model is needed."""

from collections.abc import Sequence
from typing import Any

from socialexp.dialogue.dimensions import DIMENSIONS, checked_scores
from socialexp.dialogue.rules import GameRules, game_of
from socialexp.dialogue.state import Character, Dialogue, Task
from socialexp.dialogue.tasks import TaskSet
from socialexp.errors import UserError
from socialexp.pipeline.component import component


@component
class Game(TaskSet, GameRules):
    """A task set with rules. Subclasses define `name`, `tasks`, `over` and `scores`; fields select tasks."""

    @classmethod
    def task(cls, task_id: str, scenario: str, goals: Sequence[str], **terms: Any) -> Task:
        """Return a task of this game. `terms` are its hidden facts as JSON, stored in `task.game`.

        The goals help to identify the task, so a training split that repeats a test task is refused.
        """
        if not hasattr(cls, "name"):
            raise UserError(f'The game {cls.__name__} has no name. Give the class one: name = "my_game".')
        if isinstance(goals, str) or len(goals) != 2:
            raise UserError(f"Task {task_id} of the game {cls.__name__} needs two goals, one for each seat.")
        if "name" in terms:
            raise UserError(f"{cls.__name__} has a term called name, which holds the game's own. Rename it.")
        return Task(
            id=task_id,
            scenario_id=task_id,
            scenario=scenario,
            characters=(Character("First"), Character("Second")),
            goals=(goals[0], goals[1]),
            game={"name": cls.name, **terms},
        )

    def check(self) -> None:
        if not (tasks := self.tasks()):
            raise UserError(f"The game {type(self).__name__} has no tasks.")
        if len({task.id for task in tasks}) < len(tasks):
            raise UserError(f"Two tasks of the game {type(self).__name__} have the same id.")
        if not all((game := game_of(task)) and isinstance(self, game) for task in tasks):
            raise UserError(
                f"{type(self).__name__}.tasks() must make each task with self.task(...), and no other "
                "game may have its name."
            )
        if unknown := [name for name in self.dimensions if name not in DIMENSIONS]:
            raise UserError(
                f"{type(self).__name__}.dimensions holds {unknown[0]!r}, which is none of SOTOPIA's. "
                "Take it out: scores() may give further metrics without listing them."
            )
        author = f"{type(self).__name__}.scores(), before the first turn,"
        checked_scores(self.scores(Dialogue(tasks[0]), 0), ("goal", *self.dimensions), author, self.scales)
