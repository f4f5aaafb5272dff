"""Asking a model one item, in one or several orders of its options, and scoring the replies."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from socialexp.errors import Failure, TooLong, Unreadable
from socialexp.io.hashing import derive_seed, digest
from socialexp.models.chat import ChatModel
from socialexp.models.messages import Reply, Request
from socialexp.pipeline.component import Count, component
from socialexp.pipeline.usage import Calls
from socialexp.pipeline.work import together
from socialexp.questions.answers import read_answer
from socialexp.questions.item import Item
from socialexp.questions.policy import QuestionPolicy

Order = tuple[int, ...]
"""For each letter, the index of the item's option that is shown under it."""

BYTES_PER_TOKEN = 4


@dataclass(frozen=True)
class Asking:
    """One reply to an item, with the order in which the options were shown."""

    order: Order
    reply: Reply
    choice: int | None
    """The chosen option's index in the item's original order, or None if the reply is unreadable."""


@dataclass(frozen=True)
class Asked:
    """All of a model's replies to one item, and their combined score."""

    item: Item
    askings: Sequence[Asking] = ()
    score: float | None = None
    """The score from 0 to 1. It is None if the server failed; `error` says why, and `askings` is empty."""
    error: str | None = None


def reordered(item: Item, order: Order) -> Item:
    """Return the item with its options in this order, and its answer index updated."""
    return replace(item, options=tuple(item.options[i] for i in order), answer=order.index(item.answer))


def choice_of(
    text: str, cut_off: bool, options: Sequence[str], answer: int, order: Sequence[int]
) -> int | None:
    """Return the index among `options` that a reply chose when it saw them in this order, or None.

    Options with one text count as one: as the answer if that is among them, and else as the first.
    """
    shown = read_answer(text, [options[index] for index in order], cut_off)
    if shown is None:
        return None
    chosen = options[order[shown]]
    return answer if chosen == options[answer] else options.index(chosen)


@component
class Voting:
    """How many times an item is asked, and how the replies are combined into one score."""

    votes: Count = 1
    scoring: Literal["majority", "mean"] = "majority"

    def orders(self, item: Item) -> list[Order]:
        """Return each vote's order of options, the same for every model and seed.

        With a single vote, the options keep the file's order.
        """
        count = len(item.options)
        if self.votes == 1 or self.scoring == "mean":
            # Rotations, so that the answer stands under each letter equally often.
            return [tuple((i + turn) % count for i in range(count)) for turn in range(self.votes)]
        shuffler = random.Random(derive_seed("orders", item.id))
        return [tuple(shuffler.sample(range(count), count)) for _ in range(self.votes)]

    def score(self, item: Item, choices: Sequence[int | None]) -> float:
        """Return the mean accuracy of the choices, or that of their majority vote.

        In a tie, the choice that came first wins. Unreadable replies vote for the answer's strongest rival,
        so that giving one never scores better than a wrong answer would have.
        """
        if self.scoring == "mean":
            return choices.count(item.answer) / len(choices)
        rivals = (option for option in range(len(item.options)) if option != item.answer)
        tallies = (Counter(rival if choice is None else choice for choice in choices) for rival in rivals)
        return float(all(tally.most_common(1)[0][0] == item.answer for tally in tallies))

    async def ask(self, model: ChatModel, policy: QuestionPolicy, item: Item, seed: int) -> Asked:
        async def once(order: Order, request: Request) -> Asking:
            try:
                reply = await model.complete(request)
            except (Unreadable, TooLong) as own:  # The model's own failure is a wrong answer.
                return Asking(order, Reply("", problem=str(own)), None)
            choice = choice_of(reply.text, reply.cut_off, item.options, item.answer, order)
            return Asking(order, reply, choice)

        try:
            votes = [once(*pair) for pair in self._requests(policy, item, seed)]
            askings = await together(votes) if len(votes) > 1 else [await votes[0]]
        except Failure as failure:
            return Asked(item, error=str(failure))
        return Asked(item, askings, self.score(item, [asking.choice for asking in askings]))

    def calls(self, model: ChatModel, policy: QuestionPolicy, items: Iterable[Item]) -> list[Calls]:
        """Estimate the API calls for these items, counting identical requests at temperature 0 once.

        Such repeats are common: two options, for example, have only two orders.
        """
        sizes = {
            digest([request.messages, request.temperature and request.seed]): (
                sum(len(message["content"].encode()) for message in request.messages) / BYTES_PER_TOKEN,
                request.max_tokens,
            )
            for item in items
            for _, request in self._requests(policy, item, seed=0)
        }
        if not sizes:
            return []
        prompt, completion = (sum(column) / len(sizes) for column in zip(*sizes.values(), strict=True))
        return model.calls(len(sizes), prompt, completion)

    def _requests(self, policy: QuestionPolicy, item: Item, seed: int) -> list[tuple[Order, Request]]:
        return [
            (order, policy.request(reordered(item, order), derive_seed(seed, item.id, vote)))
            for vote, order in enumerate(self.orders(item))
        ]
