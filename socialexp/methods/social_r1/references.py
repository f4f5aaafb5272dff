"""Reference rationales, and the warm start that imitates them."""

import random
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from socialexp.errors import Failure, Unreadable, UserError
from socialexp.io.files import load_jsonl, write_jsonl
from socialexp.io.hashing import derive_seed
from socialexp.methods.method import ExampleCall
from socialexp.methods.social_r1.policy import shuffled
from socialexp.models.chat import ChatModel
from socialexp.models.messages import Reply, Request, user
from socialexp.models.roles import Role
from socialexp.pipeline import runtime
from socialexp.pipeline.component import Count, Share, component
from socialexp.pipeline.stages import Stage
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import each
from socialexp.questions.false_belief.rationales import careless, guessed
from socialexp.questions.item import LETTERS, Item, QuestionSet
from socialexp.questions.policy import QuestionPolicy
from socialexp.questions.reviewers import question_tokens
from socialexp.questions.traces import PURPOSES, STAGES, TAG, read_trace, words, write_stages, write_trace
from socialexp.training.examples import Example, Examples

FILE = "references.jsonl"
REQUEST_TOKENS = 70
"""The tokens in a teacher's prompt besides the question and earlier stages, for estimating a run's cost."""

_WHOLE_SENTENCES = re.compile(r".*[.!?。！？]")


@component
class References(Stage):
    """The stage that gives each question a reference rationale: the data's own, or else the teacher's."""

    name = "references"

    questions: QuestionSet
    teacher: Role
    max_tokens: Count
    """The teacher's token limit for each reasoning stage."""

    def check(self) -> None:
        if self._unexplained() and not isinstance(self.teacher, ChatModel):
            raise UserError(
                f"These questions come without rationales, and teacher={self.teacher.label()} cannot write "
                "them. Use teacher=api or teacher=local."
            )

    async def build(self, folder: Path) -> Mapping[str, Any]:
        rows = await each("references", self.questions.load(), self._row)
        errors = [row["error"] for row in rows if row["error"]]
        if len(errors) == len(rows):
            raise UserError(f"The teacher wrote no usable rationale ({errors[0]}). Choose another teacher.")
        if runtime.current().ranks.is_main:
            write_jsonl(folder / FILE, rows)
        return {
            "questions": len(rows),
            "by_teacher": self._unexplained() - len(errors),
            "failed": len(errors),
        }

    def load(self) -> list[Item]:
        """Return the questions that got a rationale, each with its rationale set."""
        found = zip(self.questions.load(), load_jsonl(self.folder / FILE), strict=True)
        return [replace(item, rationale=tuple(row["rationale"])) for item, row in found if row["rationale"]]

    def calls(self) -> Sequence[Calls]:
        if not (count := self._unexplained()):
            return []
        earlier = self.max_tokens * (len(STAGES) - 1) / 2
        prompt = question_tokens(self.questions.load()) + REQUEST_TOKENS + earlier
        return self.teacher.calls(count * len(STAGES), prompt, self.max_tokens)

    def example_calls(self) -> Iterator[ExampleCall]:
        yield self.teacher, lambda model: replace(self, teacher=model).rationale_of(self.questions.load()[0])

    def _unexplained(self) -> int:
        return sum(not item.rationale for item in self.questions.load())

    async def _row(self, item: Item) -> dict[str, Any]:
        try:
            rationale = item.rationale or await self.rationale_of(item)
            return {"id": item.id, "rationale": rationale, "error": None}
        except Failure as failure:
            return {"id": item.id, "rationale": [], "error": str(failure)}

    async def rationale_of(self, item: Item) -> list[str]:
        """Have the teacher write a rationale, one stage per request, so that it need not follow a format."""
        assert isinstance(self.teacher, ChatModel)
        stages: list[str] = []
        for stage, purpose in PURPOSES.items():
            # The options are withheld: a rationale should reason from the story, not about the choices.
            sections = [
                f"{item.story}\n{item.question}\nThe right answer: {item.options[item.answer]}",
                f"Reasoning so far:\n{write_stages(stages)}" if stages else "",
                f"In one to three plain sentences, in the story's language, set out {purpose}."
                + ("" if stage == STAGES[-1] else " Do not give the answer yet."),
            ]
            prompt = user("\n\n".join(filter(None, sections)))
            request = Request([prompt], self.max_tokens, temperature=0.0, thinking=False)
            stages.append(await self.teacher.ask(request, _read_stage))
        return stages


def _read_stage(reply: Reply) -> str:
    """Return the reply as one line without tags or headings, so that it parses as one stage of a trace."""
    trace = read_trace(TAG.sub(" ", reply.visible))
    last = trace.stages[STAGES.index(trace.headings[-1])] if trace.headings else trace.opening
    text = " ".join(last.split())
    if reply.cut_off and (sentences := _WHOLE_SENTENCES.match(text)):
        text = sentences.group()
    if not words(text):
        raise Unreadable("the teacher's reply is empty")
    return text


@component
class WorkedAnswers(Examples):
    """Supervised examples: each reference rationale and its answer, as a reply to the policy's prompt."""

    references: References
    policy: QuestionPolicy
    answer_with: Literal["letter", "text"]
    guess: bool = False

    def check(self) -> None:
        if self.guess and not all(item.world for item in self.references.questions.load()):
            raise UserError("method.warm_start.guess=true needs data=false_belief. Set it to false.")

    def load(self) -> list[Example]:
        return [
            self._example(shuffled(item, derive_seed("worked answer", item.id)))
            for item in self.references.load()
        ]

    def _example(self, item: Item) -> Example:
        if self.guess:
            item = guessed(item)
        request = self.policy.request(item, seed=0)
        # After a space, an option's text has the tokens that it has in the prompt, and can be copied.
        answer = LETTERS[item.answer] if self.answer_with == "letter" else f" {item.options[item.answer]}"
        return Example(request.messages, write_trace(item.rationale, answer), request.thinking)


@component
class MixedAnswers(WorkedAnswers):
    """Worked answers of mixed skill: some give the object's true location, ignoring who saw it move."""

    careless: Share

    def check(self) -> None:
        if self.guess or not all(item.world for item in self.references.questions.load()):
            raise UserError("method.warm_start.careless needs data=false_belief and no guess. Set it to 0.")

    def _example(self, item: Item) -> Example:
        slips = random.Random(derive_seed("careless", item.id)).random() < self.careless
        return super()._example(careless(item) if slips else item)
