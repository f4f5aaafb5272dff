"""What a method is to the rest of a run."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from socialexp.core.component import component
from socialexp.core.errors import UserError
from socialexp.models.chat import ChatModel
from socialexp.models.local import LocalModel


@dataclass(frozen=True)
class Training:
    """Models whose weights stages will make. Nothing has run when a method returns this."""

    start: ChatModel
    """The model as RL finds it: after cloning, if there is any."""
    trained: ChatModel


@component
class Method(ABC):
    name: str

    @abstractmethod
    def train(self, model: ChatModel, seed: int) -> Training: ...

    def trainable(self, model: ChatModel) -> LocalModel:
        if not isinstance(model, LocalModel):
            raise UserError(
                f"method={self.name} trains weights, which an API model does not offer. "
                "Use method=none to evaluate it, or choose a local model."
            )
        return model


@component
class Untrained(Method):
    """Evaluate the model as it is."""

    def train(self, model: ChatModel, seed: int) -> Training:
        return Training(start=model, trained=model)
