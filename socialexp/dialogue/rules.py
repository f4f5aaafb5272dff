"""What the turn loop, the prompts and the judge ask of a game, and how they find a task's game."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from socialexp.core.errors import UserError
from socialexp.dialogue.state import Dialogue, Task, Turn
from socialexp.models.rating import Rating

BUILT_IN = {
    "bargain": "socialexp.dialogue.bargain.tasks",
    "casino": "socialexp.dialogue.games.casino",
    "dealornodeal": "socialexp.dialogue.games.dealornodeal",
}
UNNAMED = "bargain"
"""The game of a task whose terms name none, as all did in the first release."""

_games: dict[str, type["GameRules"]] = {}


class GameRules(ABC):
    """The rules are class methods that read only `task.game`, so a stored episode can be scored again.

    They must accept any sequence of turns, because credit rules leave turns out.
    """

    name: ClassVar[str]
    """Its tasks hold this under "name" in `task.game`."""
    dimensions: ClassVar[tuple[str, ...]] = ("goal",)
    """Those of SOTOPIA's dimensions that `scores` gives, on their usual ranges."""
    most_questions: ClassVar[int] = 1
    """If it has `question`, how many answers one seat may have to give. A run's price counts them."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "name" in vars(cls):
            _games[cls.name] = cls

    @classmethod
    def briefing(cls, task: Task, seat: int) -> str:
        """All that the seat knows before the first turn."""
        return f"{task.scenario}\n{task.goals[seat]}"

    @classmethod
    @abstractmethod
    def over(cls, dialogue: Dialogue) -> bool:
        """Whether the game has ended. Leaving, going stale and `max_turns` end any game besides."""

    @classmethod
    @abstractmethod
    def scores(cls, dialogue: Dialogue, seat: int) -> Mapping[str, Rating]:
        """The seat's scores for the dialogue as it stands: "goal" from 0 to 10, and any further metrics."""

    @classmethod
    def question(cls, dialogue: Dialogue) -> str:
        """What the game asks the next seat in private, if anything. The other seat never sees the answer."""
        return ""

    @classmethod
    def wound_up(cls, dialogue: Dialogue) -> Dialogue:
        """The dialogue with its talk stopped here, for a game that asks questions before it can be scored."""
        return dialogue

    @classmethod
    def scripted_turn(cls, dialogue: Dialogue, seed: int, teaching: bool) -> Turn:
        """The next turn of `partner=rules`, or of `teacher=rules` if `teaching`."""
        raise UserError(f"The game {cls.name} has no scripted player, so no player can be set to rules.")

    @classmethod
    def has_script(cls) -> bool:
        return any("scripted_turn" in vars(base) for base in cls.__mro__ if base is not GameRules)

    @classmethod
    def has_questions(cls) -> bool:
        return any("question" in vars(base) for base in cls.__mro__ if base is not GameRules)


def game_of(task: Task) -> type[GameRules] | None:
    """None for an open conversation. A stored name never chooses what is imported, built-in games aside."""
    if task.game is None:
        return None
    name = task.game.get("name", UNNAMED)
    if name not in _games and name in BUILT_IN:
        importlib.import_module(BUILT_IN[name])
    if name not in _games:
        raise UserError(
            f"Task {task.id} belongs to the game {name!r}, which this command does not know. "
            "Choose that game as the benchmark or the data."
        )
    return _games[name]


def rules_of(task: Task) -> type[GameRules]:
    """As `game_of`, for a role that is set to `rules`."""
    if (game := game_of(task)) is None:
        raise UserError(
            f"Rules can play and score only games, such as bargain, and task {task.id} is none. "
            "Choose `api` or `local` for this role."
        )
    return game


def beyond_bargain(source: object) -> str | None:
    """The name of a task's or a task set's game, unless it is bargain, whose moves the rule raters know."""
    game = game_of(source) if isinstance(source, Task) else type(source)
    if game is None or not issubclass(game, GameRules):
        return None
    name = getattr(game, "name", game.__name__)
    return None if name == "bargain" else name


def most_answers(tasks: Sequence[Task]) -> int:
    """How many private answers one seat may give in an episode of these tasks, beside its talk."""
    games = set(filter(None, map(game_of, tasks)))
    return max((game.most_questions for game in games if game.has_questions()), default=0)


def question_at(dialogue: Dialogue) -> str:
    """The private question that the next turn answers; empty if that turn is free."""
    game = game_of(dialogue.task)
    return game.question(dialogue) if game else ""
