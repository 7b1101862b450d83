"""The items that the server may show: pictures or words, from a folder, a table or a list."""

import collections
import os
import re
import statistics
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from compsearch_jax.files.cells import as_text, from_text, is_missing, quoted
from compsearch_jax.files.columns import known_columns
from compsearch_jax.files.features import MOST_LABEL_LENGTH, ReadOptions, numbers_if_all
from compsearch_jax.files.header_row import Form
from compsearch_jax.files.judgments.ids import read_ids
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
    "word": ("word", "words", "text"),
    "id": ("id",),
    "name": ("name", "title", "label"),
}
_HEADERS = {"word", "words", "id", "ids", "item", "items"}
_MOST_TITLE_ROWS, _FIRST_LINES = 2, 30
_SEPARATORS = {".tsv": "\t", ".csv": ",", ".xlsx": None}

Listed = tuple[list[str], Callable[[int], str]]
"""The entries, and the place of each."""


class Picture(NamedTuple):
    id: str
    name: str
    path: Path
    content: bytes | None = None
    """Of a picture that is drawn, and has no file."""
    is_word: bool = False
    """Whether its name is shown, and no picture. Its path is then that of the list."""


def read_pictures(source: Path, fewest: int = FEWEST_PICTURES) -> list[Picture]:
    """The images in a folder and those below it, or the rows of a table or a list."""
    try:
        if not source.exists():
            raise ValueError("no such folder or file")
        pictures = _from_folder(source) if source.is_dir() else _from_table(source)
        if len(pictures) < fewest and any(one.is_word for one in pictures):
            raise ValueError(
                f"a study needs at least {fewest} words, and there are {len(pictures)}"
            )
        if len(pictures) < fewest:
            raise ValueError(
                f"the server needs at least {fewest} pictures, and there are "
                f"{len(pictures)}; a picture's name ends in one of {', '.join(MEDIA_TYPES)}"
            )
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from error
    return pictures


def read_item_ids(source: Path) -> np.ndarray:
    """The ids of any number of items, as a reader of judgments would give them."""
    labels = [one.id for one in read_pictures(source, fewest=1)]
    return numbers_if_all(np.array(labels, np.dtypes.StringDType()))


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
    if (listed := read_list(table, _is_a_table)) is not None:
        words, place = listed
        _check_count(len(words))
        items = [Picture(word, word, table, is_word=True) for word in words]
        return _with_checked_ids(items, place) if items else []
    form = Form(count_known=lambda cells: len(_known_columns(cells)), is_data=_has_picture)
    sheet = read_sheet(table, ReadOptions(), form)
    if _known_columns(sheet.columns.names or []).keys() & {"picture", "word"} == {"word"}:
        # Nothing tells a word that starts with # from a comment.
        sheet = read_sheet(table, ReadOptions(), form._replace(is_data=lambda cells: True))
    _check_count(len(sheet.frame))
    names = sheet.columns.names or []
    if not (columns := _known_columns(names)):
        raise ValueError("no header names a column called picture or word; it may also have id")
    for column in sheet.frame.columns[len(names) :]:
        for row in np.flatnonzero(sheet.test(column, bool))[:1]:
            raise ValueError(f"{sheet.place(row)} has more cells than the header; quote its name")
    pictures = []
    for row, cells in enumerate(zip(*map(sheet.cells, columns.values()), strict=True)):
        given = dict(zip(columns, map(from_text, cells), strict=True))
        if "picture" not in given:
            if not (word := given["word"][:MOST_LABEL_LENGTH]):
                raise ValueError(f"{sheet.place(row)}: the word is missing")
            pictures.append(Picture(given.get("id", word), word, table, is_word=True))
            continue
        path = table.absolute().parent / given["picture"].replace("\\", "/")
        is_picture = path.suffix.lower() in MEDIA_TYPES
        if not (is_picture and path.is_file()):
            raise ValueError(f"{sheet.place(row)}: {_explain(given['picture'], is_picture)}")
        name = (given.get("name") or path.stem)[:MOST_LABEL_LENGTH]
        pictures.append(Picture(given.get("id", given["picture"]), name, path))
    return _with_checked_ids(pictures, sheet.place) if pictures else []


def _known_columns(cells: list[str]) -> dict[str, int]:
    """Nothing, unless one of `cells` names the column of pictures or of words."""
    columns = known_columns(cells, _COLUMNS)
    return columns if columns.keys() & {"picture", "word"} else {}


def _is_a_table(rows: list[list[str]]) -> bool:
    """Whether there is a header of several columns, or a column of pictures with a name."""
    wide = [cells for cells in rows if len(cells) > 1]
    if any(_is_header(cells) or _has_picture(cells) for cells in wide):
        return True
    return any(map(_has_picture, rows)) and any("picture" in _known_columns(one) for one in rows)


def _is_header(cells: list[str]) -> bool:
    """A phrase may have one of the names in it too, but then after a space."""
    return len(known_columns(cells, _COLUMNS)) > 1 or (
        bool(_known_columns(cells)) and not any(cell.startswith(" ") for cell in cells)
    )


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
    cells = ["" if is_missing(one.id) and not one.is_word else as_text(one.id) for one in pictures]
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


def read_list(path: Path, is_table: Callable[[list[list[str]]], bool]) -> Listed | None:
    """None if the file has several columns, or if `is_table` holds for the cells into which its
    first lines might split."""
    listed = _as_typed(path) if path.suffix.lower() == ".txt" else _first_column(path)
    if listed is None:
        return None
    entries, place = listed
    lines = entries[:_FIRST_LINES]
    if any("\t" in line for line in lines) or is_table([re.split("[,;|]", line) for line in lines]):
        return None
    first = _count_headings(entries)
    for row in range(first - (path.suffix.lower() != ".txt")):
        what = "the header" if row == first - 1 else "a title"
        warnings.warn(f"{path}: {place(row)} was skipped as {what}", stacklevel=1)
    return entries[first:], lambda row: place(first + row)


def _count_headings(entries: list[str]) -> int:
    """A header may have titles above it, which are longer than the entries are."""
    top = [entry.casefold() in _HEADERS for entry in entries[: _MOST_TITLE_ROWS + 1]]
    if not any(top):
        return 0
    header = top.index(True)
    usual = statistics.median(len(entry.split()) for entry in entries[header:])
    return header + 1 if all(len(title.split()) > usual for title in entries[:header]) else 0


def _as_typed(path: Path) -> Listed:
    from compsearch_jax.files.sources import typed_lines  # It loads pandas.

    sheet = typed_lines(path)
    return sheet.cells(0), sheet.place


def _first_column(path: Path) -> Listed | None:
    from compsearch_jax.files.sources import read_sheet

    if (suffix := path.suffix.lower()) not in _SEPARATORS:
        return None
    options = ReadOptions(separator=_SEPARATORS[suffix], header=False)
    try:
        sheet = read_sheet(path, options, Form(is_data=lambda cells: True))
    except ValueError:  # The reader of tables names the cause, or finds another separator.
        return None
    if any(sheet.test(column, bool).any() for column in sheet.frame.columns[1:]):
        return None
    sheet = sheet.rows(sheet.test(0, bool))
    return [*map(from_text, sheet.cells(0))], sheet.place
