"""SOTOPIA's test tasks (arXiv 2310.11667) and SOTOPIA-pi's episodes (arXiv 2403.08715)."""

import dataclasses
import functools
import os
from pathlib import Path

from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.held_out import is_test_scenario
from socialexp.dialogue.sotopia.export_reading import Exported, as_exported, told_apart
from socialexp.dialogue.sotopia.scenarios import PROFILES, cast_tasks, read_casts, read_scenarios
from socialexp.dialogue.state import Task
from socialexp.dialogue.tasks import TaskSet
from socialexp.errors import UserError, warn
from socialexp.io.downloads import data_file, hub_snapshot
from socialexp.pipeline.component import component

HARD_SEATS = {
    "01H7VFHNV13MHN97GAH73E3KM8": (0,),
    "01H7VFHN5WVC5HKKVBHZBA553R": (0,),
    "01H7VFHPDZVVCDZR3AARA547CY": (0,),
    "01H7VFHN7WJK7VWVRZZTQ6DX9T": (0,),
    "01H7VFHNNYH3W0VRWVY178K2TK": (0,),
    "01H7VFHN9W0WAFZCBT09PKJJNK": (1,),
    "01H7VFHNF4G18PC9JHGRC8A1R6": (1,),
    "01H7VFHP8AN5643B0NR0NP00VE": (1,),
    "01H7VFHNN7XTR99319DS8KZCQM": (0, 1),
    "01H7VFHN7A1ZX5KSMT2YN9RXC4": (0, 1),
    "01H7VFHPQQQY6H4DNC6NBQ8XTG": (0, 1),
    "01H7VFHPS5WJW2694R1MNC8JFY": (0, 1),
    "01H7VFHPSWGDGEYRP63H2DJKV0": (0, 1),
    "01H7VFHQ11NAMZS4A2RDGDB01V": (0, 1),
}
"""SOTOPIA-Hard: each scenario with the seats from which it is hard."""

FILES = ("environment_profiles.jsonl", "env_agent_combo_storages.jsonl", PROFILES)
PI_REPOSITORY, PI_FILE = "cmu-lti/sotopia-pi", "sotopia_pi_episodes.jsonl"
PI_REVISION = "e583406958ff132f6749ca87a2f9aa31ae3c0fa1"
_PI_REMEDY = (
    f"The file is {PI_FILE} in the Hugging Face data set {PI_REPOSITORY}: set data.path to a copy, "
    "or train on data=scenarios or data=bargain."
)


@component
class Sotopia(TaskSet):
    """SOTOPIA's test tasks, or only the SOTOPIA-Hard subset if `hard`."""

    hard: bool = False
    path: Path | None = None
    """A folder with SOTOPIA's three files, in place of the download."""

    def tasks(self) -> list[Task]:
        return self._tasks

    def listed_seats(self, task: Task) -> tuple[int, ...]:
        return HARD_SEATS[task.scenario_id] if self.hard else (0, 1)

    def contents(self) -> list[Path]:
        return [self.path / name if self.path else data_file(f"sotopia/{name}") for name in FILES]

    @functools.cached_property
    def _tasks(self) -> list[Task]:
        environments, combos, profiles = self.contents()
        scenarios = read_scenarios(environments)
        casts = read_casts(combos, profiles, scenarios)
        if missing := sorted((HARD_SEATS.keys() if self.hard else scenarios.keys()) - casts.keys()):
            raise UserError(
                f"{combos} has no characters for scenario {missing[0]}. Use SOTOPIA's whole files."
            )
        return [
            task for task in cast_tasks(scenarios, casts) if not self.hard or task.scenario_id in HARD_SEATS
        ]


@component
class SotopiaPi(TaskSet):
    """The tasks and demonstrations of an episode export, except those on SOTOPIA's test scenarios."""

    path: Path | None = None
    demonstrator: str = "gpt-4"
    """Episodes are cloned if the names of both agents' models start with this, or if the file names none."""

    def tasks(self) -> list[Task]:
        return list({episode.task.id: episode.task for episode, _ in self._kept}.values())

    def demonstrations(self) -> list[Episode]:
        return [
            dataclasses.replace(episode, error=None)  # Cloning needs no scores.
            for episode, agents in self._kept
            if episode.turns and not episode.broken_off and self._demonstrates(agents)
        ]

    def _demonstrates(self, agents: list[str]) -> bool:
        return all(name.startswith(self.demonstrator) for name in agents) if agents else not self._models

    def check(self) -> None:
        if not self.demonstrations():
            warn(self._cloning_notes()[0])

    def notes(self) -> list[str]:
        notes = self._cloning_notes()
        if dropped := len(self._episodes) - len(self._kept):
            return [f"{dropped} episodes on SOTOPIA's test scenarios were left out of training.", *notes]
        return notes

    def _cloning_notes(self) -> list[str]:
        if not self.demonstrations():
            others = f" Its models are {', '.join(self._models[:8])}: see data.source.demonstrator."
            return [
                f"{self.contents().name} has no whole episode between two {self.demonstrator} models, so the "
                f"teacher plays the episodes to clone.{others if self._models else ''}"
            ]
        if not self._models:
            return ["The export names no models, so all its whole episodes serve for cloning."]
        unnamed = sum(not agents for _, agents in self._kept)
        return [f"{unnamed} episodes name no models, and are not cloned."] if unnamed else []

    def contents(self) -> Path:
        if self.path:
            return self.path
        if os.environ.get("SOCIALEXP_DATA"):
            try:
                return data_file(f"sotopia_pi/{PI_FILE}")
            except UserError as error:
                raise UserError(f"{error} {_PI_REMEDY}") from None
        folder = hub_snapshot(PI_REPOSITORY, "dataset", PI_REVISION, (PI_FILE,))
        if not folder or not (folder / PI_FILE).is_file():
            raise UserError(f"Cannot download SOTOPIA-pi. {_PI_REMEDY}")
        return folder / PI_FILE

    @functools.cached_property
    def _as_exported(self) -> list[Exported]:
        return list(as_exported(self.contents()))

    @functools.cached_property
    def _episodes(self) -> list[Exported]:
        return told_apart(self._as_exported)

    @functools.cached_property
    def _models(self) -> list[str]:
        return sorted({name for _, agents in self._kept for name in agents})

    @functools.cached_property
    def _kept(self) -> list[Exported]:
        kept = [(episode, agents) for episode, agents in self._episodes if not is_test_scenario(episode.task)]
        if not kept:
            raise UserError(
                f"{self.contents()} holds no episode outside SOTOPIA's test scenarios to train on."
            )
        return kept
