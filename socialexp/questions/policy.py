"""How a model is asked a question."""

from abc import ABC, abstractmethod

from socialexp.core.component import component
from socialexp.models.messages import Request
from socialexp.questions.item import Item


@component
class QuestionPolicy(ABC):
    @abstractmethod
    def request(self, item: Item, seed: int) -> Request:
        """Ask the item, with its options in the order in which it holds them."""
