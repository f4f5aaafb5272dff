"""`score_on=validation`: the benchmark that training data sets aside for choosing settings."""

from typing import Any

from socialexp.dialogue.chats import Chats
from socialexp.dialogue.data import DialogueData
from socialexp.dialogue.held_out import refuse_test_scenarios
from socialexp.dialogue.partners import Past, Pool
from socialexp.errors import UserError
from socialexp.evaluation.benchmark import Benchmark
from socialexp.evaluation.dialogue import DialogueBenchmark
from socialexp.evaluation.held_out_loss import HeldOutLoss
from socialexp.evaluation.questions import QuestionBenchmark
from socialexp.pipeline.component import component
from socialexp.questions.data import QuestionData, TrainingSample


@component
class ValidationDialogues(DialogueBenchmark):
    """Validation tasks, among which there may be none of SOTOPIA's test scenarios."""

    def check(self) -> None:
        super().check()
        refuse_test_scenarios(self.source.tasks())


def validation_benchmark(data: Any, test: Benchmark) -> Benchmark:
    """Return the benchmark of a method's `data.validation`. The test lends it only its size."""
    if not isinstance(data, DialogueData | QuestionData):
        raise UserError("A validation score comes from a method's training data, and this method has none.")
    if data.validation is None:
        raise UserError(
            f"There is no validation score, since data={data.name} has no validation set. "
            "Give data.validation, in the form of data.source."
        )
    name, limit = f"{data.name} validation", getattr(test, "limit", None)
    if isinstance(data, QuestionData):
        return QuestionBenchmark(name=name, source=TrainingSample(source=data.validation), limit=limit)
    if isinstance(data.validation, Chats):
        return HeldOutLoss(name=name, source=data.validation, limit=limit)
    partner = data.validation_partner or data.partner
    if isinstance(partner, Pool | Past):
        raise UserError(
            "A validation score is taken with one partner, and not with a pool or past checkpoints. "
            "Name one, as in 'data.validation_partner={seed:102}'."
        )
    return ValidationDialogues(
        name=name,
        source=data.validation,
        partner=partner,
        judge=data.judge,
        limit=limit,
        repeats=getattr(test, "repeats", 1),
        max_turns=data.max_turns,
        stale=data.stale,
        max_tokens=data.max_tokens,
    )
