"""Write a file whole or not at all."""

import contextlib
import glob
import os
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

_TRIAL_BYTES = 512


def check_destination(path: Path, suffixes: Sequence[str]) -> None:
    """Refuse now what would fail after a long run."""
    if path.suffix.lower() not in suffixes:
        raise ValueError(f"{path}: the name must end in one of {', '.join(suffixes)}")
    folder = path.resolve().parent
    if not folder.is_dir():
        raise ValueError(f"{path}: the folder {path.parent} does not exist")
    if path.is_dir():
        raise ValueError(f"{path}: this is a folder")
    if not os.access(folder, os.W_OK):
        raise ValueError(f"{path}: no permission to write there")


def check_folder(folder: Path) -> None:
    """Refuse now a folder that could not be made or written to later."""
    there = _first_existing(folder)
    if not there.is_dir():
        raise ValueError(f"{folder}: {there} is no folder")
    if not os.access(there, os.W_OK):
        raise ValueError(f"{folder}: no permission to write there")


def check_room(path: Path) -> None:
    """Write a little in the folder of `path`. Only that shows a full disk or a spent quota."""
    try:
        with tempfile.TemporaryFile(dir=_first_existing(path.resolve().parent)) as file:
            file.write(bytes(_TRIAL_BYTES))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise ValueError(f"{path}: cannot be written: {error.strerror or error}") from error


def _first_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.resolve().parents) if path.exists())


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a new file, which takes the place of `path` once it is complete and on disk."""
    path = path.resolve()
    draft = path.with_name(f"{_draft_prefix(path)}{uuid.uuid4().hex}.tmp")
    try:
        with draft.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        if error.errno is None:
            raise
        # A failed write names no file, and a failed open names the draft.
        raise OSError(error.errno, error.strerror, str(path)) from error
    finally:
        with contextlib.suppress(OSError):  # It must not hide why the write failed.
            draft.unlink()


def remove_drafts(path: Path) -> None:
    """Remove what a process left behind if it was killed while `replacing` this file."""
    path = path.resolve()
    for draft in path.parent.glob(f"{glob.escape(_draft_prefix(path))}{'?' * 32}.tmp"):
        draft.unlink(missing_ok=True)


def _draft_prefix(path: Path) -> str:
    return f".{path.name[:40]}."  # A name may be as long as the file system allows.
