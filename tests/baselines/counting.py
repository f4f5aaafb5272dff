"""A game whose scores a test can work out, and players for it."""

import random

from socialexp import Episodes, Game, JudgedEpisodes, Player, Rating, Turn, Utility, component
from socialexp.dialogue.episodes import EndRules
from socialexp.errors import Unreadable
from socialexp.models.roles import Rules

RULES = Rules(role="train_judge")


@component
class Counting(Game):
    """A seat scores the sum of the digits that it said."""

    name = "counting"

    def tasks(self):
        return [self.task("counting", "Say digits.", ["Score.", "Score too."])]

    @classmethod
    def over(cls, dialogue):
        return False

    @classmethod
    def scores(cls, dialogue, seat):
        return {"goal": Rating(total(dialogue.turns, seat))}


def total(turns, seat):
    return sum(int(turn.text) for turn in turns if turn.seat == seat and turn.text.isdigit())


@component
class Draws(Player):
    """It says one of its characters. A "!" stands for a turn that cannot be read, and a 3 may be cut off."""

    among: str = "0123"
    cuts_off: bool = False

    async def act(self, dialogue, seed):
        if (text := random.Random(seed).choice(self.among)) == "!":
            raise Unreadable("it says nothing")
        return Turn(dialogue.next_seat, "speak", text, cut_off=self.cuts_off and text == "3")


def judged(player=None, partner=None, judge=RULES, count=12, **weights):
    """Episodes of three turns for each seat."""
    played = Episodes(
        tasks=Counting(),
        player=player or Draws(),
        partner=partner or Draws(among="x"),
        rules=EndRules(max_turns=6),
        count=count,
        seed=0,
    )
    return JudgedEpisodes(episodes=played, judge=judge, utility=Utility(weights={"goal": 1} | weights))
