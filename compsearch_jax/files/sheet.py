"""A table from any source, before its columns have a meaning."""

import bisect
import contextlib
import dataclasses
import itertools
import json
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from compsearch_jax.files.cells import number
from compsearch_jax.files.columns import Columns
from compsearch_jax.files.dialect import SAMPLE_ROWS, find_decimal


@dataclasses.dataclass(frozen=True)
class Sheet:
    frame: pd.DataFrame
    """Columns are numbered from 0, and rows as the user knows them. A short row ends in nulls."""
    columns: Columns
    """A long row may go on past these."""
    word: str = "row"
    """What the user calls a row."""
    notes: Sequence[str] = ()
    numeric: Sequence[bool] = ()
    """For each column of a source that has only text, whether it mostly holds numbers."""
    name_line: Callable[[int], str] = str
    beside: int | None = None
    """The column of an array that was saved beside the table."""
    files: pd.Categorical | None = None
    """The source of each row, if there are several."""
    array: np.ndarray | None = None
    """The first columns, if they came as one array."""

    def place(self, row: int | np.integer) -> str:
        return f"{self.word} {self.name_line(self.frame.index[row])}"

    def rows(self, which: Any) -> Self:
        files = None if self.files is None else self.files[which]
        return dataclasses.replace(self, frame=self.frame.iloc[which], files=files, array=None)

    def distinct(self, column: int) -> tuple[np.ndarray, list[str]]:
        """A number for each row, and the text for which each number stands. −1 is a blank."""
        cells = self.frame[column]
        if cells.dtype == "category" and len(cells.cat.categories) <= len(cells):
            codes, values = cells.cat.codes.to_numpy(), cells.cat.categories
        else:
            codes, values = pd.factorize(cells)
        if isinstance(values.dtype, pd.StringDtype):
            return codes, [*map(str.strip, values.array.tolist()), ""]
        return codes, [as_cell_text(value).strip() for value in values.array.tolist()] + [""]

    def cells(self, column: int) -> list[str]:
        codes, texts = self.distinct(column)
        return [texts[code] for code in codes.tolist()]

    def test(self, column: int, wanted: Callable[[str], object]) -> np.ndarray:
        """For each row, whether its cell is `wanted`."""
        codes, texts = self.distinct(column)
        return np.array([bool(wanted(text)) for text in texts])[codes]

    def find_decimal(self, columns: Sequence[int], given: str | None) -> str:
        """Whole numbers decide nothing, so the rest is searched if the first rows have no other."""
        texts = self.frame[[i for i in columns if self.frame[i].dtype.kind not in "biuf"]]
        for rows in () if given else (texts[: 1 + 100 * SAMPLE_ROWS // len(columns)], texts):
            marked = (cells[cells.str.contains("[.,]", na=False)] for _, cells in rows.items())
            if found := [pair for cells in marked for pair in cells[:SAMPLE_ROWS].items()]:
                return find_decimal(found)
        return given or "."

    def numbers(self, column: int, decimal: str) -> np.ndarray:
        """The number in each cell, or NaN."""
        cells = self.frame[column]
        if cells.dtype.kind in "biuf":
            return cells.to_numpy() if isinstance(cells.dtype, np.dtype) else _floats(cells)
        if cells.dtype != "category" and (decimal == "." or not cells.str.contains(r"\.").any()):
            with contextlib.suppress(ValueError):  # Some cell is odd, and the slow way finds which.
                return _floats(cells.str.strip().str.replace(decimal, ".", regex=False))
        codes, texts = self.distinct(column)
        return np.array([number(text, decimal) for text in texts], float)[codes]

    def table(self, columns: list[int], decimal: str) -> np.ndarray:
        """The `numbers` of `columns`, side by side. All the columns of an array are not copied."""
        if self.array is None or max(columns) >= self.array.shape[1]:
            return np.stack([self.numbers(column, decimal) for column in columns], 1)
        if columns == list(range(self.array.shape[1])):
            return np.ascontiguousarray(self.array)
        return self.array.take(columns, 1)


def as_cell_text(value: Any) -> str:
    """As a text file would hold it."""
    if isinstance(value, list | tuple | np.ndarray):
        return json.dumps([*map(as_cell_text, value)])
    if isinstance(value, bytes):
        return value.decode()
    return value if isinstance(value, str) else "" if pd.isna(value) else str(value)


def _floats(cells: pd.Series) -> np.ndarray:
    return cells.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)


def join(sheets: list[tuple[str, Sheet]]) -> Sheet:
    """Match the columns by their names, or else by their order. Lines are counted on and on."""
    if len(sheets) == 1:
        return sheets[0][1]
    files, parts = zip(*sheets, strict=True)
    if len(kinds := {bool(sheet.columns.names): file for file, sheet in sheets}) > 1:
        raise ValueError(f"{kinds[True]} has a header, and {kinds[False]} has none")
    lengths = [len(sheet.frame) for sheet in parts]
    lines = [sheet.frame.index.to_numpy(np.int64) for sheet in parts]
    starts = [0, *itertools.accumulate(int(own.max(initial=0)) + 1 for own in lines)]
    found: dict[tuple[str, int], dict[int, int]] = {}
    names: dict[tuple[str, int], str] = {}
    for part, sheet in enumerate(parts):
        own = [*(sheet.columns.names or []), *[""] * sheet.frame.shape[1]][: sheet.frame.shape[1]]
        keys = [name.casefold() for name in own]
        for column, key in enumerate(keys):
            found.setdefault(place := (key, keys[:column].count(key)), {})[part] = column
            names.setdefault(place, own[column])

    def gather(columns: dict[int, int]) -> pd.Categorical:
        numbers, codes = {"": 0}, [np.zeros(length, np.int32) for length in lengths]
        for part, column in columns.items():
            rows, texts = parts[part].distinct(column)
            own = [numbers.setdefault(text, len(numbers)) for text in texts]
            codes[part] = np.array(own, np.int32)[rows]
        return pd.Categorical.from_codes(np.concatenate(codes), list(numbers))

    def name_line(line: int) -> str:
        part = bisect.bisect_right(starts, line) - 1
        return f"{line - starts[part]} of {files[part]}"

    index = np.concatenate([own + start for own, start in zip(lines, starts, strict=False)])
    frame = pd.DataFrame(dict(enumerate(map(gather, found.values()))), index)
    columns = Columns(max(sheet.columns.count for sheet in parts))
    if True in kinds:
        columns = Columns(len(names), list(names.values()))
    notes = [f"in {file}, {note}" for file, sheet in sheets for note in sheet.notes]
    source = pd.Categorical(np.array(files, object)).take(np.repeat(range(len(files)), lengths))
    return Sheet(frame, columns, parts[0].word, notes, parts[0].numeric, name_line, None, source)
