"""CaSiNo: two campers share out food, water and firewood, until one accepts a deal or walks away."""

import itertools
from pathlib import Path
from typing import ClassVar, Literal

from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.game import Game
from socialexp.dialogue.games.casino_files import ITEMS, POOL, Camper, Negotiation, read_negotiations
from socialexp.dialogue.games.casino_moves import standing, write_move
from socialexp.dialogue.games.shares import split_scores
from socialexp.dialogue.parties import Scores
from socialexp.dialogue.rules import Scales
from socialexp.dialogue.state import Dialogue, Task, Turn
from socialexp.io.downloads import data_file
from socialexp.pipeline.component import component

FILES = {"train": "casino_train.json", "validation": "casino_valid.json", "test": "casino_test.json"}
NO_DEAL = 5
# The rules are one line that opens every task's prompt, so that a prefix cache computes it once.
RULES = (
    "Chat with another camper to split 3 food, 3 water and 3 firewood. To offer a deal, write your own "
    "share as [submit] food=N water=N firewood=N. Answer theirs with [accept] or [reject]. "
    f"No deal, or [walk away], scores {NO_DEAL}. Your private points per item:"
)


@component
class Casino(Game):
    """The CaSiNo game, with a task for each human negotiation in a split."""

    name = "casino"
    scales: ClassVar[Scales] = {"points": (0, 36), "partner_points": (0, 36)}

    split: Literal["train", "validation", "test"]

    def contents(self) -> list[Path]:
        return [data_file(f"casino/{FILES[self.split]}")]

    def negotiations(self) -> list[Negotiation]:
        return read_negotiations(*self.contents())

    def tasks(self) -> list[Task]:
        return [_task(negotiation) for negotiation in self.negotiations()]

    def demonstrations(self) -> list[Episode]:
        return list(map(episode_of, self.negotiations())) if self.split == "train" else []

    def people(self) -> list[tuple[Episode, int]]:
        return [(episode, seat) for episode in map(episode_of, self.negotiations()) for seat in (0, 1)]

    def notes(self) -> list[str]:
        return ["CaSiNo is by Chawla et al. (2021), under CC BY 4.0."]

    @classmethod
    def over(cls, dialogue: Dialogue) -> bool:
        return standing(dialogue.turns).over

    @classmethod
    def scores(cls, dialogue: Dialogue, seat: int) -> Scores:
        values = (dialogue.task.game or {})["values"]
        return split_scores(POOL, values, standing(dialogue.turns).deal, seat, NO_DEAL)


def episode_of(negotiation: Negotiation) -> Episode:
    """Return a human negotiation as an episode, merging a seat's consecutive steps into one turn.

    In the corpus, whoever rejects a deal also acts next, whereas our seats strictly alternate.
    """
    turns = tuple(
        Turn(seat, "speak", " ".join(write_move(s.move, s.share) if s.move else s.words for s in steps))
        for seat, steps in itertools.groupby(negotiation.steps, key=lambda step: step.seat)
    )
    task = _task(negotiation)
    return Episode(f"{task.id}/people", task, turns)


def _task(negotiation: Negotiation) -> Task:
    campers = negotiation.campers
    values = [list(camper.values) for camper in campers]
    return Casino.task(f"casino-{negotiation.number}", RULES, list(map(_goal, campers)), values=values)


def _goal(camper: Camper) -> str:
    """Return the camper's goal text: a line for each item, the most valuable first."""
    needs = sorted(zip(camper.values, ITEMS, camper.reasons, strict=True), reverse=True)
    return "\n".join(f"{item} {value}: {reason}" for value, item, reason in needs)
