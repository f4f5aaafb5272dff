"""The turn loop, the rules that end it, and the record of an episode.

The loop decides whose failure a missing turn is. The tested agent forfeits, and its episode is scored.
Only a partner's, a judge's or a server's failure leaves an episode without scores.
"""

from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from socialexp.dialogue.judge import verdict, wrote_most
from socialexp.dialogue.parties import Judge, Scores, Seating
from socialexp.dialogue.rules import game_of, question_at
from socialexp.dialogue.state import Character, Dialogue, Task, Turn
from socialexp.errors import Failure, TooLong, Unreadable
from socialexp.io.hashing import derive_seed
from socialexp.models.rating import Rating
from socialexp.pipeline.component import Count, component

Stale = Literal["second_agent_passes", "three_passes", "never"]
"""The rule that ends a stale dialogue: that of sotopia 0.1.4, that of its later versions, or none."""

OUTCOMES = {
    "forfeit": "forfeit",
    "left": "left",
    "game_over": "game over",
    "stale": "stalled",
    "max_turns": "turn limit",
}
"""Each ending, in the words that tables use where a game has none of its own."""


@component
class EndRules:
    """The conditions that end a dialogue."""

    max_turns: Count = 20
    """The maximum number of turns, counting both agents' actions."""
    stale: Stale = "second_agent_passes"

    def ending(self, dialogue: Dialogue) -> str | None:
        """Return why the dialogue is over, as a key of `OUTCOMES`, or None if it goes on."""
        turns = dialogue.turns
        if turns and turns[-1].kind == "leave":
            return "forfeit" if dialogue.forfeit else "left"
        if game := game_of(dialogue.task):
            if game.over(dialogue):
                return "game_over"
            if game.question(dialogue):  # The turn limit does not cut off a private answer.
                return None
        if self.stale == "three_passes" and [turn.kind for turn in turns[-3:]] == ["none"] * 3:
            return "stale"
        if self.stale == "second_agent_passes" and turns and (turns[-1].seat, turns[-1].kind) == (1, "none"):
            return "stale"
        return "max_turns" if len(turns) >= self.max_turns else None

    def outcome(self, dialogue: Dialogue) -> str | None:
        """Return how the dialogue ended, in a few words, or None if it goes on."""
        if (ending := self.ending(dialogue)) is None:
            return None
        game = None if dialogue.forfeit else game_of(dialogue.task)
        return (game and game.outcome(dialogue)) or OUTCOMES[ending]


class BrokenOff(Failure):
    """A partner or a server failed at a turn."""

    def __init__(self, cause: str, dialogue: Dialogue) -> None:
        super().__init__(cause)
        self.dialogue = dialogue


async def play(dialogue: Dialogue, seating: Seating, rules: EndRules, seed: int) -> Dialogue:
    """Play from any prefix to the end. Raises `BrokenOff`, a `Failure`."""
    while rules.ending(dialogue) is None:
        dialogue = await take_turn(dialogue, seating, seed)
    return dialogue


async def wind_up(dialogue: Dialogue, seating: Seating, seed: int) -> Dialogue:
    """End the conversation now, and have the players answer any private questions that the game asks."""
    if game := game_of(dialogue.task):
        dialogue = game.wound_up(dialogue)
    while question_at(dialogue) and not dialogue.forfeit:
        dialogue = await take_turn(dialogue, seating, seed)
    return dialogue


async def take_turn(dialogue: Dialogue, seating: Seating, seed: int) -> Dialogue:
    """Return the dialogue with one more turn: the next seat's, after any retries, or a forfeit."""
    index, seat = len(dialogue.turns), dialogue.next_seat
    while len(dialogue.turns) == index:
        retry = [len(dialogue.rejected)] if dialogue.rejected else []
        try:
            turn = await seating.players[seat].act(dialogue, derive_seed(seed, "turn", index, *retry))
        except Failure as failure:
            if seat in seating.scored and isinstance(failure, Unreadable | TooLong):
                return dialogue.add(Turn(seat, "leave", rejected=dialogue.rejected, forfeit=str(failure)))
            if isinstance(failure, TooLong) and wrote_most(dialogue, seating.scored):
                cause = f"its turns are too long for the partner: {failure}"
                return dialogue.add(Turn(seating.scored[0], "leave", forfeit=cause))
            raise BrokenOff(f"turn {index + 1} (seat {seat}): {failure}", dialogue) from failure
        dialogue = attempt(dialogue, turn)
    return dialogue


def attempt(dialogue: Dialogue, turn: Turn) -> Dialogue:
    """Return the dialogue with this turn taken, or with it among `rejected` if the game asks again."""
    if game := game_of(dialogue.task):
        if game.question(dialogue):
            turn = replace(turn, kind="private")
        if complaint := game.complaint(dialogue, turn):
            cause = "It was cut off, so write less. " if turn.cut_off else ""
            turn = replace(turn, invalid=cause + complaint)
            if len(dialogue.rejected) < game.retries:
                return replace(dialogue, rejected=(*dialogue.rejected, turn))
    return dialogue.add(replace(turn, rejected=dialogue.rejected) if dialogue.rejected else turn)


@dataclass(frozen=True)
class Episode:
    """A played dialogue, with its scores or the reason that it failed."""

    id: str
    task: Task
    turns: tuple[Turn, ...]
    scores: tuple[Scores, Scores] | None = None
    """Each seat's scores, or None if the episode failed or was not judged."""
    error: str | None = None
    """Why the episode failed, if it did. `turns` then holds the turns played up to the failure."""
    unparsed: bool = False
    """Whether the episode failed because a model's replies could not be parsed."""
    forfeit: str | None = None
    """Why the tested agent forfeited, if it did. Such an episode has not failed, and is scored."""

    @property
    def dialogue(self) -> Dialogue:
        return Dialogue(self.task, self.turns)

    @property
    def broken_off(self) -> bool:
        """Whether the episode failed during play, rather than during judging."""
        return self.error is not None and not self.error.startswith("judge: ")

    def record(self) -> dict[str, Any]:
        """Return the episode as a JSON-serialisable dict."""
        task = self.task
        characters = [dict(vars(character)) for character in task.characters]
        return {
            "id": self.id,
            "task": vars(task) | {"characters": characters, "goals": list(task.goals)},
            "turns": [turn.record() for turn in self.turns],
            "scores": self.scores and [{k: asdict(v) for k, v in seat.items()} for seat in self.scores],
            "error": self.error,
            "unparsed": self.unparsed,
            "forfeit": self.forfeit,
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Episode":
        """Rebuild an episode from the output of `record`, ignoring any extra keys."""
        task, scores = record["task"], None
        characters = tuple(Character(**character) for character in task["characters"])
        if record["scores"]:
            first, second = ({k: Rating(**v) for k, v in seat.items()} for seat in record["scores"])
            scores = first, second
        return cls(
            record["id"],
            Task(**{**task, "characters": characters, "goals": tuple(task["goals"])}),
            tuple(map(Turn.from_record, record["turns"])),
            scores,
            record["error"],
            record.get("unparsed", False),
            record.get("forfeit"),
        )

    async def judged_by(self, judge: Judge, tested: Collection[int]) -> "Episode":
        """Return the episode with this judge's scores in place of any others, or with the judge's failure."""
        played = Episode(self.id, self.task, self.turns)
        try:
            scores, forfeit = await verdict(self.dialogue, judge, tested)
        except Failure as failure:
            return replace(played, error=f"judge: {failure}", unparsed=isinstance(failure, Unreadable))
        return replace(played, scores=scores, forfeit=forfeit or None)


async def run_episode(
    episode_id: str,
    task: Task,
    seating: Seating,
    judge: Judge | None,
    rules: EndRules,
    seed: int,
    opening: tuple[Turn, ...] = (),
) -> Episode:
    """Play a task on from its `opening` turns, and have it judged if there is a judge.

    A failure is kept in the episode, not raised.
    """
    try:
        dialogue = await play(Dialogue(task, opening), seating, rules, seed)
    except BrokenOff as failure:
        unparsed = isinstance(failure.__cause__, Unreadable)
        return Episode(episode_id, task, failure.dialogue.turns, None, str(failure), unparsed)
    episode = Episode(episode_id, task, dialogue.turns, forfeit=dialogue.forfeit or None)
    return await episode.judged_by(judge, seating.scored) if judge else episode
