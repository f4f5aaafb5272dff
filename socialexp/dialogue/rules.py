"""The interface that a game gives the turn loop, prompts and judge, and the lookup of a task's game."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from socialexp.dialogue.state import TURN_ORDERS, Dialogue, Task, Turn
from socialexp.errors import UserError
from socialexp.models.rating import Rating

BUILT_IN = {
    "bargain": "socialexp.dialogue.games.bargain.tasks",
    "casino": "socialexp.dialogue.games.casino",
    "dealornodeal": "socialexp.dialogue.games.dealornodeal",
}
UNNAMED = "bargain"
"""The game that is assumed when a task's terms name none. Bargain's tasks are stored without a name."""

Scales = Mapping[str, tuple[float, float]]
"""The lowest and the highest value of each metric. `math.inf` stands for an open end."""

_games: dict[str, type["GameRules"]] = {}


class GameRules(ABC):
    """A game's rules, as class methods that read only `task.game`, so stored episodes can be scored again.

    They must accept any sequence of turns, because credit assignment leaves turns out.
    """

    name: ClassVar[str]
    """The game's name, which its tasks store under "name" in `task.game`."""
    dimensions: ClassVar[tuple[str, ...]] = ("goal",)
    """The SOTOPIA dimensions that `scores` returns, on their usual ranges."""
    scales: ClassVar[Scales] = {}
    """The range of each further metric that `scores` returns. Its intervals rest on it."""
    most_questions: ClassVar[int] = 1
    """The most answers one seat may have to give, if the game defines `question`. Used to price a run."""
    retries: ClassVar[int] = 2
    """How often a seat is asked again after a `complaint` [ours]. Its last attempt then stands as it is."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "name" in vars(cls):
            _games[cls.name], TURN_ORDERS[cls.name] = cls, cls.next_seat

    @classmethod
    def briefing(cls, task: Task, seat: int) -> str:
        """Return all that the seat knows before the first turn."""
        return f"{task.scenario}\n{task.goals[seat]}"

    @classmethod
    @abstractmethod
    def over(cls, dialogue: Dialogue) -> bool:
        """Return whether the game has ended. Leaving, going stale and `max_turns` also end any game."""

    @classmethod
    @abstractmethod
    def scores(cls, dialogue: Dialogue, seat: int) -> Mapping[str, Rating]:
        """Return the seat's scores for the dialogue so far: "goal" from 0 to 10, and any further metrics."""

    @classmethod
    def outcome(cls, dialogue: Dialogue) -> str:
        """Return how the game ended in a few words, such as "deal". If empty, the turn loop's words serve."""
        return ""

    @classmethod
    def complaint(cls, dialogue: Dialogue, turn: Turn) -> str:
        """Return what is wrong with `turn` as the next move, if anything. Its speaker is asked again."""
        return ""

    @classmethod
    def next_seat(cls, dialogue: Dialogue) -> int:
        """Return the seat that moves next. By default they alternate, from seat 0."""
        return dialogue.other_seat

    @classmethod
    def message(cls, dialogue: Dialogue) -> str:
        """Return what the game tells the next seat in private before its turn, if anything."""
        return ""

    @classmethod
    def question(cls, dialogue: Dialogue) -> str:
        """Return the private question for the next seat, if any. The other seat never sees the answer."""
        return ""

    @classmethod
    def wound_up(cls, dialogue: Dialogue) -> Dialogue:
        """Return the dialogue with its conversation ended here, so that the game's final questions follow."""
        return dialogue

    @classmethod
    def scripted_turn(cls, dialogue: Dialogue, seed: int, teaching: bool) -> Turn:
        """Return the next turn of `partner=rules`, or of `teacher=rules` if `teaching`."""
        raise UserError(f"The game {cls.name} has no scripted player, so no player can be set to rules.")

    @classmethod
    def has_script(cls) -> bool:
        return cls.defines("scripted_turn")

    @classmethod
    def has_questions(cls) -> bool:
        return cls.defines("question")

    @classmethod
    def defines(cls, method: str) -> bool:
        return any(method in vars(base) for base in cls.__mro__ if base is not GameRules)


def game_of(task: Task) -> type[GameRules] | None:
    """Return the rules of the task's game, or None for an open conversation.

    Only built-in games are imported on demand, so a name in a stored file cannot import other code.
    """
    if task.game is None:
        return None
    name = task.game.get("name", UNNAMED)
    if name not in _games and name in BUILT_IN:
        importlib.import_module(BUILT_IN[name])
    if name not in _games:
        raise UserError(
            f"Task {task.id} belongs to the game {name!r}, which this command does not know. "
            "Choose that game as the benchmark or the data. For a game of your own, repeat the --config-dir "
            "and the experiment= or variant= that name its class."
        )
    return _games[name]


def rules_of(task: Task) -> type[GameRules]:
    """Return the task's game for a role that is set to `rules`. Raises `UserError` if it has none."""
    if (game := game_of(task)) is None:
        raise UserError(
            f"Rules can play and score only games, such as bargain, and task {task.id} is none. "
            "Choose `api` or `local` for this role."
        )
    return game


def beyond_bargain(source: object) -> str | None:
    """Return the name of a task's or task set's game, or None if it has no game or the game is bargain.

    The rule-based raters know only bargain's moves, so callers use this to refuse other games.
    """
    game = game_of(source) if isinstance(source, Task) else type(source)
    if game is None or not issubclass(game, GameRules):
        return None
    name = getattr(game, "name", game.__name__)
    return None if name == "bargain" else name


def most_answers(tasks: Sequence[Task]) -> int:
    """Return the most private answers that one seat may give in an episode, on top of its ordinary turns."""
    games = set(filter(None, map(game_of, tasks)))
    return max((game.most_questions for game in games if game.has_questions()), default=0)


def most_turns(tasks: Sequence[Task], max_turns: int, seat: int) -> int:
    """Return the most ordinary turns of a seat in an episode. A game with its own order may give it all."""
    in_own_order = any(game.defines("next_seat") for game in set(filter(None, map(game_of, tasks))))
    return max_turns if in_own_order else (max_turns + 1 - seat) // 2


def most_attempts(tasks: Sequence[Task]) -> int:
    """Return how often a player may be asked for one turn, if a game complains of its move."""
    games = set(filter(None, map(game_of, tasks)))
    return 1 + max((game.retries for game in games if game.defines("complaint")), default=0)


def most_requests(tasks: Sequence[Task], max_turns: int, seat: int) -> int:
    """Return how often a seat's player may be asked to act in an episode."""
    return (most_turns(tasks, max_turns, seat) + most_answers(tasks)) * most_attempts(tasks)


def question_at(dialogue: Dialogue) -> str:
    """Return the private question that the next turn must answer, or an empty string if there is none."""
    game = game_of(dialogue.task)
    return game.question(dialogue) if game else ""
