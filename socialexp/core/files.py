"""Reading users' files with errors that name the place, and writing ours so that none is ever half there."""

import json
import os
import re
import uuid
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import yaml

from socialexp.core.errors import UserError

FORMAT = 1
"""The version stamped on everything that socialexp stores."""

MAX_BYTES = 2 * 1024**3
MAX_YAML_BYTES = 16 * 1024**2
MAX_YAML_DEPTH = 100

RECORD_SUFFIXES = (".yaml", ".yml", ".json", ".jsonl", ".ndjson")
_BEFORE_ENTRY = re.compile(r"\s*[\[,]\s*")
_ONE_A_LINE = " Each line should hold one whole JSON object."


def check_size(path: Path, max_bytes: int = MAX_BYTES) -> None:
    if path.stat().st_size > max_bytes:
        raise UserError(f"{path} is over the limit of {max_bytes // 1024**2} MiB. Split it.")


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    try:
        check_size(path, max_bytes)
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


def _distinct_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(record := dict(pairs)) < len(pairs):
        raise ValueError(f"{Counter(key for key, _ in pairs).most_common(1)[0][0]} is there twice")
    return record


_JSON = json.JSONDecoder()
_JSON_AS_TYPED = json.JSONDecoder(parse_float=str, object_pairs_hook=_distinct_keys)


def _parse_json(text: str, path: Path, line: int, decoder: json.JSONDecoder = _JSON, hint: str = "") -> Any:
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {line + error.lineno - 1}: not JSON ({error.msg}).{hint}") from None
    except RecursionError:
        raise UserError(f"{path}, line {line}: nested too deeply.") from None
    except ValueError as error:  # A key twice, or an integer of thousands of digits.
        raise UserError(f"{path}, line {line}: {str(error).partition(';')[0]}.") from None


def read_json(path: Path) -> Any:
    return _parse_json(read_text(path), path, 1)


def numbered_jsonl(path: Path, decoder: json.JSONDecoder = _JSON) -> Iterator[tuple[int, dict[str, Any]]]:
    """Each record with its line number, for error messages."""
    # Not splitlines(): it also breaks at U+2028, which JSON strings may hold.
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if (line := line.removeprefix("\ufeff")).strip():  # Joined files keep each one's byte-order mark.
            record = _parse_json(line, path, number, decoder, _ONE_A_LINE)
            if not isinstance(record, dict):
                raise UserError(f"{path}, line {number}: expected one JSON object per line.")
            yield number, record


def read_jsonl(path: Path) -> list[dict[str, Any]]:
    return [record for _, record in numbered_jsonl(path)]


def _numbered_json(path: Path) -> Iterator[tuple[int, Any]]:
    text = read_text(path)
    hint = " A file with one object a line should end in .jsonl." if "}\n{" in text else ""
    whole = _parse_json(text, path, 1, hint=hint)
    if not isinstance(whole, list):
        yield 1, _parse_json(text, path, 1, _JSON_AS_TYPED)
        return
    line, start, end = 1, 0, 0
    while whole and (gap := _BEFORE_ENTRY.match(text, end)):
        line += text.count("\n", start, gap.end())
        start, end = gap.end(), _JSON.raw_decode(text, gap.end())[1]
        yield line, _parse_json(text[start:end], path, line, _JSON_AS_TYPED)


class _Loader(yaml.BaseLoader):
    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._depth = 0
        self._extents: dict[yaml.Node, tuple[int, int]] = {}
        """Size and height with aliases written out, which a few lines can take to billions."""

    def compose_node(self, parent: yaml.Node | None, index: Any) -> Any:
        mark = self.peek_event().start_mark
        self._depth += 1
        node = super().compose_node(parent, index) if self._depth <= MAX_YAML_DEPTH else None
        size, height = self._extent(node) if node else (0, 1)
        self._depth -= 1
        if size > MAX_YAML_BYTES:
            problem = f"its aliases take it over the limit of {MAX_YAML_BYTES // 1024**2} MiB"
            raise yaml.MarkedYAMLError(problem=problem, problem_mark=mark)
        if self._depth + height > MAX_YAML_DEPTH:
            raise yaml.MarkedYAMLError(problem=f"nested over {MAX_YAML_DEPTH} levels deep", problem_mark=mark)
        return node

    def _extent(self, node: yaml.Node) -> tuple[int, int]:
        if isinstance(node, yaml.ScalarNode):
            return len(node.value) + 1, 1
        if node not in self._extents:
            self._extents[node] = 1, 1  # It may hold itself, which is refused when it is constructed.
            held = node.value if isinstance(node, yaml.SequenceNode) else [n for p in node.value for n in p]
            sizes, heights = zip((1, 0), *map(self._extent, held), strict=True)
            self._extents[node] = sum(sizes), max(heights) + 1
        return self._extents[node]

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """PyYAML keeps the last of two equal keys, so a forgotten dash would silently drop a list entry."""
        mapping, seen = super().construct_mapping(node, deep), set()
        for key, _ in node.value:
            if key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value} is there twice", problem_mark=key.start_mark)
            seen.add(key.value)
        return mapping.pop("<<") | mapping if isinstance(mapping.get("<<"), dict) else mapping


class _RecordLoader(_Loader):
    def construct_scalar(self, node: Any) -> Any:
        """A bare `null` is how programs write a missing value: it must not become someone's secret."""
        return "" if node.style is None and node.value in ("null", "~") else super().construct_scalar(node)


def _parse_yaml(path: Path, kind: type[_Loader]) -> tuple[yaml.Node | None, Any]:
    text = read_text(path, MAX_YAML_BYTES)
    try:
        root = (loader := kind(text)).get_single_node()
        return root, loader.construct_document(root) if root else None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = ", ".join(filter(None, (error.context, error.problem)))
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        problem = f"it holds the control character U+{error.character:04X}"
    except (ValueError, OverflowError):  # PyYAML passes an escape's number to chr() unchecked.
        line, problem = loader.line + 1, "an escape names no character"
    raise UserError(f"{path}, line {line}: not YAML ({problem}).")


def read_yaml(path: Path) -> Any:
    """Every scalar comes back as text, so that a typed `no` or `1.10` stays what it was."""
    return _parse_yaml(path, _Loader)[1]


def _numbered_yaml(path: Path) -> list[tuple[int, Any]]:
    root, whole = _parse_yaml(path, _RecordLoader)
    if isinstance(root, yaml.SequenceNode):
        return [(node.start_mark.line + 1, entry) for node, entry in zip(root.value, whole, strict=True)]
    return [(root.start_mark.line + 1, whole)] if root and whole else []


def placed_records(path: Path) -> list[tuple[str, Any]]:
    """The entries of a file with one of `RECORD_SUFFIXES`, each after its place for error messages.

    They are read as typed: 1.10 is the text "1.10", and a key that is there twice is refused.
    """
    suffix = path.suffix.lower()
    if suffix in (".jsonl", ".ndjson"):
        return [(f"{path}, line {line}", record) for line, record in numbered_jsonl(path, _JSON_AS_TYPED)]
    entries = _numbered_json(path) if suffix == ".json" else _numbered_yaml(path)
    # A whole list may stand on one line.
    return [(f"{path}, line {line}, entry {n}", entry) for n, (line, entry) in enumerate(entries, 1)]


def check_format(record: Mapping[str, Any], path: Path) -> None:
    if record.get("format") != FORMAT:
        raise UserError(
            f"{path} has format {record.get('format')!r}, and this socialexp reads format {FORMAT}. "
            "If a later release wrote it, upgrade socialexp."
        )


@contextmanager
def atomic(path: Path) -> Iterator[IO[str]]:
    """Open a text file that appears under `path` whole or not at all."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        # A model can emit half a surrogate pair, which UTF-8 cannot hold and a JSON escape can.
        with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as file:
        file.write(text)


def write_json(path: Path, record: Mapping[str, Any]) -> None:
    """Store one record, stamped with the format."""
    stamped = {"format": FORMAT, **record}
    write_text(path, json.dumps(stamped, ensure_ascii=False, allow_nan=False, indent=1) + "\n")


def write_jsonl(path: Path, records: Iterable[Mapping[str, Any]]) -> None:
    """Store one record a line, each stamped with the format."""
    with atomic(path) as file:
        for record in records:
            file.write(json.dumps({"format": FORMAT, **record}, ensure_ascii=False, allow_nan=False) + "\n")


def load_json(path: Path) -> dict[str, Any]:
    """What `write_json` stored."""
    return _unstamp(read_json(path), path)


def load_jsonl(path: Path) -> list[dict[str, Any]]:
    """What `write_jsonl` stored."""
    return [_unstamp(record, path) for record in read_jsonl(path)]


def _unstamp(record: Any, path: Path) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise UserError(f"{path} holds no JSON object, so socialexp did not write it. Check the path.")
    check_format(record, path)
    return {key: value for key, value in record.items() if key != "format"}
