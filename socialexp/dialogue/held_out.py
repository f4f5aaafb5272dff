"""Recognising test scenarios, so that nothing trains on them."""

import functools
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from socialexp.core.errors import UserError
from socialexp.core.files import read_json
from socialexp.core.hashing import digest
from socialexp.dialogue.state import Task


def fingerprint(text: str) -> str:
    """A short hash that ignores case, spacing and punctuation."""
    return digest(re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold()))[:12]


@functools.cache
def sotopia_fingerprints() -> frozenset[str]:
    """Of the ids and texts of SOTOPIA's 90 scenarios, so that the check needs no download."""
    return frozenset(read_json(Path(__file__).with_name("held_out.json")))


def is_test_scenario(task: Task) -> bool:
    return not sotopia_fingerprints().isdisjoint(map(fingerprint, (task.scenario_id, task.scenario)))


def refuse_test_scenarios(tasks: Iterable[Task]) -> None:
    for task in tasks:
        if is_test_scenario(task):
            raise UserError(
                f"Training scenario {task.scenario_id} ({task.scenario[:60]!r}) is one of SOTOPIA's test "
                "scenarios, and training on it would void the benchmark. Take it out of the data."
            )
