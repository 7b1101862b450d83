"""Find where a table's data begins, and what its columns are called."""

import collections
import dataclasses
import itertools
import re
from collections.abc import Sequence

from compsearch_jax.files.cells import is_missing, is_number, is_text, quoted
from compsearch_jax.files.dialect import Row

ID_NAMES = ("id", "ids", "item", "item_id", "item id", "itemid", "name", "index")
CELL_ERROR = re.compile(r"#N/A|#[A-Z/0]+[!?]")  # As spreadsheets write #DIV/0!


@dataclasses.dataclass(frozen=True)
class Layout:
    names: list[str] | None
    numeric: list[bool]
    """For each column, whether it mostly holds numbers."""
    blank: list[bool]
    """For each column, whether it has neither a name nor values."""
    first_line: int
    titles: list[int]
    """The lines above the table that were skipped, comments aside."""

    def is_comment(self, row: Row) -> bool:
        return _is_comment(row, self.numeric)


def find_layout(rows: list[Row], header: bool | None) -> Layout:
    """Judge the first `rows` of a file. `header` overrides the guess about the first row."""
    counted = [row for row in rows if any(map(is_number, row.cells))]
    counted = [row for row in counted if not row.cells[0].startswith("#")] or counted
    if not counted:
        raise ValueError("found no numbers" if rows else "the file is empty")
    widths = collections.Counter(len(row.cells) for row in counted)
    width = max(widths, key=lambda width: (widths[width], width))
    columns = list(zip(*(row.cells for row in counted if len(row.cells) == width), strict=True))
    numeric = [sum(map(is_number, cells)) >= max(sum(map(is_text, cells)), 1) for cells in columns]

    def is_complete(row: Row) -> bool:
        cells = (row.cells + [""] * width)[:width]
        return all(is_number(cell) for cell, wanted in zip(cells, numeric, strict=True) if wanted)

    comments = [row for row in rows if _is_comment(row, numeric)]
    rows = [row for row in rows if not _is_comment(row, numeric)]
    complete = next((i for i, row in enumerate(rows) if is_complete(row)), len(rows))
    named = [i for i in range(complete) if _as_names(rows[i], numeric)]
    if not named and complete and header is not False:
        line, cells = rows[complete - 1]
        padded = Row(line, ["", *cells])  # R writes no cell over its row names.
        if len(padded.cells) == width and _as_names(padded, numeric):
            if header or not numeric[0] or counts_up(columns[0]):
                rows[complete - 1], named = padded, [complete - 1]
            elif width > 2 and all(map(str.isdecimal, columns[0])):
                raise ValueError(
                    f"line {line}: this may be a title, or a header with no name over a column "
                    "of row numbers; pass --header or --no-header"
                )
    names = None
    if named and header is not False:
        # A short title can pass for the header of a narrow table. In a wide one, a second row of
        # words is more likely bad data, and is reported as that.
        top = named[-1 if width <= 2 else 0]
        names = _as_names(rows[top], numeric)
    else:
        top = next((i for i, row in enumerate(rows) if not _is_title(row, numeric)), len(rows) - 1)
        if header or (header is None and _is_odd_header(rows[top:], numeric)):
            names = (rows[top].cells + [""] * width)[:width]
    first_line = rows[top].line + (names is not None)
    above = [row for row in comments if row.line < first_line]
    if names is None and header is None and above:  # As `numpy.savetxt` writes it.
        cells = [above[-1].cells[0].lstrip("# "), *above[-1].cells[1:]]
        names = _as_names(Row(0, cells if cells[0] else cells[1:]), numeric)
    if names is not None:
        names = [name.strip() for name in names]
    blank = [
        not any(map(str.strip, cells)) and not (names and names[i])
        for i, cells in enumerate(columns)
    ]
    return Layout(names, numeric, blank, first_line, [row.line for row in rows[:top]])


def _is_comment(row: Row, numeric: list[bool]) -> bool:
    """A row that starts with # is a comment, unless that can be an id, as #ff8800 can."""
    first = row.cells[0].strip()
    if not first.startswith("#") or (
        len(row.cells) == len(numeric) and CELL_ERROR.fullmatch(first)
    ):
        return False
    return numeric[0] or len(row.cells) != len(numeric) or not any(map(is_number, row.cells))


def _as_names(row: Row, numeric: list[bool]) -> list[str] | None:
    """The names in `row`, if it has a word over each column of numbers."""
    cells, width = row.cells, len(numeric)
    if any(map(str.strip, cells[width:])):
        return None
    cells = (cells + [""] * width)[:width]
    over_numbers = [cell for cell, wanted in zip(cells, numeric, strict=True) if wanted]
    if numeric[0] and not cells[0].strip():
        over_numbers.pop(0)  # Nor does pandas over its index.
    words = [cell.strip() and not is_number(cell) for cell in over_numbers]  # "Na" is sodium.
    return cells if all(words) and any(map(is_text, over_numbers)) else None


def _is_title(row: Row, numeric: list[bool]) -> bool:
    filled = [cell for cell in row.cells if cell.strip()]
    if not is_text(filled[0]) or _as_names(row, numeric):
        return False
    if not any(map(is_number, filled)):
        return len(row.cells) != len(numeric) or not any(map(is_missing, filled))
    return numeric[0] and len(row.cells) != len(numeric)


def _is_odd_header(rows: list[Row], numeric: list[bool]) -> bool:
    """Whether a first row with numbers in it is a header. Raises where that is unclear."""
    cells = [cell.strip() for cell in rows[0].cells]

    def rises(row: Row) -> bool:
        pairs = zip(row.cells, numeric, strict=False)
        values = [cell.strip() for cell, wanted in pairs if wanted]
        if len(values) < 2 or not all(map(str.isdecimal, values)):
            return False
        return all(float(low) < float(high) for low, high in itertools.pairwise(values))

    if cells[0].lower() in ID_NAMES or (not cells[0] and len(cells) > 1 and counts_up(cells[1:])):
        return True
    words = [cell for cell, wanted in zip(cells, numeric, strict=False) if wanted and is_text(cell)]
    fractions = any(mark in cell for row in rows[1:] for cell in row.cells for mark in ".,")
    alone_rises = rises(rows[0]) and not any(map(rises, rows[1:]))
    if words:
        cause = f"has both numbers and the text {quoted(words[0])}"
    elif len(cells) > 1 and cells[0] == "0" and counts_up(cells) and fractions:
        cause = "counts from 0, as the column names that pandas writes do"
    elif alone_rises and len(rows) > 5 and (fractions or sum(numeric) > 3):
        cause = "alone holds rising whole numbers, as names such as years do"
    else:
        return False
    raise ValueError(f"line {rows[0].line}: the first row {cause}; pass --header or --no-header")


def counts_up(cells: Sequence[str]) -> bool:
    return list(cells) in [[str(i + start) for i in range(len(cells))] for start in (0, 1)]
