"""A running study without its HTTP: the items, the database, participants and refits together."""

import collections
import contextlib
import functools
import json
import secrets
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from compsearch_jax.collection.limits import FIRST_ANSWERS_AN_ITEM
from compsearch_jax.live import database
from compsearch_jax.live.database import Writer
from compsearch_jax.live.refit_process import Refits
from compsearch_jax.live.site import register
from compsearch_jax.live.study import record, refit
from compsearch_jax.live.study.design import Design
from compsearch_jax.live.study.participants import Participants

_CODE_BYTES = 4


class StudySite:
    """Methods that touch the database return a future, which is done once that is on the disk.

    Attributes:
        files: the pictures, by the last part of their addresses.
        code: what a participant gets at the end, if anything.
    """

    def __init__(self, exits: contextlib.ExitStack, path: Path, design: Design) -> None:
        self._db = db = exits.enter_context(database.writing(path))
        exits.callback(database.fold_journal, db)
        self.design, self._learnt = design, 0
        with database.transaction(db):
            items = register(db, design.pictures, design.retouched)
            self.files, self._items = items.files, len(items.pictures)
            db.execute(
                "INSERT INTO studies VALUES (?, ?, ?, ?) ON CONFLICT (task) "
                "DO UPDATE SET items = excluded.items, dim = excluded.dim",
                (
                    design.task,
                    json.dumps(sorted(items.pictures)),
                    design.dim,
                    secrets.token_hex(_CODE_BYTES).upper(),
                ),
            )
            query = "SELECT code FROM studies WHERE task = ?"
            (own_code,) = db.execute(query, (design.task,)).fetchone()
            self.code = design.code or (None if design.return_url else own_code)
            self._participants = Participants(db, items.cards, design, self.code)
            self._answers = record.count_answers(db, design.task)
        self._writer = Writer(db)
        exits.callback(self._writer.close)
        self._is_due = functools.partial(refit.is_due, self._items)
        self._refits = None
        if design.random_share < 1:
            self._refits = Refits(
                path, design.task, design.seed, self._counts, self._is_due, self._adopt, False
            )
            exits.callback(self._refits.close)

    def join(self, label: str | None, visitor: str | None, begin: bool) -> Future[Any]:
        return self._writer.submit(lambda: self._participants.join(label, visitor, begin))

    def answer(self, token: str, place: int, position: int, seconds: float | None) -> Future[Any]:
        def run() -> Any:
            before = self._db.total_changes
            view = self._participants.answer(token, place, position, seconds)
            self._answers += self._db.total_changes > before  # Unless it was sent twice.
            if self._refits and self._is_due(self._answers, self._learnt):
                self._refits.notify()
            return view

        return self._writer.submit(run)

    def status(self) -> Future[Any]:
        def run() -> dict[str, Any]:
            counts = {"items": self._items, "answers": self._answers, "learned_from": self._learnt}
            is_due = self._is_due(self._answers, self._learnt)
            return counts | {"refitting": self._refits is not None and is_due}

        return self._writer.submit(run)

    def _counts(self) -> tuple[int, int]:
        """Through the writer, and so after its commits. Too few answers to fit count as none."""
        answers = self.status().result()["answers"]
        return answers if answers >= FIRST_ANSWERS_AN_ITEM * self._items else 0, self._learnt

    def _adopt(self, content: bytes, answers: int) -> None:
        questions = collections.deque(refit.from_bytes(content))

        def run() -> None:
            self._participants.waiting = questions
            self._learnt = answers
            self._answers = record.count_answers(self._db, self.design.task)

        self._writer.submit(run).result()


@contextlib.contextmanager
def open_study(path: Path, design: Design) -> Iterator[StudySite]:
    """A `StudySite` on the database at `path`, which no other server may have open."""
    with database.owning(path) as exits:
        yield StudySite(exits, path, design)
