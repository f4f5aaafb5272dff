"""Reading users' files with errors that name the line, and writing our own files atomically."""

import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from socialexp.errors import UserError
from socialexp.io.strict_yaml import MAX_YAML_BYTES, parse_yaml

FORMAT = 1
"""The version stamped on everything that socialexp stores."""

MAX_BYTES = 2 * 1024**3

_ONE_A_LINE = " Each line should hold one whole JSON object."


def check_size(path: Path, max_bytes: int = MAX_BYTES) -> None:
    if path.stat().st_size > max_bytes:
        raise UserError(f"{path} is over the limit of {max_bytes // 1024**2} MiB. Split it.")


def read_bytes(path: Path) -> bytes:
    with _reading(path, MAX_BYTES):
        return path.read_bytes()


def read_text(path: Path, max_bytes: int = MAX_BYTES) -> str:
    with _reading(path, max_bytes):
        return path.read_text(encoding="utf-8-sig")


@contextmanager
def _reading(path: Path, max_bytes: int) -> Iterator[None]:
    try:
        check_size(path, max_bytes)
        yield
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UserError(f"{path}, line {line}: this is not UTF-8. Save the file as UTF-8.") from None
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None


_JSON = json.JSONDecoder()


def parse_json(text: str, path: Path, line: int, decoder: json.JSONDecoder = _JSON, hint: str = "") -> Any:
    """Parse text that starts at `line` of `path`. A `UserError` names the line of any mistake."""
    try:
        return decoder.decode(text)
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {line + error.lineno - 1}: not JSON ({error.msg}).{hint}") from None
    except RecursionError:
        raise UserError(f"{path}, line {line}: nested too deeply.") from None
    except ValueError as error:  # A duplicate key, or an integer of thousands of digits.
        raise UserError(f"{path}, line {line}: {str(error).partition(';')[0]}.") from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), path, 1)


def numbered_jsonl(path: Path, decoder: json.JSONDecoder = _JSON) -> Iterator[tuple[int, dict[str, Any]]]:
    """Yield each record with its line number, for error messages."""
    # Do not use splitlines(): it also breaks at U+2028, which JSON strings may hold.
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if (line := line.removeprefix("\ufeff")).strip():  # Joined files keep each one's byte-order mark.
            record = parse_json(line, path, number, decoder, _ONE_A_LINE)
            if not isinstance(record, dict):
                raise UserError(f"{path}, line {number}: expected one JSON object per line.")
            yield number, record


def read_yaml(path: Path) -> Any:
    """Read YAML with every scalar as text, so that `no` or `1.10` stays as it was typed."""
    return parse_yaml(read_text(path, MAX_YAML_BYTES), path)[1]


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


def _stamped(record: Mapping[str, Any], indent: int | None = None) -> str:
    return json.dumps({"format": FORMAT, **record}, ensure_ascii=False, allow_nan=False, indent=indent) + "\n"


def write_json(path: Path, record: Mapping[str, Any]) -> None:
    """Store one record, stamped with the format version."""
    write_text(path, _stamped(record, indent=1))


def write_jsonl(path: Path, records: Iterable[Mapping[str, Any]]) -> None:
    """Store one record per line, each stamped with the format version."""
    with atomic(path) as file:
        file.writelines(map(_stamped, records))


def load_json(path: Path) -> dict[str, Any]:
    """Read a record that `write_json` stored, checking and removing its format version."""
    return _unstamp(read_json(path), path)


def load_jsonl(path: Path) -> list[dict[str, Any]]:
    """Read the records that `write_jsonl` stored, checking and removing their format version."""
    return list(stream_jsonl(path))


def stream_jsonl(path: Path) -> Iterator[dict[str, Any]]:
    """Yield the records of `load_jsonl` one by one. To keep them all costs more than to parse them."""
    return (_unstamp(record, path) for _, record in numbered_jsonl(path))


def append_json(path: Path, record: Mapping[str, Any]) -> int:
    """Add a stamped line to a file that no other process writes, and return its offset for `load_json_at`."""
    with path.open("ab") as file:
        offset = file.tell()
        file.write(_stamped(record).encode(errors="backslashreplace"))
    return offset


def load_json_at(path: Path, offset: int) -> dict[str, Any]:
    with path.open("rb") as file:
        file.seek(offset)
        return _unstamp(json.loads(file.readline()), path)


def _unstamp(record: Any, path: Path) -> dict[str, Any]:
    if not isinstance(record, dict):
        raise UserError(f"{path} holds no JSON object, so socialexp did not write it. Check the path.")
    check_format(record, path)
    del record["format"]
    return record
