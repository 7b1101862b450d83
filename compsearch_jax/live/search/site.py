"""A running site without its HTTP: pictures, the database, searches and refits, put together."""

import contextlib
import dataclasses
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from compsearch_jax.embedding.result import Embedding
from compsearch_jax.live import database
from compsearch_jax.live.database import Writer
from compsearch_jax.live.items import Picture
from compsearch_jax.live.limits import SEARCH
from compsearch_jax.live.refit_process import Refits
from compsearch_jax.live.search import embeddings, record
from compsearch_jax.live.search.trials import Balance, open_trial
from compsearch_jax.live.search.visitors import Builder, Searches, Sessions
from compsearch_jax.live.site import register


@dataclasses.dataclass(frozen=True, kw_only=True)
class Settings:
    pictures: Sequence[Picture]
    strategies: Sequence[str]
    build: Builder
    given: Embedding | None = None
    usual: Embedding | None = None
    """What a new database starts from if nothing is `given`."""
    seed: int = 0
    learns: bool = True
    retouched: bool = False


class Site:
    """Methods that touch the database return a future, which is done once that is on the disk.

    Attributes:
        files: the pictures, by the last part of their addresses.
        cards: what the page is told of each, by its number.
    """

    def __init__(self, exits: contextlib.ExitStack, path: Path, settings: Settings) -> None:
        self._db = db = exits.enter_context(database.writing(path))
        exits.callback(database.fold_journal, db)
        self._strategies, self._sessions = settings.strategies, Sessions(path, settings.build)
        with database.transaction(db):
            items = register(db, settings.pictures, settings.retouched)
            pictures, self.files, self.cards = items.pictures, items.files, items.cards
            before = embeddings.newest(db)
            given = settings.given or (None if before else settings.usual)
            self._fit = embeddings.prepare(db, pictures, given, settings.seed)
            balance = Balance(open_trial(db, self._strategies), self._strategies, sorted(pictures))
            self._searches = Searches(db, self.cards, self._sessions, balance, settings.seed)
            needed = db.execute(
                "SELECT DISTINCT embedding, strategy FROM searches "
                "WHERE status = 'open' AND touched IS NOT NULL"
            ).fetchall()
        for embedding, strategy in needed + [(self._fit.number, one) for one in self._strategies]:
            self._sessions.warm_up(embedding, strategy)
        self._writer = Writer(db)
        exits.callback(self._writer.close)
        self._refits = None
        if settings.learns:
            stale = self._fit != before  # A picture that is back has answers already.
            self._refits = Refits(
                path, SEARCH, settings.seed, self._counts, embeddings.is_due, self._adopt, stale
            )
            exits.callback(self._refits.close)

    def start(self, mode: str, visitor: str | None, key: str | None) -> Future[Any]:
        return self._writer.submit(
            lambda: self._searches.start(self._fit.number, mode, visitor, key)
        )

    def view(self, token: str) -> Future[Any]:
        return self._writer.submit(lambda: self._searches.view(token))

    def act(
        self,
        token: str,
        revision: int,
        action: str,
        position: int | None,
        seconds: float | None = None,
    ) -> Future[Any]:
        def run() -> Any:
            view = self._searches.act(token, revision, action, position, seconds)
            if view["status"] == "found" and self._refits:
                self._refits.notify()  # It counts through the writer, and so after this commit.
            return view

        return self._writer.submit(run)

    def status(self) -> Future[Any]:
        def run() -> dict[str, Any]:
            found, learnt = record.count_found(self._db), self._fit.searches
            counts = {"items": len(self.cards), "found": found, "learned_from": learnt}
            return counts | {
                "refitting": self._refits is not None and embeddings.is_due(found, learnt)
            }

        return self._writer.submit(run)

    def _counts(self) -> tuple[int, int]:
        status = self.status().result()
        return status["found"], status["learned_from"]

    def _adopt(self, npz: bytes, found: int) -> None:
        """Store an embedding, and give it to the searches that begin from now on."""
        fit = self._writer.submit(
            lambda: embeddings.add(self._db, npz, self._fit.given, found)
        ).result()
        for strategy in self._strategies:
            self._sessions.warm_up(fit.number, strategy)
        self._fit = fit
        self._writer.submit(lambda: embeddings.drop_unused(self._db, fit.number)).result()


@contextlib.contextmanager
def open_site(path: Path, settings: Settings) -> Iterator[Site]:
    """A `Site` on the database at `path`, which no other server may have open."""
    with database.owning(path) as exits:
        yield Site(exits, path, settings)
