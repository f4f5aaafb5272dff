"""Validation of a policy during RL, on questions that it does not train on."""

import functools

from socialexp.errors import Failure, UserError
from socialexp.io.hashing import derive_seed
from socialexp.models.chat import ChatModel
from socialexp.models.messages import Sampling
from socialexp.pipeline.component import component, unkeyed
from socialexp.pipeline.usage import Calls
from socialexp.questions.asking import Voting
from socialexp.questions.data import QuestionData, TrainingSample
from socialexp.questions.item import Item, QuestionSet
from socialexp.questions.policy import QuestionPolicy, Sampled, evaluation_sampling
from socialexp.training.rl.live import IN_TRAINING
from socialexp.training.rl.validation import Metrics, Validation, ValidationSettings


@component
class QuestionValidation(Validation):
    """Validation by accuracy on held-out questions."""

    headline = "accuracy"

    questions: QuestionSet
    policy: QuestionPolicy
    start: ChatModel | None = unkeyed(None)
    """The model before RL. It decides the sampling, as in evaluation."""

    @classmethod
    def of(
        cls, settings: ValidationSettings, data: QuestionData, policy: QuestionPolicy, start: ChatModel | None
    ) -> "QuestionValidation | None":
        """Return the validation that the settings ask for, or None if it is switched off."""
        if settings.every is None:
            return None
        if data.validation is None:
            raise UserError(
                f"method.validation.every needs validation questions, and data={data.name} has none. "
                "Give data.validation, in the form of data.source, or set method.validation.every=null."
            )
        questions = TrainingSample(source=data.validation, limit=settings.size)
        return cls(settings=settings, questions=questions, policy=policy, start=start)

    @functools.cached_property
    def _sampling(self) -> Sampling | None:
        return evaluation_sampling(self.start, self.policy, self.questions) if self.start else None

    def items(self) -> list[Item]:
        return self.questions.load()

    def calls(self, scorings: int) -> list[Calls]:
        return scorings * Voting().calls(IN_TRAINING, self.policy, self.items())

    async def metrics(self, item: Item, model: ChatModel) -> Metrics:
        policy = Sampled(policy=self.policy, sampling=self._sampling) if self._sampling else self.policy
        asked = await Voting().ask(model, policy, item, derive_seed("validation"))
        if asked.score is None:
            raise Failure(asked.error)
        return {"accuracy": asked.score, "unparsed": float(asked.askings[0].choice is None)}
