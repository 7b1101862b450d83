"""A running site without its HTTP: pictures, the database, searches and refits, put together."""

import contextlib
import hashlib
import sqlite3
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import filelock

from compsearch_jax.embedding.result import Embedding
from compsearch_jax.files.cells import quoted
from compsearch_jax.live import database, fits, history
from compsearch_jax.live.balance import Balance
from compsearch_jax.live.pictures import Picture
from compsearch_jax.live.refits import Refits, is_due
from compsearch_jax.live.searches import Searches
from compsearch_jax.live.sessions import Builder, Sessions
from compsearch_jax.live.writer import Writer


class Site:
    """Methods that touch the database return a future, which is done once that is on the disk.

    Attributes:
        files: the pictures, by the last part of their addresses.
        cards: what the page is told of each, by its number.
    """

    def __init__(
        self,
        exits: contextlib.ExitStack,
        path: Path,
        pictures: Sequence[Picture],
        given: Embedding | None,
        strategies: Sequence[str],
        build: Builder,
        seed: int,
        learns: bool,
    ) -> None:
        self._db = db = exits.enter_context(database.writing(path))
        exits.callback(database.fold_journal, db)
        self._strategies, self._sessions = strategies, Sessions(path, build)
        with database.transaction(db):
            numbered = _register(db, path, pictures)
            self._fit = fits.prepare(db, numbered, given, seed)
            self.files, self.cards = _addresses(numbered)
            balance = Balance(strategies, sorted(numbered))
            self._searches = Searches(db, self.cards, self._sessions, balance, seed)
            under_way = db.execute(
                "SELECT DISTINCT embedding, strategy FROM searches "
                "WHERE status = 'open' AND touched IS NOT NULL"
            ).fetchall()
        for embedding, strategy in under_way + [(self._fit.number, one) for one in strategies]:
            self._sessions.warm_up(embedding, strategy)
        self._writer = Writer(db)
        exits.callback(self._writer.close)
        self._refits = None
        if learns:
            self._refits = Refits(path, seed, self._counts, self._adopt)
            exits.callback(self._refits.close)

    def start(self, mode: str, visitor: str | None, key: str | None) -> Future[Any]:
        return self._writer.submit(
            lambda: self._searches.start(self._fit.number, mode, visitor, key)
        )

    def view(self, token: str) -> Future[Any]:
        return self._writer.submit(lambda: self._searches.view(token))

    def act(self, token: str, revision: int, action: str, position: int | None) -> Future[Any]:
        def run() -> Any:
            view = self._searches.act(token, revision, action, position)
            if view["status"] == "found" and self._refits:
                self._refits.notify()  # It counts through the writer, and so after this commit.
            return view

        return self._writer.submit(run)

    def status(self) -> Future[Any]:
        def run() -> dict[str, Any]:
            found, learnt = history.count_found(self._db), self._fit.searches
            counts = {"pictures": len(self.cards), "found": found, "learned_from": learnt}
            return counts | {"refitting": self._refits is not None and is_due(found, learnt)}

        return self._writer.submit(run)

    def _counts(self) -> tuple[int, int]:
        status = self.status().result()
        return status["found"], status["learned_from"]

    def _adopt(self, npz: bytes, found: int) -> None:
        """Store an embedding, and give it to the searches that begin from now on."""
        fit = self._writer.submit(lambda: fits.add(self._db, npz, self._fit.given, found)).result()
        for strategy in self._strategies:
            self._sessions.warm_up(fit.number, strategy)
        self._fit = fit
        self._writer.submit(lambda: fits.drop_unused(self._db, fit.number)).result()


@contextlib.contextmanager
def open_site(path: Path, *arguments: Any, **settings: Any) -> Iterator[Site]:
    """A `Site` on the database at `path`, which no other server may have open."""
    with contextlib.ExitStack() as exits:
        try:
            exits.enter_context(filelock.FileLock(f"{path.resolve()}.lock", blocking=False))
        except filelock.Timeout:
            raise ValueError(f"{path}: another server is using it; see --database") from None
        yield Site(exits, path, *arguments, **settings)


def _register(
    db: sqlite3.Connection, path: Path, pictures: Sequence[Picture]
) -> dict[int, Picture]:
    """Number the pictures. One keeps its number as long as it keeps its id."""
    known = {row["id"]: row for row in db.execute("SELECT * FROM pictures")}
    shared = [(one, known[one.id]) for one in pictures if one.id in known]
    changed = sum(one.name != row["name"] and one.path.name != row["file"] for one, row in shared)
    if known and 2 * changed >= len(shared):
        raise ValueError(
            f"{path} holds searches among other pictures, such as "
            f"{quoted(next(iter(known.values()))['name'])}; name another file with --database"
        )
    db.executemany(
        "INSERT INTO pictures VALUES (NULL, ?, ?, ?) "
        "ON CONFLICT (id) DO UPDATE SET name = excluded.name, file = excluded.file",
        [(one.id, one.name, one.path.name) for one in pictures],
    )
    numbers = dict(map(tuple, db.execute("SELECT id, number FROM pictures")))
    return {numbers[one.id]: one for one in pictures}


def _addresses(pictures: dict[int, Picture]) -> tuple[dict[str, Picture], dict[int, Any]]:
    """An address changes with its file, so that browsers may keep a picture for long."""
    files, cards = {}, {}
    for number, picture in pictures.items():
        stat = None if picture.content else picture.path.stat()
        version = (stat.st_size, stat.st_mtime_ns) if stat else picture.content
        name = hashlib.sha256(ascii((picture.id, version)).encode()).hexdigest()[:24]
        files[name] = picture
        cards[number] = {"id": picture.id, "name": picture.name, "url": f"pictures/{name}"}
    return files, cards
