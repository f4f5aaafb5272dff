"""A game of your own: two players share a pile of coins, and each secretly needs a few of them."""

import itertools
import random
import re

from socialexp import Dialogue, Game, Rating, Scores, Task, Turn, component, last_sentence

RULES = 'Share the coins. End your turn with "I take N" to claim some, or with "deal" to accept such a claim.'


@component
class Coins(Game):
    name = "coins"

    piles: tuple[int, ...]

    def tasks(self) -> list[Task]:
        return [
            self.task(
                f"coins-{pile}-{needs[0]}-{needs[1]}",
                f"{RULES}\nThere are {pile} coins.",
                [f"You need at least {need}." for need in needs],
                pile=pile,
                needs=list(needs),
            )
            for pile in self.piles
            for needs in itertools.product((1, 2, 3), repeat=2)
        ]

    @classmethod
    def over(cls, dialogue: Dialogue) -> bool:
        return bool(shares(dialogue))

    @classmethod
    def scores(cls, dialogue: Dialogue, seat: int) -> Scores:
        terms, deal = dialogue.task.game or {}, shares(dialogue)
        coins = deal[seat] if deal and deal[seat] >= terms["needs"][seat] else 0
        return {"goal": Rating(10 * coins / terms["pile"]), "agreed": Rating(float(bool(deal)))}

    @classmethod
    def outcome(cls, dialogue: Dialogue) -> str:
        return "deal" if shares(dialogue) else ""

    @classmethod
    def complaint(cls, dialogue: Dialogue, turn: Turn) -> str:
        """The speaker is told this in private, and is asked again."""
        pile, coins = (dialogue.task.game or {})["pile"], claim(turn)
        return f"There are only {pile} coins." if coins and coins > pile else ""

    @classmethod
    def scripted_turn(cls, dialogue: Dialogue, seed: int, teaching: bool) -> Turn:
        """It writes the dialogues that are cloned: it takes any offer that meets its need."""
        terms, seat = dialogue.task.game or {}, dialogue.next_seat
        need, accepting = terms["needs"][seat], Turn(seat, "speak", "deal")
        if shares(dialogue.add(accepting)).get(seat, 0) >= need:
            return accepting
        return Turn(seat, "speak", f"I take {random.Random(seed).randint(need, terms['pile'])}")


def claim(turn: Turn) -> int | None:
    found = re.fullmatch(r"i take (\d{1,3})", last_sentence(turn))
    return int(found[1]) if found else None


def shares(dialogue: Dialogue) -> dict[int, int]:
    """Each seat's coins, or nothing if no claim was accepted."""
    pile = (dialogue.task.game or {})["pile"]
    for turn, answer in itertools.pairwise(dialogue.turns):
        accepted = answer.seat != turn.seat and last_sentence(answer) == "deal"
        if accepted and (coins := claim(turn)) is not None and coins <= pile:
            return {turn.seat: coins, answer.seat: pile - coins}
    return {}
