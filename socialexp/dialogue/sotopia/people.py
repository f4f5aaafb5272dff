"""Human ratings of SOTOPIA episodes, collected by the authors of SOTOPIA-pi and Sotopia-RL."""

import json
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from socialexp.dialogue.dimensions import DIMENSIONS, Dimension
from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.sotopia.export import ENVIRONMENT, LEFT, PERSONALITY, SECRETS
from socialexp.dialogue.sotopia.export_reading import exported_episode, read_export
from socialexp.dialogue.sotopia.records import checked
from socialexp.dialogue.state import Turn
from socialexp.errors import UserError
from socialexp.io.downloads import data_file, manifest
from socialexp.io.files import numbered_jsonl
from socialexp.io.sheets import read_sheet

COLUMNS = {f"{name}_{seat + 1}": (seat, name) for seat in (0, 1) for name in DIMENSIONS}


@dataclass(frozen=True)
class RatedEpisode:
    """An episode with human ratings on SOTOPIA's dimensions."""

    episode: Episode
    ratings: dict[tuple[int, Dimension], list[float]]
    """The ratings for each (seat, dimension), one per rater."""


@dataclass(frozen=True)
class RatedSide:
    """One seat of an episode, with human ratings of its utterances."""

    episode: Episode
    seat: int
    ratings: dict[int, list[float]]
    """For each rated turn's index, every rater's score of its contribution to the seat's goal, 0 to 3."""


def episode_rating_files() -> list[Path]:
    return [data_file(name) for name in sorted(manifest()) if name.startswith("sotopia_human_ratings/")]


def utterance_rating_files() -> tuple[Path, Path]:
    return (
        data_file("sotopia_episodes/rated_utterance_episodes.jsonl"),
        data_file("sotopia_episodes/utterance_ratings.jsonl"),
    )


def read_rated_episodes(paths: list[Path]) -> list[RatedEpisode]:
    """Read sheets in which a row is one person's rating of an episode. Skip episodes with no transcript."""
    rated: dict[str, RatedEpisode] = {}
    for path in paths:
        rows = read_sheet(
            path, lambda names: {"pk", "data", *COLUMNS} <= set(names), "pk, data, goal_1, goal_2 and so on"
        )
        for line, row in rows:
            place = f"{path}, line {line}"
            if not (export := _as_export(row["data"], place)):
                continue
            if not row["pk"]:
                raise UserError(f"{place}: pk, the episode's id, is empty. Restore the file.")
            if row["pk"] not in rated:
                episode = exported_episode(export | {"episode_id": row["pk"]}, place)
                rated[row["pk"]] = RatedEpisode(episode, defaultdict(list))
            for column, key in COLUMNS.items():
                rated[row["pk"]].ratings[key].append(_score(row[column], key[1], f"{place}, {column}"))
    if not rated:
        raise UserError(f"{paths[0]} and its like hold no rated episode. Restore the files.")
    return list(rated.values())


def _as_export(cell: str, place: str) -> dict[str, Any] | None:
    """Return what a rater was shown as the record of an export, or None if it has no transcript."""
    try:
        if not (said := (shown := json.loads(cell)).get("parsed_conversation")):
            return None
        people = shown["personal_info"]
        return {
            "scenario": shown["scenario"],
            "agents_background": {name: _background(people.get(name, {})) for name in shown["names"]},
            "social_goals": shown["social_goal"],
            "raw_messages": [
                [(one["speaker"], ENVIRONMENT, one["dialogue"].strip().removeprefix(f"{one['speaker']} "))]
                for one in said
            ],
        }
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise UserError(f"{place}: the data column holds no episode as JSON. Restore the file.") from None


def _background(info: dict[str, str]) -> str:
    public = "; ".join(info[key] for key in ("age", "profession", "pronouns", "interests") if info.get(key))
    return f"{public} {PERSONALITY} {info.get('personality', '')} One{SECRETS} {info.get('secrets', '')}"


def _score(cell: str, dimension: Dimension, place: str) -> float:
    scale = DIMENSIONS[dimension]
    with suppress(ValueError):
        if scale.low <= float(cell) <= scale.high:
            return float(cell)
    raise UserError(f"{place}: {cell!r} is not a score from {scale.low} to {scale.high}. Restore the file.")


class _Utterances(BaseModel, defer_build=True):
    episode_id: str
    agent: str
    rewarded_utterances: dict[
        str, tuple[str, float] | tuple[str, float, dict[str, Annotated[float, Field(ge=0, le=3)]]]
    ]
    """For each utterance: its line in the transcript, a model's rating, and human ratings by timestamp."""


def read_rated_sides(episodes_path: Path, ratings_path: Path) -> list[RatedSide]:
    """Return every (episode, seat) that has at least one utterance rated by a person."""
    episodes = {episode.id: episode for episode, _ in read_export(episodes_path)}
    sides = []
    for number, record in numbered_jsonl(ratings_path):
        place = f"{ratings_path}, line {number}"
        entry = checked(_Utterances, record, place)
        episode = episodes.get(entry.episode_id)
        names = [character.name for character in episode.task.characters] if episode else []
        if episode is None or entry.agent not in names:
            raise UserError(f"{place}: {episodes_path} has no such episode and agent. Restore both files.")
        seat = names.index(entry.agent)
        if ratings := _by_turn(entry, episode, seat, place):
            sides.append(RatedSide(episode, seat, ratings))
    if not sides:
        raise UserError(f"{ratings_path} holds no rating by a person. Restore the file.")
    return sides


def _by_turn(entry: _Utterances, episode: Episode, seat: int, place: str) -> dict[int, list[float]]:
    """Return the human ratings by turn index, matching utterances to turns in order by their first line.

    The file's numbering skips some turns, and it cuts each utterance at its first line break.
    """
    ahead = ((i, turn) for i, turn in enumerate(episode.turns) if turn.seat == seat and turn.kind != "none")
    ratings = {}
    for name, (line, _, *people) in entry.rewarded_utterances.items():
        if name.endswith(f" by {entry.agent}"):
            index = next((i for i, turn in ahead if _first_line(turn) in line), None)
            if index is None:
                raise UserError(f"{place}: {name} is not in its episode. Restore both files.")
            if people and people[0]:
                ratings[index] = list(people[0].values())
    return ratings


def _first_line(turn: Turn) -> str:
    return LEFT if turn.kind == "leave" else turn.text.strip().partition("\n")[0].strip()
