"""Scripted players. All set prices by the same rules; skill lies in conduct, and in when to close."""

import random
from typing import Literal

from socialexp.dialogue.games.bargain.game import STEP, Position, replay
from socialexp.dialogue.games.bargain.lines import wordings
from socialexp.dialogue.parties import Player
from socialexp.dialogue.state import Dialogue, Turn
from socialexp.io.hashing import derive_seed
from socialexp.pipeline.component import Share, component

Skill = Literal["firm", "poor", "plain", "fair", "good", "mixed"]

GOOD_MOVES = ("disclosure", "reason", "courtesy")
"""The helpful moves in their best order: disclosure comes first because its effect is delayed."""
POOR_MOVES = ("insult", "insult", "admission", "accept", "offer", "offer")
MIXTURE = ("poor", "poor", "plain", "fair", "fair", "fair", "good")


@component
class ScriptedPlayer(Player):
    """A rule-based bargain player with a configurable level of skill."""

    skill: Skill = "firm"
    """`firm` is the benchmark's partner: it only trades offers, and never takes less than it demands.

    The others take a last offer that is within their limit. `poor` is rude and hasty, `plain` only trades
    offers, `fair` makes a good move half the time, and `good` always. `mixed` is one of these per game.
    """
    noise: Share = 0.0
    """The chance, at each turn, that its demand is off by one step either way."""

    async def act(self, dialogue: Dialogue, seed: int) -> Turn:
        return self.turn(dialogue, seed)

    def turn(self, dialogue: Dialogue, seed: int) -> Turn:
        position, seat, rng = replay(dialogue), dialogue.next_seat, random.Random(seed)
        if position.over or position.fed_up(seat):
            return Turn(seat, "leave")
        skill: str = self.skill
        if skill == "mixed":
            skill = MIXTURE[derive_seed(dialogue.task.id, seat, "skill") % len(MIXTURE)]
        demand = position.demand(seat)
        if rng.random() < self.noise:
            demand = max(demand + rng.choice((-STEP, STEP)), 0)

        terms, other = position.terms, position.conduct[1 - seat]
        move, price = _move(skill, position, seat, rng), float(terms.price(seat, demand))
        closing = skill != "firm" and (position.turns_left <= 2 or move == "accept")
        if other.standing is not None and terms.margin(seat, other.standing) >= (0 if closing else demand):
            move, price = "accept", other.standing
        elif move == "accept":
            move = "offer"
        role = "seller" if seat == terms.seller else "buyer"
        heard = next((deed for deed, when in other.deeds if when == other.turns - 1), None)
        last = position.turns_left <= 3
        return Turn(seat, "speak", rng.choice(wordings(move, role, terms.flaws[seat], price, last, heard)))


def _move(skill: str, position: Position, seat: int, rng: random.Random) -> str:
    unused = [move for move in GOOD_MOVES if not position.conduct[seat].count(move)]
    if skill == "poor":
        return rng.choice(POOR_MOVES)
    if skill == "good" and unused:
        return unused[0]
    if skill == "fair" and unused and rng.random() < 0.5:
        return rng.choice(unused)
    return "offer"
