"""The credit audit's ground truth: a move is worth the mean utility of the dialogues that go on from it."""

import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean
from typing import Any

from socialexp.dialogue.episodes import Episode, play
from socialexp.dialogue.parties import Seating
from socialexp.dialogue.partners import PoolPlayer
from socialexp.dialogue.state import Dialogue, Turn
from socialexp.io.files import load_jsonl
from socialexp.io.hashing import derive_seed
from socialexp.methods.dialogue_stages import Episodes, Side, distinct_turns, is_sound, store_rows
from socialexp.methods.reward import known, unless_failed
from socialexp.methods.utility import Utility
from socialexp.models.roles import Role
from socialexp.pipeline.component import Count, component
from socialexp.pipeline.stages import Stage
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import each, together

FILE = "replays.jsonl"
AT_ONCE = 64
"""How many states are worked on at once. Each has dozens of dialogues under way."""


@dataclass(frozen=True)
class Fork:
    """A state in one of the agent's episodes, and the moves that it might make there."""

    side: Side
    turn: int
    moves: Sequence[Turn] = ()
    values: Sequence[float] = ()
    """Each move's mean utility. Within a state, these differ as the moves' true advantages do."""

    @property
    def id(self) -> str:
        return f"{self.side.episode.id}/{self.turn}"

    @property
    def state(self) -> Dialogue:
        return self.side.episode.dialogue.before(self.turn)


@component
class Replays(Stage):
    """The stage that samples moves at one random turn of each episode, and replays each many times."""

    name = "replays"
    judging_can_wait = True

    episodes: Episodes
    judge: Role
    utility: Utility
    moves: Count
    """How many moves are sampled in each state. Equal ones are replayed as one."""
    replays: Count
    seed: int

    async def build(self, folder: Path) -> Mapping[str, Any]:
        sides = self._sides()
        rows = await each(self.name, sides, self._row, AT_ONCE)
        lengths = (len(side.episode.turns) for side in sides)
        return store_rows(folder / FILE, rows, lengths, "replayed states", self.judge.notes())

    def forks(self) -> list[Fork]:
        """Return the states in which the agent had a choice of moves."""
        return [
            Fork(side, row["turn"], [Turn.from_record(move) for move in row["moves"]], row["values"])
            for side, row in zip(self._sides(), load_jsonl(self.folder / FILE), strict=True)
            if row["values"]
        ]

    async def ending(self, fork: Fork, move: Turn, seed: int) -> Side:
        """Make the move, and have the episode's own players play on to the end. Raises `Failure`."""
        side, task, partner = fork.side, fork.side.episode.task, self.episodes.partner
        if isinstance(partner, PoolPlayer):
            partner = partner.members[side.partner]
        seating = Seating.of(task, self.episodes.player, partner, [side.seat])
        ended = await play(fork.state.add(move), seating, self.episodes.rules, seed)
        return replace(side, episode=Episode(side.episode.id, task, ended.turns))

    async def outcome(self, side: Side) -> float:
        return await self.utility.utility(side.episode.dialogue, side.seat, self.judge)

    def calls(self) -> Sequence[Calls]:
        return self.ending_calls(self.most_moves * self.replays)

    @property
    def most_moves(self) -> int:
        return (self.episodes.count or len(self.episodes.planned_seats())) * self.moves

    def ending_calls(self, count: int) -> list[Calls]:
        """Return upper bounds on the API calls that play and judge so many endings."""
        tokens = self.episodes.judged_tokens(self.episodes.rules.max_turns)
        judged = self.utility.judge(self.judge, 0).calls(count, tokens)
        return [*replace(self.episodes, count=count).calls(), *judged]

    def _sides(self) -> list[Side]:
        """Return one side of each episode. Self-play has two, which are not independent."""
        sides = self.episodes.sides()
        random.Random(self.seed).shuffle(sides)
        return list({side.episode.id: side for side in sides}.values())

    async def _row(self, side: Side) -> dict[str, Any]:
        seed = derive_seed(self.seed, self.name, side.episode.id, side.seat)
        fork = Fork(side, random.Random(seed).choice(side.turns))
        moves = list(
            filter(is_sound, await distinct_turns(self.episodes.player, fork.state, self.moves, seed))
        )
        row = {"turn": fork.turn, "moves": [move.record() for move in moves], "values": [], "error": None}
        if len(moves) < 2:
            return row

        async def replay(move: Turn, number: int) -> float:
            # All moves have the same random numbers, so that luck cancels in their differences.
            return await self.outcome(await self.ending(fork, move, derive_seed(seed, number)))

        async def utilities(move: Turn) -> list[float]:
            return known(
                await together(unless_failed(replay(move, number)) for number in range(self.replays))
            )

        found = await together(map(utilities, moves))
        if not all(found):
            return row | {"error": "the partner or the judge failed in every replay of a move"}
        return row | {"values": list(map(fmean, found))}
