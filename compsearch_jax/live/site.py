"""A running site without its HTTP: the life cycle that searches and studies share.

It numbers the items in the database, and starts and stops the writer and the refits.
"""

import abc
import contextlib
import dataclasses
import hashlib
import sqlite3
from collections.abc import Sequence
from concurrent.futures import Future
from http import HTTPStatus
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from compsearch_jax.files.cells import quoted
from compsearch_jax.live import database
from compsearch_jax.live.demo_faces import faces
from compsearch_jax.live.items import MEDIA_TYPES, Picture, read_pictures
from compsearch_jax.live.lost_pictures import LostPictures
from compsearch_jax.live.picture_files import only_readable
from compsearch_jax.live.refit_process import Refits
from compsearch_jax.numerics.errors import option

View = dict[str, Any]
"""What a visitor may know of their search or study."""
_HEAD_BYTES = 2**16


@dataclasses.dataclass(frozen=True, kw_only=True)
class SiteSettings:
    pictures: Sequence[Picture]
    seed: int = 0
    retouched: bool = False


class Refusal(Exception):
    """A request that changes nothing."""

    def __init__(self, status: HTTPStatus, cause: str, view: View | None = None) -> None:
        super().__init__(cause)
        self.status, self.view = status, view


def without_pictures() -> Refusal:
    """For when too many are lost to go on."""
    cause = "The server cannot find its pictures. Try again later."
    return Refusal(HTTPStatus.SERVICE_UNAVAILABLE, cause)


def items_to_show(path: Path | None) -> list[Picture]:
    """The words or the readable pictures at `path`, or else the drawn faces."""
    if path is None:
        return faces()[0]
    listed = read_pictures(path)
    if not listed[0].is_word:
        return only_readable(listed)
    if listed[0].name.lower().endswith(tuple(MEDIA_TYPES)):
        raise ValueError(f"{path}: no header names a column called picture")
    return listed


def digest_of(token: str) -> bytes:
    """The database holds no token that would let its reader act for a visitor."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


class Registered(NamedTuple):
    pictures: dict[int, Picture]
    """By their numbers."""
    addresses: dict[int, str]
    """An address changes with the picture, so that browsers may keep it for long."""

    @property
    def files(self) -> dict[str, Picture]:
        """By the last part of their addresses."""
        shown = self.pictures.items()
        return {self.addresses[number]: one for number, one in shown if not one.is_word}

    @property
    def cards(self) -> dict[int, dict[str, Any]]:
        """What the page is told of each, by its number. A word has no address."""
        return {
            number: {"id": one.id, "name": one.name}
            | {"url": None if one.is_word else f"pictures/{self.addresses[number]}"}
            for number, one in self.pictures.items()
        }


class Site(abc.ABC):
    """It runs within a `with` block, during which no other server can open its database.

    Methods that touch the database return a future, which is done once that is on the disk.

    Attributes:
        files: the pictures, by the last part of their addresses.
        cards: what the page is told of each item, by its number.
        lost: those that cannot be shown at present.
    """

    _COUNTED: ClassVar[str]
    """What the status calls the things that refits learn from."""

    def __init__(self, path: Path, task: str, settings: SiteSettings, learns: bool) -> None:
        self.path, self._task, self._shared, self._learns = path, task, settings, learns
        self._is_stale = False  # Whether to refit at once.
        self._fewest_to_fit = 0

    def __enter__(self) -> Self:
        settings = self._shared
        with contextlib.ExitStack() as exits:
            exits.enter_context(database.owning(self.path))
            self._db = exits.enter_context(database.writing(self.path))
            with database.transaction(self._db):
                items = _register(self._db, settings.pictures, settings.retouched)
                self.files, self.cards = items.files, items.cards
                self.lost = LostPictures(items.pictures)
                self._prepare(items.pictures)
            self._warm_up()
            self._writer = database.Writer(self._db)
            exits.callback(self._writer.close)
            if self._learns:
                hooks = self._refit_counts, self._is_due, self._adopt
                self._refits = Refits(self.path, self._task, settings.seed, *hooks, self._is_stale)
                exits.callback(self._refits.close)
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *error: Any) -> None:
        self._exits.__exit__(*error)

    def status(self) -> Future[Any]:
        def run() -> dict[str, Any]:
            count, learnt = self._counts()
            figures = {"items": len(self.cards), self._COUNTED: count, "learned_from": learnt}
            return figures | {"refitting": self._learns and self._is_due(count, learnt)}

        return self._writer.submit(run)

    @abc.abstractmethod
    def _prepare(self, pictures: dict[int, Picture]) -> None:
        """Set up the task, in the transaction that gave the items these numbers."""

    def _warm_up(self) -> None:  # noqa: B027
        """Compile what visitors would wait for, once that transaction is on the disk."""

    @abc.abstractmethod
    def _counts(self) -> tuple[int, int]:
        """How much there is to learn from, and how much the last refit had. The writer runs it."""

    @abc.abstractmethod
    def _is_due(self, count: int, learnt: int) -> bool: ...

    @abc.abstractmethod
    def _adopt(self, result: bytes, count: int) -> None:
        """Take what a refit has made of `count` things. The thread of the refits runs it."""

    def _refit_counts(self) -> tuple[int, int]:
        """Through the writer, and so after its commits. Too few to fit count as none."""
        count, learnt = self._writer.submit(self._counts).result()
        return count if count >= self._fewest_to_fit else 0, learnt


def _register(db: sqlite3.Connection, pictures: Sequence[Picture], retouched: bool) -> Registered:
    """Number new pictures. Unless they were merely `retouched`, refuse old ones that changed."""
    known = dict(map(tuple, db.execute("SELECT id, digest FROM pictures")))
    digests = {picture.id: _digest(picture) for picture in pictures}
    if known and known.keys().isdisjoint(digests):
        raise ValueError(
            f"the database is about other pictures, such as {quoted(min(known))}; "
            f"name another file with {option('database')}"
        )
    changed = [label for label, digest in digests.items() if known.get(label, digest) != digest]
    if changed and not retouched:
        raise ValueError(
            f"the database has another picture for {len(changed):,} of the ids, such as "
            f"{quoted(changed[0])}. If each still shows the same thing, pass "
            f"{option('retouched', True)}; otherwise give them new ids, or name another file with "
            f"{option('database')}"
        )
    db.executemany(
        "INSERT INTO pictures VALUES (NULL, ?, ?, ?) "
        "ON CONFLICT (id) DO UPDATE SET name = excluded.name, digest = excluded.digest",
        [(one.id, one.name, digests[one.id]) for one in pictures],
    )
    numbers = dict(map(tuple, db.execute("SELECT id, number FROM pictures")))
    return Registered(
        {numbers[one.id]: one for one in pictures},
        {numbers[label]: f"{numbers[label]}-{one.hex()[:16]}" for label, one in digests.items()},
    )


def _digest(picture: Picture) -> bytes:
    """Of a file's size and start, which tell pictures apart without reading gigabytes."""
    if picture.is_word:
        return hashlib.sha256(picture.name.encode()).digest()
    if picture.content:
        return hashlib.sha256(picture.id.encode()).digest()
    with picture.path.open("rb") as file:
        head = file.read(_HEAD_BYTES)
    return hashlib.sha256(b"%d %b" % (picture.path.stat().st_size, head)).digest()
