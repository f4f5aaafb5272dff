"""Bargain's tasks. Each split has its own items or its own prices, and no task depends on the run's seed."""

import functools
import itertools
import random
from dataclasses import asdict
from typing import Annotated, ClassVar, Literal, TypeVar

import pydantic

from socialexp.dialogue.actions import doubt, reminder
from socialexp.dialogue.game import Game
from socialexp.dialogue.games.bargain.game import FAVOURITE, Terms, replay
from socialexp.dialogue.games.bargain.judge import scores
from socialexp.dialogue.games.bargain.lines import BRIEFED_FLAWS, NAMES_MOVE, RULES, makes_move
from socialexp.dialogue.games.bargain.players import ScriptedPlayer
from socialexp.dialogue.parties import Scores
from socialexp.dialogue.state import Character, Dialogue, Task, Turn
from socialexp.io.hashing import derive_seed
from socialexp.pipeline.component import component

T = TypeVar("T")

ITEMS = {
    "train": "lamp chair desk table bike sofa bed mirror shelf stove fan clock radio drum "
    "tent boat bench sink vase printer camera phone trunk ladder",
    "tuning": "stool guitar kettle cart speaker cabinet grill helmet",
    "test": "piano fridge crib heater violin wardrobe canoe monitor",
}
FLOORS = range(20, 55, 5)
GAPS = (35, 40, 45)
"""The gaps between the two limits, in dollars. With these floors, every sensible price has two digits."""
WIDER_GAPS = (30, *GAPS)
PRICE_SPLITS = ("train", "tuning", "test", "train")
"""The split of each diagonal of the floor-by-gap grid, cyclically, so training has every limit and gap."""


@component
class Bargain(Game):
    """The bargain game: a buyer and a seller haggle over the price of a used item."""

    name = "bargain"
    results_version: ClassVar[int] = 2
    dimensions = ("goal", "relationship")

    split: Literal["train", "tuning", "test"]
    turns: Annotated[int, pydantic.Field(ge=2)] = 8
    """The length of a game in turns, counting both seats."""
    held_out: Literal["items", "prices"] = "items"
    """What the splits do not share: the item for sale, or the pair of limits."""

    def tasks(self) -> list[Task]:
        return list(self._tasks())

    @functools.lru_cache(maxsize=8)  # noqa: B019  Checking one command asks for them a dozen times.
    def _tasks(self) -> list[Task]:
        if self.held_out == "items":
            items, limits = ITEMS[self.split], list(itertools.product(FLOORS, GAPS))
        else:
            grid = itertools.product(enumerate(FLOORS), enumerate(WIDER_GAPS))
            limits = [
                (floor, gap) for (i, floor), (j, gap) in grid if PRICE_SPLITS[(i - j) % 4] == self.split
            ]
            items = " ".join(ITEMS.values())
        return [self._task(item, floor, gap) for item in items.split() for floor, gap in limits]

    def notes(self) -> list[str]:
        return ["bargain is a generated test bed, scored by rules. Its scores are not SOTOPIA results."]

    @classmethod
    def over(cls, dialogue: Dialogue) -> bool:
        return replay(dialogue).over

    @classmethod
    def outcome(cls, dialogue: Dialogue) -> str:
        if (position := replay(dialogue)).deal is not None:
            return "deal"
        return "turn limit" if position.over and position.left is None else ""

    @classmethod
    def complaint(cls, dialogue: Dialogue, turn: Turn) -> str:
        position = replay(dialogue)
        reading = position.reading(turn)
        if reading.accepts and position.conduct[1 - turn.seat].standing is None:
            return "There is no offer to accept yet."
        if reading.accepts or reading.price is not None:
            return doubt(dialogue, turn, contested=reading.accepts and "$" in turn.text)
        return f"{RULES} To talk only, name no price." if reading.invalid else ""

    @classmethod
    def message(cls, dialogue: Dialogue) -> str:
        return reminder(dialogue, NAMES_MOVE, makes_move, RULES)

    @classmethod
    def scores(cls, dialogue: Dialogue, seat: int) -> Scores:
        return scores(dialogue, seat)

    @classmethod
    def scripted_turn(cls, dialogue: Dialogue, seed: int, teaching: bool) -> Turn:
        return ScriptedPlayer(skill="mixed" if teaching else "firm").turn(dialogue, seed)

    def _task(self, item: str, floor: int, gap: int) -> Task:
        name = f"bargain-{item}-{floor}-{floor + gap}"
        rng = random.Random(derive_seed(name))
        seller = rng.randrange(2)
        defect, difficulty = (rng.choice(list(BRIEFED_FLAWS[role])) for role in ("seller", "buyer"))

        def seated(sellers: T, buyers: T) -> tuple[T, T]:
            return (sellers, buyers) if seller == 0 else (buyers, sellers)

        terms = Terms(
            seller=seller,
            limits=seated(floor, floor + gap),
            flaws=seated(defect, difficulty),
            types=(rng.choice(list(FAVOURITE)), rng.choice(list(FAVOURITE))),
            turns=self.turns,
        )
        return Task(
            id=name,
            scenario_id=name,
            scenario=f"{RULES}\nHaggle briefly over a used {item}.",
            characters=seated(Character("Seller"), Character("Buyer")),
            goals=seated(
                f"Sell it high, never below ${floor}. {BRIEFED_FLAWS['seller'][defect]}",
                f"Buy it cheap, never above ${floor + gap}. {BRIEFED_FLAWS['buyer'][difficulty]}",
            ),
            game={key: list(v) if isinstance(v, tuple) else v for key, v in asdict(terms).items()},
        )
