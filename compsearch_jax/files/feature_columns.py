"""Which columns of a sheet are features, and which holds the items' ids."""

import re
from typing import Any

import numpy as np

from compsearch_jax.files.cells import is_missing, is_number, is_text, number, quoted
from compsearch_jax.files.columns import ROW_NUMBERS
from compsearch_jax.files.dialect import SAMPLE_ROWS
from compsearch_jax.files.features import Features, ReadOptions, check_labels
from compsearch_jax.files.header_row import ID_NAMES, Form, counts_up
from compsearch_jax.files.sheet import Sheet
from compsearch_jax.files.sources import read_sheet
from compsearch_jax.numerics.errors import option
from compsearch_jax.numerics.items import first_not_finite

_TOTALS = ("total", "totals", "grand total", "sum")
_LIKE_AN_ID = re.compile(r".*(?i:[\W_](id|idx|index))|.*[a-z](ID|Id)|(?i:id[\W_].*|uu?id)")


def read_table(source: Any, options: ReadOptions) -> Features:
    return as_features(read_sheet(source, options, Form(of_numbers=True)), options)


def as_features(sheet: Sheet, options: ReadOptions) -> Features:
    columns, notes = sheet.columns, list(sheet.notes)
    used = _used_columns(sheet)
    id_column, kept = _choose_columns(sheet, used, options, notes)
    decimal = sheet.find_decimal(kept, options.decimal)
    values = sheet.table(kept, decimal)
    if place := first_not_finite(values):
        row, column = place
        raise ValueError(_explain(sheet, row, kept[column], decimal))
    names = [columns.names[i] for i in kept] if columns.names else []
    if id_column is None:
        return Features(values, None, tuple(notes), names if any(names) else None)
    labels = sheet.cells(id_column)
    if sheet.frame[id_column].dtype.kind == "f":
        labels = [label.removesuffix(".0") for label in labels]
    is_total = labels and labels[-1].lower() in _TOTALS
    if is_total and np.allclose(values[:-1].sum(0), values[-1], 0.01):
        values, labels = values[:-1], labels[:-1]
        notes.append(f"{sheet.place(-1)} was skipped as a row of totals")
    remedy = f"leave it out with {option('drop')}"
    advice = f"if {columns.describe(id_column)} is text and no id, {remedy}"
    ids = check_labels(labels, sheet.place, advice)
    return Features(values, ids, tuple(notes), names if any(names) else None)


def _used_columns(sheet: Sheet) -> list[int]:
    """Those with a name or a first value. Every row of text must fill them, and no others."""
    count, names = sheet.columns.count, sheet.columns.names
    if not sheet.numeric:
        return list(range(count))
    first = sheet.rows(slice(SAMPLE_ROWS))
    used = [
        i for i in range(count) if (names and names[i]) or sheet.numeric[i] or any(first.cells(i))
    ]
    faults = {"a value is missing": sheet.frame[used[-1]].isna().to_numpy()}
    outside = [sheet.test(i, bool) for i in sheet.frame.columns.difference(used)]
    faults["a value is outside the table"] = np.any(outside, 0)
    for cause, rows in faults.items():
        for row in np.flatnonzero(rows)[:1]:
            raise ValueError(f"{sheet.place(row)}: {cause}: the table has {len(used)} columns")
    return used


def _choose_columns(
    sheet: Sheet, used: list[int], options: ReadOptions, notes: list[str]
) -> tuple[int | None, list[int]]:
    """Return the column of ids, if any, and those of the features."""
    columns = sheet.columns
    dropped = columns.find_all(options.drop, "drop")
    kept, names = [i for i in used if i not in dropped], columns.names or ["?"] * columns.count
    numbering = [i for i in kept if _numbers_the_rows(sheet, i, names[i])]
    kept = [i for i in kept if i not in numbering]
    like_ids = [i for i in kept if _LIKE_AN_ID.fullmatch(names[i])]
    unique = [i for i in like_ids if _could_be_ids(sheet.cells(i))]
    chosen = sheet.beside
    if options.id_column is not None:
        chosen = columns.find_one(options.id_column, "id_column")
    elif chosen is None:
        first = [i for i in kept[:1] if names[i].lower() in ID_NAMES or _holds_text(sheet, i)]
        called_id = [i for i in kept if names[i].lower() == "id"]
        chosen = next(iter(called_id + first + unique + numbering[::-1]), None)
        if chosen is not None and (chosen in unique or _holds_text(sheet, chosen)):
            why = "holds text, and is" if _holds_text(sheet, chosen) else "is"
            notes.append(f"{columns.describe(chosen)} {why} taken as the ids")
    for i in sorted({*numbering, *like_ids} - {chosen}):
        if i in like_ids and i not in unique:
            remedy = f"{option('drop')} leaves it out"
            notes.append(f"{columns.describe(i)} is taken as a feature; {remedy}")
        elif names[i]:
            notes.append(f"{columns.describe(i)} is left out, since it numbers the rows")
    if not (kept := [i for i in kept if i != chosen and i not in unique]):
        raise ValueError("no column of features is left")
    return chosen, kept


def _numbers_the_rows(sheet: Sheet, column: int, name: str) -> bool:
    if column == 0 and name.lower() in ("", "unnamed: 0"):
        return True
    if re.fullmatch(r"X(\.\d+)?", name):  # R's name for them, but also that of a coordinate.
        return column < 2 and len(sheet.frame) > 20 and counts_up(sheet.cells(column), [1])
    return bool(name and ROW_NUMBERS.fullmatch(name)) and _could_be_ids(sheet.cells(column))


def _could_be_ids(cells: list[str]) -> bool:
    return len(set(cells)) == len(cells) and all(c.isdecimal() or is_text(c) for c in cells)


def _holds_text(sheet: Sheet, column: int) -> bool:
    if sheet.numeric:
        return not any(sheet.numeric[column : column + 1])
    if sheet.frame[column].dtype.kind in "biuf":
        return False
    cells = sheet.rows(slice(SAMPLE_ROWS)).cells(column)
    return sum(map(is_text, cells)) > sum(map(is_number, cells))


def _explain(sheet: Sheet, row: int, column: int, decimal: str) -> str:
    (cell,) = sheet.rows([row]).cells(column)
    place = f"{sheet.place(row)}, {sheet.columns.describe(column)}"
    if is_missing(cell):
        return f"{place}: the value is missing" + (f" ({quoted(cell)})" if cell else "")
    if _holds_text(sheet, column):
        remedy = f"pass the column to {option('drop')} or to {option('id_column')}"
        return f"{place}: {quoted(cell)} is text; {remedy}"
    if is_text(cell):
        return f"{place}: {quoted(cell)} is text, not a number"
    if number(cell, decimal) is None and is_number(cell):
        cause = f"does not use the decimal mark {decimal!r}; see {option('decimal')}"
        return f"{place}: {quoted(cell)} {cause}"
    return f"{place}: {quoted(cell)} is not a finite number"
