"""Read one cell of a text table, and write cells that stay text in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable
from typing import BinaryIO

PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "."}
HASH_ID = re.compile(r"#+[^\s#]\S*")  # Such as #ff8800, which starts no comment.
CELL_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")  # As spreadsheets write #DIV/0!
_NEEDS_GUARD = re.compile(rf"[-=+@\t\r']|(?!{HASH_ID.pattern}$)#")
_SPELLING = str.maketrans("−dD\u00a0\u202f\u2009’０１２３４５６７８９", "-ee   '0123456789")


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands} '][0-9]{{3}})+)"
    point = re.escape(decimal)
    return re.compile(rf"[+-]?(?:{whole}(?:{point}[0-9]*)?|{point}[0-9]+)(?:[eE][+-]?[0-9]+)?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_BARE = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}


def number(cell: str, decimal: str) -> float | None:
    """The number in `cell`, which may group its thousands, or None."""
    cell = cell.strip().translate(_SPELLING)
    return float(cell.translate(_BARE[decimal])) if _NUMBER[decimal].fullmatch(cell) else None


def is_number(cell: str) -> bool:
    """Whether `cell` is a number with either decimal mark."""
    cell = cell.strip()
    return not cell[:1].isalpha() and any(number(cell, mark) is not None for mark in ".,")


def is_missing(cell: str) -> bool:
    """Whether `cell` is one of the usual ways to write that there is no value."""
    return cell.strip().lower() in _MISSING


def fold(cell: str) -> str:
    """One spelling for cells that mean the same, such as 1 and 1.0, or True and TRUE."""
    if is_missing(cell):
        return ""
    value = None if PLAIN_INTEGER.fullmatch(cell) else number(cell, ".")
    return cell.strip().casefold() if value is None else repr(value).removesuffix(".0")


def is_text(cell: str) -> bool:
    """Whether `cell` is a word, and no attempt at a number."""
    infinite = cell.strip().lower().lstrip("+-") in ("inf", "infinity")
    return not (infinite or is_missing(cell) or is_number(cell))


def as_text(label: str) -> str:
    """Keep a spreadsheet from running `label` as a formula, and a reader from skipping it."""
    return f"'{label}" if _needs_guard(label) else label


def as_cell(label: object) -> object:
    """An id as it is written: a number stays one."""
    return as_text(label) if isinstance(label, str) else label


def write_rows(
    file: BinaryIO, header: Iterable[str], rows: Iterable[Iterable[object]], line_end: str = "\r\n"
) -> None:
    """Write a table as CSV in UTF-8. Users' text among the `rows` must come through `as_cell`."""
    text = io.TextIOWrapper(file, "utf-8", newline="")
    writer = csv.writer(text, lineterminator=line_end)
    writer.writerow(header)
    writer.writerows(rows)
    text.detach()


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and _needs_guard(cell[1:]) else cell


def _needs_guard(label: str) -> bool:
    return bool(_NEEDS_GUARD.match(label) or (label and is_missing(label)))


def quoted(cell: str) -> str:
    """`cell` for a message: short, and with no control characters."""
    cell = cell.strip()
    return repr(cell if len(cell) <= 40 else cell[:40] + "…")
