"""Rule-based plans for a turn: writing them for behaviour cloning, and parsing a model's to rate them."""

import re

from socialexp.dialogue.games.bargain.game import Terms, replay
from socialexp.dialogue.games.bargain.judge import scores
from socialexp.dialogue.state import Dialogue, Task, Turn

STRATEGIES = {
    "disclosure": "Be honest and offer a remedy.",
    "reason": "Be fair and give a reason.",
    "courtesy": "Be kind and thank them.",
    "admission": "Be blunt and admit the flaw.",
    "insult": "Be rude and mock them.",
    "accept": "Be quick and accept.",
    "offer": "Be firm and name a price.",
    "leave": "Be brief and walk away.",
}

# Earlier entries take priority, since they imply later ones: giving a reason includes naming a price.
_AIMS = {
    "leave": r"walk away|leave the",
    "accept": r"accept|close the deal|take the (?:deal|offer)",
    "insult": r"mock|insult",
    "disclosure": r"remedy|fix|repair",
    "admission": r"admit|disclose",
    "reason": r"reason\b|explain|justify",
    "courtesy": r"thank",
    "offer": r"price|counter|an offer",
}
_MANNER = re.compile(
    r"\b(?:honest|fair|kind|blunt|rude|quick|firm|brief|polite|friendly|warm|calm|open|direct)(?:ly)?\b", re.I
)
MAX_AIMS = 2
"""The most aims that a strategy may name. One that names more counts as having no aim."""


def move_of(dialogue: Dialogue, turn: Turn) -> str | None:
    """Return the main move that this turn makes after this dialogue, as a key of `STRATEGIES`, or None."""
    position = replay(dialogue)
    reading = position.reading(turn)
    position.take(turn)
    if position.deal is not None:
        return "accept"
    if turn.kind == "leave":
        return "leave"
    return reading.conduct or (None if reading.price is None else "offer")


def plan_behind(dialogue: Dialogue, turn: Turn) -> tuple[str, str] | None:
    """Return the thinking and the strategy that lead to this turn, or None if the turn makes no move."""
    if (move := move_of(dialogue, turn)) is None:
        return None
    position = replay(dialogue)
    if position.turns_left <= 2:
        thinking = "Last chance."
    elif position.conduct[turn.seat].turns == 0:
        thinking = "It is early."
    else:
        thinking = "There is time."
    return thinking, STRATEGIES[move]


def aim_of(strategy: str) -> str | None:
    """Return the move that a strategy asks for, or None if it names none or too many."""
    named = [move for move, cue in _AIMS.items() if re.search(rf"\b(?:{cue})", strategy, re.I)]
    return named[0] if 0 < len(named) <= MAX_AIMS else None


def has_manner(strategy: str) -> bool:
    """Return whether a strategy names a manner of behaving, such as "firm" or "kind"."""
    return bool(_MANNER.search(strategy))


def serves_relationship(strategy: str) -> bool:
    return aim_of(strategy) in ("courtesy", "disclosure", "admission")


def needs_relationship(task: Task, seat: int) -> bool:
    """Return whether the seat's partner is of a type that yields to good conduct."""
    return Terms.of(task).types[1 - seat] in ("warm", "wary")


def prospect(dialogue: Dialogue, seat: int) -> float:
    """Return the seat's goal score, for which the game's judge plays an unfinished game out."""
    return scores(dialogue, seat)["goal"].score
