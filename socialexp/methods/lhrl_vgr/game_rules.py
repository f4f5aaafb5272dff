"""The rules that take the place of a teacher and a judge in some games."""

from collections.abc import Mapping
from typing import Protocol

from socialexp.dialogue.games import dealornodeal_plans
from socialexp.dialogue.games.bargain import plans as bargain_plans
from socialexp.dialogue.rules import rules_of
from socialexp.dialogue.state import Dialogue, Task, Turn


class PlanRules(Protocol):
    """A module that writes and rates the plans of one game. A `dialogue` is the one before `turn`."""

    def plan_behind(self, dialogue: Dialogue, turn: Turn) -> tuple[str, str] | None: ...

    def move_of(self, dialogue: Dialogue, turn: Turn) -> object: ...

    def aim_of(self, strategy: str) -> object: ...

    def has_manner(self, strategy: str) -> bool: ...

    def serves_relationship(self, strategy: str) -> bool: ...

    def needs_relationship(self, task: Task, seat: int) -> bool: ...

    def prospect(self, dialogue: Dialogue, seat: int) -> float: ...


PLAN_RULES: Mapping[str, PlanRules] = {"bargain": bargain_plans, "dealornodeal": dealornodeal_plans}


def plan_rules(task: Task) -> PlanRules:
    return PLAN_RULES[rules_of(task).name]
