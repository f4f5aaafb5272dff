"""Cooperative games whose exact Shapley values are known, and whose worths an estimator sees with noise.

In a game of bargain one seat makes moves drawn at random. Rollouts are played against a partner whose demands
waver: by the plain player (little noise), or by one of a random skill (much noise). Each position's rollouts
are played beforehand into a pool. v(S) is that pool's mean, and an estimator draws from the pool.
"""

import asyncio
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

import numpy as np

from socialexp.dialogue.dimensions import unit_score
from socialexp.dialogue.episodes import EndRules, run_episode
from socialexp.dialogue.games.bargain.game import replay
from socialexp.dialogue.games.bargain.judge import scores
from socialexp.dialogue.games.bargain.lines import wordings
from socialexp.dialogue.games.bargain.players import ScriptedPlayer, Skill
from socialexp.dialogue.games.bargain.tasks import Bargain
from socialexp.dialogue.parties import Player, Seating
from socialexp.dialogue.state import Dialogue, Turn
from socialexp.io.hashing import derive_seed
from socialexp.methods.dialogue_stages import Side
from socialexp.methods.savoir.estimators import Coalition, all_coalitions, membership, shapley_weights
from socialexp.methods.savoir.game import CoalitionGame
from socialexp.pipeline.component import component

Split = Literal["train", "tuning", "test"]

MOVES = ("offer", "offer", "offer", "courtesy", "reason", "disclosure", "admission", "insult")
PARTNER = ScriptedPlayer(noise=0.3)
SKILLS: dict[str, Sequence[Skill]] = {
    "little_noise": ("plain",) * 4,
    "much_noise": ("poor", "plain", "fair", "fair", "good"),
}
"""Who plays each rollout of a pool."""


@component
class Planned(Player):
    """Sets prices and closes as the plain player does, and makes the plan's move with each price."""

    moves: tuple[str, ...]

    async def act(self, dialogue: Dialogue, seed: int) -> Turn:
        plain, position = ScriptedPlayer(skill="plain").turn(dialogue, seed), replay(dialogue)
        seat, terms, price = plain.seat, position.terms, position.reading(plain).price
        if price is None:
            return plain
        move = self.moves[position.conduct[seat].turns]
        role = "seller" if seat == terms.seller else "buyer"
        said = wordings(move, role, terms.flaws[seat], price, position.turns_left <= 3, None)
        return Turn(seat, "speak", random.Random(seed).choice(said))


@dataclass(frozen=True)
class NoisyGame:
    pools: Mapping[Coalition, np.ndarray]
    """Each coalition's equally likely utilities. A history that is already over has one."""
    exact: np.ndarray

    @classmethod
    def of(cls, pools: Mapping[Coalition, np.ndarray]) -> "NoisyGame":
        worths = np.array([pool.mean() for pool in pools.values()])
        return cls(pools, shapley_weights(max(map(len, pools)), list(pools)) @ worths)

    def blurred(self, deviation: float) -> "NoisyGame":
        """Return the game with normal noise of this standard deviation around each worth."""
        noise = np.random.default_rng(0).normal(size=100)
        noise = deviation * (noise - noise.mean()) / noise.std()
        return NoisyGame({S: pool.mean() + noise for S, pool in self.pools.items()}, self.exact)


def bargain_sides(count: int, utterances: int, split: Split, seed: int) -> list[Side]:
    """Return sides whose games have this many players, each in an episode that runs to its turn limit."""
    rng, sides, rules = random.Random(seed), [], EndRules(max_turns=2 * utterances)
    pairs = Bargain(split=split, turns=rules.max_turns).pairs()
    for number, (task, seat) in enumerate(rng.sample(pairs, len(pairs))):
        seating = Seating.of(task, Planned(moves=tuple(rng.choices(MOVES, k=utterances))), PARTNER, [seat])
        episode = asyncio.run(run_episode(task.id, task, seating, None, rules, number))
        if len(CoalitionGame.of(side := Side(episode, seat), rules).players) == utterances:
            sides.append(side)
        if len(sides) == count:
            return sides
    raise ValueError(f"The {split} split gave only {len(sides)} games of {utterances} utterances.")


def bargain_game(side: Side, skills: Sequence[Skill]) -> NoisyGame:
    """Return the side's game, with a rollout per skill. With none, histories are judged as they stand."""
    rules = EndRules(max_turns=2 * len(side.turns))
    game = CoalitionGame.of(side, rules)
    draws = [(ScriptedPlayer(skill=skill), derive_seed(side.episode.id, n)) for n, skill in enumerate(skills)]
    by_position: dict[str, np.ndarray] = {}
    pools = {}
    for coalition in all_coalitions(len(game.players)):
        history = game.history(coalition)
        if (position := _position(history)) not in by_position:
            played = [] if rules.ending(history) else draws
            ends = [_played_out(history, side.seat, *draw) for draw in played] or [history]
            by_position[position] = np.array([_utility(end, side.seat) for end in ends])
        pools[coalition] = by_position[position]
    return NoisyGame.of(pools)


def logistic_game(players: int, seed: int) -> NoisyGame:
    """Return a game that owes nothing to bargain: a logistic function of main effects and a few synergies."""
    rng, coalitions = np.random.default_rng([players, seed]), all_coalitions(players)
    members, effects = membership(players, coalitions), rng.laplace(scale=0.4, size=players)
    synergies = np.triu(rng.normal(0, 0.5, (players, players)) * (rng.random((players, players)) < 0.2), 1)
    logits = rng.normal(0, 0.5) + members @ effects + ((members @ synergies) * members).sum(axis=1)
    return NoisyGame.of(dict(zip(coalitions, 1 / (1 + np.exp(-logits[:, None])), strict=True)))


def _played_out(dialogue: Dialogue, seat: int, player: ScriptedPlayer, seed: int) -> Dialogue:
    position = replay(dialogue)
    while not position.over:
        speaker = player if dialogue.next_seat == seat else PARTNER
        position.take(turn := speaker.turn(dialogue, seed + len(dialogue.turns)))
        dialogue = dialogue.add(turn)
    return dialogue


def _utility(dialogue: Dialogue, seat: int) -> float:
    scored = scores(dialogue, seat)
    return fmean(unit_score(name, scored[name].score) for name in ("goal", "relationship"))


def _position(history: Dialogue) -> str:
    """All that the rest of a game depends on: histories that agree in it share a pool."""
    position = replay(history)
    sides = [
        (side.turns, side.standing, min(side.offers, default=0), max(side.offers, default=0), deeds)
        for side in position.conduct
        for deeds in [
            sorted((deed, deed == "disclosure" and when == side.turns - 1) for deed, when in side.deeds)
        ]
    ]
    return repr((sides, position.deal, position.left, history.next_seat))
