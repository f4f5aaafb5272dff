"""Reading the entries of a hand-written YAML, JSON or JSON Lines file, each with its place in the file."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from socialexp.errors import UserError
from socialexp.io.files import numbered_jsonl, parse_json, read_text
from socialexp.io.strict_yaml import MAX_YAML_BYTES, parse_yaml
from socialexp.io.unquoted import cuts

RECORD_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".ndjson")
_BEFORE_VALUE = re.compile(r"\s*[\[{,:]\s*")

Entry = tuple[int, str | None, Any]
"""An entry's line, its key if the file holds its entries by id, and its content."""


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError(f"{Counter(key for key, _ in pairs).most_common(1)[0][0]} is there twice")
    return record


_JSON_AS_TYPED = json.JSONDecoder(parse_float=str, object_pairs_hook=_distinct_keys)


def _holds_entries(whole: Any) -> bool:
    """Return whether a file's mapping holds entries by their ids. An entry itself always has some text."""
    return isinstance(whole, dict) and bool(whole) and all(isinstance(one, dict) for one in whole.values())


def _numbered_json(path: Path) -> Iterator[Entry]:
    text = read_text(path)
    hint = " A file with one object a line should end in .jsonl." if "}\n{" in text else ""
    whole = parse_json(text, path, 1, hint=hint)
    if not (isinstance(whole, list) or _holds_entries(whole)):
        yield 1, None, parse_json(text, path, 1, _JSON_AS_TYPED)
        return
    values, seen = _json_values(text, path) if whole else iter(()), set()
    for line, value in values:
        if isinstance(whole, list):
            yield line, None, value
        elif value in seen:
            raise UserError(f"{path}, line {line}: {value} is there twice.")
        else:
            seen.add(value)
            yield line, value, next(values)[1]


def _json_values(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    """Yield a valid list's items, or an object's keys and values in turn, each with its first line."""
    line, start, end = 1, 0, 0
    while gap := _BEFORE_VALUE.match(text, end):
        line += text.count("\n", start, gap.end())
        start, end = gap.end(), json.JSONDecoder().raw_decode(text, gap.end())[1]
        yield line, parse_json(text[start:end], path, line, _JSON_AS_TYPED)


def _numbered_yaml(path: Path) -> list[Entry]:
    text = read_text(path, MAX_YAML_BYTES)
    root, whole = parse_yaml(text, path, empty_nulls=True)
    if cut := next(cuts(text), None):
        raise UserError(cut.message(path))
    if isinstance(root, yaml.SequenceNode):
        return [(node.start_mark.line + 1, None, one) for node, one in zip(root.value, whole, strict=True)]
    if root and _holds_entries(whole):
        lines = {key.value: key.start_mark.line + 1 for key, _ in root.value}
        return [(lines.get(key, 1), key, entry) for key, entry in whole.items()]
    return [(root.start_mark.line + 1, None, whole)] if root and whole else []


def placed_records(path: Path, id_keys: Sequence[str] = ("id",)) -> list[tuple[str, Any]]:
    """Return (place, entry) pairs from a file with one of `RECORD_SUFFIXES`; the place is for error messages.

    Entries are read as typed: 1.10 is the text "1.10", and a duplicate key is refused. They may stand in a
    mapping by their ids. An entry that has none of `id_keys` then gets its id under the first of them.
    """
    suffix = path.suffix.lower()
    if suffix in (".jsonl", ".ndjson"):
        return [(f"{path}, line {line}", record) for line, record in numbered_jsonl(path, _JSON_AS_TYPED)]
    entries = _numbered_json(path) if suffix == ".json" else _numbered_yaml(path)
    placed = []
    for number, (line, key, entry) in enumerate(entries, 1):
        if key is not None and isinstance(entry, dict) and entry.keys().isdisjoint(id_keys):
            entry = {id_keys[0]: key} | entry
        # Give the entry's number too, since a whole list may be on one line.
        placed.append((f"{path}, line {line}, entry {number}", entry))
    return placed
