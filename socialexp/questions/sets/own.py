"""Questions from a table: CSV, JSON Lines, a JSON list or Parquet."""

import functools
import hashlib
from dataclasses import field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

from socialexp.errors import UserError
from socialexp.io.files import read_bytes
from socialexp.io.tables import table_records
from socialexp.pipeline.component import component
from socialexp.questions.item import Item, QuestionSet
from socialexp.questions.sets.columns import Columns, Record, text_of
from socialexp.questions.sets.options import answer_index, story_key


@component
class QuestionFile(QuestionSet):
    """The questions in a user's own file."""

    trainable: ClassVar[bool] = True

    path: Path | None = None
    columns: Columns = field(default_factory=Columns)
    language: Literal["en", "zh"] = "en"

    def load(self) -> list[Item]:
        if self.path is None:
            raise UserError("Give your file of questions as benchmark.path (for training, data.path).")
        return read_questions(self.path, self.columns, self.language)


def read_questions(path: Path, columns: Columns, language: str = "en") -> list[Item]:
    """Return a file's questions. A job asks for them several times, so they are kept until it changes."""
    return list(_questions(path, columns, language, hashlib.sha256(read_bytes(path)).digest()))


@functools.lru_cache(maxsize=2)  # A training set and a test set.
def _questions(path: Path, columns: Columns, language: str, checksum: bytes) -> list[Item]:
    expected = (
        f"the columns `{columns.question or 'question'}` and `{columns.answer or 'answer'}` "
        "(benchmark.columns and data.columns name others)"
    )
    records = table_records(path, columns.is_header, expected)
    if not records:
        raise UserError(f"{path} holds no questions.")
    items = []
    for number, (place, record) in enumerate(records, 1):
        try:
            items.append(_item(record, columns, f"question {number}", language))
        except ValueError as error:
            raise UserError(f"{place}: {error}.") from None

    without_story = [place for (place, _), item in zip(records, items, strict=True) if not item.story]
    if 0 < len(without_story) < len(items):
        # Merged cells leave a story in its first row only, and the others would be asked without it.
        raise UserError(f"{without_story[0]}: the story is empty. Repeat it for each of its questions.")
    ids = [_own_id(record.get("id")) for _, record in records]
    if all(ids) and len(set(ids)) == len(ids):
        return [replace(item, id=own) for item, own in zip(items, ids, strict=True)]
    return items


def _own_id(value: Any) -> str:
    return str(value) if isinstance(value, list | dict) else text_of(value, "id")


def _item(record: Record, columns: Columns, name: str, language: str) -> Item:
    story, question = columns.text("story", record), columns.text("question", record)
    if not question:
        raise ValueError("the question is empty")
    options = columns.read_options(record)
    category = (
        columns.text("category", record) if columns.category or columns.find("category", record) else ""
    )
    return Item(
        id=name,
        story_id=story_key(story or question),
        story=story,
        question=question,
        options=options,
        answer=answer_index(columns.text("answer", record), options),
        categories={"category": " ".join(category.lower().split())} if category else {},
        language=language,
        distracted_story=text_of(record.get("distracted_story"), "distracted_story") or None,
    )
