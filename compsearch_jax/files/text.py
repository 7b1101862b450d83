"""Features from a .csv, .tsv or .txt file."""

import itertools
import re
from pathlib import Path

import numpy as np

from compsearch_jax.files.cells import is_missing, is_text, numbers, quoted
from compsearch_jax.files.columns import Columns
from compsearch_jax.files.dialect import (
    Row,
    check_decimal,
    decode,
    find_decimal,
    find_separator,
    sample_rows,
    split_rows,
)
from compsearch_jax.files.features import Features, ReadOptions, check_labels
from compsearch_jax.files.layout import ID_NAMES, Layout, find_layout

_TOTALS = ("total", "totals", "grand total", "sum")
_CELLS_A_BLOCK = 100_000
_MEMORY_A_BYTE = 12


def read_text(path: Path, options: ReadOptions) -> Features:
    """Read a table of numbers, with an optional header and an optional column of ids."""
    text = decode(path, _MEMORY_A_BYTE)
    separator = find_separator(text, options.separator, options.decimal)
    layout = find_layout(sample_rows(text, separator), options.header)
    columns = Columns(len(layout.numeric), layout.names)
    id_column, kept = _choose_columns(columns, layout, options)

    def is_data(row: Row) -> bool:
        return row.line >= layout.first_line and not layout.is_comment(row)

    decimal = check_decimal(options.decimal)
    rows = (_fit(row, layout) for row in split_rows(text, separator) if is_data(row))
    blocks, lines, labels = [np.zeros((0, len(kept)))], [], []
    while block := list(itertools.islice(rows, 1 + _CELLS_A_BLOCK // columns.count)):
        cells = [row.cells[column] for row in block for column in kept]
        if not decimal and re.search("[.,]", "".join(cells)):  # Whole numbers decide nothing.
            decimal = find_decimal([Row(line, [row[i] for i in kept]) for line, row in block])
        blocks.append(numbers(cells, decimal or ".").reshape(-1, len(kept)))
        for row, column in np.argwhere(~np.isfinite(blocks[-1]))[:1]:
            raise ValueError(_explain(block[row], kept[column], columns, layout, decimal or "."))
        if id_column is not None:
            lines += [row.line for row in block]
            labels += [row.cells[id_column].strip() for row in block]

    values = np.concatenate(blocks)
    notes = tuple(f"line {line} was skipped as a title" for line in layout.titles[:10])
    if empty := re.search(rf"\n{re.escape(separator)}+\r?\n", text.rstrip(separator + "\r\n")):
        line = text.count("\n", 0, empty.end())
        notes += (f"rows of empty cells, as on line {line}, were skipped",) * (separator != " ")
    names = layout.names and [layout.names[column] for column in kept]
    if id_column is None:
        return Features(values, None, notes, names)
    if options.id_column is None and not layout.numeric[id_column]:
        notes += (f"{columns.describe(id_column)} holds text, and is taken as the ids",)
    if (
        labels
        and labels[-1].lower() in _TOTALS
        and np.allclose(values[:-1].sum(0), values[-1], 0.01)
    ):
        values, labels = values[:-1], labels[:-1]
        notes += (f"line {lines[-1]} was skipped as a row of totals",)
    advice = f"if {columns.describe(id_column)} is text and no id, leave it out with --drop"
    ids = check_labels(labels, lambda row: f"line {lines[row]}", advice)
    return Features(values, ids, notes, names)


def _choose_columns(
    columns: Columns, layout: Layout, options: ReadOptions
) -> tuple[int | None, list[int]]:
    """Return the column of ids, if any, and those of the features."""
    dropped = set(columns.find_all(options.drop, "--drop"))
    kept = [i for i in range(columns.count) if i not in dropped and not layout.blank[i]]
    names = [name.lower() for name in layout.names or ["?"] * columns.count]
    row_numbers = [i for i in kept[:1] if i == 0 and names[i] in ("", "unnamed: 0")]
    kept = kept[len(row_numbers) :]
    if options.id_column is not None:
        candidates = [columns.find_one(options.id_column, "--id-column")]
    else:
        first = [i for i in kept[:1] if names[i] in ID_NAMES or not layout.numeric[i]]
        candidates = [i for i in kept if names[i] == "id"] + first + row_numbers
    id_column = candidates[0] if candidates else None
    kept = [i for i in kept if i != id_column]
    if not kept:
        raise ValueError("no column of features is left")
    return id_column, kept


def _fit(row: Row, layout: Layout) -> Row:
    """Check that `row` fills the table's columns and no others."""
    width, count = len(layout.blank), len(row.cells)
    if count == width and not any(layout.blank):
        return row
    stray = (cell for i, cell in enumerate(row.cells) if i >= width or layout.blank[i])
    if any(map(str.strip, stray)) or not all(layout.blank[count:]):
        filled = sum(1 for cell in row.cells if cell.strip())
        cause = "a value is missing" if count < width else "a value is outside the table"
        raise ValueError(
            f"line {row.line}: {cause}: the table has {layout.blank.count(False)} columns, "
            f"and this row fills {filled}"
        )
    return Row(row.line, row.cells + [""] * (width - count))


def _explain(row: Row, column: int, columns: Columns, layout: Layout, decimal: str) -> str:
    cell, place = row.cells[column], f"line {row.line}, {columns.describe(column)}"
    if is_missing(cell):
        return f"{place}: the value is missing" + f" ({quoted(cell)})" * bool(cell.strip())
    if not layout.numeric[column]:
        return f"{place}: {quoted(cell)} is text; pass the column to --drop or to --id-column"
    if is_text(cell):
        return f"{place}: {quoted(cell)} is text, not a number"
    if np.isfinite(numbers([cell], "," if decimal == "." else ".")[0]):
        return f"{place}: {quoted(cell)} does not use the decimal mark {decimal!r}; see --decimal"
    return f"{place}: {quoted(cell)} is not a finite number"
