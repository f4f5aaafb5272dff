"""Scoring a model on a set of multiple-choice questions."""

import dataclasses
import functools
import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, ClassVar, Literal

from socialexp.errors import UserError
from socialexp.evaluation.benchmark import Benchmark, Policy
from socialexp.evaluation.statistics import Estimate, summarise
from socialexp.io.files import write_jsonl
from socialexp.io.hashing import digest
from socialexp.models.chat import ChatModel
from socialexp.models.messages import Sampling
from socialexp.pipeline import runtime
from socialexp.pipeline.component import Count, component, unkeyed
from socialexp.pipeline.stages import Stage
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import each
from socialexp.questions.asking import Asked, Voting
from socialexp.questions.data import QuestionData
from socialexp.questions.item import Item, QuestionSet
from socialexp.questions.policy import QuestionPolicy, Sampled, evaluation_sampling
from socialexp.questions.sample import Sample, by_question, refuse_shared

ANSWERS = "answers.jsonl"


@component
class Analysis(ABC):
    """A study of a model's answers. It may ask more, with `evaluation.ask` or a judge of its own."""

    @abstractmethod
    async def run(self, evaluation: "QuestionEvaluation", asked: Sequence[Asked]) -> Any:
        """Return JSON for `figures["analyses"]`, or None.

        Every rank calls this with all items, including those that failed.
        """

    def calls(self, evaluation: "QuestionEvaluation", items: Sequence[Item]) -> list[Calls]:
        """Return an upper bound on the API calls that the analysis adds."""
        return []

    def check_items(self, items: Sequence[Item]) -> None:  # noqa: B027
        """Raise `UserError` if the analysis cannot run on these items. This runs before any stage does."""

    def notes(self) -> list[str]:
        """Return the caveats to show beside the analysis's results."""
        return []


@component
class QuestionEvaluation(Stage):
    """The stage that asks one model a set of questions, scores the answers and runs the analyses."""

    name: ClassVar[str] = "evaluation"
    judging_can_wait = True
    exports: ClassVar[tuple[str, ...]] = (ANSWERS,)

    benchmark: str
    questions: QuestionSet
    voting: Voting
    model: ChatModel
    policy: QuestionPolicy
    seed: int
    analyses: Mapping[str, Analysis] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def _sampling(self) -> Sampling | None:
        return evaluation_sampling(self.model, self.policy, self.questions)

    @functools.cached_property
    def _policy(self) -> QuestionPolicy:
        return Sampled(policy=self.policy, sampling=self._sampling) if self._sampling else self.policy

    async def ask(self, item: Item) -> Asked:
        """Ask the model one item under the benchmark's voting rule. The item's id seeds the option orders."""
        return await self.voting.ask(self.model, self._policy, item, self.seed)

    def check(self) -> None:
        for analysis in self.analyses.values():
            analysis.check_items(self.questions.load())

    def calls(self) -> list[Calls]:
        items = self.questions.load()
        added = [calls for analysis in self.analyses.values() for calls in analysis.calls(self, items)]
        return self.voting.calls(self.model, self._policy, items) + added

    async def build(self, folder: Path) -> dict[str, Any]:
        items = self.questions.load()
        asked = await each(self.benchmark, items, self.ask)
        by_id = {item.id: one for item, one in zip(items, asked, strict=True)}
        rows = [_row(name, [by_id[p.id] for p in parts]) for name, parts in by_question(items).items()]
        if all(row["error"] for row in rows):
            raise UserError(
                f"No question of {self.benchmark} got a reply. The last failure: {rows[-1]['error']}"
            )
        if runtime.current().ranks.is_main:
            write_jsonl(folder / ANSWERS, rows)
        studies = {name: await one.run(self, asked) for name, one in self.analyses.items()}
        found = {name: study for name, study in studies.items() if study is not None}
        caveats = [note for name in found for note in self.analyses[name].notes()]
        figures = {
            "counts": count_rows(rows),
            "metrics": summarise(rows),
            "headline": "accuracy",
            "protocol": self._protocol(items),
            "notes": self.questions.notes() + _lost_notes(asked) + caveats,
            "breakdowns": breakdowns(rows),
        }
        return figures | {"analyses": found} if found else figures

    def _protocol(self, items: Sequence[Item]) -> dict[str, Any]:
        return {
            "benchmark": self.benchmark,
            "language": "+".join(sorted({item.language for item in items})),
            "questions": digest([(i.id, i.story, i.question, i.options, i.answer) for i in items])[:12],
            "votes": self.voting.votes,
            "scoring": self.voting.scoring,
        } | ({"sampling": dataclasses.asdict(self._sampling)} if self._sampling else {})


@component
class QuestionBenchmark(Benchmark):
    """A set of multiple-choice questions, with the voting rule that scores them."""

    source: QuestionSet
    path: Path | None = unkeyed(None)
    """The user's copy of the data. The config passes it, `language` and `columns` on to `source`."""
    language: Literal["en", "zh"] = unkeyed("en")
    columns: Mapping[str, Any] | None = unkeyed(None)
    limit: Count | None = None
    votes: Count = 1
    scoring: Literal["majority", "mean"] = "majority"
    analyses: Mapping[str, Analysis] = dataclasses.field(default_factory=dict)

    def evaluation(self, model: ChatModel, policy: Policy, seed: int) -> QuestionEvaluation:
        return QuestionEvaluation(
            benchmark=self.name,
            questions=Sample(source=self.source, limit=self.limit),
            voting=Voting(votes=self.votes, scoring=self.scoring),
            model=model,
            policy=policy.questions,
            seed=seed,
            analyses=self.analyses,
        )

    def refuse_overlap(self, data: Any) -> None:
        if isinstance(data, QuestionData):
            refuse_shared(data.items(), self.source.load(), self.name)


def _row(name: str, parts: Sequence[Asked]) -> dict[str, Any]:
    """Return one question's row. Its accuracy is the product of its parts', and it fails if any part did."""
    first = parts[0].item
    error = next((part.error for part in parts if part.score is None), None)
    askings = [asking for part in parts for asking in part.askings]
    metrics = {}
    if error is None:
        metrics = {
            "accuracy": math.prod(part.score or 0.0 for part in parts),
            "unparsed": fmean(asking.choice is None for asking in askings),
            "reply_tokens": fmean(asking.reply.completion_tokens for asking in askings),
        }
    return {
        "id": name,
        "cluster": first.story_id,
        "metrics": metrics,
        "error": error,
        "categories": dict(first.categories),
        "story": first.story,
        "parts": [_part(part) for part in parts],
    }


def _part(asked: Asked) -> dict[str, Any]:
    return {
        "question": asked.item.question,
        "options": asked.item.options,
        "answer": asked.item.answer,
        "askings": [
            {"order": one.order, "reply": one.reply.text, "cut_off": one.reply.cut_off, "choice": one.choice}
            | ({"problem": one.reply.problem} if one.reply.problem else {})
            for one in asked.askings
        ],
    }


def count_rows(rows: Sequence[Mapping[str, Any]]) -> dict[str, int]:
    """Count the questions by outcome. "unparsed" counts the scored ones with an unreadable reply."""
    scored = [row for row in rows if row["error"] is None]
    unparsed = sum(row["metrics"]["unparsed"] > 0 for row in scored)
    return {
        "planned": len(rows),
        "scored": len(scored),
        "failed": len(rows) - len(scored),
        "unparsed": unparsed,
    }


def breakdowns(rows: Sequence[Mapping[str, Any]]) -> dict[str, dict[str, dict[str, Estimate]]]:
    """Return the accuracy for each value of each category, as {"ability": {"belief": {"accuracy": ...}}}."""
    groups: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for row in rows:
        for category, value in row["categories"].items() if row["metrics"] else ():
            groups[category][value].append(row)
    return {
        category: {value: {"accuracy": summarise(values[value])["accuracy"]} for value in sorted(values)}
        for category, values in groups.items()
    }


def _lost_notes(asked: Sequence[Asked]) -> list[str]:
    """Return a note on each kind of wrong answer that a setting may have caused."""
    replies, notes = [one.reply for item in asked for one in item.askings], []
    if cut := sum(reply.cut_off for reply in replies):
        notes.append(
            f"{cut} replies hit the token limit, and count as wrong. Raise policy.questions.max_tokens."
        )
    if problems := [reply.problem for reply in replies if reply.problem]:
        notes.append(f"{len(problems)} requests got no answer, and count as wrong. The last: {problems[-1]}.")
    return notes
