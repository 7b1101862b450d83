"""Find the separator and the header of a table whose cells may be names."""

import collections
import dataclasses
import re

from compsearch_jax.files.cells import HASH_ID, is_number, is_text, quoted
from compsearch_jax.files.columns import Columns
from compsearch_jax.files.dialect import Row, check_separator, sample_rows, try_sample
from compsearch_jax.files.judgments.roles import Request, roles_of
from compsearch_jax.files.layout import counts_up

_HEAD_CHARACTERS = 1_000_000
_MOST_TITLE_ROWS = 30


@dataclasses.dataclass(frozen=True)
class Heading:
    separator: str
    columns: Columns
    header: list[str] | None
    """The header's cells, as they stand in the file."""
    first_line: int
    sample: list[list[str]]
    """The first rows of data, padded to the table's width."""
    notes: list[str]


def is_comment(cells: list[str]) -> bool:
    """A row that starts with # is a comment, unless that can be an id, as #ff8800 can."""
    if not cells or not cells[0].startswith("#"):
        return False
    return len(cells) < 3 or not HASH_ID.fullmatch(cells[0].strip())


def bare(cells: list[str]) -> list[str]:
    """The names in `cells`, without what differs between copies of one header."""
    return [name for cell in cells if (name := cell.strip('\ufeff "').casefold())]


def find_heading(
    text: str, separator: str | None, header: bool | None, request: Request
) -> Heading:
    """Judge the first rows of `text`. `header` overrides the guess about the first of them."""
    text = text[:_HEAD_CHARACTERS]
    separator = _find_separator(text) if separator is None else check_separator(separator)
    every = sample_rows(text, separator)
    rows = [row for row in every if not is_comment(row.cells)]
    if not rows:
        raise ValueError("the file is empty")
    body = rows[len(rows) // 2 :]  # Clear of any titles.
    numeric = [
        2 * sum(any(map(is_number, row.cells[column : column + 1])) for row in body) > len(body)
        for column in range(_usual([len(row.cells) for row in body]))
    ]
    asked = {
        name.strip().casefold()
        for name in (*request.columns, request.weight, request.group)
        if name
    }
    top = None if header is False else _known_header(rows, {n for n in asked if not is_number(n)})
    is_header, notes = top is not None, []
    if top is None:
        ragged = request.kind in ("ranking", "choice")
        top = next((i for i, row in enumerate(rows) if not _is_title(row, numeric, ragged)), 0)
        is_header = header or (header is None and _is_over_numbers(rows[top].cells, numeric))
    notes += [f"line {row.line} was skipped as a title" for row in rows[: min(top, 10)]]
    first, data = rows[top], [row.cells for row in rows[top + bool(is_header) :]]
    if not data:
        raise ValueError("the file has a header, and no judgments")
    names = first.cells if is_header else None
    if not is_header and header is None:
        names = _commented_header([row for row in every if row.line < first.line])
    if not any(numeric) and _stands_apart(data):
        advice = "delete it" if names else "pass --header"
        notes.append(
            f"line {rows[top + bool(is_header)].line} is taken as a judgment, though "
            f"{quoted(data[0][0])} and its other ids do not recur; if it is a header, {advice}"
        )
    width = _usual([len(cells) for cells in data])
    if names and len(names) == width - 1 and counts_up([cells[0].strip() for cells in data]):
        names = ["", *names]  # R writes no cell over its row names.
    if request.kind in ("ranking", "choice"):
        width = max(map(len, data))
    width = max(width, len(names or []))
    columns = Columns(width, names and [name.strip() for name in _fitted(names, width)])
    sample = [_fitted(cells, width) for cells in data]
    return Heading(separator, columns, names, first.line + bool(is_header), sample, notes)


def _find_separator(text: str) -> str:
    """The first that gives most rows three cells. Spaces come last, since lists have those too."""

    def fit(separator: str) -> float:
        rows = [row.cells for row in try_sample(text, separator) if not is_comment(row.cells)]
        rows = rows[len(rows) // 2 :]
        return sum(len(cells) >= 3 for cells in rows) / max(len(rows), 1)

    def spoils_anchors(separator: str) -> bool:
        return any("," in row.cells[0] for row in try_sample(text, separator)[-3:])

    best = max("\t;|,", key=lambda s: (fit(s), s == "\t" or not spoils_anchors(s)))
    if fit(best) > 0.5:
        return best
    return (
        " "
        if fit(" ") > 0.5 and best not in text[-200:]
        else max("\t;|, ", key=lambda s: (fit(s), s in text))
    )


def _usual(widths: list[int]) -> int:
    counts = collections.Counter(widths)
    return max(counts, key=lambda width: (counts[width], width))


def _fitted(cells: list[str], width: int) -> list[str]:
    return (cells + [""] * width)[:width]


def _names_roles(cells: list[str]) -> bool:
    known = [roles for roles in map(roles_of, cells) if roles]
    return len({*map(frozenset, known)}) > 1 or any(roles & {"odd", "central"} for roles in known)


def _known_header(rows: list[Row], asked: set[str]) -> int | None:
    """Items can be called "anchor" and "head" too, but then they recur."""
    for index, (_, cells) in enumerate(rows[:_MOST_TITLE_ROWS]):
        if sum(1 for cell in cells if cell.strip()) < 3 or any(map(is_number, cells[1:2])):
            continue
        if _names_roles(cells) or asked & {cell.strip().casefold() for cell in cells}:
            names, every = set(bare(cells)), [set(bare(row.cells)) for row in rows]
            return None if names <= set().union(*(row for row in every if row != names)) else index
    return None


def _commented_header(comments: list[Row]) -> list[str] | None:
    """As `numpy.savetxt` writes it."""
    cells = " \0".join(comments[-1].cells).lstrip("# \0").split(" \0") if comments else []
    return cells if len(cells) >= 3 and _names_roles(cells) else None


def _is_word(cell: str) -> bool:
    return is_text(cell) and bool(re.search(r"[^\W\d]", cell))


def _is_over_numbers(cells: list[str], numeric: list[bool]) -> bool:
    if not cells[0].strip() and len(cells) > 3 and counts_up(cells[1:]):
        return True  # As pandas writes a table without names.
    over = [cell for cell, wanted in zip(cells, numeric, strict=False) if wanted and cell.strip()]
    return bool(over) and all(map(_is_word, over))


def _is_title(row: Row, numeric: list[bool], ragged: bool) -> bool:
    filled = [cell for cell in row.cells if cell.strip()]
    if not _is_word(filled[0]):
        return False
    if len(filled) < 3:
        return len(numeric) >= 3 and (len(filled) == 1 or any(numeric) or len(row.cells) < 3)
    if any(numeric):
        in_numbers = any(map(_is_word, row.cells[:1])) and numeric[0]
        fits = len(row.cells) in (len(numeric), len(numeric) - 1) or ragged
        return (
            in_numbers
            and not (fits and _is_over_numbers(row.cells, numeric))
            and len(row.cells) != len(numeric)
        )
    return len(row.cells) != len(numeric) and not ragged


def _stands_apart(data: list[list[str]]) -> bool:
    """Whether the first row shares no cell with the others, in a file where cells do recur."""
    others = [cell for cells in data[1:] for cell in cells]
    return len(set(others)) < len(others) / 2 and not set(data[0]) & set(others)
