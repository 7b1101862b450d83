"""The sessions of the searches under way, and their screens."""

import collections
import functools
import json
import random
import sqlite3
from collections.abc import Collection
from pathlib import Path

import numpy as np

from compsearch_jax.live import database
from compsearch_jax.live.limits import MOST_OPEN
from compsearch_jax.live.search import embeddings
from compsearch_jax.live.search.settings import build
from compsearch_jax.live.session import Session
from compsearch_jax.live.session_json import rows_of

_SEARCHES_KEPT = 32
_BYTES_IN_SESSIONS = 4 * 10**8


def next_screen(session: Session) -> list[int]:
    """The options in a random order, so that a liking for one place favours no kind of option."""
    if rows := session._options():
        rng = random.Random(len(session._answers) << 32 | session.seed)
        session._show(rng.sample(rows, len(rows)))
    return session.ask()


def leave_out(session: Session, numbers: Collection[int]) -> None:
    """Show any picture but these from now on."""
    allowed = ~np.isin(session._ids, [*numbers]) if numbers else None
    # A new filter may cost a replay of the answers.
    if allowed is None or session.allowed is None or (allowed != session.allowed).any():
        session.restrict(allowed)


class Sessions:
    """Those of the searches under way. The database has all that is needed to rebuild one."""

    def __init__(self, path: Path) -> None:
        @functools.lru_cache(_SEARCHES_KEPT)
        def blank(embedding: int, strategy: str) -> Session:
            with database.glancing(path) as db:
                fit = embeddings.load(db, embedding)
            return Session(build(strategy, fit), ids=fit.ids)

        self._blank, self._largest = blank, 1
        self._kept: collections.OrderedDict[tuple[bytes, int], Session] = collections.OrderedDict()

    def warm_up(self, embedding: int, strategy: str) -> None:
        """Build and compile now what a visitor would wait for. Any thread may call this."""
        session = self.new(embedding, strategy, 0)
        for _ in range(2):
            next_screen(session)
            session.tell(0)

    def new(self, embedding: int, strategy: str, seed: int) -> Session:
        return self._blank(embedding, strategy)._another(seed)

    def keep(self, digest: bytes, revision: int, session: Session) -> None:
        self._kept[digest, revision] = session
        # Strategies differ much in the size of their states, so the largest one counts.
        self._largest = max(self._largest, session._most_bytes())
        while len(self._kept) > min(_BYTES_IN_SESSIONS // self._largest, MOST_OPEN):
            self._kept.popitem(last=False)

    def forget(self, row: sqlite3.Row) -> Session | None:
        return self._kept.pop((row["digest"], row["revision"]), None)

    def take(self, db: sqlite3.Connection, row: sqlite3.Row) -> Session:
        """The session of a row of `searches`. It is forgotten, since the request may yet fail."""
        if session := self.forget(row):
            return session
        query = "SELECT * FROM answers WHERE search = ? AND NOT undone ORDER BY revision"
        answers = [
            {"options": json.loads(one["options"]), "position": one["position"], "found": False}
            for one in db.execute(query, (row["number"],))
        ]
        if row["status"] == "found":
            answers[-1]["found"] = True
        session = self._blank(row["embedding"], row["strategy"])._another(row["seed"], answers)
        if row["status"] == "open" and (options := json.loads(row["options"])):
            session._show(rows_of(options, session._ids))
        return session
