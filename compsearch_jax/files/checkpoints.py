"""A run's state on disk, and when it is written. `docs/files.md` specifies the format."""

import contextlib
import dataclasses
import json
import os
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from compsearch_jax.files.arrays import check_version, decoding, read_header, write_archive
from compsearch_jax.files.states import CODECS
from compsearch_jax.host.atomic import check_folder, remove_drafts, replacing
from compsearch_jax.host.identity import Arguments, ResumeMismatch, check_same
from compsearch_jax.host.processes import check_agreed, count_processes, gather, process_index
from compsearch_jax.numerics.bundle import Bundle, digest
from compsearch_jax.numerics.checkpoint import Folder, OnChunk, State

FORMAT, _VERSION = "compsearch-checkpoint", 1
NAME = "checkpoint.npz"
_SECONDS = 5.0
_MOST_SHARE_OF_TIME = 0.1


def read(folder: Path, settings: dict[str, Any]) -> Bundle:
    """The state in `folder`, which must come from the same `settings`. Empty if there is none."""
    check_folder(folder)
    if not (path := folder / NAME).exists():
        return {}
    try:
        with decoding("a checkpoint"):
            header = read_header(path)
            if header.get("format") != FORMAT:
                raise ValueError("compsearch did not write it as one")
            check_version(header["version"], _VERSION)
            with np.load(path, allow_pickle=False) as archive:
                state = {name: archive[name] for name in archive if name != "header"}
        # A setting that only one side knows counts as not given on the other.
        unset = dict.fromkeys(settings | header["settings"])
        check_same(unset | json.loads(json.dumps(settings)), unset | header["settings"])
    except ResumeMismatch as error:
        raise refusal(folder, f"it {error.cause}") from None
    except ValueError as error:
        raise refusal(folder, str(error)) from error
    return state | header["values"]


def refusal(folder: Path, cause: str) -> ValueError:
    return ValueError(f"{folder / NAME}: {cause}. It is left as it is; name another folder")


def write(folder: Path, settings: dict[str, Any], state: Bundle) -> None:
    """`state` holds arrays, and values that JSON can hold."""
    arrays = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
    values = {name: value for name, value in state.items() if name not in arrays}
    header = {"format": FORMAT, "version": _VERSION, "settings": settings, "values": values}
    folder.mkdir(parents=True, exist_ok=True)
    remove_drafts(folder / NAME)
    with replacing(folder / NAME) as file:
        write_archive(file, header, arrays)


class Saver:
    """Keeps the latest state on offer, and writes it when that is due. It needs no folder."""

    def __init__(self, folder: Folder | None) -> None:
        if not isinstance(folder, str | os.PathLike | None):
            raise ValueError(f"checkpoint= must be the path of a folder, got {folder!r}")
        self.folder = None if folder is None else Path(folder)
        self.earlier: Bundle = {}
        """The state that the folder held when it was opened."""
        self._settings: Arguments = {}
        self._unsaved: Callable[[], Bundle] | None = None
        self._due, self._failing = time.monotonic() + _SECONDS, False

    @contextlib.contextmanager
    def open(self, command: str, identity: Callable[[], Arguments]) -> Iterator[Self]:
        """However the block ends, the last state on offer is saved. Of a job, process 0 keeps it.

        `identity` gives all that the results depend on. An earlier state must have the same.
        """
        if self.folder is not None or count_processes() > 1:
            self._read({"the command": command} | identity())
        try:
            yield self
        finally:
            self.save()

    def offer(self, state: Callable[[], Bundle]) -> None:
        """`state` may be called at any time until the next offer."""
        self._unsaved = state
        if time.monotonic() >= self._due:
            self.save()

    def save(self) -> bool:
        """Return whether the folder is up to date. A failure does not end the run."""
        if self.folder is None or self._unsaved is None:
            return True
        began = time.monotonic()
        try:
            write(self.folder, self._settings, self._unsaved())
            self._unsaved, self._failing = None, False
        except OSError as error:
            if not self._failing:
                cause = error.strerror or error
                self._warn(f"no new checkpoint in {self.folder}: {cause}. The last one is kept.")
            self._failing = True
        self._due = began + max(_SECONDS, (time.monotonic() - began) / _MOST_SHARE_OF_TIME)
        return not self._failing

    def _read(self, settings: Arguments) -> None:
        check_agreed("options or data", digest(json.dumps(settings), self.folder is None))
        self._settings, earlier = settings, {}
        if process_index() != 0:
            self.folder = None
        if self.folder is not None:
            earlier = read(self.folder, settings)
            if not earlier:  # A folder that cannot be written shows now, and not after the work.
                write(self.folder, settings, {})
        self.earlier = _from_first_process(earlier)

    def _warn(self, text: str) -> None:
        warnings.warn(text, stacklevel=1)


@contextlib.contextmanager
def following(
    folder: Folder, call: str, on_chunk: OnChunk[State] | None
) -> Iterator[tuple[OnChunk[State], State | None]]:
    """Give an `on_chunk` that also saves in `folder`, and the state found there.

    The state is stored with its arguments, so the call's own check of `resume=` judges it.
    """
    pack, unpack = CODECS[call]
    with Saver(folder).open(f"cs.{call}", dict) as saver:

        def save_and_tell(so_far: State) -> None:
            saver.offer(lambda: pack(so_far) | {"arguments": so_far._arguments})
            if on_chunk is not None:
                on_chunk(so_far)

        earlier = None
        if state := saver.earlier:
            earlier = dataclasses.replace(unpack(state), _arguments=state["arguments"])
        try:
            yield save_and_tell, earlier
        except ResumeMismatch as error:
            raise refusal(Path(folder), f"it {error.cause}") from None


def _from_first_process(state: Bundle) -> Bundle:
    arrays = {name: value for name, value in state.items() if isinstance(value, np.ndarray)}
    values = json.dumps({name: value for name, value in state.items() if name not in arrays})
    arrays = gather(arrays | {"values": values})[0]
    return json.loads(str(arrays.pop("values"))) | arrays
