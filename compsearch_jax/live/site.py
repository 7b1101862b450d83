"""What searches and studies share: a reply, a refusal, and the items' numbers in the database."""

import hashlib
import sqlite3
from collections.abc import Sequence
from http import HTTPStatus
from typing import Any, NamedTuple

from compsearch_jax.files.cells import quoted
from compsearch_jax.live.items import Picture

View = dict[str, Any]
"""What a visitor may know of their search or study."""
_HEAD_BYTES = 2**16


class Refusal(Exception):
    """A request that changes nothing."""

    def __init__(self, status: HTTPStatus, cause: str, view: View | None = None) -> None:
        super().__init__(cause)
        self.status, self.view = status, view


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


def register(db: sqlite3.Connection, pictures: Sequence[Picture], retouched: bool) -> Registered:
    """Number new pictures. Unless they were merely `retouched`, refuse old ones that changed."""
    known = dict(map(tuple, db.execute("SELECT id, digest FROM pictures")))
    digests = {picture.id: _digest(picture) for picture in pictures}
    if known and known.keys().isdisjoint(digests):
        raise ValueError(
            f"the database is about other pictures, such as {quoted(min(known))}; "
            "name another file with --database"
        )
    changed = [label for label, digest in digests.items() if known.get(label, digest) != digest]
    if changed and not retouched:
        raise ValueError(
            f"the database has another picture for {len(changed):,} of the ids, such as "
            f"{quoted(changed[0])}. If each still shows the same thing, pass --retouched; "
            "otherwise give them new ids, or name another file with --database"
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
