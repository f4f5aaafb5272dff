"""Scoring stored episodes again, with one judge or a panel. No player takes part."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

from socialexp.dialogue.casting import judge_for
from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.parties import Scores
from socialexp.dialogue.prompts import judge_view
from socialexp.dialogue.rules import rules_of
from socialexp.dialogue.sizes import CHARACTERS_PER_TOKEN
from socialexp.dialogue.sotopia.export_reading import exported_episode, told_apart
from socialexp.errors import UserError
from socialexp.io.files import check_format, load_jsonl, numbered_jsonl, write_jsonl
from socialexp.models.rating import Rating
from socialexp.models.roles import Role, Rules
from socialexp.pipeline import code, runtime
from socialexp.pipeline.component import component
from socialexp.pipeline.stages import Stage
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import each

VERDICTS = "verdicts.jsonl"
VERDICT = ("scores", "error", "unparsed", "forfeit")
"""The keys of an episode's record that its judge decides."""
UNNAMED = "unknown"


@component
class StoredEpisodes:
    """The episodes in some files, each a run's episodes.jsonl or a SOTOPIA export, in one sequence."""

    files: tuple[Path, ...]
    agent: str | None = None
    """If set, only an export's episodes in which this model has a seat."""

    @functools.cached_property
    def records(self) -> list[list[dict[str, Any]]]:
        """Each file's episode records. An export's have "models": the judge's name, and then each seat's."""
        found = [_records(path) for path in self.files]
        if self.agent:
            known = sorted({name for file in found for one in file for name in one.get("models", ())[1:]})
            if self.agent not in known:
                remedy = f"Its models: {', '.join(known)}." if known else "Only an export has several."
                raise UserError(f"rejudge.agent={self.agent} has no seat in {self.files[0]}. {remedy}")
            found = [[one for one in file if self.agent in one.get("models", ())[1:]] for file in found]
        return found

    @functools.cached_property
    def episodes(self) -> list[Episode]:
        return [Episode.from_record(record) for file in self.records for record in file]

    def whole(self) -> list[Episode]:
        """Return the episodes that were played to their end, which are those that can be scored."""
        return [episode for episode in self.episodes if not episode.broken_off]


def _records(path: Path) -> list[dict[str, Any]]:
    """Return a file's episodes. Those of an export share a task's id only if the task is the same."""
    records, exported = {}, {}
    for line, record in numbered_jsonl(path):
        if "format" in record:
            check_format(record, path)
        if "task" in record:
            records[line] = _evaluated(record, f"{path}, line {line}")
        else:
            models = list(record.get("experiment_model_name_pairs") or ())
            exported[line] = exported_episode(record, f"{path}, line {line}"), models
    for line, (episode, models) in zip(exported, told_apart(list(exported.values())), strict=True):
        records[line] = episode.record() | {"models": models if len(models) == 3 else [UNNAMED] * 3}
    return [records[line] for line in sorted(records)]


def _evaluated(record: dict[str, Any], place: str) -> dict[str, Any]:
    try:
        Episode.from_record(record)
        _ = record["cluster"], record["seats"], record["metrics"]
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{place}: this is not an evaluated episode ({error!r}).") from None
    return {key: value for key, value in record.items() if key != "format"}


@component
class Rejudging(Stage):
    """The stage in which one judge scores stored episodes. A whole sweep is one stage, and so one batch."""

    name: ClassVar[str] = "rejudging"
    judging_can_wait = True

    stored: StoredEpisodes
    judge: Role

    def contents(self) -> dict[str, Any]:
        """Return the version and code of each game whose rules give the scores, since no field holds it."""
        games = {rules_of(e.task) for e in self.stored.whole()} if isinstance(self.judge, Rules) else ()
        return {g.__qualname__: [getattr(g, "results_version", 1), code.digests([g])] for g in games}

    def check(self) -> None:
        judge_for(self.judge)
        if not self.stored.whole():
            raise UserError(f"{self.stored.files[0]} holds no episode that was played to its end.")
        self.contents()  # It refuses rules as the judge of a task that is no game.

    async def build(self, folder: Path) -> Mapping[str, Any]:
        judge = judge_for(self.judge)

        async def verdict(record: Mapping[str, Any]) -> dict[str, Any]:
            if (episode := Episode.from_record(record)).broken_off:
                episode = replace(episode, scores=None)
            else:
                episode = await episode.judged_by(judge, _tested(record))
            return {key: value for key, value in episode.record().items() if key in VERDICT}

        records = [record for file in self.stored.records for record in file]
        verdicts = await each(f"Judging with {self.judge.label()}", records, verdict)
        if not (scored := sum(not found["error"] for found in verdicts)):
            cause = next(found["error"] for found in verdicts if found["error"].startswith("judge: "))
            raise UserError(f"{self.judge.label()} could score no episode. The first failed at {cause}.")
        if runtime.current().ranks.is_main:
            write_jsonl(folder / VERDICTS, verdicts)
        return {"episodes": len(verdicts), "scored": scored, "notes": self.judge.notes()}

    def calls(self) -> Sequence[Calls]:
        sizes = [len(judge_view(episode.dialogue)) / CHARACTERS_PER_TOKEN for episode in self.stored.whole()]
        return judge_for(self.judge).calls(len(sizes), fmean(sizes)) if sizes else []

    def judged(self) -> list[Episode]:
        """Return the stored episodes with this finished stage's verdicts."""
        records = (record for file in self.stored.records for record in file)
        verdicts = load_jsonl(self.folder / VERDICTS)
        return [Episode.from_record(old | new) for old, new in zip(records, verdicts, strict=True)]


def _tested(record: Mapping[str, Any]) -> Sequence[int]:
    """Return the seats of an episode's tested agent. An export shows them only by a forfeit."""
    if "models" not in record:
        return record["seats"]
    _, *players = record["models"]
    return [s for s in (0, 1) if record["forfeit"] and players[s] == players[record["turns"][-1]["seat"]]]


def by_panel(verdicts: Mapping[str, Episode]) -> Episode:
    """Return an episode with the mean of its judges' scores, given by the judges' names.

    It fails if any judge failed, so that every mean is over the same judges.
    """
    first = next(iter(verdicts.values()))
    if len(verdicts) == 1 or first.broken_off:
        return first
    scores = {}
    for name, episode in verdicts.items():
        if episode.scores is None:
            return replace(episode, error=f"{episode.error} ({name})")
        scores[name] = episode.scores
    seats = [_mean({name: both[seat] for name, both in scores.items()}) for seat in (0, 1)]
    forfeit = next((episode.forfeit for episode in verdicts.values() if episode.forfeit), None)
    return replace(first, scores=(seats[0], seats[1]), forfeit=forfeit)


def _mean(by_judge: Mapping[str, Scores]) -> Scores:
    shared = [name for name in next(iter(by_judge.values())) if all(name in s for s in by_judge.values())]
    return {
        name: Rating(
            fmean(scores[name].score for scores in by_judge.values()),
            " ".join(f"{judge} ({s[name].score:g}): {s[name].reason}" for judge, s in by_judge.items()),
        )
        for name in shared
    }
