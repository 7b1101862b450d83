"""Find how a text table is punctuated, and split it into rows.

The sniffers of `csv`, pandas and DuckDB miss decimal commas or columns split by spaces. Here the
separator is the one that leaves the most digits inside numbers.
"""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import ftfy

from compsearch_jax.files.cells import is_number, number, quoted
from compsearch_jax.numerics.memory import check_memory

_SAMPLE_LINES, _SAMPLE_CHARACTERS = 1000, 200_000
_PIECE_CHARACTERS = 1_000_000
_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class Row(NamedTuple):
    line: int
    cells: list[str]


def decode(path: Path, memory_a_byte: int) -> str:
    """The text of a file, if there is the memory to work on it."""
    check_memory(memory_a_byte * path.stat().st_size, "reading it", "save the table as .npy")
    text = ftfy.guess_bytes(path.read_bytes())[0].removeprefix("\ufeff")
    if "\0" in text:
        raise ValueError("this is not text in UTF-8, UTF-16 or Windows-1252; save it as CSV")
    return text


def pieces(text: str) -> Iterator[str]:
    """Whole lines, a megabyte at a time, since `StringIO` takes four bytes a character."""
    start = 0
    while start < len(text):
        end = text.find("\n", start + _PIECE_CHARACTERS) + 1 or len(text)
        yield text[start:end]
        start = end


def read_rows(text: str, separator: str) -> Any:
    """A `csv` reader of `text`. A space as `separator` stands for any run of blanks."""
    files = (io.StringIO(piece, newline=None) for piece in pieces(text))
    lines: Iterable[str] = itertools.chain.from_iterable(files)
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def split_rows(text: str, separator: str) -> Iterator[Row]:
    """Yield the rows that are not empty."""
    reader, line = read_rows(text, separator), 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Row(line, cells)
            line = reader.line_num + 1
    except csv.Error as error:
        raise ValueError(f"line {line}: {error}; is a quotation mark left open?") from None


def sample_rows(text: str, separator: str) -> list[Row]:
    """The first rows, from which the layout is judged."""
    rows, size = [], 0
    for row in itertools.islice(split_rows(text, separator), _SAMPLE_LINES):
        rows.append(row)
        size += sum(map(len, row.cells))
        if size > _SAMPLE_CHARACTERS and len(rows) > 8:
            break
    return rows


def check_separator(given: str) -> str:
    """The character that the user means by `given`."""
    given = _NAMED.get(given.lower(), given)
    if len(given) != 1 or given in '"\r\n':
        raise ValueError(f"--separator must be one character, tab or space; got {given!r}")
    return given


def check_decimal(given: str | None) -> str | None:
    if given and given not in (".", ","):
        raise ValueError(f"--decimal must be . or , but got {given!r}")
    return given


def find_separator(text: str, given: str | None, decimal: str | None) -> str:
    """Return the separator: `given`, or else the one that fits `text`."""
    if given is not None:
        return check_separator(given)

    head = text[: 8 * _SAMPLE_CHARACTERS]
    best = max("\t;|,", key=lambda separator: _digits_in_numbers(head, separator))
    if not _digits_in_numbers(head, best):
        return " " if _digits_in_numbers(head, " ") or best not in head else best
    if best != ",":
        return best
    # The commas may be decimal marks, in columns split by spaces or in a single column.
    spaced = [row.cells for row in try_sample(head, " ") if any(map(is_number, row.cells))]
    with_commas = [cell for cells in spaced for cell in cells if "," in cell]
    if not with_commas or any(number(cell, ",") is None for cell in with_commas):
        return ","
    if decimal == "," or (len(spaced) > 1 and all(len(cells) > 1 for cells in spaced)):
        return " "
    rows = sample_rows(head, ",")
    if decimal is None and not any(len(r.cells) == 2 and not is_number(r.cells[1]) for r in rows):
        _refuse_split_decimals(rows)
    return ","


def find_decimal(rows: list[Row]) -> str:
    """Return the decimal mark that `rows` use."""
    votes, unclear = {".": 0, ",": 0}, None
    for row in rows:
        for cell in row.cells:
            marks = [mark for mark in votes if number(cell, mark) is not None]
            if len(marks) == 1:
                votes[marks[0]] += 1
            elif marks and "," in cell:
                unclear = unclear or f"line {row.line}: {quoted(cell)}"
    if unclear and not any(votes.values()):
        raise ValueError(
            f"{unclear} may have a decimal comma or a comma between thousands; "
            "pass --decimal , or --decimal ."
        )
    return max(votes, key=votes.__getitem__)


def try_sample(text: str, separator: str) -> list[Row]:
    """`sample_rows` under a separator that may be wrong."""
    try:
        return sample_rows(text, separator)
    except ValueError:  # Under a wrong separator, a whole line can be too long for one cell.
        return []


def _digits_in_numbers(text: str, separator: str) -> int:
    rows = try_sample(text, separator)
    rows = [row for row in rows if len(row.cells) > 1 and not row.cells[0].startswith("#")] or rows
    cells = (cell for row in rows if len(row.cells) > 1 for cell in row.cells)
    return sum(sum(map(str.isdigit, cell)) for cell in cells if is_number(cell))


def _refuse_split_decimals(rows: list[Row]) -> None:
    """Two columns of whole numbers are taken as that, unless something speaks against it."""
    pairs = [row for row in rows if len(row.cells) == 2]
    if len(pairs) < len(rows) or any(re.match(r"-0,|.*,0\d", ",".join(r.cells)) for r in pairs):
        row = (pairs or rows)[0]
        raise ValueError(
            f"line {row.line}: {quoted(','.join(row.cells))} may be two numbers, or one with a "
            "decimal comma; pass --separator , or --decimal ,"
        )
