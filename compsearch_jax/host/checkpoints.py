"""`checkpoint=`: a long call's state in a folder, and when it is saved.

The call says what its state is and what it must be resumed with. `docs/files.md` has the format.
"""

import contextlib
import dataclasses
import json
import os
import time
import warnings
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np

from compsearch_jax.host.archives import decoding, read_header, set_apart, write_archive
from compsearch_jax.host.atomic import check_folder, remove_drafts, replacing
from compsearch_jax.host.identity import Arguments, ResumeMismatch, check_same
from compsearch_jax.host.migrations import CHECKPOINT, header_of, upgrade_checkpoint
from compsearch_jax.host.processes import check_agreed, gather, process_index
from compsearch_jax.numerics.bundle import Bundle, digest, nested, parts
from compsearch_jax.numerics.errors import BadArgument, option

NAME = "checkpoint.npz"
_SECONDS = 5.0
_MOST_SHARE_OF_TIME = 0.1

Folder: TypeAlias = str | os.PathLike[str]


class Resumable(Protocol):
    """A dataclass that holds a run so far, with the arguments that it began with."""

    @property
    def _arguments(self) -> Arguments: ...


State = TypeVar("State", bound=Resumable)
OnChunk: TypeAlias = Callable[[State], object]


class Codec(NamedTuple):
    """Between what a call gives to `on_chunk` and the arrays and plain values that are stored."""

    pack: Callable[[Any], Bundle]
    unpack: Callable[[Bundle], Any]


class Checkpoint:
    """Keeps the latest state that one call offers, and saves it when that is due."""

    def __init__(self, folder: Path | None, call: str, found: dict[str, Bundle]) -> None:
        self.earlier = found.get(call, {})
        """The state of this call that the folder held."""
        self._folder, self._call, self._found = folder, call, found
        self._unsaved: Callable[[], Bundle] | None = None
        self._due, self._failing = time.monotonic() + _SECONDS, False

    def check(self, arguments: Arguments) -> None:
        """Refuse the folder if any call's state in it began with other `arguments`."""
        for state in self._found.values():
            check_same(json.loads(json.dumps(arguments)), state["arguments"])

    def offer(self, state: Callable[[], Bundle]) -> None:
        """`state` may be called at any time until the next offer. It holds its `arguments`."""
        self._unsaved = state
        if time.monotonic() >= self._due:
            self.save()

    def save(self, *, must: bool = False) -> None:
        """A failure does not end the run, unless the state `must` be on the disk."""
        if self._folder is None or self._unsaved is None:
            return
        began = time.monotonic()
        try:
            write(self._folder, self._found | {self._call: self._unsaved()})
            self._unsaved, self._failing = None, False
        except OSError as error:
            if must:
                self._unsaved = None
                raise
            if not self._failing:
                cause = f"no new checkpoint in {self._folder}: {error.strerror or error}"
                warnings.warn(f"{cause}. The last one is kept.", stacklevel=1)
            self._failing = True
        self._due = began + max(_SECONDS, (time.monotonic() - began) / _MOST_SHARE_OF_TIME)


@contextlib.contextmanager
def opened(folder: Folder | None, call: str, beside: Collection[str] = ()) -> Iterator[Checkpoint]:
    """However the block ends, the last state on offer is saved. Of a job, process 0 keeps it.

    `call` is the public function's name. The folder may also hold the states of those `beside` it.
    """
    if not isinstance(folder, str | os.PathLike | None):
        raise BadArgument("checkpoint", f"must be the path of a folder, got {folder!r}")
    check_agreed("options", digest(call, folder is None))
    if folder is None:
        yield Checkpoint(None, call, {})
        return
    folder, leads = Path(folder), process_index() == 0
    found = parts(_from_first_process(_read_or_begin(folder) if leads else {}))
    for other in found.keys() - {call, *beside}:
        raise _refusal(folder, f"it comes from cs.{other}, and this is cs.{call}")
    checkpoint = Checkpoint(folder if leads else None, call, found)
    try:
        yield checkpoint
        checkpoint.save()  # If Ctrl-C cuts this short, the next one is whole.
    except ResumeMismatch as error:
        raise _refusal(folder, f"it {error.cause}") from None
    finally:
        checkpoint.save()


@contextlib.contextmanager
def checkpointed(
    folder: Folder | None,
    call: str,
    codec: Codec,
    on_chunk: OnChunk[State] | None,
    resume: State | None,
    *,
    beside: Collection[str] = (),
    shared: Arguments | None = None,
) -> Iterator[tuple[OnChunk[State] | None, State | None]]:
    """Give the `on_chunk` and the `resume` by which `call` saves in `folder` and goes on from it.

    The state is stored with its arguments, so the call's own check of `resume=` judges it. The
    calls `beside` it in the folder must have the `shared` arguments.
    """
    if folder is not None and resume is not None:
        raise ValueError(f"pass {option('checkpoint')} or {option('resume')}, not both")
    with opened(folder, call, beside) as checkpoint:
        if folder is None:
            yield on_chunk, resume
            return
        checkpoint.check(shared or {})

        def save_and_tell(so_far: State) -> None:
            checkpoint.offer(lambda: codec.pack(so_far) | {"arguments": so_far._arguments})
            if on_chunk is not None:
                on_chunk(so_far)

        if state := checkpoint.earlier:
            resume = dataclasses.replace(codec.unpack(state), _arguments=state["arguments"])
        yield save_and_tell, resume


def write(folder: Path, calls: dict[str, Bundle]) -> None:
    """Each call's state holds arrays, and values that JSON can hold."""
    state: Bundle = {}
    for call, own in calls.items():
        state |= nested(call, own)
    values, arrays = set_apart(state)
    folder.mkdir(parents=True, exist_ok=True)
    remove_drafts(folder / NAME)
    with replacing(folder / NAME) as file:
        write_archive(file, header_of(CHECKPOINT) | {"values": values}, arrays)


def _read_or_begin(folder: Path) -> Bundle:
    check_folder(folder)
    if not (path := folder / NAME).exists():
        write(folder, {})  # A folder that cannot be written shows now, and not after the work.
        return {}
    try:
        with decoding("a checkpoint"):
            header = read_header(path)
            if header.get("format") != CHECKPOINT:
                raise ValueError("compsearch did not write it as one")
            with np.load(path, allow_pickle=False) as archive:
                arrays = {name: archive[name] for name in archive if name != "header"}
            return upgrade_checkpoint(header, arrays | header["values"])
    except ValueError as error:
        raise _refusal(folder, str(error)) from error


def _refusal(folder: Path, cause: str) -> ValueError:
    return ValueError(f"{folder / NAME}: {cause}. It is left as it is; name another folder")


def _from_first_process(state: Bundle) -> Bundle:
    values, arrays = set_apart(state)
    arrays = gather(arrays | {"values": json.dumps(values)})[0]
    return json.loads(str(arrays.pop("values"))) | arrays
