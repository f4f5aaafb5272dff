"""Rule-based plans for Deal or No Deal, and the goal score of an unfinished game. All are [ours]."""

import re
from dataclasses import dataclass, field

from socialexp.dialogue.actions import last_sentence
from socialexp.dialogue.games.dealornodeal import CALL, PLURALS, DealOrNoDeal
from socialexp.dialogue.games.dealornodeal_talk import answer_in, asked_share
from socialexp.dialogue.games.shares import Counts, points, read_share, rest, write_share
from socialexp.dialogue.state import Dialogue, Task, Turn

Move = str | Counts
"""A key of `STRATEGIES`, or the share that an offer asks for."""

STRATEGIES = {
    "accept": "Be quick and accept.",
    "refuse": "Be firm and refuse.",
    "talk": "Be open and chat.",
    "end": "Be brief and end it.",
    "select": "Be exact and select.",
}
_AIMS = {"accept": "accept", "refuse": "refuse", "talk": "chat", "end": "end it", "select": "select"}
_ASK = re.compile(r"\bask for ([^.]*)")
_MANNER = re.compile(r"\b(?:quick|firm|fair|open|brief|exact)(?:ly)?\b", re.I)

GOING_ON = 0.75
"""What is left of an offer's points while the talk goes on, since a quarter of people's talks fail."""
EVEN = 5
"""The points that a seat expects of a partner who has made no offer."""


@dataclass
class Table:
    """The offers of a dialogue so far."""

    pool: Counts
    offers: dict[int, Counts] = field(default_factory=dict)
    """The share that each seat last asked for."""
    standing: int | None = None
    """The seat that made the last offer, unless that was refused."""
    agreed: bool = False

    @classmethod
    def after(cls, dialogue: Dialogue) -> "Table":
        table = cls(tuple((dialogue.task.game or {})["pool"]))
        for index, turn in enumerate(dialogue.turns):
            table._take(turn.seat, move_of(dialogue.before(index), turn))
        return table

    def share(self, seat: int, by: int) -> Counts:
        """Return what `seat` would get from the last offer of the seat `by`."""
        return self.offers[by] if seat == by else rest(self.pool, self.offers[by])

    def _take(self, seat: int, move: Move) -> None:
        answering = self.standing == 1 - seat
        if isinstance(move, tuple):
            # To restate the standing offer accepts the partner's, and keeps one's own as it was.
            restated = self.standing is not None and move == self.share(seat, self.standing)
            self.agreed = restated and (answering or self.agreed)
            self.offers[seat], self.standing = move, seat
        elif move == "refuse" and (answering or self.agreed):
            self.standing, self.agreed = None, False
        elif move in ("accept", "end") and answering:
            self.agreed = True


def move_of(dialogue: Dialogue, turn: Turn) -> Move:
    """Return the move that this turn makes after this dialogue."""
    if DealOrNoDeal.question(dialogue):
        return "select"
    if turn.kind == "leave":
        return "refuse"
    if last_sentence(turn) == CALL:
        return "end"
    return asked_share(tuple((dialogue.task.game or {})["pool"]), turn.text) or answer_in(turn.text)


def plan_behind(dialogue: Dialogue, turn: Turn) -> tuple[str, str]:
    """Return the thinking, which says where the talk stands, and the strategy that leads to this turn."""
    table, move = Table.after(dialogue), move_of(dialogue, turn)
    if table.agreed:
        thinking = "We agree."
    elif table.standing is None:
        thinking = "No offer stands."
    else:
        thinking = "My offer stands." if table.standing == turn.seat else "I have an offer."
    if isinstance(move, str):
        return thinking, STRATEGIES[move]
    values = (dialogue.task.game or {})["values"][turn.seat]
    gives_way = points(move, values) < points(table.offers.get(turn.seat, move), values)
    return thinking, f"Be {'fair' if gives_way else 'firm'} and ask for {write_share(PLURALS, move)}."


def aim_of(strategy: str) -> Move | None:
    """Return the move that a strategy asks for, or None unless it names exactly one."""
    text = strategy.lower()
    named: list[Move | None] = [move for move, cue in _AIMS.items() if re.search(rf"\b{cue}\b", text)]
    named += (read_share(PLURALS, share) for share in _ASK.findall(text))
    return named[0] if len(named) == 1 else None


def has_manner(strategy: str) -> bool:
    """Return whether a strategy names a manner of behaving, such as "firm" or "fair"."""
    return bool(_MANNER.search(strategy))


def serves_relationship(strategy: str) -> bool:
    """Return False, as `needs_relationship` does: this game scores the goal alone."""
    return False


def needs_relationship(task: Task, seat: int) -> bool:
    return False


def prospect(dialogue: Dialogue, seat: int) -> float:
    """Return the points that the seat can expect from the talk so far. Like a judge, it knows both values.

    The game itself gives 0 until both shares are named, which could not tell two replies apart. Here the
    seat's standing offer is accepted with a chance of the fraction of its own points that the partner gets.
    """
    if DealOrNoDeal.over(dialogue) or any(turn.kind == "leave" for turn in dialogue.turns):
        return DealOrNoDeal.scores(dialogue, seat)["goal"].score
    table, values, other = Table.after(dialogue), (dialogue.task.game or {})["values"], 1 - seat
    worth = {by: points(table.share(seat, by), values[seat]) for by in table.offers}
    if table.agreed and table.standing is not None:
        return float(worth[table.standing])
    otherwise = 0.0 if DealOrNoDeal.question(dialogue) else GOING_ON * worth.get(other, EVEN)
    if table.standing != seat:
        return otherwise
    chance = points(table.share(other, seat), values[other]) / points(table.pool, values[other])
    return chance * worth[seat] + (1 - chance) * otherwise
