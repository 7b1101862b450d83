"""The rules of a visitor's search."""

import hmac
import json
import secrets
import sqlite3
import time
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import numpy as np

from compsearch_jax.live import limits
from compsearch_jax.live.lost_pictures import LostPictures
from compsearch_jax.live.search.sessions import Sessions, leave_out, next_screen
from compsearch_jax.live.search.trials import Balance
from compsearch_jax.live.session import Session
from compsearch_jax.live.site import Refusal, View, digest_of, without_pictures

_ASSIGNED = "SELECT trial, mode, strategy, target FROM searches"


class Searches:
    """Every method runs inside a transaction of the one writer.

    `cards` describes each picture to the page, by its number.
    """

    def __init__(
        self,
        db: sqlite3.Connection,
        cards: Mapping[int, Any],
        lost: LostPictures,
        sessions: Sessions,
        balance: Balance,
        seed: int,
    ) -> None:
        self._db, self._cards, self._sessions, self._balance = db, cards, sessions, balance
        self._lost = lost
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
        row = self._balance.choose(rng, mode, earlier, self._lost_numbers())
        while self._lost.any_of([row["target"]]):
            row = self._balance.choose(rng, mode, earlier, self._lost_numbers())
        session = self._sessions.new(embedding, row["strategy"], int(rng.integers(2**32)))
        row |= {"number": number, "digest": digest_of(token), "visitor": who, "seed": session.seed}
        row |= {"embedding": embedding, "status": "open", "revision": 0, "touched": time.time()}
        row["options"] = json.dumps(self._next_screen(session))
        self._db.execute(
            f"INSERT INTO searches ({', '.join(row)}) VALUES (:{', :'.join(row)})", row
        )
        self._sessions.keep(row["digest"], 0, session)
        self._balance.note(row)
        return self._view(token)

    def view(self, token: str) -> View:
        """The search as it stands. A screen with a lost picture gives way to a new revision."""
        row = self._row(token)
        self._check_target(row)
        if self._lost.any_of(json.loads(row["options"])):
            session = self._sessions.take(self._db, row)
            self._revise(row, {"options": json.dumps(self._next_screen(session))})
            self._sessions.keep(row["digest"], row["revision"] + 1, session)
        return self._view(token)

    def _view(self, token: str) -> View:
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
            return self._view(token)
        if revision != row["revision"]:
            raise Refusal(HTTPStatus.CONFLICT, "The search has moved on.", self._view(token))
        if row["status"] != "open" and (row["status"], action) != ("found", "undo"):
            raise Refusal(HTTPStatus.CONFLICT, "The search has finished.", self._view(token))
        if action == "give-up":
            changes: dict[str, Any] = {"status": "given-up", "options": "[]"}
        elif action == "undo":
            changes = self._undo(row)
        else:
            self._check_target(row)
            changes = self._answer(row, action, position, seconds)
        self._revise(row, changes | {"last_request": request})
        return self._view(token)

    def _revise(self, row: sqlite3.Row, changes: dict[str, Any]) -> None:
        changes = changes | {"revision": row["revision"] + 1, "touched": time.time()}
        columns = ", ".join(f"{name} = ?" for name in changes)
        values = *changes.values(), row["number"]
        self._db.execute(f"UPDATE searches SET {columns} WHERE number = ?", values)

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
        changes = {"options": json.dumps(self._next_screen(session))}
        self._sessions.keep(row["digest"], row["revision"] + 1, session)
        return changes

    def _undo(self, row: sqlite3.Row) -> dict[str, Any]:
        query = "SELECT max(revision) FROM answers WHERE search = ? AND NOT undone"
        if (last := self._first(query, row["number"])[0]) is None:
            raise _wrong("There is no answer to undo.")
        session = self._sessions.take(self._db, row)
        options = session.answers[-1]["options"]
        leave_out(session, self._lost_numbers())
        session.undo()
        if self._lost.any_of(options) or session.ask() != options:
            options = self._next_screen(session)
        update = "UPDATE answers SET undone = 1 WHERE search = ? AND revision = ?"
        self._db.execute(update, (row["number"], last))
        self._sessions.keep(row["digest"], row["revision"] + 1, session)
        target = row["target"] if row["mode"] == "shown" else None
        return {"status": "open", "target": target, "options": json.dumps(options)}

    def _next_screen(self, session: Session) -> list[int]:
        while True:
            leave_out(session, self._lost_numbers())
            if not self._lost.any_of(options := next_screen(session)):
                return options

    def _lost_numbers(self) -> frozenset[int]:
        if len(lost := self._lost.numbers()) == len(self._cards):
            raise without_pictures()
        return lost

    def _check_target(self, row: sqlite3.Row) -> None:
        if row["status"] == "open" and self._lost.any_of([row["target"]]):
            cause = "Your target is no longer among the pictures. Start a new search."
            raise Refusal(HTTPStatus.NOT_FOUND, cause)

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
