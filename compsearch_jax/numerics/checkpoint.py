"""`checkpoint=`, for a call that already has `on_chunk=` and `resume=`.

The call does no I/O: it is handed other values for those two. This file imports from a folder
below it, and only once it has been given a checkpoint.
"""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import Protocol, TypeAlias, TypeVar

from compsearch_jax.host.identity import Arguments


class Resumable(Protocol):
    """A dataclass that holds a run so far, with the arguments that it began with."""

    @property
    def _arguments(self) -> Arguments: ...


State = TypeVar("State", bound=Resumable)
OnChunk: TypeAlias = Callable[[State], object]
Folder: TypeAlias = str | os.PathLike[str]


@contextlib.contextmanager
def checkpointed(
    folder: Folder | None, call: str, on_chunk: OnChunk[State] | None, resume: State | None
) -> Iterator[tuple[OnChunk[State] | None, State | None]]:
    """Give the `on_chunk` and the `resume` by which `call` saves in `folder` and goes on from it.

    `call` is the public function's name. However the block ends, the last state is saved.
    """
    if folder is None:
        yield on_chunk, resume
        return
    if resume is not None:
        raise ValueError("pass checkpoint= or resume=, not both")
    from compsearch_jax.files.checkpoints import following

    with following(folder, call, on_chunk) as saving:
        yield saving
