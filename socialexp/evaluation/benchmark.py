"""The interface that every benchmark implements."""

from abc import ABC, abstractmethod
from typing import Any, Self

from socialexp.dialogue.parties import DialoguePolicy
from socialexp.evaluation.scales import Scales
from socialexp.models.chat import ChatModel
from socialexp.pipeline.component import component
from socialexp.pipeline.stages import Stage
from socialexp.questions.policy import QuestionPolicy


@component
class Policy:
    """How a model is prompted in each family of benchmarks, so that any model can take any of them."""

    name: str
    dialogue: DialoguePolicy
    questions: QuestionPolicy


@component
class Benchmark(ABC):
    """A set of test items with a way to score a model on them."""

    name: str

    @abstractmethod
    def evaluation(self, model: ChatModel, policy: Policy, seed: int) -> Stage:
        """Return the stage that scores a model.

        It exports `episodes.jsonl` or `answers.jsonl`, with a row for every planned item that holds at
        least "id" (the same for every model and seed), "cluster", "metrics" and "error" (None, or the
        cause of a failure, in which case "metrics" is empty).

        Its figures hold "counts", "metrics", "headline" (the name of the main metric), "protocol" (all
        that must be equal for two runs to be compared) and "notes", and may hold "breakdowns" and
        "analyses".
        """

    def scales(self) -> Scales:
        """Return the lowest and highest value of each metric beyond those in `scales.BOUNDS`.

        An interval allows for unseen items anywhere on the scale. Without one, small benchmarks get none.
        """
        return {}

    def beside(self, start: ChatModel, policy: Policy) -> Self:
        """Return this benchmark with `start`, the model before RL, in any role that is set to `clone`."""
        return self

    def overlap_notes(self, data: Any) -> list[str]:
        """Return the caveats of using this benchmark on a model that was trained on `data`."""
        return []

    def refuse_overlap(self, data: Any) -> None:  # noqa: B027
        """Raise `UserError` if the training data holds any of this benchmark's items."""
