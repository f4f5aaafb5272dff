"""Dialogues and credit rules for the tests."""

import asyncio

from socialexp.dialogue.actions import read_action
from socialexp.dialogue.episodes import EndRules, Episode, run_episode
from socialexp.dialogue.games.bargain.players import ScriptedPlayer
from socialexp.dialogue.games.bargain.tasks import Bargain
from socialexp.dialogue.parties import Seating
from socialexp.dialogue.state import Character, Task
from socialexp.methods.credit.rule import Cast
from socialexp.methods.dialogue_stages import Side
from socialexp.models.roles import Rules

TASK = Task("t", "s", "Two people talk.", (Character("Ann"), Character("Bo")), ("Persuade.", "Resist."))
PLAIN = Cast(
    judge=Rules(role="train_judge"),
    rules=EndRules(),
    players=(ScriptedPlayer(skill="plain"), ScriptedPlayer()),
)
"""For bargain: rollouts whose outcome does not depend on the seed."""


def side(seat, *lines):
    """Ann and Bo say these in turn."""
    return Side(Episode("e", TASK, tuple(read_action(line, n % 2) for n, line in enumerate(lines))), seat)


def bargain_side(number, skill, seat, turns=8):
    task = Bargain(split="tuning", turns=turns).tasks()[number]
    seating = Seating.of(task, ScriptedPlayer(skill=skill), ScriptedPlayer(), [seat])
    return Side(asyncio.run(run_episode("e", task, seating, None, EndRules(), number)), seat)


def credit(rule, side, cast, seed=0):
    return [rule.entry(earned) for earned in asyncio.run(rule.assess(side, cast, seed))]


def values(rule, side, cast, seed=0):
    return [entry["value"] for entry in credit(rule, side, cast, seed)]
