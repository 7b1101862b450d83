"""The pictures that the server may show, from a folder or from a table."""

import collections
import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from compsearch_jax.files.cells import as_text, from_text, quoted
from compsearch_jax.files.columns import known_columns
from compsearch_jax.files.features import MOST_LABEL_LENGTH, ReadOptions
from compsearch_jax.files.judgments.ids import read_ids
from compsearch_jax.files.layout import Form
from compsearch_jax.live.limits import FEWEST_PICTURES, MOST_PICTURES, MOST_TABLE_BYTES

MEDIA_TYPES = {
    ".avif": "image/avif",
    ".bmp": "image/bmp",
    ".gif": "image/gif",
    ".jpeg": "image/jpeg",
    ".jpg": "image/jpeg",
    ".png": "image/png",
    ".svg": "image/svg+xml",
    ".webp": "image/webp",
}
_UNSHOWN = (".heic", ".heif", ".tif", ".tiff", ".pdf", ".eps", ".psd")
_COLUMNS = {
    "picture": ("picture", "path", "file", "filename", "image"),
    "id": ("id",),
    "name": ("name", "title", "label"),
}


class Picture(NamedTuple):
    id: str
    name: str
    path: Path
    content: bytes | None = None
    """Of a picture that is drawn, and has no file."""


def read_pictures(source: Path) -> list[Picture]:
    """The images in a folder and those below it, or the rows of a table."""
    try:
        if not source.exists():
            raise ValueError("no such folder or file")
        pictures = _from_folder(source) if source.is_dir() else _from_table(source)
        if len(pictures) < FEWEST_PICTURES:
            raise ValueError(
                f"a search needs at least {FEWEST_PICTURES} pictures, and there are "
                f"{len(pictures)}; a picture's name ends in one of {', '.join(MEDIA_TYPES)}"
            )
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from error
    return pictures


def _check_count(count: int) -> None:
    if count > MOST_PICTURES:
        raise ValueError(f"there may be at most {MOST_PICTURES:,} pictures")


def _from_folder(folder: Path) -> list[Picture]:
    """A picture's id is its path within the folder."""
    pictures: dict[str, Picture] = {}
    unshown: collections.Counter[str] = collections.Counter()
    for path in _visible_files(folder):
        if (suffix := path.suffix.lower()) in _UNSHOWN:
            unshown[suffix] += 1
        if suffix in MEDIA_TYPES and path.is_file():
            label = path.relative_to(folder).as_posix().strip()
            if label != label.encode(errors="replace").decode() or "\n" in label:
                raise ValueError(f"the name {label!a} is not one line of UTF-8; rename the file")
            if label in pictures or len(label) > MOST_LABEL_LENGTH:
                raise ValueError(f"{quoted(label)} is too long, or nearly repeats; rename the file")
            pictures[label] = Picture(label, path.stem, path.absolute())
            _check_count(len(pictures))
    for suffix, count in unshown.items():
        advice = f"since browsers cannot show {suffix}; convert to .jpg or .png"
        warnings.warn(f"{folder}: left out {count:,} of the files, {advice}", stacklevel=1)
    return [*pictures.values()]


def _visible_files(folder: Path) -> Iterator[Path]:
    def refuse(error: OSError) -> None:
        raise error

    walked = set()
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(parent)) in walked:
            folders.clear()
            continue
        walked.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))


def _from_table(table: Path) -> list[Picture]:
    from compsearch_jax.files.sources import read_sheet  # It loads pandas.

    if table.stat().st_size > MOST_TABLE_BYTES:
        raise ValueError(f"a table of pictures has at most {MOST_TABLE_BYTES >> 20} MiB")
    form = Form(count_known=lambda cells: len(_known_columns(cells)), is_data=_has_picture)
    sheet = read_sheet(table, ReadOptions(), form)
    _check_count(len(sheet.frame))
    names = sheet.columns.names or []
    if not (columns := _known_columns(names)):
        raise ValueError("no header names a column called picture; it may also have id and name")
    for column in sheet.frame.columns[len(names) :]:
        for row in np.flatnonzero(sheet.test(column, bool))[:1]:
            raise ValueError(f"{sheet.place(row)} has more cells than the header; quote its name")
    pictures = []
    for row, cells in enumerate(zip(*map(sheet.cells, columns.values()), strict=True)):
        given = dict(zip(columns, map(from_text, cells), strict=True))
        path = table.absolute().parent / given["picture"].replace("\\", "/")
        is_picture = path.suffix.lower() in MEDIA_TYPES
        if not (is_picture and path.is_file()):
            raise ValueError(f"{sheet.place(row)}: {_explain(given['picture'], is_picture)}")
        name = (given.get("name") or path.stem)[:MOST_LABEL_LENGTH]
        pictures.append(Picture(given.get("id", given["picture"]), name, path))
    return _with_checked_ids(pictures, sheet.place) if pictures else []


def _known_columns(cells: list[str]) -> dict[str, int]:
    """Nothing, unless one of `cells` names the column of pictures."""
    columns = known_columns(cells, _COLUMNS)
    return columns if "picture" in columns else {}


def _has_picture(cells: list[str]) -> bool:
    return any(cell.strip().lower().endswith(tuple(MEDIA_TYPES)) for cell in cells)


def _explain(cell: str, is_picture: bool) -> str:
    if not cell:
        return "the picture is missing"
    if "://" in cell:
        return f"{quoted(cell)} is an address; download the picture, and give its path"
    if is_picture:
        return f"there is no file {cell[:200]!r}; a path starts from the table's folder"
    return f"{quoted(cell)} does not end in one of {', '.join(MEDIA_TYPES)}"


def _with_checked_ids(pictures: list[Picture], place: Callable[[int], str]) -> list[Picture]:
    """Read the ids as `embed` will read them from an export, where each recurs."""
    cells = [as_text(one.id) for one in pictures]
    ids, positions = read_ids(cells, None, place, np.full(len(cells), 2))
    first: dict[int, int] = {}
    for row, (picture, at) in enumerate(zip(pictures, positions.tolist(), strict=True)):
        if at < 0:
            cause = f"; {quoted(picture.id)} stands for a blank" if picture.id else ""
            raise ValueError(f"{place(row)}: the id is missing{cause}")
        if first.setdefault(at, row) != row:
            raise ValueError(
                f"{place(row)}: the id {quoted(picture.id)} repeats {place(first[at])}"
            )
    return [one._replace(id=str(ids[at])) for one, at in zip(pictures, positions, strict=True)]
