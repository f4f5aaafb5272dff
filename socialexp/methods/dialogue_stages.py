"""The episodes that dialogue methods learn from: demonstrations to clone, and the agent's own play."""

import itertools
import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import pydantic

from socialexp.dialogue.casting import player_for, teacher_for
from socialexp.dialogue.data import DialogueData
from socialexp.dialogue.episodes import EndRules, Episode, attempt, run_episode
from socialexp.dialogue.parties import Player, Seating, drawn
from socialexp.dialogue.rules import most_requests
from socialexp.dialogue.sizes import agent_prompt_tokens, judge_prompt_tokens, turn_tokens
from socialexp.dialogue.state import Dialogue, Task, Turn
from socialexp.dialogue.tasks import TaskSet
from socialexp.errors import Unreadable, UserError
from socialexp.io.files import load_jsonl, write_jsonl
from socialexp.io.hashing import derive_seed
from socialexp.methods.reward import unless_failed
from socialexp.models.messages import Reply
from socialexp.pipeline import failures, runtime
from socialexp.pipeline.component import Count, component
from socialexp.pipeline.stages import Stage
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import each, together
from socialexp.questions.data import QuestionData

T = TypeVar("T")

FILE = "episodes.jsonl"
BOTH = (0, 1)
AT_ONCE = 1024
"""How many episodes run concurrently. Each model queues the requests that it has no room for."""


def _refuse_questions(data: Any) -> Any:
    if isinstance(data, QuestionData):
        raise UserError(
            f"data={data.name} holds questions, and this method trains on dialogues. "
            "Use data=sotopia_pi, data=scenarios or a game. Any benchmark can still evaluate it."
        )
    return data


Dialogues = Annotated[DialogueData, pydantic.BeforeValidator(_refuse_questions)]
"""The type of a dialogue method's `data`."""


@dataclass(frozen=True)
class Side:
    """An episode as one of its seats played it."""

    episode: Episode
    seat: int
    partner: str = ""
    """The name of the member that played the other seat, if a pool drew it."""

    @property
    def turns(self) -> list[int]:
        """The indices of this seat's actions among all turns, without private answers or a forfeit."""
        own = [(index, turn) for index, turn in enumerate(self.episode.turns) if turn.seat == self.seat]
        return [index for index, turn in own if turn.kind != "private" and not turn.forfeit]


def is_sound(turn: Turn) -> bool:
    """Return whether the turn is fit to be imitated: whole, valid, and its speaker's own."""
    return not (turn.cut_off or turn.invalid or turn.forfeit)


def sampled_turn(dialogue: Dialogue, reply: Reply, read: Callable[[Reply, int], Turn]) -> Turn | None:
    """Return a sampled reply as the next turn, or None if it is cut off, unreadable or an invalid move."""
    try:
        turn = read(reply, dialogue.next_seat)
    except Unreadable:
        return None
    return None if reply.cut_off or is_invalid(dialogue, turn) else turn


def is_invalid(dialogue: Dialogue, turn: Turn) -> bool:
    after = attempt(dialogue, turn)
    return bool(after.rejected or after.turns[-1].invalid)


async def distinct_turns(speaker: Player, state: Dialogue, count: int, seed: int) -> list[Turn]:
    """Sample `count` next turns and return the distinct valid ones. RL ranks the others last by itself."""
    seeds = (derive_seed(seed, "alternative", number) for number in range(count))
    turns = await together(unless_failed(speaker.act(state, its_seed)) for its_seed in seeds)
    return list(dict.fromkeys(turn for turn in turns if turn and not is_invalid(state, turn)))


@component
class Demonstrations(Stage):
    """The stage that collects episodes to clone: the data's own, or else the teacher's self-play."""

    name = "demonstrations"

    tasks: TaskSet
    teacher: Player | None
    """The player of both seats. None takes the episodes that come with the tasks instead."""
    rules: EndRules
    count: Count | None = None
    """How many episodes to collect. None takes all of the data's own, or one teacher episode per task."""
    seed: int

    @classmethod
    def of(cls, data: DialogueData, seed: int, count: int | None = None) -> "Demonstrations":
        data.check_roles()
        teacher = None if data.source.demonstrations() else teacher_for(data.teacher, data.max_tokens)
        return cls(tasks=data.task_set, teacher=teacher, rules=data.rules, count=count, seed=seed)

    async def build(self, folder: Path) -> Mapping[str, Any]:
        if teacher := self.teacher:

            async def play(planned: tuple[int, Task]) -> Episode:
                name = f"{planned[1].id}/demonstration/{planned[0]}"
                seed = derive_seed(self.seed, name)
                return await run_episode(
                    name, planned[1], Seating((teacher, teacher)), None, self.rules, seed
                )

            episodes = await each(self.name, self._planned(), play)
        else:
            episodes = _shuffled(self.tasks.demonstrations(), self.seed)[: self.count]
        return _store_episodes(
            folder, [episode.record() for episode in episodes], self.name, self.tasks.notes()
        )

    def calls(self) -> Sequence[Calls]:
        if not self.teacher:
            return []
        tokens = agent_prompt_tokens(self.tasks.tasks(), self.rules.max_turns, turn_tokens(self.teacher))
        turns = sum(most_requests(self.tasks.tasks(), self.rules.max_turns, seat) for seat in BOTH)
        return self.teacher.calls(len(self._planned()) * turns, tokens)

    def episodes(self) -> list[Episode]:
        """Return the stored episodes that did not fail."""
        return [Episode.from_record(row) for row in load_jsonl(self.folder / FILE) if not row["error"]]

    def _planned(self) -> list[tuple[int, Task]]:
        return _in_rounds(self.tasks.tasks(), self.count, derive_seed(self.seed, self.name))


class _Match(NamedTuple):
    """An episode that is to be played."""

    name: str
    task: Task
    seats: tuple[int, ...]
    member: str
    partner: Player | None


@component
class Episodes(Stage):
    """The stage in which a player plays episodes against the training partner.

    They are not judged here: each method asks for the scores that it needs, as `JudgedEpisodes` does.
    """

    name = "episodes"

    tasks: TaskSet
    player: Player
    partner: Player | None
    """The training partner. None means self-play, in which the player takes both seats."""
    rules: EndRules
    count: Count | None = None
    """How many episodes to play. None plays one per task and seat, or one per task in self-play."""
    seed: int

    @classmethod
    def of(cls, data: DialogueData, player: Player, seed: int, count: int | None = None) -> "Episodes":
        other = player_for(data.partner, player, data.max_tokens)
        partner = None if other == player else other
        return cls(
            tasks=data.task_set, player=player, partner=partner, rules=data.rules, count=count, seed=seed
        )

    async def build(self, folder: Path) -> Mapping[str, Any]:
        async def play(match: _Match) -> dict[str, Any]:
            seating = Seating.of(match.task, self.player, match.partner, match.seats)
            seed = derive_seed(self.seed, match.name)
            episode = await run_episode(match.name, match.task, seating, None, self.rules, seed)
            member = {"partner": match.member} if match.member else {}
            return episode.record() | {"seats": list(match.seats)} | member

        records = await each(self.name, self._planned(), play, AT_ONCE)
        forfeited = sum(bool(record["forfeit"]) for record in records)
        return _store_episodes(folder, records, self.name) | {
            "episodes_played": len(records),
            "forfeited": forfeited,
        }

    def calls(self) -> Sequence[Calls]:
        tokens = self.agent_tokens()
        by_seat = [most_requests(self.tasks.tasks(), self.rules.max_turns, seat) for seat in BOTH]
        own = sum(by_seat[seat] for seat in self.planned_seats())
        partners, turns = {}, Counter[str]()
        for match in self._planned():
            if match.partner:
                partners[match.member] = match.partner
                turns[match.member] += by_seat[1 - match.seats[0]]
        theirs = [calls for name, partner in partners.items() for calls in partner.calls(turns[name], tokens)]
        return self.player.calls(own, tokens) + theirs

    def turn_tokens(self) -> float:
        """Estimate the tokens that a turn of these episodes takes in a prompt."""
        return turn_tokens(self.player, self.partner)

    def agent_tokens(self) -> float:
        """Estimate the tokens of a player's prompt at an average turn."""
        return agent_prompt_tokens(self.tasks.tasks(), self.rules.max_turns, self.turn_tokens())

    def judged_tokens(self, turns: int) -> float:
        """Estimate the tokens of a judge's prompt that shows this many turns of such an episode."""
        return judge_prompt_tokens(self.tasks.tasks(), turns, self.turn_tokens())

    def planned_seats(self) -> list[int]:
        """Return the seat of each side that the player will play."""
        return [seat for match in self._planned() for seat in match.seats]

    def all_sides(self) -> list[Side]:
        """Return the player's sides of the episodes in which no partner or server failed."""
        rows = (row for row in load_jsonl(self.folder / FILE) if not row["error"])
        return [
            Side(Episode.from_record(row), seat, row.get("partner", ""))
            for row in rows
            for seat in row["seats"]
        ]

    def sides(self, utterances: int | None = None) -> list[Side]:
        """Return the sides in which the player took a turn, until they hold `utterances` turns."""
        sides, held = [], 0
        for side in self.all_sides():
            if side.turns and (utterances is None or held < utterances):
                sides.append(side)
                held += len(side.turns)
        return sides

    def _planned(self) -> list[_Match]:
        seatings: list[tuple[int, ...]] = [(0,), (1,)] if self.partner else [BOTH]
        places = list(itertools.product(self.tasks.tasks(), seatings))
        matches = []
        for number, (task, seats) in _in_rounds(places, self.count, derive_seed(self.seed, self.name)):
            name = f"{task.id}/{'self' if seats == BOTH else seats[0]}/{number}"
            member, partner = drawn(self.partner, derive_seed(self.seed, name))
            if partner == self.player:  # A pool drew the player itself, so both sides are its own.
                seats, partner = BOTH, None
            matches.append(_Match(name, task, seats, member, partner))
        return matches


def _shuffled(items: Sequence[T], seed: int) -> list[T]:
    return random.Random(seed).sample(items, len(items))


def _in_rounds(items: Sequence[T], count: int | None, seed: int) -> list[tuple[int, T]]:
    """Return `count` (round, item) pairs, cycling through the items in one shuffled order.

    Every item comes once before any repeats, and a larger `count` only extends the list.
    """
    order = _shuffled(items, seed)
    return [(place // len(order), order[place % len(order)]) for place in range(count or len(order))]


def store_rows(
    file: Path,
    rows: Sequence[Mapping[str, Any]],
    lengths: Iterable[int],
    items: str,
    notes: Sequence[str] = (),
) -> dict[str, Any]:
    """Write a stage's rows, each with its "error" or None, and return the figures "failed" and "notes".

    `lengths` are the rows' numbers of turns. Raises `UserError` if no row can be learned from.
    """
    errors = [row["error"] for row in rows if row["error"]]
    if not rows:
        raise UserError(f"There are no {items} to learn from, as the agent never had a turn.")
    if len(errors) == len(rows):
        raise UserError(f"All {len(rows)} {items} failed, so there is nothing to learn from: {errors[0]}")
    if runtime.current().ranks.is_main:
        write_jsonl(file, rows)
    lost = f"{len(errors)} of {len(rows)} {items} failed, and were left out."
    total = failures.sums(zip(lengths, (bool(row["error"]) for row in rows), strict=True))
    return {"failed": len(errors), "notes": [*notes, *failures.notes(lost, total)]}


def _store_episodes(
    folder: Path, rows: Sequence[Mapping[str, Any]], items: str, notes: Sequence[str] = ()
) -> dict[str, Any]:
    lengths = (len(row["turns"]) for row in rows)
    return {"episodes": len(rows)} | store_rows(folder / FILE, rows, lengths, items, notes)
