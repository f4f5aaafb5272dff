"""The turn loop, when it ends, and what is kept of it."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from socialexp.core.component import Count, component
from socialexp.core.errors import Failure, Unreadable
from socialexp.core.hashing import derive_seed
from socialexp.dialogue.parties import Judge, Player, Scores
from socialexp.dialogue.rules import game_of, question_at
from socialexp.dialogue.state import Character, Dialogue, Task, Turn
from socialexp.models.rating import Rating

Stale = Literal["second_agent_passes", "three_passes"]
"""When a dialogue has gone stale: as in sotopia 0.1.4, or as in its later code."""


@component
class EndRules:
    max_turns: Count = 20
    """Actions of both agents together."""
    stale: Stale = "second_agent_passes"

    def ending(self, dialogue: Dialogue) -> Literal["left", "game_over", "stale", "max_turns"] | None:
        """Why the dialogue is over, or None if it goes on."""
        turns = dialogue.turns
        if turns and turns[-1].kind == "leave":
            return "left"
        if game := game_of(dialogue.task):
            if game.over(dialogue):
                return "game_over"
            if game.question(dialogue):  # The cap is on talk, and cuts off no answer.
                return None
        if self.stale == "three_passes":
            stale = [turn.kind for turn in turns[-3:]] == ["none"] * 3
        else:
            stale = bool(turns) and (turns[-1].seat, turns[-1].kind) == (1, "none")
        if stale:
            return "stale"
        return "max_turns" if len(turns) >= self.max_turns else None


class BrokenOff(Failure):
    """A player could not take its turn."""

    def __init__(self, cause: str, dialogue: Dialogue) -> None:
        super().__init__(cause)
        self.dialogue = dialogue


async def play(dialogue: Dialogue, players: Sequence[Player], rules: EndRules, seed: int) -> Dialogue:
    """Go on from any prefix to the end, with `players[i]` in seat `i`. Raises `BrokenOff`, a `Failure`."""
    while rules.ending(dialogue) is None:
        dialogue = await take_turn(dialogue, players, seed)
    return dialogue


async def wind_up(dialogue: Dialogue, players: Sequence[Player], seed: int) -> Dialogue:
    """Stop the talk where it stands, and have the players answer whatever the game then asks."""
    if game := game_of(dialogue.task):
        dialogue = game.wound_up(dialogue)
    while question_at(dialogue):
        dialogue = await take_turn(dialogue, players, seed)
    return dialogue


async def take_turn(dialogue: Dialogue, players: Sequence[Player], seed: int) -> Dialogue:
    index, seat = len(dialogue.turns), dialogue.next_seat
    try:
        turn = await players[seat].act(dialogue, derive_seed(seed, "turn", index))
    except Failure as failure:
        raise BrokenOff(f"turn {index + 1} (seat {seat}): {failure}", dialogue) from failure
    return dialogue.add(replace(turn, kind="private") if question_at(dialogue) else turn)


@dataclass(frozen=True)
class Episode:
    id: str
    task: Task
    turns: tuple[Turn, ...]
    scores: tuple[Scores, Scores] | None = None
    """None if it failed, or was not judged."""
    error: str | None = None
    """Why it failed; `turns` then holds as much as was played."""
    unparsed: bool = False
    """It failed because a model's replies could not be read."""

    @property
    def dialogue(self) -> Dialogue:
        return Dialogue(self.task, self.turns)

    @property
    def broken_off(self) -> bool:
        """It failed while it was played, rather than when it was judged."""
        return self.error is not None and not self.error.startswith("judge: ")

    def record(self) -> dict[str, Any]:
        """As JSON."""
        task = self.task
        characters = [dict(vars(character)) for character in task.characters]
        return {
            "id": self.id,
            "task": vars(task) | {"characters": characters, "goals": list(task.goals)},
            "turns": [dict(vars(turn)) for turn in self.turns],
            "scores": self.scores and [{k: asdict(v) for k, v in seat.items()} for seat in self.scores],
            "error": self.error,
            "unparsed": self.unparsed,
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Episode":
        """From what `record` returned. Further keys beside its own are ignored."""
        task, scores = record["task"], None
        characters = tuple(Character(**character) for character in task["characters"])
        if record["scores"]:
            first, second = ({k: Rating(**v) for k, v in seat.items()} for seat in record["scores"])
            scores = first, second
        return cls(
            record["id"],
            Task(**{**task, "characters": characters, "goals": tuple(task["goals"])}),
            tuple(Turn(**turn) for turn in record["turns"]),
            scores,
            record["error"],
            record.get("unparsed", False),
        )


async def run_episode(
    episode_id: str, task: Task, players: Sequence[Player], judge: Judge | None, rules: EndRules, seed: int
) -> Episode:
    """Play a task, and have it judged if there is a judge. A failure is kept in the episode, not raised."""
    try:
        dialogue = await play(Dialogue(task), players, rules, seed)
    except BrokenOff as failure:
        unparsed = isinstance(failure.__cause__, Unreadable)
        return Episode(episode_id, task, failure.dialogue.turns, None, str(failure), unparsed)
    try:
        return Episode(episode_id, task, dialogue.turns, await judge.score(dialogue) if judge else None)
    except Failure as failure:
        return Episode(
            episode_id, task, dialogue.turns, None, f"judge: {failure}", isinstance(failure, Unreadable)
        )
