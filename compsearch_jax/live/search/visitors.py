"""The rules of a visitor's search, and the sessions of those under way."""

import collections
import functools
import hmac
import json
import random
import secrets
import sqlite3
import time
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any

import numpy as np

from compsearch_jax.live import database, limits
from compsearch_jax.live.limits import MOST_OPEN
from compsearch_jax.live.search import embeddings
from compsearch_jax.live.search.settings import build
from compsearch_jax.live.search.trials import Balance
from compsearch_jax.live.session import Session
from compsearch_jax.live.session_json import rows_of
from compsearch_jax.live.site import Refusal, View, digest_of

_ASSIGNED = "SELECT trial, mode, strategy, target FROM searches"
_SEARCHES_KEPT = 32
_BYTES_IN_SESSIONS = 4 * 10**8


def next_screen(session: Session) -> list[int]:
    """The options in a random order, so that a liking for one place favours no kind of option."""
    if rows := session._options():
        rng = random.Random(len(session._answers) << 32 | session.seed)
        session._show(rng.sample(rows, len(rows)))
    return session.ask()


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


class Searches:
    """Every method runs inside a transaction of the one writer.

    `cards` describes each picture to the page, by its number.
    """

    def __init__(
        self,
        db: sqlite3.Connection,
        cards: Mapping[int, Any],
        sessions: Sessions,
        balance: Balance,
        seed: int,
    ) -> None:
        self._db, self._cards, self._sessions, self._balance = db, cards, sessions, balance
        self._seed, self._secret = seed, db.execute("SELECT value FROM secret").fetchone()[0]
        for row in db.execute(_ASSIGNED):
            balance.note(row)
        self._expire()

    def start(self, embedding: int, mode: str, visitor: str | None, key: str | None) -> View:
        """Begin a search. The same `visitor` and `key` give the same one again."""
        visitor, key = visitor or secrets.token_hex(16), key or secrets.token_hex(16)
        token = hmac.new(self._secret, f"{visitor} {key}".encode(), "sha256").hexdigest()[:32]
        if self._first("SELECT 1 FROM searches WHERE digest = ?", digest_of(token)):
            return self.view(token)
        self._db.execute("INSERT OR IGNORE INTO visitors VALUES (NULL, ?)", (digest_of(visitor),))
        who = self._first("SELECT number FROM visitors WHERE digest = ?", digest_of(visitor))[0]
        self._make_room(who)
        number = self._first("SELECT ifnull(max(number), 0) + 1 FROM searches")[0]
        rng = np.random.default_rng([self._seed, 2, number])
        earlier = self._db.execute(f"{_ASSIGNED} WHERE visitor = ?", (who,)).fetchall()
        row = self._balance.choose(rng, mode, earlier)
        session = self._sessions.new(embedding, row["strategy"], int(rng.integers(2**32)))
        row |= {"number": number, "digest": digest_of(token), "visitor": who, "seed": session.seed}
        row |= {"embedding": embedding, "status": "open", "revision": 0, "touched": time.time()}
        row["options"] = json.dumps(next_screen(session))
        self._db.execute(
            f"INSERT INTO searches ({', '.join(row)}) VALUES (:{', :'.join(row)})", row
        )
        self._sessions.keep(row["digest"], 0, session)
        self._balance.note(row)
        return self.view(token)

    def view(self, token: str) -> View:
        """It leaves out the strategy."""
        row = self._row(token)
        query = "SELECT count(*) FROM answers WHERE search = ? AND NOT undone"
        return {
            "search": token,
            **{name: row[name] for name in ("mode", "status", "revision")},
            "answers": self._first(query, row["number"])[0],
            "options": [self._cards[number] for number in json.loads(row["options"])],
            "target": self._cards.get(row["target"]),
        }

    def act(
        self, token: str, revision: int, action: str, position: int | None, seconds: float | None
    ) -> View:
        """Apply `action` to the search as it stood at `revision`, once.

        `seconds` is how long the pictures were on the visitor's screen, if the page says.
        """
        row, request = self._row(token), f"{revision} {action} {position}"
        if request == row["last_request"]:
            return self.view(token)
        if revision != row["revision"]:
            raise Refusal(HTTPStatus.CONFLICT, "The search has moved on.", self.view(token))
        if row["status"] != "open" and (row["status"], action) != ("found", "undo"):
            raise Refusal(HTTPStatus.CONFLICT, "The search has finished.", self.view(token))
        if action == "give-up":
            changes: dict[str, Any] = {"status": "given-up", "options": "[]"}
        elif action == "undo":
            changes = self._undo(row)
        else:
            changes = self._answer(row, action, position, seconds)
        changes |= {"revision": revision + 1, "last_request": request, "touched": time.time()}
        columns = ", ".join(f"{name} = ?" for name in changes)
        values = *changes.values(), row["number"]
        self._db.execute(f"UPDATE searches SET {columns} WHERE number = ?", values)
        return self.view(token)

    def _answer(
        self, row: sqlite3.Row, action: str, position: int | None, seconds: float | None
    ) -> dict[str, Any]:
        options = json.loads(row["options"])
        position, found = _judge(options, row["target"], action, position)
        given = self._first("SELECT count(*) FROM answers WHERE search = ?", row["number"])[0]
        if given >= limits.MOST_ANSWERS:
            raise _wrong(f"A search has at most {limits.MOST_ANSWERS:,} answers. Start a new one.")
        since_sent = max(time.time() - row["touched"], 0)
        seconds = since_sent if seconds is None else min(seconds, since_sent)
        answer = row["number"], row["revision"], row["options"], position, seconds
        self._db.execute("INSERT INTO answers VALUES (?, ?, ?, ?, ?, 0)", answer)
        if found:
            self._sessions.forget(row)
            return {"status": "found", "target": options[position], "options": "[]"}
        session = self._sessions.take(self._db, row)
        session.tell(position)
        changes = {"options": json.dumps(next_screen(session))}
        self._sessions.keep(row["digest"], row["revision"] + 1, session)
        return changes

    def _undo(self, row: sqlite3.Row) -> dict[str, Any]:
        query = "SELECT max(revision) FROM answers WHERE search = ? AND NOT undone"
        if (last := self._first(query, row["number"])[0]) is None:
            raise _wrong("There is no answer to undo.")
        session = self._sessions.take(self._db, row)
        session.undo()
        update = "UPDATE answers SET undone = 1 WHERE search = ? AND revision = ?"
        self._db.execute(update, (row["number"], last))
        self._sessions.keep(row["digest"], row["revision"] + 1, session)
        target = row["target"] if row["mode"] == "shown" else None
        return {"status": "open", "target": target, "options": json.dumps(session.ask())}

    def _make_room(self, visitor: int) -> None:
        """Let idle searches expire, and a visitor's oldest."""
        self._expire()
        self._db.execute(
            "UPDATE searches SET touched = NULL WHERE number IN (SELECT number FROM searches "
            "INDEXED BY searches_by_visitor WHERE visitor = ? AND status = 'open' "
            "AND touched IS NOT NULL ORDER BY touched DESC LIMIT -1 OFFSET ?)",
            (visitor, limits.MOST_OPEN_A_VISITOR - 1),
        )
        count, oldest, touched = self._first(
            "SELECT count(*), number, min(touched) FROM searches "
            "WHERE status = 'open' AND touched IS NOT NULL"
        )
        if count >= limits.MOST_OPEN:
            if touched > time.time() - limits.CROWDED_EXPIRY_S:
                cause = "Too many searches are open. Try again in a few minutes."
                raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, cause)
            self._db.execute("UPDATE searches SET touched = NULL WHERE number = ?", (oldest,))

    def _expire(self) -> None:
        long_ago = time.time() - limits.EXPIRY_S
        self._db.execute("UPDATE searches SET touched = NULL WHERE touched < ?", (long_ago,))

    def _row(self, token: str) -> sqlite3.Row:
        query = "SELECT * FROM searches WHERE digest = ? AND touched >= ?"
        if row := self._first(query, digest_of(token), time.time() - limits.EXPIRY_S):
            return row
        raise Refusal(HTTPStatus.NOT_FOUND, "This search does not exist, or has expired.")

    def _first(self, query: str, *values: Any) -> Any:
        return self._db.execute(query, values).fetchone()


def _judge(
    options: list[int], target: int | None, action: str, position: int | None
) -> tuple[int, bool]:
    """The position to record, and whether it ends the search.

    A target that was set is never passed over, since no picture is shown twice.
    """
    if not options:
        raise _wrong("Every picture has been shown. Undo, or start a new search.")
    if action == "cant-tell":
        position = -1
    elif position is None or not 0 <= position < len(options):
        raise _wrong(f"The position must be from 0 to {len(options) - 1}.")
    if target in options:
        if position != options.index(target):
            raise _wrong("Look again: it is one of these.")
        return position, True
    if action == "found" and target is not None:
        raise _wrong("That is not quite it. Pick the closest.")
    return position, action == "found"


def _wrong(cause: str) -> Refusal:
    return Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, cause)
