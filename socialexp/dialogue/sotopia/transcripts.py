"""Reading one episode from a file: as a run stored it, as SOTOPIA exports it, or as a user typed it."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import pydantic

from socialexp.dialogue.actions import read_action
from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.sotopia.export_reading import episode_records, exported_episode
from socialexp.dialogue.sotopia.records import Person, Scenario, checked
from socialexp.dialogue.sotopia.scenarios import cast_tasks
from socialexp.dialogue.state import Task, Turn
from socialexp.errors import Unreadable, UserError
from socialexp.io.entries import RECORD_SUFFIXES, placed_records
from socialexp.io.files import check_format, read_json, read_text
from socialexp.io.sheets import folded


class Typed(Scenario):
    """A transcript that a user typed: a scenario with its characters and turns."""

    characters: tuple[Person, Person]
    turns: Annotated[list[Any], pydantic.Field(min_length=1)]
    """The turns, each a mapping from the speaker's name to what they say."""


class Stored(pydantic.BaseModel, defer_build=True):
    """The fields that are read from an episode that a run stored."""

    id: str
    task: Task
    turns: tuple[Turn, ...]


def read_transcript(path: Path, episode: int | str = 1) -> Episode:
    """Read one episode from a file or a run's folder. `episode` is its number, from 1, or its id."""
    entries = _entries(path)
    for number, (place, record) in enumerate(entries, 1):
        if not isinstance(record, dict):
            raise UserError(f"{place}: expected the keys scenario, characters, goals and turns.")
        if episode in (number, record.get("id"), record.get("episode_id")):
            return _episode(record, path, place)
    raise UserError(f"{path} has no episode {episode}. It holds {len(entries)}: give a number or an id.")


def _entries(path: Path) -> list[tuple[str, Any]]:
    if path.is_dir():
        path /= "episodes.jsonl"
    if (suffix := path.suffix.lower()) not in RECORD_SUFFIXES:
        raise UserError(f"{path} is not a run's folder, nor a .yaml, .json or .jsonl file. Check the path.")
    if suffix in (".yaml", ".yml"):
        return placed_records(path) or [(str(path), None)]
    # JSON is not read as typed: a stored episode's numbers must stay numbers.
    if suffix == ".json" and not read_text(path).lstrip().startswith("["):
        return [(str(path), read_json(path))]
    return episode_records(path)


def _episode(record: Mapping[str, Any], path: Path, place: str) -> Episode:
    if "format" in record:
        check_format(record, path)
    if "agents_background" in record:
        return exported_episode(record, place)
    if "task" in record:
        stored = checked(Stored, record, place)
        return Episode(stored.id, stored.task, stored.turns)
    return _typed_episode(checked(Typed, record, place), path.stem, place)


def _typed_episode(typed: Typed, name: str, place: str) -> Episode:
    (task,) = cast_tasks({typed.id or name: typed}, {})
    names = [folded(character.name) for character in task.characters]
    turns: list[Turn] = []
    for number, line in enumerate(typed.turns, 1):
        if not isinstance(line, dict) or [type(text) for text in line.values()] != [str]:
            raise UserError(
                f"{place}, turn {number}: write a name, a colon, and the words in quotation marks."
            )
        ((speaker, text),) = line.items()
        if folded(speaker) not in names:
            known = " and ".join(character.name for character in task.characters)
            raise UserError(f"{place}, turn {number}: {speaker!r} speaks, but the characters are {known}.")
        if turns and turns[-1].kind == "leave":
            raise UserError(f"{place}, turn {number}: it follows a [leave]. Remove one of the two.")
        try:
            turns.append(read_action(text, names.index(folded(speaker))))
        except Unreadable as problem:
            raise UserError(f'{place}, turn {number}: {problem}. For silence, write "[pass]".') from None
    if turns[0].seat == 1:  # Seat 0 opens every dialogue, and so every rollout from an empty history.
        task = replace(task, characters=task.characters[::-1], goals=task.goals[::-1])
        turns = [replace(turn, seat=1 - turn.seat) for turn in turns]
    return Episode(task.id, task, tuple(turns))
