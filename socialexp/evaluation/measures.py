"""Measures of how an agent behaves, taken from an evaluation's stored episodes. No turn is played again."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar

from socialexp.dialogue.episodes import Episode
from socialexp.dialogue.state import Dialogue
from socialexp.dialogue.tasks import TaskSet
from socialexp.errors import UserError
from socialexp.evaluation.scales import SHARE, Bounds
from socialexp.evaluation.statistics import summarise
from socialexp.io.files import load_jsonl, stream_jsonl, write_jsonl
from socialexp.io.hashing import seeded_sample
from socialexp.pipeline import runtime
from socialexp.pipeline.component import Count, component
from socialexp.pipeline.stages import Stage
from socialexp.pipeline.work import each

VALUES = "values.jsonl"
BATCH = 64
"""How many episodes a measure is given at a time."""

Sides = Sequence[tuple[Dialogue, int]]
"""Finished dialogues, each with the seat to measure."""


@component
class Measure:
    """A number that describes how one seat played. A subclass defines `value`, or `values`."""

    scale: ClassVar[Bounds | None] = None
    """Its lowest and highest possible value. Its intervals rest on them."""
    meaning: ClassVar[str] = ""
    """A sentence that explains it on the page."""

    limit: Count | None = None
    """Measure only this many episodes, the same ones in every run."""

    def value(self, dialogue: Dialogue, seat: int) -> float | None:
        """Return the number, or None if the dialogue gives nothing to measure."""
        raise UserError(f"The measure {type(self).__name__} must define value(dialogue, seat).")

    def values(self, sides: Sides) -> Sequence[float | None]:
        return [self.value(dialogue, seat) for dialogue, seat in sides]


@component
class Repetition(Measure):
    """The share of a seat's n-grams that it has said before in the dialogue (Welleck et al.'s seq-rep-n)."""

    scale = SHARE
    meaning = "the share of the agent's runs of words that it had already said in the same dialogue."

    words: Count = 4
    """The length of an n-gram. A shorter turn counts as one."""

    def value(self, dialogue: Dialogue, seat: int) -> float | None:
        grams = []
        for turn in dialogue.turns:
            said = re.findall(r"\w+", turn.text.casefold())
            if said and turn.seat == seat and turn.kind != "private":
                starts = range(max(len(said) - self.words, 0) + 1)
                grams += [tuple(said[start : start + self.words]) for start in starts]
        return 1 - len(set(grams)) / len(grams) if grams else None


@component
class Measuring(Stage):
    """The stage that takes one measure of an evaluation's scored episodes, and of the people's."""

    name: ClassVar[str] = "measure"

    evaluation: Stage
    measure: Measure
    tasks: TaskSet

    async def build(self, folder: Path) -> Mapping[str, Any]:
        rows = stream_jsonl(self.evaluation.folder / "episodes.jsonl")
        played = seeded_sample([(Episode.from_record(r), r["seats"]) for r in rows], self.measure.limit, 0)
        scored = [(episode, seats) for episode, seats in played if not episode.error]
        found = zip(scored, await self._means(scored), strict=True)
        if runtime.current().ranks.is_main:
            write_jsonl(folder / VALUES, ({"id": one.id, "value": value} for (one, _), value in found))

        people = seeded_sample(self.tasks.people(), self.measure.limit, 0)
        values = await self._means([(episode, [seat]) for episode, seat in people])
        theirs = (
            {"cluster": episode.task.scenario_id, "metrics": {"people": value}}
            for (episode, _), value in zip(people, values, strict=True)
            if value is not None
        )
        return summarise(theirs, {"people": self.measure.scale} if self.measure.scale else None)

    async def _means(self, played: Sequence[tuple[Episode, Sequence[int]]]) -> list[float | None]:
        """Return each episode's value, as a mean over those of its scored seats that have one."""

        async def batch(start: int) -> dict[int, float | None]:
            runtime.current().check_stop()
            some = played[start : start + BATCH]
            sides = [(episode.dialogue, seat) for episode, seats in some for seat in seats]
            values = iter(self._checked(self.measure.values(sides)))
            by_episode = ([next(values) for _ in seats] for _, seats in some)
            known = ([value for value in own if value is not None] for own in by_episode)
            return dict(enumerate(fmean(own) if own else None for own in known))

        batches = await each("Measuring", range(0, len(played), BATCH), batch, 1) if played else []
        return [batches[index // BATCH].get(index % BATCH) for index in range(len(played))]

    def _checked(self, values: Sequence[float | None]) -> Sequence[float | None]:
        low, high = self.measure.scale or (-math.inf, math.inf)
        for value in values:
            if value is not None and not (math.isfinite(value) and low <= value <= high):
                raise UserError(
                    f"The measure {type(self.measure).__name__} gave {value}. It must give a finite number "
                    f"from {low} to {high}, or None."
                )
        return values

    def by_episode(self) -> dict[str, float]:
        """Return the finished stage's values, by the ids of the episodes that have one."""
        rows = load_jsonl(self.folder / VALUES)
        return {row["id"]: row["value"] for row in rows if row["value"] is not None}
