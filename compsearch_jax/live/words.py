"""Items that are words or phrases, from a list with one on each line."""

import re
import warnings
from collections.abc import Callable
from pathlib import Path

from compsearch_jax.files.cells import from_text
from compsearch_jax.files.features import ReadOptions
from compsearch_jax.files.layout import Form

_HEADERS = {"word", "words", "id", "ids", "item", "items"}
_MOST_TITLE_ROWS, _FIRST_LINES = 2, 30
_SEPARATORS = {".txt": "\t", ".tsv": "\t", ".csv": ",", ".xlsx": None}


def read_list(
    path: Path, is_table: Callable[[list[list[str]]], bool]
) -> tuple[list[str], Callable[[int], str]] | None:
    """The entries, and the place of each. None if the file has several columns, or if `is_table`
    holds for the cells into which its first lines might split."""
    from compsearch_jax.files.sources import read_sheet  # It loads pandas.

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
    entries = sheet.cells(0)
    lines = entries[:_FIRST_LINES]
    if any("\t" in line for line in lines) or is_table([re.split("[,;|]", line) for line in lines]):
        return None
    top = [entry.casefold() in _HEADERS for entry in entries[: _MOST_TITLE_ROWS + 1]]
    first = top.index(True) + 1 if any(top) else 0
    for row in range(first - 1):
        warnings.warn(f"{path}: {sheet.place(row)} was skipped as a title", stacklevel=1)
    return [*map(from_text, entries[first:])], lambda row: sheet.place(first + row)
