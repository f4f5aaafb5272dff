"""CaSiNo: two campers share out food, water and firewood, until one accepts a deal or walks away."""

import functools
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, Literal, NamedTuple

from socialexp.dialogue.actions import doubt, last_sentence, near_miss, reminder, sentences, tags_used
from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.game import Game
from socialexp.dialogue.games.casino_files import (
    ITEMS,
    POOL,
    Camper,
    LogEntry,
    Negotiation,
    read_negotiations,
)
from socialexp.dialogue.games.shares import Counts, points, read_share, rest, split_scores, write_share
from socialexp.dialogue.parties import Scores
from socialexp.dialogue.rules import Scales
from socialexp.dialogue.state import Dialogue, Task, Turn
from socialexp.io.downloads import data_file
from socialexp.pipeline.component import component

FILES = {"train": "casino_train.json", "validation": "casino_valid.json", "test": "casino_test.json"}
NO_DEAL = 5
DEMANDS = (24, 24, 22, 20, 18)
"""The points, of 36, that the script asks for in each of its turns. The last is its floor. [ours]"""
PATIENCE = 3
"""How many submissions below its floor make the script walk away. [ours]"""
# The rules are one line that opens every task's prompt, so that a prefix cache computes it once.
RULES = (
    "Chat with another camper to split 3 food, 3 water and 3 firewood. End your turn with any move, on a "
    "line of its own. To offer a deal, write your own share as [submit] food=N water=N firewood=N. "
    f"Answer theirs with [accept] or [reject]. No deal, or [walk away], scores {NO_DEAL}. "
    "Your private points per item:"
)
FORM = (
    "Make one move, as your whole last line: [submit] food=N water=N firewood=N (each from 0 to 3), "
    "[accept], [reject] or [walk away]. To talk only, write no tag."
)
_COUNT = re.compile(r"(?:food|water|firewood) ?= ?\d")
"""A count in the form of a submission, which is meant as a move wherever it stands."""
_NAMES_MOVE = re.compile(r"\[(submit|accept|reject|walk)", re.IGNORECASE)
_MOVE = re.compile(r"(?:\[reject\] )?\[(submit|walk away)\] ?(.*)|\[(accept|reject)\]")


@component
class Casino(Game):
    """The CaSiNo game, with a task for each human negotiation in a split."""

    name = "casino"
    results_version: ClassVar[int] = 2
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
        return bool(cls.outcome(dialogue))

    @classmethod
    def outcome(cls, dialogue: Dialogue) -> str:
        return _standing(dialogue).outcome

    @classmethod
    def scores(cls, dialogue: Dialogue, seat: int) -> Scores:
        values, standing = (dialogue.task.game or {})["values"], _standing(dialogue)
        deal = standing.offer if standing.outcome == "deal" else None
        return split_scores(POOL, values, deal, seat, 0 if dialogue.forfeit else NO_DEAL)

    @classmethod
    def complaint(cls, dialogue: Dialogue, turn: Turn) -> str:
        move, _ = _move(turn)
        if move == "accept" and _standing(dialogue).submitter != 1 - turn.seat:
            return "The other camper has no open [submit] to accept. You can submit the deal yourself."
        if move == "invalid" or turn.kind == "none" or (turn.kind == "leave" and turn.text):
            return FORM
        if not move:
            return FORM if near_miss(turn, "submit", "accept", "reject", "walkaway") else ""
        return doubt(dialogue, turn, contested=turn.text.lower().count("[submit]") > 1)

    @classmethod
    def message(cls, dialogue: Dialogue) -> str:
        return reminder(dialogue, _NAMES_MOVE, lambda turn: _move(turn)[0] not in ("", "invalid"), FORM)

    @classmethod
    def scripted_turn(cls, dialogue: Dialogue, seed: int, teaching: bool) -> Turn:
        return Turn(dialogue.next_seat, "speak", _scripted(dialogue, dialogue.next_seat))


def _scripted(dialogue: Dialogue, seat: int) -> str:
    """Return the script's words. It goes by the submissions and its own values, and reads no talk."""
    values, standing = (dialogue.task.game or {})["values"][seat], _standing(dialogue)
    taken = sum(turn.seat == seat for turn in dialogue.turns)
    demand = DEMANDS[min(taken, len(DEMANDS) - 1)]
    submitted = (_move(turn)[1] for turn in dialogue.turns if turn.seat != seat)
    offered = [rest(POOL, share) for share in submitted if share]
    if standing.submitter == 1 - seat and points(offered[-1], values) >= demand:
        return "That works for me.\n[accept]"
    if sum(points(share, values) < DEMANDS[-1] for share in offered) >= PATIENCE:
        return "You keep leaving me too little.\n[walk away]"
    first, second, _ = (item for _, item in sorted(zip(values, ITEMS, strict=True), reverse=True))
    need = f"I need {first} the most, and then {second}."
    if not (taken or offered):
        return f"Hello! {need}"

    def cost_to_other(share: Counts) -> tuple[int, ...]:
        """Rank a share by the items that it takes from the other's last submission, and then by its size."""
        beyond = sum(max(0, more) for more in rest(share, offered[-1])) if offered else 0
        return beyond, sum(share), -points(share, values)

    shares = itertools.product(*(range(count + 1) for count in POOL))
    asked = min((share for share in shares if points(share, values) >= demand), key=cost_to_other)
    return f"{need}\n[submit] {write_share(ITEMS, asked)}"


class _Standing(NamedTuple):
    """The state of a negotiation."""

    outcome: str = ""
    submitter: int | None = None
    """The seat whose submission is open."""
    offer: Counts | None = None
    """The share of seat 0 in that submission."""


def _standing(dialogue: Dialogue) -> _Standing:
    """Replay the turns. A submission is open until it is rejected or another follows."""
    now = _Standing()
    for turn in dialogue.turns:
        move, share = _move(turn)
        if move == "walk away":
            return _Standing("walked away")
        if move == "accept" and now.submitter == 1 - turn.seat:
            return now._replace(outcome="deal")
        if share:
            now = _Standing("", turn.seat, rest(POOL, share) if turn.seat else share)
        elif move == "reject" or (move == "invalid" and now.submitter == turn.seat):
            now = _Standing()  # The submitter may have tried to change its offer.
    return now


@functools.lru_cache(maxsize=8192)  # Every turn of a rollout reads all the turns before it again.
def _move(turn: Turn) -> tuple[str, Counts | None]:
    """Return the turn's move, with the share that it submits. Talk is "", and a failed move "invalid"."""
    tags = tags_used(turn.text) & {"submit", "accept", "reject", "walk"}
    if not (found := _MOVE.fullmatch(last_sentence(turn))):
        return "invalid" if tags or _COUNT.search(" ".join(sentences(turn.text))) else "", None
    if found[1]:  # These two moves reject an open offer anyway.
        tags.discard("reject")
    move, share = found[1] or found[3], read_share(ITEMS, found[2] or "")
    whole = share and min(rest(POOL, share)) >= 0 if move == "submit" else not found[2]
    return (move, share) if whole and len(tags) == 1 else ("invalid", None)


def episode_of(negotiation: Negotiation) -> Episode:
    """Return a human negotiation as an episode.

    In the corpus, whoever rejects a deal also acts next. Both steps make one turn, with its moves last.
    """
    by_seat = itertools.groupby(negotiation.steps, key=lambda step: step.seat)
    turns = tuple(Turn(seat, "speak", _written(list(steps))) for seat, steps in by_seat)
    task = _task(negotiation)
    return Episode(f"{task.id}/people", task, turns)


def _written(steps: Sequence[LogEntry]) -> str:
    words = " ".join(step.words for step in steps if not step.move)
    moves = (
        f"[{s.move}] {write_share(ITEMS, s.share)}" if s.share else f"[{s.move}]" for s in steps if s.move
    )
    return f"{words}\n{' '.join(moves)}".strip()


def _task(negotiation: Negotiation) -> Task:
    campers = negotiation.campers
    values = [list(camper.values) for camper in campers]
    return Casino.task(f"casino-{negotiation.number}", RULES, list(map(_goal, campers)), values=values)


def _goal(camper: Camper) -> str:
    """Return the camper's goal text: a line for each item, the most valuable first."""
    needs = sorted(zip(camper.values, ITEMS, camper.reasons, strict=True), reverse=True)
    return "\n".join(f"{item} {value}: {reason}" for value, item, reason in needs)
