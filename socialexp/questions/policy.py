"""How a model is asked a question."""

from abc import ABC, abstractmethod

from socialexp.core.component import Count, NonNegative, component
from socialexp.models.messages import Request, user
from socialexp.questions.item import LETTERS, Item

_HEADINGS = {"en": ("Story: ", "Question: "), "zh": ("故事：", "问题：")}
_DIRECT = {
    "en": 'Choose the best option. Reply with "Answer:" and its letter.',
    "zh": "请选出最合适的一项。回复时写“答案：”，后面跟该项的字母。",
}


@component
class QuestionPolicy(ABC):
    @abstractmethod
    def request(self, item: Item, seed: int) -> Request:
        """Ask the item, with its options in the order in which it holds them."""


@component
class DirectAnswer(QuestionPolicy):
    """Ask for the letter alone."""

    max_tokens: Count = 2048
    """Room for a model that reasons of its own accord."""
    temperature: NonNegative = 0.0

    def request(self, item: Item, seed: int) -> Request:
        prompt = f"{question_text(item)}\n\n{_DIRECT[item.language]}"
        return Request([user(prompt)], self.max_tokens, self.temperature, seed)


def question_text(item: Item) -> str:
    """The story, the question and the lettered options, as every prompt shows them."""
    story, question = _HEADINGS[item.language]
    options = "\n".join(f"{letter}. {option}" for letter, option in zip(LETTERS, item.options, strict=False))
    asked = f"{question}{item.question}\n{options}"
    return f"{story}{item.story}\n\n{asked}" if item.story else asked
