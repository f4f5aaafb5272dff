"""The credit audit: whether a training signal ranks the moves of one state as their true advantages do.

A policy gradient needs no more of a signal than that. For two moves a and b with the signals c and the
replayed values Q, choosing by the signal gains sign(c_a - c_b) (Q_a - Q_b) / 2 over tossing a coin. No signal
sees the replays, so their noise widens that gain's interval and does not bias it.
"""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from socialexp.dialogue.parties import Player
from socialexp.dialogue.rules import most_turns
from socialexp.dialogue.state import Dialogue, Turn
from socialexp.errors import Failure, UserError
from socialexp.evaluation.statistics import summarise
from socialexp.io.files import load_jsonl, write_jsonl
from socialexp.io.hashing import derive_seed
from socialexp.methods.credit.objective import SingleTurn
from socialexp.methods.credit.replays import AT_ONCE, Fork, Replays
from socialexp.methods.credit.rule import Cast, CreditRule
from socialexp.methods.dialogue_stages import BOTH, Side
from socialexp.methods.reward import known, unless_failed
from socialexp.pipeline import runtime
from socialexp.pipeline.component import Count, component
from socialexp.pipeline.stages import Stage
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import each, together

FILE = "audit.jsonl"
SCALES = {"gain": (-0.5, 0.5), "ordered_pairs": (0.0, 1.0)}


@component
class Signal(ABC):
    """Something that a method learns from, as a number for each move of a state."""

    @abstractmethod
    async def draw(self, fork: Fork, replays: Replays, seed: int) -> Sequence[float | None]:
        """Return each move's signal as training would draw it once, or None where it gives none."""

    @abstractmethod
    def calls(self, replays: Replays, moves: int) -> Sequence[Calls]:
        """Return upper bounds on the API calls that draw the signals of so many moves."""


@component
class Outcome(Signal):
    """The utility of one episode with the move. A group's advantage ranks its episodes in the same order."""

    async def draw(self, fork: Fork, replays: Replays, seed: int) -> Sequence[float | None]:
        async def of(move: Turn, its_seed: int) -> float:
            ending = await replays.ending(fork, move, its_seed)
            return await self.earned(ending, fork.turn, replays, derive_seed(its_seed, "credit"))

        moves = enumerate(fork.moves)
        return await together(unless_failed(of(move, derive_seed(seed, number))) for number, move in moves)

    async def earned(self, side: Side, turn: int, replays: Replays, seed: int) -> float:
        """Return what the move at this turn earns in a finished episode."""
        return await replays.outcome(side)

    def calls(self, replays: Replays, moves: int) -> Sequence[Calls]:
        return replays.ending_calls(moves)


@component
class RuleCredit(Outcome):
    """The credit that a rule gives the move, in one episode with it."""

    rule: CreditRule
    cast: Cast

    async def earned(self, side: Side, turn: int, replays: Replays, seed: int) -> float:
        cast = self.cast.against(side.partner)
        credits = await self.rule.for_sides([side], cast).assess(side, cast, seed)
        return next(self.rule.combine(credit.parts) for credit in credits if credit.turn == turn)

    def calls(self, replays: Replays, moves: int) -> Sequence[Calls]:
        tasks, cap = replays.episodes.tasks.tasks(), self.cast.rules.max_turns
        sides = [(seat, length + 1) for seat in BOTH for length in range(most_turns(tasks, cap, seat))]
        bounds = zip(*(self.rule.calls(self.cast, tasks, *side) for side in sides), strict=True)
        crediting = [replace(one[-1], count=moves * max(calls.count for calls in one)) for one in bounds]
        return [*replace(replays.episodes, count=moves).calls(), *crediting]


@component
class AlternativeCredit(RuleCredit):
    """The credit that a rule gives the moves as alternatives to the episode's own turn."""

    async def draw(self, fork: Fork, replays: Replays, seed: int) -> Sequence[float | None]:
        explorer = _Offering(turn=fork.turn, moves=tuple(fork.moves))
        cast = replace(self.cast.against(fork.side.partner), explorer=explorer)
        credits = await unless_failed(self.rule.assess_alternatives(fork.side, cast, seed))
        found = {credit.alternative: self.rule.combine(credit.parts) for credit in credits or ()}
        return [found.get(move) for move in fork.moves]


@component
class _Offering(Player):
    """An explorer that draws from a fork's moves, and has no alternatives at any other turn."""

    turn: int
    moves: tuple[Turn, ...]

    async def act(self, dialogue: Dialogue, seed: int) -> Turn:
        if len(dialogue.turns) != self.turn:
            raise Failure("this turn is not audited")
        return self.moves[seed % len(self.moves)]


@component
class TurnReward(Signal):
    """The reward that single-turn RL gives the move, which by default is its reward model's score."""

    objective: SingleTurn

    async def draw(self, fork: Fork, replays: Replays, seed: int) -> Sequence[float | None]:
        rewards = self.objective.rewards.items()
        columns = await together(one.checked_scores(name, fork.state, fork.moves) for name, one in rewards)
        return [self.objective.total(scores) for scores in zip(*columns, strict=True)]

    def calls(self, replays: Replays, moves: int) -> Sequence[Calls]:
        return replace(self.objective, group_size=1).calls(moves)


def ranking(signals: Sequence[float | None], values: Sequence[float]) -> dict[str, float]:
    """Return one state's metrics, as means over its pairs of moves. A tie of the signal counts as a coin.

    "ordered_pairs" is the share that the signal puts in the right order, of those whose values differ.
    """
    moves = [(signal, value) for signal, value in zip(signals, values, strict=True) if signal is not None]
    if len(moves) < 2:
        return {}
    # Rounding keeps the error of a sum from passing for a preference.
    leads, gaps = np.round([np.subtract(a, b) for a, b in itertools.combinations(moves, 2)], 9).T
    gains = np.sign(leads) * gaps
    metrics = {"gain": float(gains.mean()) / 2}
    if gaps.any():
        metrics["ordered_pairs"] = (float(np.sign(gains[gaps != 0]).mean()) + 1) / 2
    return metrics


@component
class Audit(Stage):
    """The stage that draws one signal for the replayed moves, and measures how well it ranks them."""

    name = "audit"
    judging_can_wait = True

    replays: Replays
    signal: Signal
    draws: Count = 1
    """Over how many draws each move's signal is averaged. With many, only its bias can misrank the moves."""

    async def build(self, folder: Path) -> Mapping[str, Any]:
        if not (forks := self.replays.forks()):
            raise UserError(
                "The agent had no two valid moves in any state, so there is nothing to rank. "
                "Raise policy.dialogue.temperature, audit.moves or audit.states."
            )
        rows = await each(self.name, forks, self._row, AT_ONCE)
        if runtime.current().ranks.is_main:
            write_jsonl(folder / FILE, rows)
        return summarise(rows, SCALES)

    def rows(self) -> list[dict[str, Any]]:
        """Return each fork's "signals" and "metrics"."""
        return load_jsonl(self.folder / FILE)

    def calls(self) -> Sequence[Calls]:
        return self.signal.calls(self.replays, self.replays.most_moves * self.draws)

    async def _row(self, fork: Fork) -> dict[str, Any]:
        seeds = (derive_seed(self.replays.seed, self.name, fork.id, number) for number in range(self.draws))
        draws = await together(self.signal.draw(fork, self.replays, seed) for seed in seeds)
        signals = [fmean(found) if found else None for found in map(known, zip(*draws, strict=True))]
        item = {"id": fork.id, "cluster": fork.side.episode.task.scenario_id}
        return item | {"signals": signals, "metrics": ranking(signals, fork.values)}
