"""The user's own scenarios: one file, or a folder in the layout of SOTOPIA's database dumps."""

import functools
from collections import defaultdict
from pathlib import Path

from socialexp.dialogue.sotopia.records import Combo, Profile, Scenario, marked_up_task, read_records
from socialexp.dialogue.state import Character, Task
from socialexp.dialogue.tasks import TaskSet
from socialexp.errors import UserError
from socialexp.io.downloads import data_file
from socialexp.io.hashing import digest
from socialexp.pipeline.component import component

ANONYMOUS = (Character("Agent 1"), Character("Agent 2"))
PROFILES = "agent_profiles.jsonl"

_FILE_NAMES = {
    "scenarios": ("envs", "environment_profiles"),
    "pairs": ("combos", "env_agent_combos", "env_agent_combo_storages"),
    "characters": ("agent_profiles", "agents"),
}
"""What a folder's files are called in SOTOPIA-pi's, AMPO's and SOTOPIA's dumps."""

Casts = dict[str, dict[str, tuple[Character, Character]]]
"""Pairs of characters, by scenario id and then by task id."""


@component
class Scenarios(TaskSet):
    """The tasks in a user's scenario file or folder."""

    path: Path | None

    def tasks(self) -> list[Task]:
        return self._tasks

    def notes(self) -> list[str]:
        count = sum(task.characters == ANONYMOUS for task in self._tasks)
        return [f"{count} scenarios have no characters: agents with no profile play them."] if count else []

    def contents(self) -> Path | None:
        return self._profiles(self.path) if self.path and self.path.is_dir() else None

    @functools.cached_property
    def _tasks(self) -> list[Task]:
        if self.path is None:
            raise UserError("scenarios needs your file or folder: set benchmark.path=... or data.path=...")
        if not self.path.is_dir():
            return cast_tasks(read_scenarios(self.path), {})
        scenarios = read_scenarios(_file_of("scenarios", self.path))
        casts = read_casts(_file_of("pairs", self.path), self._profiles(self.path), scenarios)
        return cast_tasks(scenarios, casts)

    @staticmethod
    def _profiles(folder: Path) -> Path:
        own = _file_of("characters", folder)
        return own if own.exists() else data_file(f"sotopia/{PROFILES}")


def _file_of(part: str, folder: Path) -> Path:
    """Return the folder's file for one part of a dump. If it has none, return the usual name."""
    paths = [folder / f"{name}{suffix}" for name in _FILE_NAMES[part] for suffix in (".jsonl", ".json")]
    return next(filter(Path.exists, paths), paths[0])


def read_scenarios(path: Path) -> dict[str, Scenario]:
    """Read scenarios by id. A missing id becomes a hash of the content, so the file's order is irrelevant."""
    scenarios: dict[str, Scenario] = {}
    for place, scenario in read_records(Scenario, path):
        name = scenario.id or digest(scenario.model_dump())[:10]
        if name in scenarios:
            raise UserError(f"{place}: scenario {name} is there twice. Remove one, or give it another id.")
        scenarios[name] = scenario
    return scenarios


def read_casts(combos: Path, profiles: Path, scenarios: dict[str, Scenario]) -> Casts:
    people = {profile.id: profile.character() for _, profile in read_records(Profile, profiles)}
    casts: Casts = defaultdict(dict)
    seen = set()
    for place, combo in read_records(Combo, combos):
        if combo.env_id not in scenarios:
            raise UserError(f"{place}: there is no scenario {combo.env_id}. Add it, or remove this line.")
        if missing := [agent for agent in combo.agent_ids if agent not in people]:
            raise UserError(
                f"{place}: {profiles} has no character {missing[0]}. Add it, or remove this line."
            )
        first, second = (people[agent] for agent in combo.agent_ids)
        if combo.id in seen or first.name == second.name:
            raise UserError(f"{place}: a pair needs an id of its own and two different names.")
        seen.add(combo.id)
        casts[combo.env_id][combo.id] = first, second
    return casts


def cast_tasks(scenarios: dict[str, Scenario], casts: Casts) -> list[Task]:
    """Return a task for each pair cast in a scenario, or if it has no cast, one with its own characters."""
    tasks = []
    for name, s in scenarios.items():
        own = (s.characters[0].character(), s.characters[1].character()) if s.characters else ANONYMOUS
        for task_id, pair in casts.get(name, {name: own}).items():
            tasks.append(
                marked_up_task(task_id, name, s.scenario, pair, s.goals, s.relationship, s.judge_notes)
            )
    return tasks
