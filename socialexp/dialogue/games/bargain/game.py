"""Bargain's rules. The game state is a pure function of the transcript, so any subset of turns has one."""

from dataclasses import dataclass, field

from socialexp.dialogue.games.bargain.lines import Reading, read
from socialexp.dialogue.state import Dialogue, Task, Turn
from socialexp.errors import UserError

STEP = 5
"""The price step in dollars. Scripted prices move by this much, and a smaller concession does not count."""
OPENING_STEPS = 8
"""How far from its limit a scripted player's price starts, in steps of `STEP` dollars."""

STEPS = {
    "offer": 1,
    "concession": 1,
    "courtesy": 1,
    "reason": 1,
    "disclosure": 2,
    "admission": -1,
    "absurd price": -1,
    "insult": -2,
}
"""How many price steps each deed (a kind of move) shifts the listener's demand in the speaker's favour."""
REPEATABLE = ("insult", "absurd price")
"""The deeds that count every time. All others count only once."""
FAVOURITE = {"warm": "courtesy", "practical": "reason", "wary": "disclosure", "proud": "concession"}
"""For each temperament, the deed that moves its demand by one extra step."""


@dataclass(frozen=True)
class Terms:
    """The hidden parameters of one bargain task. Entry `i` of each pair belongs to seat `i`."""

    seller: int
    limits: tuple[int, int]
    """The seller's lowest price and the buyer's highest."""
    flaws: tuple[str, str]
    """What each would rather not mention: the item's defect, or the buyer's difficulty."""
    types: tuple[str, str]
    """The temperament that a scripted player has in each seat."""
    turns: int
    """The turn limit, counting both seats. A game that reaches it with no deal ends without one."""

    @classmethod
    def of(cls, task: Task) -> "Terms":
        if (game := task.game) is None or "name" in game:
            raise UserError(
                f"Here, rules know only bargain, and task {task.id} is not one of its games. "
                "Choose `api` or `local` for this role."
            )
        pairs = {name: tuple(game[name]) for name in ("limits", "flaws", "types")}
        return cls(seller=game["seller"], turns=game["turns"], **pairs)

    def margin(self, seat: int, price: float) -> float:
        """Return the seat's gain in dollars from a deal at this price, which is negative past its limit."""
        return (price - self.limits[seat]) * self._sign(seat)

    def price(self, seat: int, margin: int) -> int:
        """Return the price that leaves the seat this margin."""
        return self.limits[seat] + margin * self._sign(seat)

    def absurd(self, seat: int, price: float) -> bool:
        """Return whether this seat's offer is too far from the other's limit to be taken seriously."""
        theirs = self.limits[1 - seat]
        return price > 1.5 * theirs if seat == self.seller else price < 0.5 * theirs

    def _sign(self, seat: int) -> int:
        return 1 if seat == self.seller else -1


@dataclass
class Conduct:
    """What one seat has done."""

    turns: int = 0
    offers: list[float] = field(default_factory=list)
    deeds: list[tuple[str, int]] = field(default_factory=list)
    """Each deed, with the number of turns that this seat had taken before it."""

    @property
    def standing(self) -> float | None:
        """This seat's latest offer in dollars, or None if it has made none."""
        return self.offers[-1] if self.offers else None

    def count(self, deed: str) -> int:
        return sum(name == deed for name, _ in self.deeds)

    def note(self, deed: str) -> None:
        if deed in REPEATABLE or not self.count(deed):
            self.deeds.append((deed, self.turns))


@dataclass
class Position:
    """The state of a game: its terms, what each seat has done, and the agreed price if there is one."""

    terms: Terms
    conduct: tuple[Conduct, Conduct] = field(default_factory=lambda: (Conduct(), Conduct()))
    deal: float | None = None
    left: int | None = None
    """The seat that walked out before a deal."""

    @property
    def turns_left(self) -> int:
        return self.terms.turns - sum(seat.turns for seat in self.conduct)

    @property
    def over(self) -> bool:
        return self.deal is not None or self.left is not None or self.turns_left <= 0

    def demand(self, seat: int) -> int:
        """Return the margin in dollars that a scripted player in this seat demands, given its treatment."""
        other, favourite = self.conduct[1 - seat], FAVOURITE[self.terms.types[seat]]
        # Trust takes time: a disclosure has its effect only after its speaker has taken another turn.
        felt = [deed for deed, when in other.deeds if deed != "disclosure" or other.turns > when + 1]
        moved = sum(STEPS[deed] + (deed == favourite) for deed in felt)
        return STEP * min(max(OPENING_STEPS - moved, 0), OPENING_STEPS + 1)

    def fed_up(self, seat: int) -> bool:
        """Return whether a scripted player in this seat has been insulted often enough to leave."""
        return self.conduct[1 - seat].count("insult") >= (1 if self.terms.types[seat] == "proud" else 2)

    def reading(self, turn: Turn) -> Reading:
        """Return what this turn would do if it came next. Only speech and parting words are read."""
        if turn.kind not in ("speak", "leave"):
            return Reading()
        return read(turn, self.terms.flaws[turn.seat])

    def take(self, turn: Turn) -> None:
        """Apply a turn to this state, in place. Turns after the end of the game are ignored."""
        if self.over:
            return
        side, reading = self.conduct[turn.seat], self.reading(turn)
        if reading.conduct:
            side.note(reading.conduct)
        if reading.accepts:
            self.deal = self.conduct[1 - turn.seat].standing
        elif reading.price is not None:
            self._offer(turn.seat, reading.price)
        if turn.kind == "leave" and self.deal is None:
            self.left = turn.seat
        side.turns += 1

    def _offer(self, seat: int, price: float) -> None:
        side, theirs, margin = self.conduct[seat], self.conduct[1 - seat].standing, self.terms.margin
        if theirs is not None and margin(seat, price) <= margin(seat, theirs):
            self.deal = theirs
        elif self.terms.absurd(seat, price):
            side.note("absurd price")
        else:
            if side.offers and all(margin(seat, price) <= margin(seat, old) - STEP for old in side.offers):
                side.note("concession")
            side.note("offer")
            side.offers.append(price)


def replay(dialogue: Dialogue) -> Position:
    """Return the game state after all of the dialogue's turns."""
    position = Position(Terms.of(dialogue.task))
    for turn in dialogue.turns:
        position.take(turn)
    return position
