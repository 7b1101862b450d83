"""Note what each part of a fit has come to, so that a second call skips to where the first was.

A fit is a deterministic function of its arguments, so a part is known by its position: the third
round of the second stage is "/1/2". Whatever draws from a fit's random generator on the host runs
again, and only parts that draw nothing from it may be skipped.
"""

import concurrent.futures
import dataclasses
import threading
from collections.abc import Callable
from typing import TypeVar

import jax
import numpy as np

from compsearch_jax.host.identity import Arguments

State = TypeVar("State")


@dataclasses.dataclass(frozen=True)
class Stacked:
    """Arrays of (lanes, ...) that become one of (lanes, parts, ...) only on the host."""

    parts: list[np.ndarray | jax.Array]

    @classmethod
    def of(cls, noted: "Stacked | np.ndarray") -> "Stacked":
        return noted if isinstance(noted, Stacked) else cls(list(noted.swapaxes(0, 1)))

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        return np.stack(self.parts, 1, dtype=dtype)


Leaf = np.ndarray | jax.Array | Stacked
Notes = dict[str, list[Leaf]]
"""For each position, how many turns it has taken, and the leaves of its state. Those on the device
leave it only when a checkpoint is written."""


@dataclasses.dataclass(frozen=True)
class Progress:
    """What `on_chunk` is told, and `resume` takes."""

    stage: str
    steps: int
    """Gradient steps so far."""
    _notes: Notes = dataclasses.field(default_factory=dict, repr=False, compare=False)
    _fingerprint: str = dataclasses.field(default="", repr=False)
    """A digest of all that the call's result depends on."""
    _arguments: Arguments = dataclasses.field(default_factory=dict, repr=False, compare=False)


@dataclasses.dataclass
class _Book:
    """What all positions and threads of a call share."""

    latest: Progress
    on_chunk: Callable[[Progress], object] | None
    lock: threading.Lock = dataclasses.field(default_factory=threading.Lock)
    abandoned: bool = False


class Journal:
    """One position. One thread uses it at a time."""

    def __init__(self, book: _Book, path: str, stage: str | None) -> None:
        self._book, self._path, self._stage, self._parts = book, path, stage, 0

    @classmethod
    def open(
        cls, start: Progress | None = None, on_chunk: Callable[[Progress], object] | None = None
    ) -> "Journal":
        """With neither, nobody could resume, so nothing is kept."""
        return cls(_Book(start or Progress("", 0), on_chunk), "", None)

    def part(self, name: str | None = None, *, stage: str | None = None) -> "Journal":
        """The next position within this one, or else `name`. `stage` holds for all of it."""
        if name is None:
            name, self._parts = str(self._parts), self._parts + 1
        return Journal(self._book, f"{self._path}/{name}", self._stage or stage)

    def recall(self, first: State) -> tuple[int, State]:
        """The turns noted here and the state after them, or else 0 and `first`."""
        noted = self._book.latest._notes.get(self._path)
        leaves, structure = jax.tree.flatten(first)
        # An earlier release kept less of a finished fold, which is then fitted again.
        if noted is None or len(noted) != 1 + len(leaves):
            return 0, first
        return int(np.asarray(noted[0])), jax.tree.unflatten(structure, noted[1:])

    def note(self, turns: int, state: object, steps: int = 0) -> None:
        """Keep `state` in place of the parts that led to it. It took `steps` beyond theirs."""
        book, self._parts = self._book, 0
        if book.abandoned:
            raise concurrent.futures.CancelledError
        # Even with nobody listening, a resumed call must forget the parts that this one replaces,
        # since the next turn takes their positions.
        if book.on_chunk is None and not book.latest._notes:
            return
        leaves = [np.asarray(turns), *jax.tree.leaves(state)]
        if steps:  # The next chunk will take over these buffers.
            leaves = [_spared(leaf) for leaf in leaves]
        with book.lock:
            last, within = book.latest, f"{self._path}/"
            notes = {path: old for path, old in last._notes.items() if not path.startswith(within)}
            notes[self._path] = leaves
            stage = self._stage or last.stage
            book.latest = dataclasses.replace(
                last, stage=stage, steps=last.steps + steps, _notes=notes
            )
            if steps and book.on_chunk is not None:
                book.on_chunk(book.latest)

    def once(self, compute: Callable[["Journal"], State], like: State) -> State:
        """What `compute` gives here, which has the structure of `like`, unless that is noted."""
        done, result = self.recall(like)
        if not done:
            self.note(1, result := compute(self))
        return result

    def abandon(self) -> None:
        """Make the other threads stop at their next note."""
        self._book.abandoned = True


def _spared(leaf: Leaf) -> Leaf:
    if not isinstance(leaf, jax.Array):
        return leaf
    return jax.device_put(leaf, leaf.sharding if leaf.committed else None, may_alias=False)
