"""The entries of a column's cells. A list stands for its entries, and a name for that column."""

import collections
import contextlib
import functools
import itertools
import json
import re
from collections.abc import Callable

import numpy as np

from compsearch_jax.files.cells import fold
from compsearch_jax.files.dialect import SAMPLE_ROWS
from compsearch_jax.files.sheet import Sheet, as_cell_text
from compsearch_jax.judgments.limits import MOST_OPTIONS
from compsearch_jax.numerics.memory import check_memory

_BRACKETED = re.compile(r"c?[\[({](.*)[\])}]", re.DOTALL)
_QUOTED = re.compile(r"""(?:^|[\s,(])(?:'([^']*)'|"([^"]*)")""")
Split = Callable[[str], list[str]]


class Entries:
    """Gives each distinct entry a number. That of a blank is 0."""

    def __init__(self, sheet: Sheet, spell: Callable[[str], str] = str) -> None:
        self._sheet, self._spell = sheet, spell
        self.numbers = collections.defaultdict(itertools.count(1).__next__, {"": 0})

    def of(self, column: int, split: Split | None = None, most: int | None = None) -> np.ndarray:
        """(rows, entries), padded with 0. A list of over `most` entries counts as a blank."""
        rows, texts = self._sheet.distinct(column)
        if split is None:
            return self._look_up(texts)[rows, None]
        lists = [one if most is None or len(one) <= most else [] for one in map(split, texts)]
        lengths = np.array([*map(len, lists)])
        if (width := most or max(lengths.max(), 1)) > MOST_OPTIONS:
            place = self._sheet.place(int(lengths[rows].argmax()))
            raise ValueError(f"{place}: a list has over {MOST_OPTIONS} options")
        check_memory(16 * len(rows) * width, f"lists of {width} ids", "leave out the longest")
        table = np.zeros((len(lists), width), np.int32)
        table[np.arange(width) < lengths[:, None]] = self._look_up([*itertools.chain(*lists)])
        return table[rows]

    def followed(self, column: int, entries: np.ndarray) -> np.ndarray:
        """If most `entries` name other columns, put those columns' values in their place."""
        names = map(str.casefold, self._sheet.columns.names or [])
        others = {name: i for i, name in enumerate(names) if name and i != column}
        first, texts = entries[:SAMPLE_ROWS], list(self.numbers)
        named = [texts[number].casefold() for number in first[first > 0].tolist()]
        if 2 * sum(name in others and not name.isdecimal() for name in named) <= len(named):
            return entries
        followed = entries.copy()
        for number, text in enumerate(texts):
            if text.casefold() in others and (there := entries == number).any():
                np.copyto(followed, self.of(others[text.casefold()]), where=there)
        return followed

    def _look_up(self, texts: list[str]) -> np.ndarray:
        numbers = map(self.numbers.__getitem__, map(self._spell, texts))
        return np.fromiter(numbers, np.int32, len(texts))


class Sample:
    """The first rows of a sheet, in which entries that mean the same have one number."""

    def __init__(self, sheet: Sheet, padding: str | None = None) -> None:
        blanks = "-1", fold(padding or "")
        self.sheet, self.columns = sheet.rows(slice(SAMPLE_ROWS)), sheet.columns
        self.whole, self._padding = sheet, padding
        self._entries = Entries(self.sheet, lambda text: "" if fold(text) in blanks else fold(text))
        self.cells = functools.cache(self.sheet.cells)
        self.entries = functools.cache(self._open)

    def __len__(self) -> int:
        return len(self.sheet.frame)

    @functools.cached_property
    def scattered(self) -> "Sample":
        """As many rows from all over the sheet. The first of a sorted one have few of its items."""
        rows = np.random.default_rng(0).choice(len(self.whole.frame), len(self), replace=False)
        sample = Sample(self.whole.rows(np.sort(rows)), self._padding)
        sample.whole = self.whole
        return sample

    def holds_lists(self, column: int) -> bool:
        cells = [cell for cell in self.cells(column) if fold(cell)]
        return 2 * sum(bool(_BRACKETED.fullmatch(cell)) for cell in cells) > len(cells)

    def length(self, column: int) -> int:
        """That of most of its lists."""
        lengths = (self.entries(column) > 0).sum(1)
        return int(np.bincount(lengths[lengths > 0], minlength=2)[1:].argmax()) + 1

    def values(self, column: int) -> set[int]:
        return set(self.entries(column).ravel().tolist()) - {0}

    def share_among(self, column: int, others: list[int]) -> float:
        """The share of its entries that one of `others` has in the same row."""
        own, theirs = self.entries(column), np.hstack([*map(self.entries, others)])
        return (own[:, :, None] == theirs[:, None]).any(2)[own > 0].sum() / max((own > 0).sum(), 1)

    def _open(self, column: int) -> np.ndarray:
        split = split_list if self.holds_lists(column) else None
        if split and max(len(split(cell)) for cell in self.cells(column)) > MOST_OPTIONS:
            split = None  # Such as the path of a mouse.
        return self._entries.followed(column, self._entries.of(column, split))


def split_list(cell: str, marks: str | None = None) -> list[str]:
    """As JSON, Python, NumPy and R write a list. With `marks` it needs no brackets."""
    if not (wrapped := _BRACKETED.fullmatch(cell)) and marks is None:
        return [cell] if cell else []
    if wrapped:
        with contextlib.suppress(ValueError, RecursionError):
            if isinstance(entries := json.loads(cell, parse_float=str), list):
                return [as_cell_text(entry).strip() for entry in entries]
        cell = re.sub(r"np\.\w+\(([^()]*)\)", r"\1", wrapped[1])
        if found := _QUOTED.findall(cell):
            return [(single or double).strip() for single, double in found]
    marks = marks or ("," if "," in cell else " ")
    return [entry for part in re.split(f"[{marks}]", cell) if (entry := part.strip(" '\""))]


def split_loosely(sample: Sample, anchor: int, lists: list[int]) -> Split:
    """By no mark that is in an anchor, and by spaces only if by nothing else."""
    anchors = "".join(sample.cells(anchor))
    cells = "".join(cell for column in lists for cell in sample.cells(column))
    marks = "".join(mark for mark in ",;|" if mark not in anchors) + "\t"
    if " " not in anchors and not set(marks[:-1]) & set(cells):
        marks += " "
    return functools.partial(split_list, marks=marks)
