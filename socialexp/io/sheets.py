"""CSV sheets as people and spreadsheets save them. Every cell is text, whatever it looks like."""

import csv
import functools
import io
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any

from socialexp.errors import UserError
from socialexp.io.files import atomic, read_text

DELIMITERS = ",;\t"
HEADER_WITHIN = 50
"""How many rows are searched for the header. Rows above the header are taken for a title."""
MAX_BYTES = 512 * 1024**2
MAX_CELL = 16 * 1024**2
MAX_COLUMNS = 20_000
"""This is above Excel's 16,384 columns, since Excel may save its empty ones too."""

# A spreadsheet runs a cell that starts like this as a formula, unless an apostrophe stands before it.
_FORMULA = re.compile(r"'*(?:\s*[=+\-@]|[\t\r])")
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")


def folded(text: str) -> str:
    """Normalise a text's case, its spacing, the width of its letters and how its accents are coded."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


@functools.lru_cache(maxsize=1024)  # Every record of a file repeats its headings.
def column_name(header: str) -> str:
    """Normalise a heading, so that "Option A", " option-a " and "OPTION_A" all give "option_a"."""
    return "_".join(re.findall(r"[^\W_]+", folded(header)))


def read_table(path: Path | str, /, **columns: type[str | int | float]) -> list[dict[str, Any]]:
    """Return the named columns of each row, as in `read_table(path, item=str, price=int)`.

    A missing column, an empty cell or a number that is not plain raises `UserError` with its file and line.
    """
    if not set(columns.values()) <= {str, int, float}:
        raise UserError("read_table reads a column as str, int or float.")
    headings = {column_name(name) for name in columns}
    rows = read_sheet(Path(path), headings.issubset, f"the columns {', '.join(columns)}")
    if not rows:
        raise UserError(f"{path} has no rows under its header.")
    *above, last = table = [
        {
            name: _typed(cells[column_name(name)], kind, f"{path}, line {line}: {name}")
            for name, kind in columns.items()
        }
        for line, cells in rows
    ]
    totals = {name: sum(row[name] for row in above) for name, kind in columns.items() if kind is not str}
    if len(above) > 1 and any(totals.values()) and all(math.isclose(last[n], totals[n]) for n in totals):
        raise UserError(
            f"{path}, line {rows[-1][0]}: this row is the sum of those above it. Delete it if it is a "
            "total, or else move it up."
        )
    return table


def _typed(cell: str, kind: type, place: str) -> Any:
    if not cell:
        raise UserError(f"{place} is empty.")
    if kind is str:
        return unicodedata.normalize("NFC", cell)
    plain = re.sub(r",00?$", "", cell)
    number = float(plain) if _NUMBER.fullmatch(plain) else math.nan
    if kind is float and math.isfinite(number):
        return number
    # 1.000 is a thousand in much of the world, and beyond 2**53 a float has lost digits.
    if kind is int and number.is_integer() and abs(number) < 2**53 and not cell.endswith(".000"):
        return int(number)
    example = "a whole number, such as 1200" if kind is int else "a number, such as 1200.5"
    raise UserError(f"{place} is {cell[:40]!r}. Write {example}, with no unit or thousands separator.")


def read_sheet(
    path: Path, is_header: Callable[[Sequence[str]], bool], expected: str
) -> list[tuple[int, dict[str, str]]]:
    """Return each non-empty row's starting line, and its cells keyed by `column_name`.

    The header is the first row whose names `is_header` accepts, and it decides the delimiter.
    `expected` describes such a row, for the message if there is none.
    """
    text = read_text(path, MAX_BYTES)
    delimiter, header_line, header = _find_header(text, path, is_header, expected)
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise UserError(f"{path}, line {header_line}: two columns are called {twice[0]!r}. Rename one.")
    records = []
    # Blank the lines above the header: a title need not be valid CSV, and the line numbers must stay.
    body = "\n" * (header_line - 1) + text.split("\n", header_line - 1)[-1]
    for line, cells in islice(_rows(body, path, delimiter), 1, None):
        if any(cells[len(header) :]):
            raise UserError(
                f"{path}, line {line}: {len(cells)} cells under {len(header)} headings. "
                f"Put double quotes around any text that holds {delimiter!r}."
            )
        records.append(
            (line, {name: cell for name, cell in zip_longest(header, cells, fillvalue="") if name})
        )
    return records


def sheet_rows(path: Path, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield each non-empty row's starting line and its cells."""
    return _rows(read_text(path, MAX_BYTES), path, delimiter)


def _rows(text: str, path: Path, delimiter: str, strict: bool = True) -> Iterator[tuple[int, list[str]]]:
    csv.field_size_limit(MAX_CELL)
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for row in reader:
            if len(row) > MAX_COLUMNS:
                raise UserError(f"{path}, line {line}: over the limit of {MAX_COLUMNS:,} columns.")
            if any(row) and any(cells := [_cell_text(cell) for cell in row]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise UserError(
            f"{path}, line {line}: not CSV ({error}). Check its double quotes: "
            "a cell that starts with one is quoted whole, and one inside a quoted cell is written twice."
        ) from None


def _cell_text(cell: str) -> str:
    return (cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell).strip()


def _find_header(
    text: str, path: Path, is_header: Callable[[Sequence[str]], bool], expected: str
) -> tuple[str, int, list[str]]:
    for delimiter in DELIMITERS:
        for line, cells in islice(_rows(text, path, delimiter, strict=False), HEADER_WITHIN):
            names = [column_name(cell) for cell in cells]
            if is_header(names):
                return delimiter, line, names
    opening = text.lstrip()[:200].partition("\n")[0]
    raise UserError(f"{path} has no header row with {expected}. It starts with {opening!r}.")


def write_sheet(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file. Numbers stay numbers, None is an empty cell, and text is never run as a formula."""
    with atomic(path) as file:
        file.write("\ufeff")  # Without a byte-order mark, Excel does not take the file for UTF-8.
        writer = csv.writer(file)
        for row in (header, *rows):
            writer.writerow(map(inert, row))


def inert(cell: object) -> object:
    """Return a cell with an apostrophe before it, if a spreadsheet would run it as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
