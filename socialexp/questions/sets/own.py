"""Questions from a table: CSV, JSON Lines, a JSON list or Parquet."""

import glob
import tempfile
from dataclasses import field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal

from socialexp.core.component import component
from socialexp.core.errors import UserError
from socialexp.core.files import numbered_jsonl, read_json
from socialexp.core.sheets import column_name, read_sheet
from socialexp.questions.item import Item, QuestionSet
from socialexp.questions.sets.columns import Columns, Record, text_of
from socialexp.questions.sets.options import answer_index, story_key

SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".parquet")


@component
class QuestionFile(QuestionSet):
    trainable: ClassVar[bool] = True

    path: Path | None = None
    columns: Columns = field(default_factory=Columns)
    language: Literal["en", "zh"] = "en"

    def load(self) -> list[Item]:
        if self.path is None:
            raise UserError("Give your file of questions as benchmark.path (for training, data.path).")
        return [replace(item, language=self.language) for item in read_questions(self.path, self.columns)]


def read_questions(path: Path, columns: Columns) -> list[Item]:
    records = _records(path, columns)
    if not records:
        raise UserError(f"{path} holds no questions.")
    items = []
    for number, (place, record) in enumerate(records, 1):
        try:
            items.append(_item(record, columns, f"question {number}"))
        except ValueError as error:
            raise UserError(f"{path}, {place}: {error}.") from None

    without_story = [place for (place, _), item in zip(records, items, strict=True) if not item.story]
    if 0 < len(without_story) < len(items):
        # Merged cells leave a story in its first row only, and the others would be asked without it.
        raise UserError(
            f"{path}, {without_story[0]}: the story is empty. Repeat it for each of its questions."
        )
    ids = [str(record.get("id") or "") for _, record in records]
    if all(ids) and len(set(ids)) == len(ids):
        return [replace(item, id=own) for item, own in zip(items, ids, strict=True)]
    return items


def _item(record: Record, columns: Columns, name: str) -> Item:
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
        distracted_story=text_of(record.get("distracted_story"), "distracted_story") or None,
    )


def _records(path: Path, columns: Columns) -> list[tuple[str, Record]]:
    """Each record, with where it stands for messages."""
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        raise UserError(f"{path} should end in {', '.join(SUFFIXES)}. Save a spreadsheet as CSV (UTF-8).")
    if suffix in (".csv", ".tsv"):
        expected = (
            f"the columns `{columns.question or 'question'}` and `{columns.answer or 'answer'}` "
            "(benchmark.columns and data.columns name others)"
        )
        return [(f"line {line}", row) for line, row in read_sheet(path, columns.is_header, expected)]
    if suffix == ".jsonl":
        return [(f"line {line}", _by_name(record)) for line, record in numbered_jsonl(path)]
    records = read_json(path) if suffix == ".json" else _parquet(path)
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise UserError(f"{path} should hold a list of questions, each a JSON object.")
    return [(f"record {number}", _by_name(record)) for number, record in enumerate(records, 1)]


def _by_name(record: dict[str, Any]) -> Record:
    return {column_name(key): value for key, value in record.items()}


def _parquet(path: Path) -> list[dict[str, Any]]:
    import datasets

    datasets.disable_progress_bars()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return datasets.Dataset.from_parquet(glob.escape(str(path)), cache_dir=scratch).to_list()
    except (OSError, ValueError, datasets.exceptions.DatasetsError) as error:
        raise UserError(f"Cannot read {path} as Parquet: {error.__cause__ or error}") from None
