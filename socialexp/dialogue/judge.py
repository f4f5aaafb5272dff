"""The judges of an episode, and what a dialogue is worth that the tested agent forfeited."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from socialexp.dialogue.dimensions import DIMENSIONS, Dimension, checked_scores
from socialexp.dialogue.parties import Judge, JudgeRole, Scores
from socialexp.dialogue.prompts import judge_messages, judge_view
from socialexp.dialogue.state import Dialogue
from socialexp.errors import Failure, TooLong
from socialexp.models.chat import ChatModel, rating_tokens
from socialexp.models.rating import Rating
from socialexp.pipeline.component import component
from socialexp.pipeline.usage import Calls

QUESTION_TOKENS = 50


@component
class ModelJudge(Judge):
    """An LLM judge that rates both agents in one call. Fewer dimensions or one seat make training cheaper."""

    model: ChatModel
    dimensions: tuple[Dimension, ...] = tuple(DIMENSIONS)
    seat: Literal[0, 1] | None = None
    """Rate only this seat; the other's scores are empty."""

    async def score(self, dialogue: Dialogue) -> tuple[Scores, Scores]:
        scales = {}
        for key, (seat, dimension) in self._asked().items():
            scale, name = DIMENSIONS[dimension], dialogue.task.characters[seat].name
            scales[key] = replace(scale, question=scale.question.format(name=name))
        ratings = await self.model.rate(judge_messages(dialogue), scales)
        first, second = (
            {
                str(dimension): ratings[key]
                for key, (rated, dimension) in self._asked().items()
                if rated == seat
            }
            for seat in (0, 1)
        )
        return first, second

    def calls(self, dialogues: int, prompt_tokens: float) -> list[Calls]:
        scales = len(self._asked())
        prompt_tokens += QUESTION_TOKENS * scales
        return self.model.calls(dialogues, prompt_tokens, rating_tokens(self.model, scales))

    def _asked(self) -> dict[str, tuple[int, Dimension]]:
        seats = (0, 1) if self.seat is None else (self.seat,)
        return {f"agent_{seat + 1}_{name}": (seat, name) for seat in seats for name in self.dimensions}


@component
class OwnJudge(Judge):
    """A wrapper that checks that a `JudgeRole` gives the required dimensions, each within its range."""

    role: JudgeRole
    dimensions: tuple[Dimension, ...]
    seat: Literal[0, 1] | None = None
    """Rate only this seat; the other's scores are empty."""

    async def score(self, dialogue: Dialogue) -> tuple[Scores, Scores]:
        return await self._scores(dialogue, 0), await self._scores(dialogue, 1)

    async def _scores(self, dialogue: Dialogue, seat: int) -> Scores:
        if self.seat not in (None, seat):
            return {}
        scores = await self.role.score(dialogue, seat)
        return checked_scores(scores, self.dimensions, f"The judge {self.role.label()}", self.role.scales)


async def judged(dialogue: Dialogue, judge: Judge, tested: Collection[int]) -> tuple[Scores, Scores]:
    """Return both seats' scores. Raises `Failure` only if the judge fails through no fault of the agent."""
    return (await verdict(dialogue, judge, tested))[0]


async def verdict(
    dialogue: Dialogue, judge: Judge, tested: Collection[int]
) -> tuple[tuple[Scores, Scores], str]:
    """Return both seats' scores, and why the agent in the `tested` seats forfeited, if it did.

    A forfeit earns the lowest score on every dimension, since only that can never beat playing on or leaving.
    """
    if not (cause := dialogue.forfeit):
        try:
            return await judge.score(dialogue), ""
        except TooLong as failure:
            if not wrote_most(dialogue, tested):
                raise
            cause = f"its turns are too long for the judge: {failure}"
    scores: tuple[Scores, Scores] = {}, {}
    if not isinstance(judge, ModelJudge):  # Code may give further metrics, which stand as if the agent left.
        with suppress(Failure):
            scores = await judge.score(dialogue)
    rated = set(getattr(judge, "dimensions", ())).union(*scores) or {"goal"}
    lowest = {
        str(name): Rating(scale.low, f"Forfeited: {cause}")
        for name, scale in DIMENSIONS.items()
        if name in rated
    }
    first, second = ({**scores[seat], **lowest} if seat in tested else scores[seat] for seat in (0, 1))
    return (first, second), cause


def wrote_most(dialogue: Dialogue, seats: Collection[int]) -> bool:
    """Return whether these seats' turns are over half of the dialogue's text, counting its briefings."""
    return 2 * sum(len(turn.text) for turn in dialogue.turns if turn.seat in seats) > len(
        judge_view(dialogue)
    )
