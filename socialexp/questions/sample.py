"""Choosing part of a set, and telling whether two sets share questions."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from socialexp.errors import UserError
from socialexp.io.hashing import derive_seed, seeded_sample
from socialexp.io.sheets import folded
from socialexp.pipeline.component import Count, component
from socialexp.questions.item import Item, QuestionSet


@component
class Sample(QuestionSet):
    """At most `limit` whole questions of a set: the same ones for every model and every run's seed."""

    source: QuestionSet
    limit: Count | None = None

    def load(self) -> list[Item]:
        questions = list(by_question(self.source.load()).values())
        chosen = seeded_sample(questions, self.limit, derive_seed("questions"))
        return [item for parts in chosen for item in parts]

    def notes(self) -> list[str]:
        return self.source.notes()


def by_question(items: Iterable[Item]) -> dict[str, list[Item]]:
    """Group items by the id of the question that they are part of. Most questions have one item."""
    questions = defaultdict(list)
    for item in items:
        questions[item.part_of or item.id].append(item)
    return dict(questions)


def wording(item: Item) -> str:
    """Return a key for detecting duplicate questions that ignores case, spacing, punctuation and options."""
    return "".join(filter(str.isalnum, folded(item.story + item.question)))


def refuse_shared(training: Sequence[Item], test: Sequence[Item], benchmark: str) -> None:
    """Raise `UserError` if a training question is a test question, even with its story retold."""
    wordings, asked = {wording(item) for item in test}, {(item.story_id, item.question) for item in test}
    if shared := [i.id for i in training if wording(i) in wordings or (i.story_id, i.question) in asked]:
        raise UserError(
            f"{len(shared)} of the training questions are test questions of {benchmark} "
            f"({', '.join(shared[:5])}{', ...' if len(shared) > 5 else ''}). "
            "Remove them from the training data, or evaluate on another benchmark."
        )
