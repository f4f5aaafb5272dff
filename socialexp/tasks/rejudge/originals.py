"""Finding the stored runs to score again. An export counts as one run for each agent, partner and judge."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from socialexp.dialogue.episodes import Episode
from socialexp.errors import UserError
from socialexp.evaluation.dialogue import episode_metrics
from socialexp.evaluation.rejudging import StoredEpisodes
from socialexp.report.runs import Run, find_runs
from socialexp.stored.faults import leak_in
from socialexp.tasks.names import folder_name

EPISODES, BEFORE = "episodes.jsonl", "before"

Rows = list[tuple[int, dict[str, Any]]]
"""Evaluated episodes as they were stored, each with its index among all the episodes that are scored."""


@dataclass(frozen=True)
class Original:
    """One run as its first judge left it."""

    name: Path
    """Its folder within the sweep."""
    results: dict[str, Any]
    rows: Rows
    before: Rows = field(default_factory=list)
    """The episodes of the model before RL."""
    folder: Path | None = None
    """Where it lies. A part of an export has no folder."""

    @property
    def judge(self) -> str:
        return self.results["protocol"]["judge"]


@dataclass(frozen=True)
class Originals:
    """All that `rejudge.path` holds."""

    runs: list[Original]
    stored: StoredEpisodes
    notes: list[str] = field(default_factory=list)


def find_originals(path: Path, agent: str | None) -> Originals:
    if path.is_dir():
        return _stored_runs(path, agent)
    if path.name == EPISODES and (path.parent / "results.json").is_file():
        raise UserError(f"{path} belongs to a run. Set rejudge.path to its folder, {path.parent}.")
    if not path.is_file():
        raise UserError(f"There is no {path}. Set rejudge.path to a run, a sweep or a SOTOPIA export.")
    return _export(path, agent)


def _stored_runs(root: Path, agent: str | None) -> Originals:
    runs, files, notes = [], [], []
    for run in find_runs([root]):
        if not run.results:
            notes.append(f"{run.folder.name} is left out: it did not finish.")
        elif "judge" not in run.results["protocol"] or (run.folder / "answers.jsonl").exists():
            notes.append(f"{run.folder.name} is left out: it answered questions, and no judge scores those.")
        else:
            runs.append(run)
            files += _files(run)
    if not runs:
        raise UserError(f"{root} holds no finished dialogue run. {notes[0]}")
    stored = StoredEpisodes(files=tuple(files), agent=agent)
    rows, start = {}, 0
    for file, records in zip(files, stored.records, strict=True):
        rows[file] = list(enumerate(records, start))
        start += len(records)
    originals = []
    for run in runs:
        own, *before = (rows[file] for file in _files(run))
        if len(own) != (planned := run.results["counts"]["planned"]):
            raise UserError(
                f"{run.folder / EPISODES} holds {len(own)} episodes, and its run played {planned}. "
                "Copy the whole run folder again."
            )
        if leak := leak_in(run.folder / EPISODES):
            notes.append(f"In {run.folder.name}, {leak}. The new judge reads it too.")
        name = run.folder.relative_to(root)
        originals.append(Original(name, run.results, own, before[0] if before else [], run.folder))
    return Originals(originals, stored, notes)


def _files(run: Run) -> list[Path]:
    folders = [run.folder, run.folder / BEFORE] if run.results.get("before") else [run.folder]
    return [folder / EPISODES for folder in folders]


def _export(path: Path, agent: str | None) -> Originals:
    stored = StoredEpisodes(files=(path,), agent=agent)
    groups: dict[tuple[str, str, str], Rows] = defaultdict(list)
    repeats: Counter[tuple[Any, ...]] = Counter()
    for index, record in enumerate(stored.records[0]):
        if "models" not in record:
            raise UserError(f"{path} is not in SOTOPIA's export format. For a run, name its whole folder.")
        episode, (judge, *players) = Episode.from_record(record), record["models"]
        for model in [agent] if agent else dict.fromkeys(players):
            seats = tuple(seat for seat in (0, 1) if players[seat] == model)
            group = model, "self" if len(seats) == 2 else players[1 - seats[0]], judge
            # An id names the task and the seat, so that the table can pair two models' episodes.
            name = f"{episode.task.id}/{'self' if len(seats) == 2 else seats[0]}"
            repeats[group, name] += 1
            row = record | {
                "id": f"{name}/{repeats[group, name] - 1}" if repeats[group, name] > 1 else name,
                "episode_id": episode.id,
                "cluster": episode.task.scenario_id,
                "seats": list(seats),
                "ending": None,
                "metrics": episode_metrics(episode, seats),
            }
            groups[group].append((index, row))
    if not groups:
        raise UserError(f"{path} holds no episode.")
    return Originals([_part(path, *group, n, rows) for n, (group, rows) in enumerate(groups.items())], stored)


def _part(path: Path, model: str, partner: str, judge: str, number: int, rows: Rows) -> Original:
    labels = dict.fromkeys(("variant", "policy", "data")) | {"method": "none", "benchmark": path.stem}
    results = {
        "labels": labels | {"model": model},
        "seed": 0,
        "overrides": [],
        "number": number,
        "headline": "goal",
        "protocol": {"benchmark": path.stem, "partner": partner, "judge": judge},
        "notes": [f"The episodes come from {path.name}, whose models may not have played the same tasks."],
    }
    name = folder_name([f"model={model}", f"partner={partner}", f"judge={judge}"])
    return Original(Path(name), results, rows)
