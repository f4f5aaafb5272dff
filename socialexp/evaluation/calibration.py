"""Comparing a judge with people who rated the same episodes, and storing the result for reports."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from socialexp.dialogue.dimensions import DIMENSIONS
from socialexp.dialogue.judge import ModelJudge
from socialexp.dialogue.sizes import judge_prompt_tokens
from socialexp.dialogue.sotopia.people import RatedEpisode, episode_rating_files, read_rated_episodes
from socialexp.errors import Failure, UserError
from socialexp.evaluation.agreement import Compared, agreement, bias
from socialexp.io.files import load_json, write_json, write_jsonl
from socialexp.io.hashing import digest, seeded_sample
from socialexp.models.chat import ChatModel
from socialexp.models.roles import Role
from socialexp.pipeline import code, runtime, store
from socialexp.pipeline.component import Count, component
from socialexp.pipeline.stages import Stage, describe
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import each

FILE = "calibration.jsonl"


@component
class JudgeCalibration(Stage):
    """The stage that has a judge score human-rated SOTOPIA episodes, and measures agreement and bias."""

    name = "calibration"
    judging_can_wait = True
    exports = (FILE,)

    judge: ModelJudge
    limit: Count | None = None
    """The most episodes to judge."""

    def contents(self) -> list[Path]:
        return episode_rating_files()

    def rated(self) -> list[RatedEpisode]:
        return seeded_sample(read_rated_episodes(self.contents()), self.limit, seed=0)

    def check(self) -> None:
        self.rated()

    async def build(self, folder: Path) -> Mapping[str, Any]:
        rows = await each("Judging", self.rated(), self._row)
        return against_people(rows, DIMENSIONS, folder) | {"judge": self.judge.model.label()}

    async def _row(self, rated: RatedEpisode) -> dict[str, Any]:
        people = [{name: rated.ratings[seat, name] for name in DIMENSIONS} for seat in (0, 1)]
        row = rated.episode.record() | {"people": people}
        try:
            scores = await self.judge.score(rated.episode.dialogue)
        except Failure as failure:
            return row | {"error": f"judge: {failure}"}
        return row | {"scores": [{name: vars(rating) for name, rating in seat.items()} for seat in scores]}

    def calls(self) -> Sequence[Calls]:
        episodes = [rated.episode for rated in self.rated()]
        turns = round(fmean(len(episode.turns) for episode in episodes))
        return self.judge.calls(len(episodes), judge_prompt_tokens([e.task for e in episodes], turns))


def tally(rows: Sequence[dict[str, Any]], folder: Path) -> tuple[list[dict[str, Any]], dict[str, Any]]:
    """Store all rows. Return those without an "error", and the figures "counts" and "notes"."""
    errors = [row["error"] for row in rows if row["error"]]
    if len(errors) == len(rows):
        raise UserError(f"None of the {len(rows)} episodes could be rated. The first failed at {errors[0]}.")
    if runtime.current().ranks.is_main:
        write_jsonl(folder / FILE, rows)
    counts = {"planned": len(rows), "scored": len(rows) - len(errors), "failed": len(errors)}
    notes = [f"{len(errors)} of {len(rows)} failed and are in no figure. First: {e}" for e in errors[:1]]
    return [row for row in rows if not row["error"]], {"counts": counts, "notes": notes}


def against_people(rows: Sequence[dict[str, Any]], names: Iterable[str], folder: Path) -> dict[str, Any]:
    """Store all rows, and return the figures that compare their "scores" with their "people"."""
    scored, figures = tally(rows, folder)
    dimensions = {}
    for name in names:
        items = [
            Compared(scores[name]["score"], people[name], row["task"]["scenario_id"])
            for row in scored
            for scores, people in zip(row["scores"], row["people"], strict=True)
        ]
        dimensions[name] = agreement(items) | {"bias": bias(items)}
    return figures | {"episodes": len(scored), "dimensions": dimensions}


def remember(stage: JudgeCalibration) -> None:
    """Store a finished calibration under its judge, so that `calibration_of` finds it without the data."""
    figures, folders = store.record(stage)["figures"], _folders(stage.judge)
    # A cache that has it already may be read-only.
    if not any(load_json(path) == figures for folder in folders for path in folder.glob("[!.]*.json")):
        write_json(folders[0] / f"{stage.key}.json", figures)


def calibration_of(judge: Role) -> dict[str, Any] | None:
    """Return the largest stored calibration of this exact judge (model, settings and prompts), or None."""
    if not isinstance(judge, ChatModel):
        return None
    folders = _folders(ModelJudge(model=judge))
    found = [load_json(path) for folder in folders for path in sorted(folder.glob("[!.]*.json"))]
    return max(found, key=lambda figures: figures["episodes"], default=None)


def _folders(judge: ModelJudge) -> list[Path]:
    """Return the folder for this judge's calibrations, and then any others that hold some."""
    job = runtime.current()
    identity = [describe(judge, defaults=False), JudgeCalibration.results_version, code.digest_of(judge)]
    return [job.cache_dir / "calibrations" / digest(identity)[:20], *job.archive.calibrations(judge)]
