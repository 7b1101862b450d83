"""Rows of text cells as a sheet: from CSV and its relatives, or from a spreadsheet."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from compsearch_jax.files import dialect
from compsearch_jax.files.columns import Columns
from compsearch_jax.files.dialect import Row
from compsearch_jax.files.features import ReadOptions
from compsearch_jax.files.header_row import Form, Layout, bare, find_layout, is_comment
from compsearch_jax.files.sheet import Sheet
from compsearch_jax.numerics.memory import check_memory

_HEAD_CHARACTERS, _PIECE_CHARACTERS = 2**21, 2**24
_BLOCK_BYTES = 2**22  # Arrow gives each block to a thread.


def from_text(text: str, options: ReadOptions, form: Form) -> Sheet:
    head = text[: text.find("\n", _HEAD_CHARACTERS) + 1 or None]
    if options.separator is not None:
        separator = dialect.check_separator(options.separator)
    elif form.of_numbers:
        separator = dialect.separator_of_numbers(head, options.decimal)
    else:
        separator = dialect.separator_of_ids(head, form.count_known, form.fewest)
    sample = dialect.first_rows(dialect.split_rows(head, separator))
    layout = find_layout(sample, options.header, form)
    pieces = _pieces(text, layout.first_line)
    return _as_sheet((_parse(*one, separator, len(layout.numeric)) for one in pieces), layout, form)


def from_rows(rows: list[Row], options: ReadOptions, form: Form) -> Sheet:
    layout = find_layout(dialect.first_rows(rows), options.header, form)
    data = [row for row in rows if row.line >= layout.first_line]
    return _as_sheet([_as_table(data, len(layout.numeric))], layout, form)


def _pieces(text: str, first_line: int) -> Iterator[tuple[str, int, int]]:
    """Whole rows from `first_line` on, with each piece's first line and number of lines."""
    start, line = 0, first_line
    for _ in range(first_line - 1):
        start = text.find("\n", start) + 1 or len(text)
    while start < len(text):
        end, quotes = start, 0
        while end < len(text) and (end == start or quotes % 2):  # A quoted cell may span lines.
            before, end = end, text.find("\n", end + _PIECE_CHARACTERS) + 1 or len(text)
            quotes += text.count('"', before, end)
        lines = text.count("\n", start, end - 1) + 1
        yield text[start:end], line, lines
        start, line = end, line + lines


def _parse(piece: str, line: int, lines: int, separator: str, width: int) -> pa.Table:
    """Arrow takes a piece that has a row of the usual width on each line, and `csv` the rest."""
    padding = ("  ", "\t", "\n ", " \n") if separator == " " else (f'{separator} "', '\n "', '  "')
    names, has_quotes = [*map(str, range(width))], '"' in piece
    is_padded = (has_quotes or separator == " ") and any(mark in piece for mark in padding)
    if piece[0] != " " and not is_padded:
        with contextlib.suppress(ValueError):
            table = pyarrow.csv.read_csv(
                pa.py_buffer(piece.encode()),
                pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES),
                pyarrow.csv.ParseOptions(
                    delimiter=separator, ignore_empty_lines=False, newlines_in_values=has_quotes
                ),
                pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
            if len(table) == lines:
                return table.append_column("line", pa.array(line + np.arange(lines), pa.uint32()))
    rows = list(dialect.split_rows(piece, separator, line))
    if rows and piece.count('"') % 2 and "\n" in rows[-1].cells[-1].strip():
        raise ValueError(f"line {rows[-1].line}: a quotation mark is left open")
    return _as_table(rows, width)


def _as_table(rows: list[Row], width: int) -> pa.Table:
    width = max([width, *(len(row.cells) for row in rows)])
    check_memory(64 * width * len(rows), f"rows of {width:,} cells", "leave out the longest rows")
    columns = itertools.zip_longest(*(row.cells for row in rows), [None] * width)
    table = {str(i): pa.array(cells[:-1], pa.string()) for i, cells in enumerate(columns)}
    return pa.table(table | {"line": pa.array([row.line for row in rows], pa.uint32())})


def _compact(table: pa.Table) -> pa.Table:
    """Ids recur, so each is held once."""
    *cells, lines = table.columns
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        encoded = pool.map(lambda column: column.combine_chunks().dictionary_encode(), cells)
    return pa.table([*encoded, lines], table.column_names)


def _as_sheet(tables: Iterable[pa.Table], layout: Layout, form: Form) -> Sheet:
    width = max(len(layout.numeric), len(layout.names or ()))
    tables = itertools.chain([_as_table([], width)], tables)
    parts = tables if form.of_numbers else map(_compact, tables)
    whole = pa.concat_tables(parts, promote_options="default")
    frame = whole.to_pandas(types_mapper={pa.string(): pd.StringDtype("pyarrow")}.get)
    del whole
    pa.default_memory_pool().release_unused()
    frame = frame.set_index("line").rename(columns=int)
    names = layout.names and (layout.names + [""] * width)[:width]
    sheet = Sheet(frame, Columns(width, names), "line", layout.notes, layout.numeric)
    empty, others = _empty_rows(sheet), _comments_and_headers(sheet, layout, form)
    if not (empty | others).any():
        return sheet
    inner = empty[: len(empty) - empty[::-1].argmin()]
    if form.of_numbers and inner.any():  # Each may have been an item.
        layout.notes.append(f"empty rows, as on {sheet.place(inner.argmax())}, were skipped")
    return sheet.rows(~(empty | others))


def _empty_rows(sheet: Sheet) -> np.ndarray:
    empty = np.ones(len(sheet.frame), bool)
    for column in sheet.frame:
        if empty.any():
            empty[empty] = ~(sheet if empty.all() else sheet.rows(empty)).test(column, bool)
    return empty


def _comments_and_headers(sheet: Sheet, layout: Layout, form: Form) -> np.ndarray:
    """Files that were joined repeat their header."""
    names = bare(layout.names or [])
    names = [] if any(map(str.isdecimal, names)) else names
    first_named = next((i for i, name in enumerate(layout.names or []) if name), 0)
    suspects = sheet.test(0, lambda cell: cell.startswith("#"))
    suspects |= sheet.test(first_named, lambda cell: cell.strip('\ufeff "').casefold() in names)
    found = np.zeros(len(suspects), bool)
    rows = sheet.frame[suspects].itertuples(index=False)
    for row, values in zip(np.flatnonzero(suspects), rows, strict=True):
        cells = [cell for cell in values if isinstance(cell, str)]
        is_header = bool(names) and sorted(bare(cells)) == sorted(names)
        if is_header and bare(cells) != names:
            raise ValueError(
                f"{sheet.place(row)}: a second header has its columns in another order"
            )
        found[row] = is_header or is_comment(cells, layout.numeric, form)
    return found
