"""Judgments, and questions that are still to be asked, as CSV files that the reader takes."""

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np

from compsearch_jax.files.cells import as_cell, write_rows
from compsearch_jax.judgments.answers import form_of
from compsearch_jax.judgments.limits import ADAPTIVE, RANDOM, SAMPLING, WIDTHS
from compsearch_jax.judgments.table import Judgments

_ROWS_A_BLOCK = 100_000
HEADERS = {
    "pick": ("anchor", "near", "far"),
    "odd-one-out": ("item1", "item2", "odd"),
    "most-central": ("central", "item1", "item2"),
}
THREE_SHOWN = ("item1", "item2", "item3")


def write_csv(file: BinaryIO, judgments: Judgments) -> None:
    """A row for each triplet implied, or with no anchor for each judgment.

    The column `screen` keeps groups together, or else the triplets of one row.
    """
    picks, rows = judgments._decisions()
    pick, rival = np.nonzero(picks[:, 2:] >= 0)
    source = pick if rows is None else rows[pick]
    cells = np.array([*map(as_cell, judgments.ids.tolist())], object)
    triplets = picks[pick, 0], picks[pick, 1], picks[pick, 2 + rival]
    columns = dict(zip(HEADERS[judgments._form], cells[[*triplets]], strict=True))
    if judgments.weights is not None:
        columns["weight"] = judgments.weights[source]
    if judgments.groups is not None or len(source) > len(judgments):
        columns["screen"] = source if judgments.groups is None else judgments.groups[source]
    if judgments.random is not None:
        columns[SAMPLING] = np.array([ADAPTIVE, RANDOM], object)[judgments.random[source] * 1]
    write_rows(file, columns, _rows_of(columns))


def _rows_of(columns: dict[str, np.ndarray]) -> Iterator[tuple[object, ...]]:
    for start in range(0, max(map(len, columns.values())), _ROWS_A_BLOCK):
        block = {name: x[start : start + _ROWS_A_BLOCK].tolist() for name, x in columns.items()}
        if "screen" in block:
            block["screen"] = map(as_cell, block["screen"])
        yield from zip(*block.values(), strict=True)


def shown_columns(kind: str, width: int = 3) -> list[str]:
    if form_of(kind) != "pick":
        return [*THREE_SHOWN]
    if kind in WIDTHS:
        return ["anchor", "left", "right"]
    return ["anchor", *(f"stimulus{place}" for place in range(1, width))]


def write_questions(file: BinaryIO, kind: str, ids: np.ndarray, is_random: np.ndarray) -> None:
    rows = (
        [*map(as_cell, row.tolist()), RANDOM if drawn else ADAPTIVE]
        for row, drawn in zip(ids, is_random, strict=True)
    )
    write_rows(file, [*shown_columns(kind, ids.shape[1]), SAMPLING], rows)
