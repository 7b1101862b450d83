"""Read ids from the distinct cells of a table."""

import re
import unicodedata
from collections.abc import Callable

import numpy as np

from compsearch_jax.files.cells import (
    CELL_ERROR,
    PLAIN_INTEGER,
    fold,
    from_text,
    is_missing,
    is_number,
    number,
    quoted,
)
from compsearch_jax.files.features import MOST_LABEL_LENGTH
from compsearch_jax.judgments.screening import Misfit
from compsearch_jax.numerics.errors import option

_BLANKS = {"", "-1", "−1", "-1.0", "NA", "N/A", "#N/A", "NaN", "nan", "NULL", "null", "None"}
_BLANKS |= {"<NA>", "n/a", "NaT"}
_LONG_FLOAT = re.compile(r"\d([.,]\d+)?[eE]\+\d\d|\d{16,}\.0")


def read_ids(
    cells: list[str], decimal: str | None, place_of: Callable[[int], str], counts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the sorted ids, and the position of each cell among them or −1.

    Ids are whole numbers if all can be, so that 7 and 7.0 are one item. Otherwise they are text.
    `counts` says how often each cell occurs.
    """
    cells = ["" if CELL_ERROR.fullmatch(cell) else cell.strip() for cell in cells]
    for code, cell in enumerate(cells):
        if len(cell) > MOST_LABEL_LENGTH or "\n" in cell:
            raise ValueError(
                f"{place_of(code)}: an id has one line of at most {MOST_LABEL_LENGTH:,} "
                "characters; is a quotation mark left open?"
            )
        if _is_rounded(cell):
            raise ValueError(
                f"{place_of(code)}: {quoted(cell)} is a long id that has been rounded to a "
                "float, so that several may have become one; keep the ids as text"
            )
    if all(map(_is_numeric, cells)):
        labels = _numbers(cells, decimal, place_of, counts)
        blank = labels == ("" if labels.dtype.kind == "T" else -1)
    else:
        if 2 * sum(map(_is_numeric, cells)) > len(cells):  # A stray word must not split 8 from 8.0.
            cells = ["" if is_missing(c) else re.sub(r"^(-?\d+)\.0+$", r"\1", c) for c in cells]
        labels = np.array([*map(from_text, cells)], np.dtypes.StringDType())
        blank = np.array([cell in _BLANKS for cell in cells])
    ids, kept = np.unique(labels[~blank], return_inverse=True)
    positions = np.full(len(cells), -1, np.int32)
    positions[~blank] = kept
    return ids, positions


def doubts_about(ids: np.ndarray) -> list[str]:
    """Notes on ids that may be slips, such as a word among numbers or a name spelt two ways."""
    names, notes = ids.tolist() if ids.dtype.kind == "T" else [], []
    odd = [name for name in names if not is_number(name)]
    if not names and ids[0] < 0 <= ids[1]:
        notes.append(f"{ids[0]} is taken as an item; only -1 stands for a missing id")
    if 0 < len(odd) < len(ids) / 2:
        notes.append(f"{quoted(odd[0])} is taken as an item, though most ids are numbers")
    for name in [name for name in odd if is_missing(name) or name == "undefined"][:1]:
        advice = f"if it marks a gap, see {option('padding')}"
        notes.append(f"{quoted(name)} is taken as an item; {advice}")
    first: dict[object, str] = {}
    for name in names:
        bare = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        bare = bare if odd or "." not in name else fold(name)
        if (other := first.setdefault(bare, name)) != name:
            return [*notes, f"{quoted(other)} and {quoted(name)} are taken as two items"]
    return notes


def _is_rounded(cell: str) -> bool:
    """A float holds 15 digits, and a spreadsheet writes only six of a number that has twelve."""
    if not _LONG_FLOAT.fullmatch(cell):
        return False
    value = float(cell.replace(",", "."))
    return value >= 2**53 or ("E" in cell and len(cell) <= len("1.23457E+11") and value >= 1e11)


def _is_numeric(cell: str) -> bool:
    """Leading zeros and very many digits mark a name, which must go out as it came in."""
    if PLAIN_INTEGER.fullmatch(cell) or is_missing(cell):
        return True
    return is_number(cell) and not re.fullmatch(r"[0-9]+|[0-9]+[deDE][0-9]+", cell)


def _numbers(
    cells: list[str], decimal: str | None, place_of: Callable[[int], str], counts: np.ndarray
) -> np.ndarray:
    """Whole numbers if all are. Otherwise text, with one spelling for each whole number."""

    def read(cell: str, mark: str) -> float | None:
        if PLAIN_INTEGER.fullmatch(cell):
            return int(cell)
        value = -1.0 if is_missing(cell) else number(cell, mark)
        is_whole = value is not None and value.is_integer() and abs(value) < 2**53
        return int(value) if value is not None and is_whole else value

    readings = [[read(cell, mark) for cell in cells] for mark in decimal or ".,"]
    for values in readings:
        if all(isinstance(value, int) for value in values):
            return np.array(values, np.int64)
    values = min(readings, key=lambda values: values.count(None))
    odd = [i for i, value in enumerate(values) if not isinstance(value, int)]
    once = [i for i in odd if counts[i] == 1]
    if None in values or 2 * len(once) > len(odd):  # Such are slips, or measurements.
        entry = values.index(None) if None in values else once[0]
        raise Misfit(
            f"{place_of(entry)}: {quoted(cells[entry])} is no id: ids are names, whole numbers, "
            "or decimal numbers that recur"
        )
    first: dict[object, str] = {-1: ""}
    texts = [
        first.setdefault(value if isinstance(value, int) else cell, cell)
        for value, cell in zip(values, cells, strict=True)
    ]
    return np.array(texts, np.dtypes.StringDType())
