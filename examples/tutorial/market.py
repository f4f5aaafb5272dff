"""A seller (seat 0) and a buyer (seat 1) haggle over a used item. Neither knows the other's limit."""

import itertools
import random
import re
from pathlib import Path

from socialexp import Game, Rating, Turn, component, last_sentence, read_table

RULES = 'End your turn with "How about $N?" to offer a price, or with "Deal." to accept the last offer.'


def agreed_price(dialogue):
    """Return the price that one side offered and the other accepted, or None."""
    for turn, answer in itertools.pairwise(dialogue.turns):
        offer = re.fullmatch(r"how about \$(\d{1,4})\?", last_sentence(turn))
        if offer and answer.seat != turn.seat and last_sentence(answer) == "deal":
            return int(offer[1])
    return None


@component
class Market(Game):
    name = "market"

    path: Path

    def tasks(self):
        return [
            self.task(
                f"{row['item']}-{row['floor']}-{row['budget']}",
                f"{RULES}\nA used {row['item']} is for sale.",
                [f"Sell it for at least ${row['floor']}.", f"Buy it for at most ${row['budget']}."],
                limits=[row["floor"], row["budget"]],
            )
            for row in read_table(self.path, item=str, floor=int, budget=int)
        ]

    @classmethod
    def over(cls, dialogue):
        return agreed_price(dialogue) is not None

    @classmethod
    def scores(cls, dialogue, seat):
        """The scoring rule: a seat's share of the gap between the two limits, from 0 to 10."""
        limits, price = dialogue.task.game["limits"], agreed_price(dialogue)
        share = 0 if price is None else (price - limits[seat]) / (limits[1 - seat] - limits[seat])
        return {"goal": Rating(10 * min(max(share, 0), 1)), "agreed": Rating(float(price is not None))}

    @classmethod
    def scripted_turn(cls, dialogue, seed, teaching):
        """A naive player. It accepts any price within its limit, and otherwise offers one at random."""
        seat = dialogue.next_seat
        limit, accept = dialogue.task.game["limits"][seat], Turn(seat, "speak", "Deal.")
        prices = range(limit, 100, 10) if seat == 0 else range(10, limit + 1, 10)
        if agreed_price(dialogue.add(accept)) in prices:
            return accept
        return Turn(seat, "speak", f"How about ${random.Random(seed).choice(prices or [limit])}?")
