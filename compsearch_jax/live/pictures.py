"""The pictures that the server may show, from a folder or from a table."""

import collections
import os
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from compsearch_jax.files.cells import as_text, from_text, quoted
from compsearch_jax.files.dialect import Row, decode, split_rows, try_sample
from compsearch_jax.files.features import MOST_LABEL_LENGTH
from compsearch_jax.files.judgments.heading import bare, is_comment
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
_TABLES = (".csv", ".tsv", ".txt")
# For each column, the first of its names that the header has.
_COLUMNS = {
    "picture": ("picture", "path", "file", "filename", "image"),
    "id": ("id",),
    "name": ("name", "title", "label"),
}
_MEMORY_A_BYTE = 12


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
    if table.suffix.lower() not in _TABLES or not table.is_file():
        raise ValueError(f"give a folder, or a table whose name ends in {', '.join(_TABLES)}")
    if table.stat().st_size > MOST_TABLE_BYTES:
        raise ValueError(f"a table of pictures has at most {MOST_TABLE_BYTES >> 20} MiB")
    text = decode(table, _MEMORY_A_BYTE)
    separator, header, columns = _find_header(text)
    pictures, lines = [], []
    for row in split_rows(text, separator):
        if row.line <= header.line or bare(row.cells) == bare(header.cells):
            continue
        cells = [from_text(cell.strip()) for cell in row.cells] + [""] * len(header.cells)
        given = {role: cells[column] for role, column in columns.items()}
        path = table.absolute().parent / given["picture"].replace("\\", "/")
        is_picture = path.suffix.lower() in MEDIA_TYPES
        if is_comment(row.cells) and not is_picture:
            continue
        if any(cells[len(header.cells) :]):
            raise ValueError(f"line {row.line} has more cells than the header; quote its name")
        if not (is_picture and path.is_file()):
            raise ValueError(f"line {row.line}: {_explain(given['picture'], is_picture)}")
        name = (given.get("name") or path.stem)[:MOST_LABEL_LENGTH]
        pictures.append(Picture(given.get("id", given["picture"]), name, path))
        lines.append(row.line)
        _check_count(len(pictures))
    return _with_checked_ids(pictures, lines) if pictures else []


def _find_header(text: str) -> tuple[str, Row, dict[str, int]]:
    """The first row that names the most columns, under the separator that lets it."""
    found = []
    for separator in ",;\t| ":
        for row in try_sample(text, separator):
            names = [cell.strip(' #"').casefold() for cell in row.cells]
            columns = {
                role: names.index(name)
                for role, known in _COLUMNS.items()
                for name in reversed(known)
                if name in names
            }
            if "picture" in columns and (separator != " " or len(columns) > 1):
                found.append((separator, row, columns))
    if not found:
        raise ValueError("no header names a column called picture; it may also have id and name")
    return max(found, key=lambda one: (len(one[2]), len(one[1].cells) > 1, -one[1].line))


def _explain(cell: str, is_picture: bool) -> str:
    if not cell:
        return "the picture is missing"
    if "://" in cell:
        return f"{quoted(cell)} is an address; download the picture, and give its path"
    if is_picture:
        return f"there is no file {cell[:200]!r}; a path starts from the table's folder"
    return f"{quoted(cell)} does not end in one of {', '.join(MEDIA_TYPES)}"


def _with_checked_ids(pictures: list[Picture], lines: list[int]) -> list[Picture]:
    """Read the ids as `embed` will read them from an export."""
    ids, places = read_ids([as_text(one.id) for one in pictures], None, lines.__getitem__)
    first: dict[int, int] = {}
    for picture, place, line in zip(pictures, places.tolist(), lines, strict=True):
        if place < 0:
            cause = f"; {quoted(picture.id)} stands for a blank" * bool(picture.id)
            raise ValueError(f"line {line}: the id is missing{cause}")
        if first.setdefault(place, line) != line:
            raise ValueError(
                f"line {line}: the id {quoted(picture.id)} repeats line {first[place]}"
            )
    return [one._replace(id=str(ids[at])) for one, at in zip(pictures, places, strict=True)]
