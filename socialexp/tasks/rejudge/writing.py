"""Writing a run that is an original one in all but its judge and its scores."""

import copy
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.rules import rules_of
from socialexp.dialogue.sotopia.export import export_record
from socialexp.evaluation.dialogue import episode_metrics, tally
from socialexp.evaluation.panel import named
from socialexp.evaluation.rejudging import VERDICT
from socialexp.evaluation.scales import Scales, from_record
from socialexp.evaluation.statistics import summarise
from socialexp.io.files import load_jsonl, read_text, write_json, write_jsonl, write_text
from socialexp.io.hashing import digest
from socialexp.models.roles import Rules
from socialexp.pipeline.code import digests
from socialexp.tasks import outputs
from socialexp.tasks.names import key_of
from socialexp.tasks.outputs import RESULTS
from socialexp.tasks.rejudge.originals import BEFORE, EPISODES, Original, Rows

EXPORT = "sotopia_episodes.jsonl"
DESCRIPTION = ("labels", "seed", "experiment", "scale", "cost", "number")
KEPT = ("headline", "versions", "scales", "code", "partners", "spans")
TRAINING_FILES = ("curves.jsonl", "credit.jsonl")
RUN_FILES = (EPISODES, EXPORT, f"{BEFORE}/{EPISODES}", f"{BEFORE}/{EXPORT}", *TRAINING_FILES)

_OF_THE_OLD_JUDGE = re.compile(
    r"episodes failed and are in no mean|requests to judge\b|^(Before RL: )?(The judge is|Scored again by) "
)
_MODELS = "experiment_model_name_pairs"


@dataclass(frozen=True)
class Verdicts:
    """The new scores of all the episodes, and what a run records of whoever gave them."""

    judge: str
    episodes: Sequence[Episode]
    config: dict[str, Any]
    """The judge's node of the config."""
    command: list[str]
    """The overrides of the command that asked for them."""
    stages: list[dict[str, Any]]
    calibration: dict[str, Any] | None

    def rows(self, stored: Rows) -> list[dict[str, Any]]:
        """Return the stored rows with the new scores."""
        found = []
        for index, row in stored:
            episode = self.episodes[index]
            verdict = {key: value for key, value in episode.record().items() if key in VERDICT}
            metrics = episode_metrics(episode, row["seats"])
            if partner := row.get("partner"):
                metrics = named(metrics, partner, first=partner == stored[0][1]["partner"])
            found.append(row | verdict | {"metrics": metrics})
        return found

    def description(self, original: Original) -> dict[str, Any]:
        """Return the job.json of the new run. Its overrides name its row, and its command is as typed."""
        kept = [item for item in original.results["overrides"] if not _sets_judge(item)]
        return {key: original.results[key] for key in DESCRIPTION if key in original.results} | {
            "overrides": kept + list(filter(_sets_judge, self.command)),
            "command": self.command,
        }


def _sets_judge(override: str) -> bool:
    return key_of(override).partition(".")[0] == "judge"


def write_run(folder: Path, original: Original, verdicts: Verdicts, more: Mapping[str, Any]) -> None:
    """Fill the folder. `more` holds further keys of results.json, which is written last."""
    old, rows = original.results, verdicts.rows(original.rows)
    scales = from_record(old.get("scales", {}))
    results = {key: old[key] for key in KEPT if key in old} | _figures(rows, scales)
    outputs.clear(folder)
    _write_episodes(folder, rows, original.folder, verdicts.judge)
    if original.before and original.folder:
        before = verdicts.rows(original.before)
        _write_episodes(folder / BEFORE, before, original.folder / BEFORE, verdicts.judge)
        results["before"] = _figures(before, scales)
    if "people" in old and verdicts.judge == original.judge:
        results["people"] = old["people"]
    for name in TRAINING_FILES:
        if original.folder and (original.folder / name).is_file():
            shutil.copyfile(original.folder / name, folder / name)
    write_text(folder / "config.yaml", _config(original, verdicts.config))

    # The first judge's figures are left out, so that none can pass for the new judge's.
    earlier = [
        stage | {"figures": {}} if stage["name"] == "evaluation" else stage
        for stage in old.get("stages", ())
        if stage["name"] != "rejudging"
    ]
    results |= {
        "protocol": old["protocol"] | {"judge": verdicts.judge} | _rules(original, verdicts),
        "notes": _notes(original, rows, verdicts),
        "judges": old.get("judges", {}) | {"judge": verdicts.judge},
        "calibration": verdicts.calibration,
        "stages": earlier + verdicts.stages,
    }
    write_json(folder / RESULTS, results | verdicts.description(original) | dict(more))


def _figures(rows: Sequence[Mapping[str, Any]], scales: Scales) -> dict[str, Any]:
    return tally(rows) | {"metrics": summarise(rows, scales)}


def _rules(original: Original, verdicts: Verdicts) -> dict[str, str]:
    """Return the protocol's "rules" if a game's own or edited code gave the new scores. It may be newer."""
    if verdicts.judge != Rules().label():
        return {}
    code = digests({rules_of(verdicts.episodes[index].task) for index, _ in original.rows})
    return {"rules": digest([original.results["protocol"].get("rules"), code])[:12]} if code else {}


def _notes(original: Original, rows: Sequence[Mapping[str, Any]], verdicts: Verdicts) -> list[str]:
    notes = [f"Scored again by {verdicts.judge}, from stored episodes. Their judge was {original.judge}."]
    notes += [note for note in original.results.get("notes", ()) if not _OF_THE_OLD_JUDGE.search(note)]
    notes += [note for stage in verdicts.stages for note in stage["figures"]["notes"]]
    if errors := [row["error"] for row in rows if row["error"]]:
        notes.append(
            f"{len(errors)} of {len(rows)} episodes failed and are in no mean; force=rejudging tries those "
            f"again that failed at the judge. First: {errors[0]}"
        )
    return list(dict.fromkeys(notes))


def _write_episodes(folder: Path, rows: Sequence[dict[str, Any]], source: Path | None, judge: str) -> None:
    write_jsonl(folder / EPISODES, ({k: v for k, v in row.items() if k != "models"} for row in rows))
    if source is None:
        episodes = (replace(Episode.from_record(row), id=row["episode_id"]) for row in rows)
        names = ([judge, *row["models"][1:]] for row in rows)
        write_jsonl(folder / EXPORT, map(export_record, episodes, names))
    elif (source / EXPORT).is_file():
        stored = zip(load_jsonl(source / EXPORT), rows, strict=True)
        write_jsonl(folder / EXPORT, (_exported(one, row, judge) for one, row in stored))


def _exported(stored: dict[str, Any], row: Mapping[str, Any], judge: str) -> dict[str, Any]:
    """Return an export's record with a new verdict. Its briefings stay, so its game's code is not needed."""
    episode = Episode.from_record(row)
    fresh = export_record(
        replace(episode, task=replace(episode.task, game=None)), [judge, *stored[_MODELS][1:]]
    )
    return stored | {key: fresh[key] for key in (_MODELS, "reasoning", "rewards", "error")}


def _config(original: Original, judge: dict[str, Any]) -> str:
    config = {}
    if original.folder and (file := original.folder / "config.yaml").is_file():
        config = yaml.safe_load(read_text(file))
    for benchmark in (config.get("benchmark"), config.get("task", {}).get("benchmark")):
        if benchmark:
            benchmark["judge"] = copy.deepcopy(judge)  # YAML would write an alias for the same object.
    return yaml.safe_dump(config | {"judge": judge}, sort_keys=False, allow_unicode=True)
