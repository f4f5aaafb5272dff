"""Reading a user's table of records, in whichever format it was saved."""

import glob
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from socialexp.errors import UserError
from socialexp.io.entries import placed_records
from socialexp.io.libraries import require
from socialexp.io.sheets import column_name, read_sheet

SUFFIXES = (".csv", ".tsv", ".jsonl", ".json", ".parquet")


def table_records(
    path: Path, is_header: Callable[[Sequence[str]], bool], expected: str
) -> list[tuple[str, dict[str, Any]]]:
    """Return each record, keyed by `column_name`, after its place for error messages.

    `is_header` and `expected` are those of `read_sheet`.
    """
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise UserError(f"{path} should end in {', '.join(SUFFIXES)}. Save a spreadsheet as CSV (UTF-8).")
    if suffix in (".csv", ".tsv"):
        return [(f"{path}, line {line}", row) for line, row in read_sheet(path, is_header, expected)]
    if suffix == ".parquet":
        records = [(f"{path}, record {number}", record) for number, record in enumerate(_parquet(path), 1)]
    else:
        records = placed_records(path)
    return [(place, by_name(record, place)) for place, record in records]


def by_name(record: Any, place: str) -> dict[str, Any]:
    """Return a JSON object keyed by `column_name`."""
    if not isinstance(record, dict) or not record:
        raise UserError(f"{place}: expected a JSON object with keys, and found {str(record)[:40]!r}.")
    named: dict[str, Any] = {}
    for key, value in record.items():
        if (name := column_name(key)) and name in named and named[name] != value:
            raise UserError(f"{place}: two keys are called {name!r}. Rename one.")
        named[name] = value
    return named


def _parquet(path: Path) -> list[dict[str, Any]]:
    datasets = require("datasets", f"Reading {path}", "Or save it as CSV or JSON lines.")
    datasets.disable_progress_bars()
    try:
        with tempfile.TemporaryDirectory() as scratch:
            return datasets.Dataset.from_parquet(glob.escape(str(path)), cache_dir=scratch).to_list()
    except (OSError, ValueError, datasets.exceptions.DatasetsError) as error:
        raise UserError(f"Cannot read {path} as Parquet: {error.__cause__ or error}") from None
