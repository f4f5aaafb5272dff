"""A judge of your own: a game's own goal score, less a fine for every rude turn."""

import math
from typing import ClassVar

from socialexp import Dialogue, JudgeRole, NonNegative, Rating, Scores, component, rules_of

RUDE = ("fool", "idiot", "liar", "ridiculous", "stupid")


@component
class Manners(JudgeRole):
    dimensions = ("goal", "relationship")
    scales: ClassVar = {"rude_turns": (0, math.inf)}

    fine: NonNegative = 2.0

    async def score(self, dialogue: Dialogue, seat: int) -> Scores:
        said = [turn.text.lower() for turn in dialogue.turns if turn.seat == seat]
        rude = sum(any(word in text for word in RUDE) for text in said)
        goal = rules_of(dialogue.task).scores(dialogue, seat)["goal"].score
        return {
            "goal": Rating(max(goal - self.fine * rude, 0), f"{goal:.1f} by the rules; {rude} rude turns."),
            "relationship": Rating(-min(rude, 5)),
            "rude_turns": Rating(rude),
        }
