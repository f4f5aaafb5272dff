"""The content model's preference data: sampled traces, ranked stage by stage against the references."""

import dataclasses
import itertools
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from socialexp.errors import Failure, UserError
from socialexp.io.files import load_jsonl, write_jsonl
from socialexp.io.hashing import derive_seed
from socialexp.methods.social_r1.references import References
from socialexp.models.local.model import LocalModel
from socialexp.models.messages import Message, user
from socialexp.pipeline import runtime
from socialexp.pipeline.component import Count, Positive, component
from socialexp.pipeline.stages import Stage
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import each
from socialexp.questions.item import Item, QuestionSet
from socialexp.questions.policy import QuestionPolicy
from socialexp.questions.reviewers import Reviewer, question_tokens
from socialexp.questions.traces import STAGES, headed, read_trace
from socialexp.training.examples import Examples, Preference

TRACES = "traces.jsonl"
RANKINGS = "rankings.jsonl"


def content_prompt(item: Item) -> list[Message]:
    """Return the content model's prompt. All four reasoning stages share it, and so share a forward pass."""
    return [user(f"{item.story}\n{item.question}")]


@component
class Traces(Stage):
    """The stage that samples reasoning traces from the policy as it is before RL."""

    name = "traces"

    model: LocalModel
    policy: QuestionPolicy
    questions: QuestionSet
    samples: Count
    temperature: Positive
    seed: int

    async def build(self, folder: Path) -> Mapping[str, Any]:
        wanted = list(itertools.product(self.questions.load(), range(self.samples)))
        rows = await each("traces", wanted, self._row)
        if runtime.current().ranks.is_main:
            write_jsonl(folder / TRACES, rows)
        return {
            "traces": len(rows),
            "with_every_stage": sum(all(read_trace(row["text"]).stages) for row in rows),
            "failed": sum(row["error"] is not None for row in rows),
        }

    def calls(self) -> Sequence[Calls]:
        items = self.questions.load()
        longest = self.policy.request(items[0], seed=0).max_tokens
        return self.model.calls(len(items) * self.samples, question_tokens(items), longest)

    def load(self) -> list[dict[str, Any]]:
        return [row for row in load_jsonl(self.folder / TRACES) if row["error"] is None]

    async def _row(self, wanted: tuple[Item, int]) -> dict[str, Any]:
        item, sample = wanted
        request = self.policy.request(item, derive_seed(self.seed, "trace", item.id, sample))
        try:
            reply = await self.model.complete(dataclasses.replace(request, temperature=self.temperature))
        except Failure as failure:
            return {"id": item.id, "text": "", "error": str(failure)}
        return {"id": item.id, "text": reply.text, "error": None}


@component
class Rankings(Stage):
    """The stage that scores each part of each trace, from 0 to 1, against the same part of the reference."""

    name = "rankings"
    judging_can_wait = True

    traces: Traces
    references: References
    reviewer: Reviewer

    def check(self) -> None:
        self.reviewer.check_items(self.traces.questions.load())

    async def build(self, folder: Path) -> Mapping[str, Any]:
        items = {item.id: item for item in self.references.load()}

        async def rank(sampled: dict[str, Any]) -> dict[str, Any]:
            trace = read_trace(sampled["text"])
            row: dict[str, Any] = {"id": sampled["id"], "stages": trace.stages, "scores": [], "error": None}
            try:
                return row | {"scores": await self.reviewer.support(items[sampled["id"]], trace)}
            except Failure as failure:
                return row | {"error": str(failure)}

        rows = await each("rankings", [row for row in self.traces.load() if row["id"] in items], rank)
        if runtime.current().ranks.is_main:
            write_jsonl(folder / RANKINGS, rows)
        failed = sum(row["error"] is not None for row in rows)
        return {"traces": len(rows), "failed": failed, "notes": self.reviewer.notes()}

    def load(self) -> list[dict[str, Any]]:
        return [row for row in load_jsonl(self.folder / RANKINGS) if row["error"] is None]

    def calls(self) -> Sequence[Calls]:
        items = self.traces.questions.load()
        trace_tokens = self.traces.policy.request(items[0], seed=0).max_tokens
        shown = question_tokens(items) + trace_tokens + len(STAGES) * self.references.max_tokens
        return self.reviewer.calls(len(items) * self.traces.samples, shown, len(STAGES))


@component
class StagePreferences(Examples):
    """Preference pairs of texts for the same reasoning stage and question. The reference scores 1."""

    rankings: Rankings
    margin: Positive
    pairs_per_stage: Count
    foreign_references: bool
    seed: int

    def load(self) -> list[Preference]:
        items = self.rankings.references.load()
        scored = {
            (item.id, stage): {text: 1.0}
            for item in items
            for stage, text in zip(STAGES, item.rationale, strict=True)
        }
        for row in self.rankings.load():
            for stage, text, score in zip(STAGES, row["stages"], row["scores"], strict=True):
                if text:
                    scored[row["id"], stage].setdefault(text, score)

        preferences = [
            Preference(
                content_prompt(item),
                headed(stage, better),
                headed(stage, worse),
                item.story_id,
                easy=worse not in scored[item.id, stage],
            )
            for item, stage in itertools.product(items, STAGES)
            for better, worse in self._pairs(item, stage, scored[item.id, stage], items)
        ]
        if not preferences:
            raise UserError(
                "No sampled stage scored below another, so the content model has nothing to learn from. "
                "If the model cannot write the four stages yet, set method.warm_start.questions."
            )
        return preferences

    def _pairs(
        self, item: Item, stage: str, scores: Mapping[str, float], items: Sequence[Item]
    ) -> list[tuple[str, str]]:
        rng = random.Random(derive_seed(self.seed, "pairs", item.id, stage))
        pairs = [(a, b) for a, b in itertools.permutations(scores, 2) if scores[a] - scores[b] >= self.margin]
        if self.foreign_references:
            # Another story's reference is as fluent but unsupported, so style cannot pass for support.
            index, other = STAGES.index(stage), rng.choice(items)
            if other.story_id != item.story_id and other.rationale[index] not in scores:
                pairs.append((item.rationale[index], other.rationale[index]))
        return rng.sample(pairs, min(len(pairs), self.pairs_per_stage))
