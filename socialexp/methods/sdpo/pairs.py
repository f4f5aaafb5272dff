"""The stage that finds a better ending for each weak side, and writes pairs.jsonl."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from socialexp.dialogue.dimensions import Dimension
from socialexp.dialogue.episodes import BrokenOff, Episode, play
from socialexp.dialogue.parties import Player, Seating
from socialexp.dialogue.partners import PoolPlayer
from socialexp.dialogue.rules import most_requests
from socialexp.dialogue.state import Dialogue
from socialexp.errors import Failure
from socialexp.io.files import load_jsonl, write_jsonl
from socialexp.io.hashing import derive_seed
from socialexp.methods.cloning import turn_example
from socialexp.methods.dialogue_stages import BOTH, Side, is_sound, store_rows
from socialexp.methods.sdpo.segments import decisive_segments, wrong_turn
from socialexp.methods.utility import JudgedEpisodes
from socialexp.models.chat import ChatModel, rating_tokens
from socialexp.models.roles import Role
from socialexp.pipeline import failures, runtime
from socialexp.pipeline.component import Count, component
from socialexp.pipeline.stages import Stage
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import each, together
from socialexp.training.examples import Example, Examples, SegmentPreference

FILE = "pairs.jsonl"
ENDINGS = failures.Items("endings", "were left out")
QUESTION_TOKENS = 100

Scores = Mapping[str, float]


class Ending(NamedTuple):
    """A whole dialogue, with one seat's scores."""

    dialogue: Dialogue
    scores: Scores


@component
class Pairs(Stage):
    """The stage that plays weak sides again from the turn that went wrong.

    It holds the players and the judge itself, since a stage's models are looked for among its own fields.
    """

    name = "pairs"
    exports = (FILE,)
    judging_can_wait = True

    judged: JudgedEpisodes
    player: Player
    partner: Player | None
    """The partner of those episodes. None means self-play."""
    judge: Role
    weak: Mapping[Dimension, float]
    replays: Count | None
    endings: Count
    seed: int

    async def build(self, folder: Path) -> Mapping[str, Any]:
        weak = [(side, scores) for side, scores in self.judged.rated() if self._is_weak(side, scores)]
        rows = await each(self.name, weak[: self.replays], lambda one: self._row(*one))
        notes = []
        if self.replays and len(weak) < self.replays:
            notes.append(f"Only {len(weak)} sides were weak, and method.replays is {self.replays}.")
        counts = {
            "weak_sides": len(weak),
            "episodes_played": sum(row["endings"] for row in rows),
            "pairs": sum("better" in row for row in rows),
        }
        if rows:
            lengths = (len(row["worse"]["turns"]) for row in rows)
            return counts | store_rows(folder / FILE, rows, lengths, "replays", notes)
        if runtime.current().ranks.is_main:
            write_jsonl(folder / FILE, [])
        return counts | {"notes": notes}

    def _is_weak(self, side: Side, scores: Scores) -> bool:
        return bool(side.turns) and any(
            scores[name] <= self.weak[name] for name in self.weak if name in scores
        )

    def _rank(self, scores: Scores) -> tuple[float, float]:
        return scores["goal"], self.judged.utility.of(scores)

    async def _row(self, side: Side, scores: Scores) -> dict[str, Any]:
        """Return the side's record. It has "better" only if the side gave a pair."""
        runtime.current().check_stop()
        worse, seat = Ending(side.episode.dialogue, scores), side.seat
        seed = derive_seed(self.seed, self.name, side.episode.id, seat)
        row = {"seat": seat, "endings": 0, "error": None, "worse": _record(side, worse, [])}
        try:
            start = await wrong_turn(side, self.judge, seed)
            row["endings"] = self.endings
            better = await self._best_ending(side, start, seed)
            if not better or self._rank(better.scores) <= self._rank(scores):
                return row
            chosen, rejected = await decisive_segments(
                better.dialogue, worse.dialogue, seat, start, self.judge
            )
        except Failure as failure:
            return row | {"error": str(failure)}
        if _segment(better.dialogue, chosen) == _segment(worse.dialogue, rejected):
            return row  # The partner or the judge made the difference.
        return row | {"worse": _record(side, worse, rejected), "better": _record(side, better, chosen)}

    async def _best_ending(self, side: Side, start: int, seed: int) -> Ending | None:
        """Return the best ending in which the agent's turns are fit to be learned. Raises if all fail."""
        partner = self.partner.members[side.partner] if isinstance(self.partner, PoolPlayer) else self.partner
        seating = Seating.of(side.episode.task, self.player, partner, [side.seat])
        history = side.episode.dialogue.before(start)
        found = await together(
            self._ending(history, seating, derive_seed(seed, "ending", number))
            for number in range(self.endings)
        )
        if not (endings := [one for one in found if isinstance(one, Ending)]):
            raise Failure(f"every ending failed: {found[0]}")
        sound = (
            one
            for one in endings
            if all(is_sound(turn) for turn in one.dialogue.turns[start:] if turn.seat == side.seat)
        )
        return max(sound, key=lambda one: self._rank(one.scores), default=None)

    async def _ending(self, dialogue: Dialogue, seating: Seating, seed: int) -> Ending | Failure:
        outcome: Ending | Failure
        try:
            dialogue = await play(dialogue, seating, self.judged.episodes.rules, seed)
            scores = await self.judged.utility.scores(dialogue, seating.scored[0], self.judge)
            outcome = Ending(dialogue, scores)
        except Failure as failure:
            outcome, dialogue = failure, failure.dialogue if isinstance(failure, BrokenOff) else dialogue
        failures.counts().add(ENDINGS, len(dialogue.turns), isinstance(outcome, Failure))
        return outcome

    def most_replays(self) -> int:
        sides = len(self.judged.episodes.planned_seats())
        return min(self.replays or sides, sides)

    def calls(self) -> Sequence[Calls]:
        """Count every side as weak, and every ending as a whole episode."""
        episodes, replays = self.judged.episodes, self.most_replays()
        endings, longest = replays * self.endings, episodes.rules.max_turns
        calls = self.judged.utility.judge(self.judge, 0).calls(endings, episodes.judged_tokens(longest))
        if isinstance(self.judge, ChatModel):
            for shown in (longest, 2 * longest):  # It finds the turn in one dialogue, and the segment in two.
                prompt = episodes.judged_tokens(shown) + QUESTION_TOKENS
                calls += self.judge.calls(replays, prompt, rating_tokens(self.judge, 1))
        turns = endings * max(most_requests(episodes.tasks.tasks(), longest, seat) for seat in BOTH)
        for player in (self.player, self.partner or self.player):
            calls += player.calls(turns, episodes.agent_tokens())
        return calls


def _record(side: Side, ending: Ending, segment: Sequence[int]) -> dict[str, Any]:
    episode = Episode(side.episode.id, ending.dialogue.task, ending.dialogue.turns)
    return episode.record() | {"own_scores": dict(ending.scores), "segment": list(segment)}


def _segment(dialogue: Dialogue, indices: Sequence[int]) -> list[Example]:
    return [turn_example(dialogue, index) for index in indices]


def _preference(row: Mapping[str, Any]) -> SegmentPreference:
    better, worse = (Episode.from_record(row[name]).dialogue for name in ("better", "worse"))
    chosen, rejected = row["better"]["segment"], row["worse"]["segment"]
    cut_off = [place for place, index in enumerate(rejected) if worse.turns[index].cut_off]
    return SegmentPreference(_segment(better, chosen), _segment(worse, rejected), cut_off)


@component
class PreferredSegments(Examples):
    """The pairs that were found, as examples for DPO."""

    pairs: Pairs

    def load(self) -> list[SegmentPreference]:
        return [_preference(row) for row in load_jsonl(self.pairs.folder / FILE) if "better" in row]

    def at_most(self) -> int:
        return self.pairs.most_replays()
