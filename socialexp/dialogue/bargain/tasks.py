"""The games. Each split has items of its own, and no seed changes any of them."""

import itertools
import random
from dataclasses import asdict
from typing import Annotated, Literal, TypeVar

import pydantic

from socialexp.core.component import component
from socialexp.core.hashing import derive_seed
from socialexp.dialogue.bargain.game import FAVOURITE
from socialexp.dialogue.bargain.lines import BRIEFED_FLAWS
from socialexp.dialogue.bargain.terms import Terms
from socialexp.dialogue.state import Character, Task
from socialexp.dialogue.tasks import TaskSet

T = TypeVar("T")

ITEMS = {
    "train": "lamp chair desk table bike sofa bed mirror shelf stove fan clock radio drum "
    "tent boat bench sink vase printer camera phone trunk ladder",
    "tuning": "stool guitar kettle cart speaker cabinet grill helmet",
    "test": "piano fridge crib heater violin wardrobe canoe monitor",
}
FLOORS = range(20, 55, 5)
GAPS = (35, 40, 45)
"""Between the two limits. With these floors, every sensible price has two digits."""


@component
class Bargain(TaskSet):
    split: Literal["train", "tuning", "test"]
    turns: Annotated[int, pydantic.Field(ge=2)] = 8
    """Of both seats together."""

    def tasks(self) -> list[Task]:
        return [self._task(*facts) for facts in itertools.product(ITEMS[self.split].split(), FLOORS, GAPS)]

    def notes(self) -> list[str]:
        return ["bargain is a generated test bed, scored by rules. Its scores are not SOTOPIA results."]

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
            scenario=f"Haggle briefly over a used {item}.",
            characters=seated(Character("Seller"), Character("Buyer")),
            goals=seated(
                f"Sell it high, never below ${floor}. {BRIEFED_FLAWS['seller'][defect]}",
                f"Buy it cheap, never above ${floor + gap}. {BRIEFED_FLAWS['buyer'][difficulty]}",
            ),
            game={key: list(v) if isinstance(v, tuple) else v for key, v in asdict(terms).items()},
        )
