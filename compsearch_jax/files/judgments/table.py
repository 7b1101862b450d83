"""Turn the text of a file of judgments into arrays, a block of rows at a time."""

import collections
import csv
import functools
import itertools
import operator
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from compsearch_jax.embedding.limits import MOST_OPTIONS
from compsearch_jax.files.cells import numbers, quoted
from compsearch_jax.files.dialect import Row, find_decimal, pieces, read_rows
from compsearch_jax.files.judgments.heading import Heading, bare, is_comment
from compsearch_jax.files.judgments.plain import PlainNumbers
from compsearch_jax.files.judgments.roles import Roles
from compsearch_jax.numerics.memory import check_memory

_ROWS_A_BLOCK = 500  # Few enough to die young, which spares the garbage collector's long passes.
_BLOCKS_TO_JOIN = 200


class Table(NamedTuple):
    """An entry for each row. `codes` and `groups` stand for distinct cells, and 0 for a blank."""

    lines: Any
    codes: Any
    chosen: Any = None
    """How many ids follow the anchor as chosen, if the file lists them."""
    weights: Any = None
    groups: Any = None


class TableReader:
    def __init__(self, heading: Heading, roles: Roles, decimal: str | None) -> None:
        self._heading, self._roles, self._decimal = heading, roles, decimal
        self._codes, self._groups = _counter(), _counter()
        self._done, self._names = 0, bare(heading.header or [])
        self._list_marks = None
        if roles.kind == "choice" and len(roles.ids) == 3:
            self._list_marks = _list_marks(heading.sample, roles.ids)

    def read(self, text: str) -> tuple[Table, list[str]]:
        """Return the table, and the cell that each code stands for."""
        tables, parts = self._tables(text), []
        while some := list(itertools.islice(tables, _BLOCKS_TO_JOIN)):
            parts.append(_join(some))
        if not parts:
            raise ValueError("there are no judgments")
        table = _join(parts)
        if table.groups is not None:
            table = table._replace(groups=self._merged_groups(table))
        return table, list(self._codes)

    def _tables(self, text: str) -> Iterator[Table]:
        roles, heading = self._roles, self._heading
        look_up = functools.partial(_look_up, self._codes)
        plain = PlainNumbers(heading.separator, heading.columns.count, look_up)
        first = next(pieces(text))
        # A quoted cell may run from one piece into the next.
        for piece in pieces(text) if text.find('"', len(first)) < 0 else [text]:
            simple = self._done >= heading.first_line and roles.group is self._list_marks is None
            if (values := plain.parse(piece) if simple else None) is None:
                yield from itertools.starmap(self._encode, self._blocks(piece))
            else:
                weights = None if roles.weight is None else values[:, roles.weight].astype(float)
                yield Table(
                    self._next_lines(len(values)), plain.encode(values[:, roles.ids]), None, weights
                )
                self._done += len(values)

    def _next_lines(self, count: int) -> np.ndarray:
        return np.arange(self._done + 1, self._done + 1 + count, dtype=np.uint32)

    def _blocks(self, text: str) -> Iterator[tuple[np.ndarray, list[list[str]]]]:
        """Rows of data, with their lines."""
        heading, reader = self._heading, read_rows(text, self._heading.separator)
        before, first_name = self._done, "".join(self._names[:1])
        has_comments, has_header = "#" in text, bool(self._names) and first_name in text.casefold()
        try:
            while rows := list(itertools.islice(reader, _ROWS_A_BLOCK)):
                lines, self._done = self._next_lines(len(rows)), before + reader.line_num
                if self._done > lines[-1]:  # A quoted cell spans lines.
                    breaks = ["".join(row).count("\n") for row in rows]
                    lines[1:] += np.cumsum(breaks[:-1], dtype=np.uint32)
                plain = all(rows) and all(map(str.strip, map(operator.itemgetter(0), rows)))
                if not plain or has_comments or lines[0] < heading.first_line or has_header:
                    keep = [
                        line >= heading.first_line
                        and any(map(str.strip, row))
                        and not is_comment(row)
                        and not self._is_header(line, row)
                        for line, row in zip(lines.tolist(), rows, strict=True)
                    ]
                    lines, rows = lines[keep], list(itertools.compress(rows, keep))
                if rows:
                    yield lines, rows
        except csv.Error as error:
            raise ValueError(
                f"line {before + reader.line_num}: {error}; is a quotation mark left open?"
            ) from None

    def _is_header(self, line: int, row: list[str]) -> bool:
        """Files that were joined repeat their header."""
        if not self._names or sorted(names := bare(row)) != sorted(self._names):
            return False
        if any(map(str.isdecimal, names)):
            return False
        if names != self._names:
            raise ValueError(f"line {line}: a second header has the columns in another order")
        return True

    def _encode(self, lines: np.ndarray, rows: list[list[str]]) -> Table:
        roles, width, chosen = self._roles, self._heading.columns.count, None
        ids, lengths = roles.ids, set(map(len, rows))
        if roles.open_ended and self._list_marks is None:
            ids = ids + list(range(width, max(lengths)))
            width = max(width, *lengths)
        if lengths != {width}:
            rows = [self._fit(line, row, width) for line, row in zip(lines, rows, strict=True)]
        picked: Any = map(operator.itemgetter(*ids), rows)
        if self._list_marks is not None:
            picked, chosen = self._open_lists(picked)
            ids = list(range(len(picked[0])))
        if len(ids) > MOST_OPTIONS + 1:
            raise ValueError(f"line {lines[0]} or one soon after has over {MOST_OPTIONS} options")
        codes = _look_up(self._codes, itertools.chain.from_iterable(picked)).reshape(len(rows), -1)
        weights = groups = None
        if roles.weight is not None:
            weights = self._weights(lines, [row[roles.weight] for row in rows], codes)
        if roles.group is not None:
            groups = _look_up(self._groups, (row[roles.group] for row in rows))
        return Table(lines, codes, chosen, weights, groups)

    def _fit(self, line: int, row: list[str], width: int) -> list[str]:
        if any(map(str.strip, row[width:])):
            raise ValueError(
                f"line {line}: the table has {width} columns, and this row has {len(row)}; "
                "only --kind ranking and --kind choice let rows differ in length"
            )
        return (row + [""] * width)[:width]

    def _open_lists(self, picked: Any) -> tuple[list[list[str]], np.ndarray]:
        rows, counts = [], []
        for anchor, *lists in picked:
            chosen, rejected = (_split_list(cell, self._list_marks or "") for cell in lists)
            rows.append([anchor, *chosen, *rejected])
            counts.append(len(chosen))
        width = max(3, *map(len, rows))
        return [row + [""] * (width - len(row)) for row in rows], np.array(counts)

    def _weights(self, lines: np.ndarray, cells: list[str], codes: np.ndarray) -> np.ndarray:
        if not self._decimal and re.search("[.,]", "".join(cells)):
            rows = [Row(line, [cell]) for line, cell in zip(lines.tolist(), cells, strict=True)]
            self._decimal = find_decimal(rows)
        weights = numbers(cells, self._decimal or ".")
        weights[np.isnan(weights) & ~codes[:, :3].all(1)] = 1  # Such a row is left out anyway.
        for row in np.flatnonzero(np.isnan(weights))[:1]:
            raise ValueError(f"line {lines[row]}: the count {quoted(cells[row])} is not a number")
        return weights

    def _merged_groups(self, table: Table) -> np.ndarray:
        labels = np.array([label.strip() for label in self._groups], np.dtypes.StringDType())
        for row in np.flatnonzero((labels == "")[table.groups] & table.codes[:, :3].all(1))[:1]:
            raise ValueError(f"line {table.lines[row]}: the group is missing")
        return labels[table.groups]


def _counter() -> collections.defaultdict[str, int]:
    return collections.defaultdict(itertools.count(1).__next__, {"": 0})


def _look_up(codes: dict[str, int], cells: Any) -> np.ndarray:
    return np.fromiter(map(codes.__getitem__, cells), np.int32)


def _list_marks(sample: list[list[str]], ids: list[int]) -> str:
    """What may split a list: nothing that is in an anchor, and spaces only if nothing else does."""
    anchors = "".join(row[ids[0]].strip() for row in sample)
    lists = "".join(row[column] for row in sample for column in ids[1:])
    marks = "".join(mark for mark in ",;|" if mark not in anchors)
    return marks + "\t" + " " * (" " not in anchors and not set(marks) & set(lists))


def _split_list(cell: str, marks: str) -> list[str]:
    """Python and R put brackets around a list."""
    if wrapped := re.fullmatch(r"c?[\[({](.*)[\])}]", cell.strip()):
        cell = wrapped[1]
    return [label for part in re.split(f"[{marks}]", cell) if (label := part.strip(" '\""))]


def _join(tables: list[Table]) -> Table:
    width = max(table.codes.shape[1] for table in tables)
    count = sum(len(table.lines) for table in tables)
    check_memory(4 * count * width, f"{count:,} rows of {width} ids", "leave out the longest rows")
    tables = [
        table._replace(codes=np.pad(table.codes, [(0, 0), (0, width - table.codes.shape[1])]))
        if table.codes.shape[1] < width
        else table
        for table in tables
    ]
    return Table(
        *(
            None if parts[0] is None else np.concatenate(parts)
            for parts in zip(*tables, strict=True)
        )
    )
