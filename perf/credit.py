"""Which credit rule finds the utterances that decide a game of bargain?

The truth owes nothing to any rule. A scripted speaker follows a plan of moves, and an utterance's effect is
the utility of the game minus that of the same plan played again with a plain offer in its place.
"""

import asyncio
import itertools
import json
import random
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from socialexp.dialogue.dimensions import Dimension, unit_score
from socialexp.dialogue.episodes import EndRules, Episode, play
from socialexp.dialogue.games.bargain.game import replay
from socialexp.dialogue.games.bargain.judge import scores
from socialexp.dialogue.games.bargain.lines import wordings
from socialexp.dialogue.games.bargain.players import ScriptedPlayer
from socialexp.dialogue.games.bargain.tasks import Bargain
from socialexp.dialogue.parties import Player, Seating
from socialexp.dialogue.state import Dialogue, Task, Turn
from socialexp.methods.credit.rule import Cast, CreditRule
from socialexp.methods.dialogue_stages import Side
from socialexp.methods.savoir.estimators import InOrder, KernelShap
from socialexp.methods.savoir.recipe import GameCredit
from socialexp.methods.sotopia_rl.recipe import RatedCredit
from socialexp.models.roles import Rules
from socialexp.pipeline.component import component
from socialexp.pipeline.runtime import Runtime

MOVES = ("offer", "offer", "offer", "courtesy", "reason", "disclosure", "admission", "insult")
WEIGHTS: dict[Dimension, float] = {"goal": 1, "relationship": 1}
SHAPLEY = GameCredit(weights=WEIGHTS, estimator=KernelShap())
IN_ORDER = replace(SHAPLEY, estimator=InOrder())
TEACHER, PLAIN, FIRM = ScriptedPlayer(skill="mixed"), ScriptedPlayer(skill="plain"), ScriptedPlayer()


@component
class Idle(Player):
    async def act(self, dialogue: Dialogue, seed: int) -> Turn:
        return Turn(dialogue.next_seat, "speak", "Hm.")


RULES: dict[str, tuple[CreditRule, tuple[Player, Player] | None]] = {
    # As the ablation's rows run at scale=laptop.
    "shapley": (SHAPLEY, (TEACHER, FIRM)),
    "shapley_only": (replace(SHAPLEY, rollouts=0), None),
    "utility_only": (IN_ORDER, (TEACHER, FIRM)),
    "uniform": (RatedCredit(weights=WEIGHTS, attribution="uniform"), None),
    # bargain's judge plays an unfinished game out plainly, so shapley_only has one noiseless rollout.
    # These two complete the comparison: no looking ahead at all, and expected utility with those rollouts.
    "shapley_without_lookahead": (replace(SHAPLEY, rollouts=1), (Idle(), Idle())),
    "utility_only_noiseless": (replace(IN_ORDER, rollouts=1), (PLAIN, FIRM)),
}
"""Each with those who play its rollouts."""


@component
class Planned(Player):
    """Sets prices and closes as the plain player does, and makes the plan's move with each price."""

    moves: tuple[str, ...]

    async def act(self, dialogue: Dialogue, seed: int) -> Turn:
        plain, position = PLAIN.turn(dialogue, seed), replay(dialogue)
        seat, terms, price = plain.seat, position.terms, position.reading(plain).price
        if price is None:
            return plain
        move = self.moves[position.conduct[seat].turns]
        role = "seller" if seat == terms.seller else "buyer"
        said = wordings(move, role, terms.flaws[seat], price, position.turns_left <= 3, None)
        return Turn(seat, "speak", random.Random(seed).choice(said))


async def _played(task: Task, seat: int, moves: Sequence[str]) -> tuple[Side, float]:
    seating = Seating.of(task, Planned(moves=tuple(moves)), FIRM, [seat])
    dialogue = await play(Dialogue(task), seating, EndRules(), seed=0)
    scored = scores(dialogue, seat)
    utility = SHAPLEY.weighted({name: unit_score(name, scored[name].score) for name in WEIGHTS})
    return Side(Episode(task.id, task, dialogue.turns), seat), utility


async def _games(count: int) -> list[tuple[Side, np.ndarray]]:
    """Sides with each utterance's true effect. One whose utterances all have the same effect is left out."""
    rng, games = random.Random(0), []
    for task, seat in rng.sample(Bargain(split="test").pairs(), count):
        moves = rng.choices(MOVES, k=4)
        side, utility = await _played(task, seat, moves)
        plans = ([*moves[:place], "offer", *moves[place + 1 :]] for place in range(len(side.turns)))
        effects = np.round([utility - (await _played(task, seat, plan))[1] for plan in plans], 9)
        if np.ptp(effects):
            games.append((side, effects))
    return games


def ordered_pairs(credit: np.ndarray, effects: np.ndarray) -> float:
    """Of the pairs of utterances whose effects differ, the share that credit puts in order. A tie is half."""
    pairs = itertools.combinations(range(len(effects)), 2)
    signs = [
        np.sign((credit[a] - credit[b]) * (effects[a] - effects[b]))
        for a, b in pairs
        if effects[a] != effects[b]
    ]
    return (float(np.mean(signs)) + 1) / 2


def finds_decisive(credit: np.ndarray, effects: np.ndarray) -> float:
    """The chance that credit ranks first the utterance of largest effect; last, if that effect is harm."""
    direction = np.sign(effects[np.abs(effects).argmax()])
    picked = direction * credit == (direction * credit).max()
    return float((direction * effects == np.abs(effects).max())[picked].mean())


def _interval(samples: np.ndarray) -> dict[str, float]:
    mean, half = samples.mean(), 1.96 * samples.std(ddof=1) / np.sqrt(len(samples))
    return {"mean": float(mean), "low": float(mean - half), "high": float(mean + half)}


async def _compare(games: Sequence[tuple[Side, np.ndarray]]) -> dict[str, Any]:
    results = {}
    for name, (rule, players) in RULES.items():
        cast = Cast(judge=Rules(role="train_judge"), rules=EndRules(), players=players)
        rows = []
        for seed, (side, effects) in enumerate(games):
            credit = np.round([rule.combine(one.parts) for one in await rule.assess(side, cast, seed)], 9)
            rows.append((ordered_pairs(credit, effects), finds_decisive(credit, effects)))
        results[name] = np.array(rows).T
    return {
        name: {
            "ordered_pairs": _interval(pairs),
            "finds_decisive": _interval(found),
            "ordered_pairs_minus_shapley": _interval(pairs - results["shapley"][0]),
        }
        for name, (pairs, found) in results.items()
    }


def measure(count: int = 240) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as cache, Runtime(Path(cache)).active():
        games = asyncio.run(_games(count))
        return {"credit_evidence": {"games": len(games), "rules": asyncio.run(_compare(games))}}


if __name__ == "__main__":
    print(json.dumps(measure(), indent=1))
