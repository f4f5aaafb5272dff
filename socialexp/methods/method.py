"""The interface that every training method implements."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from socialexp.dialogue.parties import ModelPlayer
from socialexp.errors import UserError
from socialexp.models.chat import ChatModel
from socialexp.models.local.model import LocalModel
from socialexp.models.roles import Role
from socialexp.pipeline.component import component

ExampleCall = tuple[Role, Callable[[ChatModel], Awaitable[object]]]
"""A role, and a function that asks any model what the role will be asked.

A component may yield these from a method `example_calls()`. An API role is then tested, before any training,
with a request of that form, and otherwise with a plain one.
"""


@dataclass(frozen=True)
class Training:
    """The models that a method produces. Stages make their weights later, so nothing has run yet."""

    start: ChatModel
    """The model at the start of RL, which is after behaviour cloning if the method has any."""
    trained: ChatModel
    clone: ModelPlayer | None = None
    """Who plays as the partner `clone`, if that is not `start` through the agent's policy."""


@component
class Method(ABC):
    """A training method, which describes its work as a chain of stages."""

    name: str

    @abstractmethod
    def train(self, model: ChatModel, seed: int) -> Training: ...

    def trainable(self, model: ChatModel) -> LocalModel:
        """Return `model` as a local model, or raise `UserError` if its weights cannot be trained."""
        if not isinstance(model, LocalModel):
            raise UserError(
                f"method={self.name} trains weights, which an API model does not offer. "
                "Use method=none to evaluate it, or choose a local model."
            )
        return model

    def untrained(self, start: LocalModel, model: ChatModel) -> LocalModel:
        """Return `start` with the weights of `model`, from which it was trained.

        `model` itself will not do: one built from a config has no tokenizer until it is cloned.
        """
        return replace(start, trained=self.trainable(model).trained)


@component
class Untrained(Method):
    """Evaluate the model as it is."""

    def train(self, model: ChatModel, seed: int) -> Training:
        return Training(start=model, trained=model)
