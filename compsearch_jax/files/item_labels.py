"""The names, colours and pictures of items, from a table or a folder."""

import dataclasses
import operator
import os
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from compsearch_jax.files.cells import from_text, is_missing, quoted
from compsearch_jax.files.columns import known_columns
from compsearch_jax.files.features import MOST_LABEL_LENGTH, ReadOptions
from compsearch_jax.files.header_row import Form
from compsearch_jax.files.judgments.ids import read_ids
from compsearch_jax.files.sheet import Sheet
from compsearch_jax.files.sources import read_sheet, typed_lines
from compsearch_jax.judgments.labels import locate
from compsearch_jax.numerics.errors import BadArgument, named_errors, option

if TYPE_CHECKING:
    import pandas as pd

_COLUMNS = {
    "id": ("id", "item", "stimulus"),
    "name": ("name", "label", "title", "word"),
    "group": ("colour", "color", "group", "category", "class", "family", "type"),
    "picture": ("picture", "image", "thumbnail", "path", "file", "filename"),
}

LabelSource: TypeAlias = "str | os.PathLike[str] | pd.DataFrame"


class ItemLabels(NamedTuple):
    """Each list has an entry for each item, which is empty or None where nothing is known."""

    names: list[str]
    groups: list[str]
    pictures: list[Path | None]

    @classmethod
    def of_ids(cls, ids: np.ndarray) -> "ItemLabels":
        return cls([*map(str, ids.tolist())], [""] * len(ids), [None] * len(ids))


def read_labels(
    source: LabelSource, ids: np.ndarray, name_by: str | None = None, colour_by: str | None = None
) -> ItemLabels:
    """The labels of `ids`. `name_by` and `colour_by` pick other columns than the usual ones."""
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    title = path or "the labels"
    with named_errors(title):
        if path is not None and path.is_dir():
            if name_by or colour_by:
                raise BadArgument("name_by" if name_by else "colour_by", "needs a table's column")
            return _from_folder(path, ids)
        sheet, columns = _read(path or source)
        if name_by is not None:
            columns["name"] = sheet.columns.find_one(name_by, "name_by")
        if colour_by is not None:
            columns["group"] = sheet.columns.find_one(colour_by, "colour_by")
        if columns.keys() == {"id"}:
            raise ValueError(
                "no column is called name, group or picture; "
                f"pick one with {option('name_by')} or {option('colour_by')}"
            )
        rows = _rows_of(ids, sheet, columns)
    if (missing := ids[rows < 0]).size:
        warnings.warn(
            f"{title}: there is no row for {len(missing):,} of the items, "
            f"such as {quoted(str(missing[0]))}",
            stacklevel=3,
        )

    def cells(role: str) -> list[str]:
        if role not in columns:
            return [""] * len(ids)
        found = [*sheet.cells(columns[role]), ""]
        is_blank = is_missing if sheet.columns.count > 1 else operator.not_
        return ["" if is_blank(found[row]) else from_text(found[row]) for row in rows]

    folder = Path() if path is None else path.parent
    names = cells("name") if "name" in columns else ItemLabels.of_ids(ids).names
    return ItemLabels(
        [name[:MOST_LABEL_LENGTH] for name in names],
        [group[:MOST_LABEL_LENGTH] for group in cells("group")],
        [folder / cell.replace("\\", "/") if cell else None for cell in cells("picture")],
    )


def _from_folder(folder: Path, ids: np.ndarray) -> ItemLabels:
    """As the server names them, an id is a path within the folder. A subfolder is a group."""
    labels = ItemLabels.of_ids(ids)
    for item, name in enumerate(labels.names):
        inside = Path(name)
        if not inside.anchor and ".." not in inside.parts and os.path.isfile(folder / inside):
            labels.names[item], labels.pictures[item] = inside.stem, folder / inside
            labels.groups[item] = inside.parent.as_posix() if len(inside.parts) > 1 else ""
    missing = [name for name, path in zip(labels.names, labels.pictures, strict=True) if not path]
    if len(missing) == len(ids):
        raise ValueError(
            f"the folder has no file for any of the items' ids, such as {quoted(missing[0])}; "
            "give a table with the columns id and picture"
        )
    if missing:
        cause = f"there is no file for {len(missing):,} of the items, such as {quoted(missing[0])}"
        warnings.warn(f"{folder}: {cause}", stacklevel=4)
    return labels


def _read(source: "Path | pd.DataFrame") -> tuple[Sheet, dict[str, int]]:
    """A file with no header that we know holds names, after any ids."""
    form = Form(count_known=lambda cells: len(known_columns(cells, _COLUMNS)), ragged=True)
    sheet = read_sheet(source, options := ReadOptions(), form)
    if isinstance(source, Path) and _is_a_list(sheet):
        sheet = read_sheet(source, options := ReadOptions(separator="tab"), form)
    if columns := known_columns(sheet.columns.names or [], _COLUMNS):
        return sheet, columns
    if sheet.columns.count > 1:
        return sheet, {"id": 0, "name": 1}
    if isinstance(source, Path) and source.suffix.lower() == ".txt":
        return typed_lines(source), {"name": 0}
    return read_sheet(source, dataclasses.replace(options, header=False), form), {"name": 0}


def _is_a_list(sheet: Sheet) -> bool:
    """Whether it is one column of names, which their own spaces or commas have split."""
    if known_columns(names := sheet.columns.names or [], _COLUMNS):
        return sum(map(bool, names)) == 1 < len(sheet.frame.columns)
    return len(sheet.frame.columns) > 1 and not sheet.test(1, bool).all()


def _rows_of(ids: np.ndarray, sheet: Sheet, columns: dict[str, int]) -> np.ndarray:
    """The row of each of `ids`, or −1."""
    are_names, count = ids.dtype.kind == "T", len(sheet.frame)
    if "id" not in columns and not are_names:
        first = int(ids.min() > 0)
        if ids.min() < 0 or ids.max() - first != count - 1:
            raise ValueError(
                f"its {count:,} rows do not match the ids from {ids.min()} to {ids.max()}; "
                "give it a column called id"
            )
        return ids - first
    keys = [columns[role] for role in ("id", "name", "picture") if role in columns]
    for column in keys[:1] if "id" in columns else keys:
        listed, positions = read_ids(sheet.cells(column), None, sheet.place, np.full(count, 2))
        if ((places := locate(ids, listed)) >= 0).any():
            return _row_of_each(listed, positions, sheet)[places]
    raise ValueError(
        f"it has none of the items' ids, such as {quoted(str(ids[0]))}; "
        "put those in a column called id"
    )


def _row_of_each(listed: np.ndarray, positions: np.ndarray, sheet: Sheet) -> np.ndarray:
    """With −1 as a last entry."""
    rows = np.full(len(listed) + 1, -1)
    for row in np.flatnonzero(positions >= 0):
        if rows[at := positions[row]] >= 0:
            raise ValueError(
                f"{sheet.place(row)}: the id {quoted(str(listed[at]))} "
                f"repeats {sheet.place(rows[at])}"
            )
        rows[at] = row
    return rows
