"""Find where a table's data begins, and what its columns are called."""

import collections
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from compsearch_jax.files.cells import CELL_ERROR, HASH_ID, is_missing, is_number, is_text, quoted
from compsearch_jax.files.dialect import Row
from compsearch_jax.numerics.errors import option

ID_NAMES = ("id", "ids", "item", "item_id", "item id", "itemid", "name", "index", "stimulus")
_MOST_TITLE_ROWS = 30


class Form(NamedTuple):
    """What a reader expects of a table."""

    of_numbers: bool = False
    """Else its cells are ids, which may be names, and recur."""
    count_known: Callable[[list[str]], int] = lambda cells: 0
    """Above 0 for a row with names of columns that the reader knows; the more, the surer."""
    ragged: bool = False
    fewest: int = 3
    """Cells in a row of ids."""
    is_data: Callable[[list[str]], bool] = lambda cells: False
    """Whether a row that starts with # is surely no comment."""


class Layout(NamedTuple):
    names: list[str] | None
    numeric: list[bool]
    """For each column, whether it mostly holds numbers."""
    first_line: int
    notes: list[str]


def find_layout(every: list[Row], header: bool | None, form: Form) -> Layout:
    """Judge the first rows of a file. `header` overrides the guess about the first row."""
    numeric = _numeric_columns(every, form)
    rows = [row for row in every if not is_comment(row.cells, numeric, form)]
    if not rows:
        raise ValueError("the file is empty")
    top = None if header is False else _known(rows, form)
    if top is None and header is not False:
        top = _over_numbers(rows, numeric, form, header)
    named = top is not None
    if top is None:
        top = next((i for i, row in enumerate(rows) if not _is_title(row, numeric, form)), 0)
        named = header or (header is None and _is_odd_header(rows[top:], numeric, form))
    names = rows[top].cells if named else None
    above = [row.cells for row in every if row.line < rows[top].line and row.cells[0][:1] == "#"]
    if names is None and header is None and above:  # As `numpy.savetxt` writes it.
        cells = [above[-1][0].lstrip("# "), *above[-1][1:]]
        cells = cells if cells[0] else cells[1:]
        fits = _are_names(cells, numeric, form) if form.of_numbers else form.count_known(cells)
        names = cells if fits else None
    data = rows[top + bool(named) :]
    if names and len(names) == len(numeric) - 1 and _has_row_names(data, numeric, form, header):
        names = ["", *names]
    notes = [f"line {row.line} was skipped as a title" for row in rows[: min(top, 10)]]
    if data and not form.of_numbers and header is not False:
        notes += _doubts_about_first(data, numeric, bool(names))
    first_line = data[0].line if data else rows[-1].line + 1
    return Layout(names and [name.strip() for name in names], numeric, first_line, notes)


def is_comment(cells: list[str], numeric: list[bool], form: Form) -> bool:
    """A row that starts with # is a comment, unless that can be an id, as #ff8800 can."""
    first = cells[0].strip()
    if not first.startswith("#") or form.is_data(cells):
        return False
    if not form.of_numbers:
        return len(cells) < (2 if len(numeric) == 2 else form.fewest) or not HASH_ID.fullmatch(
            first
        )
    if len(cells) != len(numeric):
        return True
    return not CELL_ERROR.fullmatch(first) and (numeric[0] or not any(map(is_number, cells)))


def bare(cells: Sequence[str]) -> list[str]:
    """The names in `cells`, without what differs between copies of one header."""
    return [name for cell in cells if (name := cell.strip('\ufeff "').casefold())]


def counts_up(cells: Sequence[str], starts: Sequence[int] = (0, 1)) -> bool:
    cells = [cell.strip() for cell in cells]
    return cells in [[str(i + start) for i in range(len(cells))] for start in starts]


def _numeric_columns(every: list[Row], form: Form) -> list[bool]:
    rows = [row.cells for row in every if not form.of_numbers or any(map(is_number, row.cells))]
    if not rows:
        raise ValueError("found no numbers" if every else "the file is empty")
    if form.of_numbers:
        rows = [cells for cells in rows if not cells[0].startswith("#")] or rows
    else:
        rows = [cells for cells in rows if not is_comment(cells, [], form)] or rows
        rows = rows[len(rows) // 2 :]  # Clear of any titles.
    widths = collections.Counter(map(len, rows))
    width = max(widths, key=lambda width: (widths[width], width))
    columns = list(zip(*(cells for cells in rows if len(cells) == width), strict=True))
    if form.of_numbers:
        return [sum(map(is_number, one)) >= max(sum(map(is_text, one)), 1) for one in columns]
    return [2 * sum(map(is_number, one)) > len(one) for one in columns]


def _known(rows: list[Row], form: Form) -> int | None:
    """Items can be called "anchor" and "head" too, but then they recur."""
    counts = [form.count_known(row.cells) for row in rows[:_MOST_TITLE_ROWS]]
    if not any(counts):
        return None
    top = counts.index(max(counts))
    names, every = set(bare(rows[top].cells)), [set(bare(row.cells)) for row in rows]
    return None if names <= set().union(*(row for row in every if row != names)) else top


def _over_numbers(
    rows: list[Row], numeric: list[bool], form: Form, header: bool | None
) -> int | None:
    """A row of names among those above the first that has all its numbers."""

    def lacks_numbers(row: Row) -> bool:
        return not all(map(is_number, itertools.compress(row.cells + [""] * len(numeric), numeric)))

    above = list(itertools.takewhile(lacks_numbers, rows))
    if named := [i for i, row in enumerate(above) if _are_names(row.cells, numeric, form)]:
        # A short title can pass for the header of a narrow table. In a wide one, a second row of
        # words is more likely bad data, and is reported as that.
        return named[-1 if len(numeric) <= 2 else 0]
    if not above or len(above[-1].cells) != len(numeric) - 1:
        return None
    data, (line, cells) = rows[len(above) :], above[-1]
    if not _are_names(["", *cells], numeric, form):
        return None
    if _has_row_names(data, numeric, form, header):
        return len(above) - 1
    if form.of_numbers and len(numeric) > 2 and all(row.cells[0].isdecimal() for row in data):
        raise ValueError(
            f"line {line}: this may be a title, or a header with no name over a column "
            f"of row numbers; {_say_if_header()}"
        )
    return None


def _has_row_names(data: list[Row], numeric: list[bool], form: Form, header: bool | None) -> bool:
    """R writes no cell of the header over them."""
    first = [row.cells[0].strip() for row in data]
    if form.of_numbers:
        return header or not numeric[0] or counts_up(first)
    return counts_up(first) or (numeric[0] and len(set(first)) == len(first) > 20)


def _are_names(cells: list[str], numeric: list[bool], form: Form) -> bool:
    """Whether there is a word over each column of numbers."""
    if any(map(str.strip, cells[len(numeric) :])):
        return False
    over = list(itertools.compress(cells + [""] * len(numeric), numeric))
    if numeric[0] and not over[0].strip():
        over.pop(0)  # pandas writes none over its index.
    if not form.of_numbers and len(bare(cells)) >= 3:
        over = bare(over)
    words = [cell.strip() and not is_number(cell) for cell in over]  # "Na" is sodium.
    return all(words) and any(map(is_text, over))


def _is_title(row: Row, numeric: list[bool], form: Form) -> bool:
    filled, differs = bare(row.cells), len(row.cells) != len(numeric)
    if not filled or not is_text(filled[0]) or _are_names(row.cells, numeric, form):
        return False
    if not form.of_numbers and len(filled) < 3:
        return len(numeric) >= 3 and (len(filled) == 1 or any(numeric) or len(row.cells) < 3)
    if not any(numeric):
        return differs and not form.ragged
    if not form.of_numbers or any(map(is_number, filled)):
        return numeric[0] and differs
    return differs or not any(map(is_missing, filled))


def _is_odd_header(rows: list[Row], numeric: list[bool], form: Form) -> bool:
    """Whether a first row that is not words over numbers is a header. Raises if in doubt."""
    cells = [cell.strip() for cell in rows[0].cells]
    if not cells[0] and len(cells) > (1 if form.of_numbers else 3) and counts_up(cells[1:]):
        return True  # As pandas writes a table without names.
    if not form.of_numbers:
        if counts_up(cells, [0]):
            return bool(_never_recur(rows, 10 if any(numeric) else 0))
        if not cells[0] and len(rows) > 2 and counts_up([row.cells[0] for row in rows[1:]]):
            return True  # pandas writes no name over its index.
        return not any(numeric) and len(_never_recur(rows, 10)) == len(cells)

    def rises(row: Row) -> bool:
        values = [cell.strip() for cell in itertools.compress(row.cells, numeric)]
        if len(values) < 2 or not all(map(str.isdecimal, values)):
            return False
        return all(float(low) < float(high) for low, high in itertools.pairwise(values))

    if cells[0].lower() in ID_NAMES:
        return True
    fractions = any(mark in cell for row in rows[1:] for cell in row.cells for mark in ".,")
    alone_rises = rises(rows[0]) and not any(map(rises, rows[1:]))
    if words := list(filter(is_text, itertools.compress(cells, numeric))):
        cause = f"has both numbers and the text {quoted(words[0])}"
    elif len(cells) > 1 and counts_up(cells, [0]) and fractions:
        cause = "counts from 0, as the column names that pandas writes do"
    elif alone_rises and len(rows) > 5 and (fractions or sum(numeric) > 3):
        cause = "alone holds rising whole numbers, as names such as years do"
    else:
        return False
    raise ValueError(f"line {rows[0].line}: the first row {cause}; {_say_if_header()}")


def _never_recur(rows: list[Row], times: int) -> set[str]:
    """The first row's cells that no other has, if a cell occurs so many `times` on average."""
    others = [cell.strip().removesuffix(".0") for row in rows[1:] for cell in row.cells]
    recur = times * len(set(others)) < len(others)
    return set(map(str.strip, rows[0].cells)) - set(others) if recur else set()


def _doubts_about_first(data: list[Row], numeric: list[bool], named: bool) -> list[str]:
    line, cells = data[0]
    if not named and counts_up(cells, [0]) and len(data) > 10:
        doubt = "pandas writes such a header"
    elif not any(numeric) and len(data) > 4 and len(_never_recur(data, 0)) == len(set(cells)):
        doubt = f"{quoted(cells[0])} and its other ids do not recur"
    else:
        return []
    advice = "delete it" if named else f"pass {option('header', True)}"
    return [f"line {line} is taken as data, though {doubt}; if it is a header, {advice}"]


def _say_if_header() -> str:
    return f"pass {option('header', True)} or {option('header', False)}"
