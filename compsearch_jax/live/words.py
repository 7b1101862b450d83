"""Items that are words or phrases, from a list with one on each line."""

import re
import statistics
import warnings
from collections.abc import Callable
from pathlib import Path

from compsearch_jax.files.cells import from_text
from compsearch_jax.files.features import ReadOptions
from compsearch_jax.files.header_row import Form

_HEADERS = {"word", "words", "id", "ids", "item", "items"}
_MOST_TITLE_ROWS, _FIRST_LINES = 2, 30
_SEPARATORS = {".tsv": "\t", ".csv": ",", ".xlsx": None}

Listed = tuple[list[str], Callable[[int], str]]
"""The entries, and the place of each."""


def read_list(path: Path, is_table: Callable[[list[list[str]]], bool]) -> Listed | None:
    """None if the file has several columns, or if `is_table` holds for the cells into which its
    first lines might split."""
    listed = _as_typed(path) if path.suffix.lower() == ".txt" else _first_column(path)
    if listed is None:
        return None
    entries, place = listed
    lines = entries[:_FIRST_LINES]
    if any("\t" in line for line in lines) or is_table([re.split("[,;|]", line) for line in lines]):
        return None
    first = _count_headings(entries)
    for row in range(first - (path.suffix.lower() != ".txt")):
        what = "the header" if row == first - 1 else "a title"
        warnings.warn(f"{path}: {place(row)} was skipped as {what}", stacklevel=1)
    return entries[first:], lambda row: place(first + row)


def _count_headings(entries: list[str]) -> int:
    """A header may have titles above it, which are longer than the entries are."""
    top = [entry.casefold() in _HEADERS for entry in entries[: _MOST_TITLE_ROWS + 1]]
    if not any(top):
        return 0
    header = top.index(True)
    usual = statistics.median(len(entry.split()) for entry in entries[header:])
    return header + 1 if all(len(title.split()) > usual for title in entries[:header]) else 0


def _as_typed(path: Path) -> Listed:
    from compsearch_jax.files.sources import typed_lines  # It loads pandas.

    sheet = typed_lines(path)
    return sheet.cells(0), sheet.place


def _first_column(path: Path) -> Listed | None:
    from compsearch_jax.files.sources import read_sheet

    if (suffix := path.suffix.lower()) not in _SEPARATORS:
        return None
    options = ReadOptions(separator=_SEPARATORS[suffix], header=False)
    try:
        sheet = read_sheet(path, options, Form(is_data=lambda cells: True))
    except ValueError:  # The reader of tables names the cause, or finds another separator.
        return None
    if any(sheet.test(column, bool).any() for column in sheet.frame.columns[1:]):
        return None
    sheet = sheet.rows(sheet.test(0, bool))
    return [*map(from_text, sheet.cells(0))], sheet.place
