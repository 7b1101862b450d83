"""Find how a text table is punctuated.

The sniffers of `csv`, pandas and DuckDB miss decimal commas and columns split by spaces.
"""

import csv
import io
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from compsearch_jax.files.cells import is_number, number, quoted
from compsearch_jax.numerics.errors import BadArgument, option

SAMPLE_ROWS, _SAMPLE_CHARACTERS = 1000, 200_000
_NAMED = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class Row(NamedTuple):
    line: int
    cells: list[str]


def split_rows(text: str, separator: str, first_line: int = 1) -> Iterator[Row]:
    """The rows that are not blank lines. A space as `separator` stands for any run of blanks."""
    lines: Iterable[str] = io.StringIO(text)
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), first_line
    try:
        for cells in reader:
            if cells:
                yield Row(line, cells)
            line = first_line + reader.line_num
    except csv.Error as error:
        raise ValueError(f"line {line}: {error}; is a quotation mark left open?") from None


def first_rows(rows: Iterable[Row]) -> list[Row]:
    """Those from which the layout is judged."""
    sample, size = [], 0
    for row in itertools.islice((r for r in rows if any(map(str.strip, r.cells))), SAMPLE_ROWS):
        sample.append(row)
        size += sum(map(len, row.cells))
        if size > _SAMPLE_CHARACTERS and len(sample) > 8:
            break
    return sample


def check_separator(given: str) -> str:
    """The character that the user means by `given`."""
    given = _NAMED.get(given.lower(), given)
    if len(given) != 1 or given in '"\r\n':
        raise BadArgument("separator", f"must be one character, tab or space; got {given!r}")
    return given


def separator_of_numbers(text: str, decimal: str | None) -> str:
    """The one that leaves the most digits inside numbers."""
    best = max("\t;|,", key=lambda separator: _digits_in_numbers(text, separator))
    if not _digits_in_numbers(text, best):
        return " " if _digits_in_numbers(text, " ") or best not in text else best
    if best != ",":
        return best
    # The commas may be decimal marks, in columns split by spaces or in a single column.
    spaced = [row.cells for row in _try(text, " ") if any(map(is_number, row.cells))]
    with_commas = [cell for cells in spaced for cell in cells if "," in cell]
    if not with_commas or any(number(cell, ",") is None for cell in with_commas):
        return ","
    if decimal == "," or (len(spaced) > 1 and all(len(cells) > 1 for cells in spaced)):
        return " "
    rows = _try(text, ",")
    pairs = [row for row in rows if len(row.cells) == 2]
    if decimal or not all(is_number(row.cells[1]) for row in pairs):
        return ","
    if len(pairs) < len(rows) or any(re.match(r"-0,|.*,0\d", ",".join(r.cells)) for r in pairs):
        line, cells = (pairs or rows)[0]
        raise ValueError(
            f"line {line}: {quoted(','.join(cells))} may be two numbers, or one with a "
            f"decimal comma; pass {option('separator', ',')} or {option('decimal', ',')}"
        )
    return ","


def separator_of_ids(text: str, count_known: Callable[[list[str]], int], fewest: int) -> str:
    """The one under which a known header fits the rows, or else most rows may be judgments."""

    def merit(separator: str) -> tuple[int, float, bool, bool]:
        every = [row.cells for row in _try(text, separator)]
        rows = [cells for cells in every if len(cells) >= fewest or not cells[0].startswith("#")]
        rows = rows[len(rows) // 2 :]
        widths = [len(cells) for cells in rows]
        fit = sum(_may_be_a_judgment(cells, fewest) for cells in rows) / max(len(rows), 1)
        known = [count_known(cells) for cells in every[:30] if len(cells) in widths]
        splits_lists = separator != "\t" and any("," in cells[0] for cells in rows[-3:])
        if separator == " ":  # Names and lists have spaces too, so those come last.
            fit = -1 if any(known) else min(fit, 0.5)
        return max(known, default=0), fit, not splits_lists, separator in text

    return max(",\t;| " if "," not in text else "\t;|, ", key=merit)


def _may_be_a_judgment(cells: list[str], fewest: int) -> bool:
    """The `fewest` cells, or two of which one is a list; and no list that is cut in two."""
    if any(cell.count("[") != cell.count("]") for cell in cells):
        return False
    return len(cells) >= fewest or (len(cells) == 2 and "[" in "".join(cells))


def find_decimal(cells: Iterable[tuple[int, str]]) -> str:
    """The decimal mark of `cells`, each of which comes with its line."""
    votes, unclear = {".": 0, ",": 0}, None
    for line, cell in cells:
        marks = [mark for mark in votes if number(cell, mark) is not None]
        if len(marks) == 1:
            votes[marks[0]] += 1
        elif marks and "," in cell:
            unclear = unclear or f"line {line}: {quoted(cell)}"
    if unclear and not any(votes.values()):
        raise ValueError(
            f"{unclear} may have a decimal comma or a comma between thousands; "
            f"pass {option('decimal', ',')} or {option('decimal', '.')}"
        )
    return max(votes, key=votes.__getitem__)


def _try(text: str, separator: str) -> list[Row]:
    try:
        return first_rows(split_rows(text, separator))
    except ValueError:  # Under a wrong separator, a whole line can be too long for one cell.
        return []


def _digits_in_numbers(text: str, separator: str) -> int:
    rows = [row.cells for row in _try(text, separator) if len(row.cells) > 1]
    rows = [cells for cells in rows if not cells[0].startswith("#")] or rows
    return sum(sum(map(str.isdigit, cell)) for cells in rows for cell in cells if is_number(cell))
