"""The Social-R1 paper's analyses of reasoning, for any model. Each returns None if it has no data."""

import dataclasses
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from socialexp.errors import Failure, Unreadable
from socialexp.evaluation.questions import Analysis, QuestionEvaluation
from socialexp.evaluation.scales import LENGTH, SHARE, Scales
from socialexp.evaluation.statistics import Estimate, summarise
from socialexp.models.chat import ChatModel
from socialexp.models.messages import Reply, Request, user
from socialexp.models.roles import Role, Rules
from socialexp.pipeline.component import component
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import each
from socialexp.questions.asking import BYTES_PER_TOKEN, Asked, reordered
from socialexp.questions.item import Item
from socialexp.questions.reviewers import Reviewer, question_tokens, reviewer_for
from socialexp.questions.traces import STAGES, Trace, option_mentions, read_trace

DISTRACTOR_TOKENS = 120
DISTRACTOR_REQUEST = (
    "Write two short sentences that could stand in the middle of this story, in its language. They must fit "
    "its setting and have no bearing on the question, nor on what anyone knows, wants or feels. "
    "Reply with the two sentences alone."
)
_SENTENCE_END = re.compile(r"[.!?][\"'”’]?(?=\s)|[。！？]”?")


@component
class OptionMentions(Analysis):
    """Counts how often each reasoning stage mentions the options, over the traces that have that stage.

    Mentions in early stages suggest that the answer was chosen before the reasoning.
    """

    async def run(self, evaluation: QuestionEvaluation, asked: Sequence[Asked]) -> dict[str, Estimate] | None:
        mentions = (
            (one.item, {stage: option_mentions(text, one.item)})
            for one in asked
            for asking in one.askings
            for stage, text in zip(STAGES, read_trace(asking.reply.text).stages, strict=True)
            if text
        )
        return _estimates(mentions, dict.fromkeys(STAGES, LENGTH))


@component
class StageAccuracy(Analysis):
    """Measures how often each reasoning stage is right in an item's first reply. A missing one is wrong."""

    judge: Role | None
    """Who grades the stages. With None, rules grade the sets that suit them, and others are skipped."""

    async def run(self, evaluation: QuestionEvaluation, asked: Sequence[Asked]) -> dict[str, Estimate] | None:
        reviewer = self._reviewer([one.item for one in asked])
        answered = [(one, read_trace(one.askings[0].reply.text)) for one in asked if one.askings]
        if reviewer is None or not any(trace.headings for _, trace in answered):
            return None

        async def rate(pair: tuple[Asked, Trace]) -> tuple[Item, dict[str, float]]:
            one, trace = pair
            # The letters in the trace refer to the options in the order that the model saw.
            shown = reordered(one.item, one.askings[0].order)
            try:
                return one.item, dict(zip(STAGES, await reviewer.correct(shown, trace), strict=True))
            except Failure:
                return one.item, {}

        return _estimates(await each("stage accuracy", answered, rate), dict.fromkeys(STAGES, SHARE))

    def check_items(self, items: Sequence[Item]) -> None:
        if reviewer := self._reviewer(items):
            reviewer.check_items(items)

    def calls(self, evaluation: QuestionEvaluation, items: Sequence[Item]) -> list[Calls]:
        reviewer = self._reviewer(items)
        shown = question_tokens(items) + evaluation.policy.request(items[0], seed=0).max_tokens
        return reviewer.calls(len(items), shown, len(STAGES)) if reviewer else []

    def notes(self) -> list[str]:
        return self.judge.notes() if self.judge else []

    def _reviewer(self, items: Sequence[Item]) -> Reviewer | None:
        if self.judge is None:
            return reviewer_for(Rules()) if all(item.suits_rules for item in items) else None
        return reviewer_for(self.judge)


@component
class Distractors(Analysis):
    """Measures the paired change in accuracy and reply tokens when a story gains irrelevant events."""

    writer: Role | None
    """The model that writes distractors for stories that have none. Without a model, those are skipped."""

    async def run(self, evaluation: QuestionEvaluation, asked: Sequence[Asked]) -> dict[str, Estimate] | None:
        async def change(plain: Asked) -> tuple[Item, dict[str, float]]:
            item = plain.item
            try:
                story = item.distracted_story or await self._distracted(item)
            except Failure:
                return item, {}
            distracted = await evaluation.ask(dataclasses.replace(item, story=story))
            if plain.score is None or distracted.score is None:
                return item, {}
            longer = _reply_tokens(distracted) - _reply_tokens(plain)
            return item, {"accuracy": distracted.score - plain.score, "trace_length": longer}

        paired = [one for one in asked if one.askings and self._covers(one.item)]
        scales = {"accuracy": (-1, 1), "trace_length": (-math.inf, math.inf)}
        return _estimates(await each("distractors", paired, change), scales)

    def calls(self, evaluation: QuestionEvaluation, items: Sequence[Item]) -> list[Calls]:
        covered = [item for item in items if self._covers(item)]
        longer = [dataclasses.replace(item, story=item.distracted_story or item.story) for item in covered]
        calls = evaluation.voting.calls(evaluation.model, evaluation.policy, longer)
        if self.writer and (unwritten := [item for item in covered if not item.distracted_story]):
            prompt = question_tokens(unwritten) + len(DISTRACTOR_REQUEST) / BYTES_PER_TOKEN
            calls += self.writer.calls(len(unwritten), prompt, DISTRACTOR_TOKENS)
        return calls

    def _covers(self, item: Item) -> bool:
        return bool(item.distracted_story or (item.story and isinstance(self.writer, ChatModel)))

    async def _distracted(self, item: Item) -> str:
        assert isinstance(self.writer, ChatModel)
        prompt = user(f"{item.story}\n\n{item.question}\n\n{DISTRACTOR_REQUEST}")
        request = Request([prompt], DISTRACTOR_TOKENS, temperature=0.0, thinking=False)
        sentences = await self.writer.ask(request, _read_sentences)
        ends = [found.end() for found in _SENTENCE_END.finditer(item.story)] or [len(item.story)]
        middle = ends[(len(ends) - 1) // 2]
        return f"{item.story[:middle]} {sentences}{item.story[middle:]}"


def _read_sentences(reply: Reply) -> str:
    if reply.cut_off or not reply.visible:
        raise Unreadable("the distractors are empty or cut off")
    return " ".join(reply.visible.split())


def _reply_tokens(asked: Asked) -> float:
    return fmean(asking.reply.completion_tokens for asking in asked.askings)


def _estimates(
    observed: Iterable[tuple[Item, Mapping[str, float]]], scales: Scales
) -> dict[str, Estimate] | None:
    rows = ({"cluster": item.story_id, "metrics": metrics} for item, metrics in observed)
    return summarise(rows, scales) or None
