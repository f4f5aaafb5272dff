"""The utility of an episode to one seat, and the stage that finds it for played episodes."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from socialexp.dialogue.casting import EXAMPLE, check_own_judge, judge_for
from socialexp.dialogue.data import DialogueData
from socialexp.dialogue.dimensions import Dimension, unit_score
from socialexp.dialogue.judge import judged
from socialexp.dialogue.parties import Judge
from socialexp.dialogue.rules import GameRules
from socialexp.dialogue.state import Dialogue
from socialexp.errors import Failure, UserError
from socialexp.io.files import load_jsonl
from socialexp.methods.dialogue_stages import Episodes, Side, store_rows
from socialexp.methods.method import ExampleCall
from socialexp.models.roles import Role, Rules
from socialexp.pipeline.component import NonNegative, component
from socialexp.pipeline.stages import Stage
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import each

FILE = "utilities.jsonl"


@component
class Utility:
    """A weighting of the judge's dimensions, which turns an episode's scores into one number."""

    weights: Mapping[Dimension, NonNegative]
    """The weight of each dimension. Only the ratios matter, and a dimension of weight 0 is not judged."""

    def __post_init__(self) -> None:
        if not self.dimensions:
            raise UserError("method.credit.weights are all 0. Give at least one dimension a weight.")

    @property
    def dimensions(self) -> tuple[Dimension, ...]:
        return tuple(sorted(name for name, weight in self.weights.items() if weight))

    def weighted(self, by_dimension: Mapping[Any, float]) -> float:
        total = sum(self.weights[name] * by_dimension[name] for name in self.dimensions)
        return total / sum(self.weights.values())

    def judge(self, role: Role, seat: int) -> Judge:
        """Return a judge that scores only this seat, and only on the weighted dimensions."""
        return judge_for(role, self.dimensions, 1 if seat else 0)

    async def scores(self, dialogue: Dialogue, seat: int, role: Role) -> dict[str, float]:
        """Judge the dialogue and return this seat's score on each weighted dimension."""
        ratings = (await judged(dialogue, self.judge(role, seat), [seat]))[seat]
        return {name: ratings[name].score for name in self.dimensions}

    def of(self, scores: Mapping[str, float]) -> float:
        """Return the utility of these scores, from 0 to 1."""
        return self.weighted({name: unit_score(name, scores[name]) for name in self.dimensions})

    async def utility(self, dialogue: Dialogue, seat: int, role: Role) -> float:
        """Judge the dialogue and return its utility to this seat, from 0 to 1."""
        return self.of(await self.scores(dialogue, seat, role))

    def refuse_unscored(self, data: DialogueData) -> None:
        """Raise `UserError` if the judge is a game's rules and they do not score a weighted dimension."""
        scored = data.source.dimensions if isinstance(data.source, GameRules) else self.dimensions
        unscored = [name for name in self.dimensions if name not in scored]
        if unscored and isinstance(data.judge, Rules):
            raise UserError(
                f"{data.judge.role}=rules scores only {' and '.join(scored)}. "
                f"Set method.credit.weights.{unscored[0]}=0, or choose {data.judge.role}=api or local."
            )


@component
class JudgedEpisodes(Stage):
    """The stage that has the training judge give each played side its utility."""

    name = "judging"
    judging_can_wait = True

    episodes: Episodes
    judge: Role
    utility: Utility

    @classmethod
    def of(cls, data: DialogueData, episodes: Episodes, utility: Utility) -> "JudgedEpisodes":
        utility.refuse_unscored(data)
        check_own_judge(data.judge, utility.dimensions)
        return cls(episodes=episodes, judge=data.judge, utility=utility)

    async def build(self, folder: Path) -> Mapping[str, Any]:
        sides = self.episodes.all_sides()
        rows = await each(self.name, sides, self._row)
        lengths = (len(side.episode.turns) for side in sides)
        figures = store_rows(folder / FILE, rows, lengths, "judgements", self.judge.notes())
        return figures | {
            "sides": len(rows),
            "utility": fmean(row["utility"] for row in rows if not row["error"]),
        }

    def rated(self) -> list[tuple[Side, dict[str, float]]]:
        """Return each side with its scores by dimension. One that the judge failed on is left out."""
        return self._with("scores")

    def scored(self) -> list[tuple[Side, float]]:
        """Return those sides with their utilities, from 0 to 1."""
        return self._with("utility")

    def _with(self, column: str) -> list[tuple[Side, Any]]:
        found = zip(self.episodes.all_sides(), load_jsonl(self.folder / FILE), strict=True)
        return [(side, row[column]) for side, row in found if not row["error"]]

    def calls(self) -> Sequence[Calls]:
        tokens = self.episodes.judged_tokens(self.episodes.rules.max_turns)
        return self.utility.judge(self.judge, 0).calls(len(self.episodes.planned_seats()), tokens)

    def example_calls(self) -> Iterator[ExampleCall]:
        yield self.judge, lambda model: self.utility.judge(model, 0).score(EXAMPLE)

    async def _row(self, side: Side) -> dict[str, Any]:
        row = {"episode": side.episode.id, "seat": side.seat, "utility": None, "error": None}
        try:
            scores = await self.utility.scores(side.episode.dialogue, side.seat, self.judge)
        except Failure as failure:
            return row | {"error": str(failure)}
        return row | {"utility": self.utility.of(scores), "scores": scores}
