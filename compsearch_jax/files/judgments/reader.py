"""`read_judgments`."""

import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from compsearch_jax.embedding import screening
from compsearch_jax.embedding.judgments import Judgments, check_kind, check_shape
from compsearch_jax.embedding.labels import as_labels, ids_in_use, locate
from compsearch_jax.files.arrays import ARRAY_SUFFIXES, read_array
from compsearch_jax.files.columns import Columns
from compsearch_jax.files.dialect import check_decimal, decode
from compsearch_jax.files.features import numbers_if_all
from compsearch_jax.files.judgments.heading import find_heading
from compsearch_jax.files.judgments.ids import doubts_about, read_ids
from compsearch_jax.files.judgments.roles import Request, Roles, find_roles
from compsearch_jax.files.judgments.table import Table, TableReader
from compsearch_jax.files.tables import reading

_MEMORY_A_BYTE = 4
_SAMPLE_ROWS = 200


def read_judgments(
    path: str | os.PathLike[str],
    *,
    kind: str | None = None,
    ranked: int | None = None,
    columns: str | Sequence[str | int] = (),
    weight: str | int | None = None,
    group: str | int | None = None,
    strict: bool = False,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    variable: str | None = None,
) -> Judgments:
    """Read a .csv, .tsv, .txt, .npy, .npz or .mat file, with the options of `compsearch embed`.

    `kind` is what the header shows, or else `triplet`. Columns go by name, or by number from 1.
    Impossible rows are left out with a warning that gives their lines, or with `strict` refused.
    """
    path = Path(path)
    if kind is not None:
        check_kind(kind)
    request = Request(
        kind=kind,
        columns=columns.split(",") if isinstance(columns, str) else list(map(str, columns)),
        weight=None if weight is None else str(weight),
        group=None if group is None else str(group),
    )
    with reading(path):
        if is_array := path.suffix.lower() in ARRAY_SUFFIXES:
            roles, table, ids, notes = _from_array(path, variable, request)
        else:
            roles, table, ids, notes = _from_text(path, separator, decimal, header, request)
        check_shape(table.codes.shape, roles.kind)
        if roles.kind == "ranking" and ranked is None and table.codes.shape[1] > 3:
            notes.append("all options are taken as ranked; if only the first are, pass --ranked")
        if table.chosen is not None or (roles.kind != kind and kind in ("ranking", "choice")):
            ranked = table.chosen  # The file says it.
        numbering = "row" if is_array else "line", table.lines.__getitem__
        judgments = Judgments.__new__(Judgments)
        judgments._build(
            table.codes, ids, roles.kind, ranked, table.weights, table.groups, numbering, strict
        )
        judgments._drop_unused_ids()
    if judgments.ids.dtype.kind == "T":  # The only words may have been in rows that are left out.
        judgments = judgments._among(np.sort(numbers_if_all(judgments.ids)))
    notes += doubts_about(judgments.ids)
    notes += [
        f"left out {phrase}" for phrase in screening.describe(judgments.left_out, numbering[0])
    ]
    for note in notes:
        warnings.warn(f"{path}: {note}", stacklevel=2)
    return judgments


def _from_text(
    path: Path, separator: str | None, decimal: str | None, header: bool | None, request: Request
) -> tuple[Roles, Table, np.ndarray, list[str]]:
    text = decode(path, _MEMORY_A_BYTE)
    heading = find_heading(text, separator, header, request)
    roles = find_roles(heading.columns, heading.sample, request)
    table, cells = TableReader(heading, roles, check_decimal(decimal)).read(text)
    del text
    if roles.kind == "answer":
        _name_sides(table.codes, cells)

    def line_of(code: int) -> int:
        return table.lines[(table.codes == code).any(1).argmax()]

    ids, positions = read_ids(cells, decimal, line_of)
    for column in table.codes.T:
        column[:] = positions[column]
    return roles, table, ids, heading.notes + roles.notes


def _name_sides(codes: np.ndarray, cells: list[str]) -> None:
    """Turn the answers "left" and "right" into the ids on those sides."""
    for code, cell in enumerate(cells):
        side = {"left": 1, "right": 2}.get(cell.strip().lower())
        if side and not (codes[:, :3] == code).any():
            rows = codes[:, 3] == code
            codes[rows, 3], cells[code] = codes[rows, side], ""


def _from_array(
    path: Path, variable: str | None, request: Request
) -> tuple[Roles, Table, np.ndarray, list[str]]:
    array, _ = read_array(path, variable)
    if array.ndim != 2 or not array.size:
        raise ValueError(f"judgments must be a table with a row each, got the shape {array.shape}")
    sample = array[:_SAMPLE_ROWS].astype(str).tolist()
    roles = find_roles(Columns(array.shape[1]), sample, request)
    every = roles.ids == list(range(array.shape[1]))
    labels = as_labels(array if every else array[:, roles.ids], "judgments")
    ids = ids_in_use(labels)
    extras: Any = (None if i is None else array[:, i] for i in (roles.weight, roles.group))
    rows = np.arange(1, len(array) + 1, dtype=np.uint32)
    return roles, Table(rows, locate(labels, ids), None, *extras), ids, roles.notes
