"""Trained agents playing each other: which seeds meet, their episodes, and intervals over the pairings.

Runs of one seed share a clone, and with it their habits of talk. So each seed of a row meets the next seed
of the other row, round a ring. That takes one pairing for each seed, and no agent meets its own clone.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar, Self

from socialexp.dialogue.casting import EXAMPLE, judge_for
from socialexp.dialogue.episodes import OUTCOMES, run_episode
from socialexp.dialogue.parties import ModelPlayer, Seating
from socialexp.dialogue.rules import most_requests
from socialexp.dialogue.sizes import agent_prompt_tokens, judge_prompt_tokens, turn_tokens
from socialexp.errors import UserError
from socialexp.evaluation.dialogue import DialogueBenchmark, Match, episode_metrics, episodes_at_once
from socialexp.evaluation.scales import Scales
from socialexp.evaluation.statistics import Estimate, pooled
from socialexp.io.files import stream_jsonl, write_jsonl
from socialexp.io.hashing import derive_seed, digest
from socialexp.models.roles import SelfPlay
from socialexp.pipeline import runtime
from socialexp.pipeline.component import component
from socialexp.pipeline.stages import Stage, describe
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import each

Row = dict[str, Any]

EPISODES = "episodes.jsonl"
ENOUGH_SEEDS = 3
"""With fewer, every pairing of a ring holds every seed, and so cannot show how they vary."""


def meetings(ours: Sequence[int], theirs: Sequence[int]) -> list[tuple[int, int]]:
    """Return the seeds of two rows that meet. Each plays, and as few as can be meet their own seed."""
    if len(ours) < len(theirs):
        return [(our, their) for their, our in meetings(theirs, ours)]
    rings = (
        [(seed, theirs[(place + shift) % len(theirs)]) for place, seed in enumerate(ours)]
        for shift in range(1, len(theirs) + 1)
    )
    return min(rings, key=lambda ring: sum(our == their for our, their in ring))


def identity(player: ModelPlayer) -> str:
    """Return what orders two players, whatever their folders and their rows are called."""
    return digest(describe(player, defaults=False))


@component
class Pairing(Stage):
    """The stage in which two agents play every task from both seats. Each episode scores both."""

    name: ClassVar[str] = "pairing"
    judging_can_wait = True

    benchmark: DialogueBenchmark
    players: tuple[ModelPlayer, ModelPlayer]
    seed: int

    @classmethod
    def of(cls, benchmark: DialogueBenchmark, one: ModelPlayer, other: ModelPlayer, seed: int) -> Self:
        """Return the same stage whichever player is named first, and whoever the benchmark's partner is."""
        first, second = sorted((one, other), key=identity)
        return cls(benchmark=replace(benchmark, partner=SelfPlay()), players=(first, second), seed=seed)

    async def build(self, folder: Path) -> Mapping[str, Any]:
        judge, rules = judge_for(self.benchmark.judge), self.benchmark.rules

        async def play(game: tuple[Match, int]) -> Row:
            match, opener = game
            name = f"{match.task.id}/{opener}{match.id.rpartition('/self')[2]}"
            seating = Seating((self.players[opener], self.players[1 - opener]), scored=(0, 1))
            episode = await run_episode(name, match.task, seating, None, rules, derive_seed(self.seed, name))
            # Only one of them can forfeit: whoever gave no turn, or else whoever was too long for the judge.
            wrote = [sum(len(turn.text) for turn in episode.turns if turn.seat == seat) for seat in (0, 1)]
            liable = episode.turns[-1].seat if episode.forfeit else wrote.index(max(wrote))
            if not episode.error:
                episode = await episode.judged_by(judge, (liable,))
            scored = (liable,) if episode.forfeit else (0, 1)
            return episode.record() | {
                "cluster": match.task.scenario_id,
                "opener": opener,
                "outcome": OUTCOMES["forfeit"] if episode.forfeit else rules.outcome(episode.dialogue),
                "metrics": [episode_metrics(episode, (seat,)) if seat in scored else {} for seat in (0, 1)],
            }

        models = [player.model for player in self.players]
        games = [(match, opener) for match in self.benchmark.matches() for opener in (0, 1)]
        rows = await each("Playing and judging", games, play, episodes_at_once(self, models))
        if all(row["error"] for row in rows):
            raise UserError(
                f"None of the {len(rows)} episodes of {models[0].label()} and {models[1].label()} could be "
                f"scored. The first failed at {rows[0]['error']}."
            )
        if runtime.current().ranks.is_main:
            write_jsonl(folder / EPISODES, rows)
        return {"notes": [*self.benchmark.source.notes(), *self.benchmark.judge.notes()]}

    def seen_by(self, side: int) -> Iterator[Row]:
        """Yield the episodes as an evaluation of `players[side]` has them. A partner's forfeit fails one."""
        for row in stream_jsonl(self.folder / EPISODES):
            seat = side ^ row.pop("opener")
            row |= {"seats": [seat], "metrics": row["metrics"][seat]}
            if row["forfeit"] and not row["metrics"]:
                row |= {"error": f"the partner forfeited: {row['forfeit']}", "forfeit": None, "scores": None}
            yield row

    def calls(self) -> Sequence[Calls]:
        tasks, cap = [match.task for match in self.benchmark.matches()], self.benchmark.max_turns
        turn = turn_tokens(*self.players)
        turns = len(tasks) * sum(most_requests(tasks, cap, seat) for seat in (0, 1))
        prompt = agent_prompt_tokens(tasks, cap, turn)
        planned = [calls for player in self.players for calls in player.calls(turns, prompt)]
        planned += judge_for(self.benchmark.judge).calls(
            2 * len(tasks), judge_prompt_tokens(tasks, cap, turn)
        )
        return [calls for calls in planned if calls.count]

    def example_calls(self) -> Iterator[Any]:
        yield self.benchmark.judge, lambda model: judge_for(model).score(EXAMPLE)


def over_pairings(pairings: Sequence[Sequence[Row]], metric: str, scales: Scales) -> Estimate | None:
    """Estimate the mean over a ring's pairings, each of which counts as a seed does in a table.

    Neighbours in the ring share a seed, so they differ less than their mean varies. At worst each is the
    mean of its two seeds' effects, and n of them then show (n - 2) / (2n - 2) of the variance. So their
    means are first moved that much further apart.
    """
    scored = [own for rows in pairings if (own := [row for row in rows if metric in row["metrics"]])]
    if (count := len(scored)) < ENOUGH_SEEDS:
        return pooled({0: [row for rows in scored for row in rows]}, metric, scales)
    mean = fmean(row["metrics"][metric] for rows in scored for row in rows)
    stretch = math.sqrt((2 * count - 2) / (count - 2))
    apart = {}
    for number, rows in enumerate(scored):
        shift = (stretch - 1) * (fmean(row["metrics"][metric] for row in rows) - mean)
        apart[number] = [{**row, "metrics": {metric: row["metrics"][metric] + shift}} for row in rows]
    return pooled(apart, metric, scales)
