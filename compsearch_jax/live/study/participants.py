"""The rules of a participant's run. Every method runs inside a transaction of the one writer."""

import collections
import hmac
import json
import sqlite3
import time
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

import numpy as np

from compsearch_jax.collection.random import random_questions, shuffled
from compsearch_jax.judgments.answers import form_of
from compsearch_jax.judgments.limits import ADAPTIVE, RANDOM
from compsearch_jax.live.limits import MOST_PARTICIPANTS
from compsearch_jax.live.site import Refusal, View, digest_of
from compsearch_jax.live.study.design import CHECK, CHOSEN, REPEAT, Design
from compsearch_jax.live.study.record import AS_CHECK


class Participants:
    """`cards` describes each item to the page, by its number.

    Attributes:
        waiting: chosen questions, as the items' numbers. When there is none, a random one is asked.
    """

    def __init__(
        self, db: sqlite3.Connection, cards: Mapping[int, Any], design: Design, code: str | None
    ) -> None:
        self._db, self._cards, self._design, self._code = db, cards, design, code
        self._numbers, self._form = np.array(sorted(cards)), form_of(design.task)
        self._secret = db.execute("SELECT value FROM secret").fetchone()[0]
        self.waiting: collections.deque[list[int]] = collections.deque()

    def join(self, label: str | None, visitor: str | None, begin: bool) -> View:
        """Find the participant with the id `label`, or else the browser's token `visitor`.

        Nothing is stored of someone new until they `begin`, which is after the instructions.
        """
        who = f"{self._design.task} " + (f"id {label}" if label else f"visitor {visitor}")
        token = hmac.new(self._secret, who.encode(), "sha256").hexdigest()[:32]
        if self._first("SELECT 1 FROM participants WHERE digest = ?", digest_of(token)):
            return self._view(token)
        if not begin:
            return {"status": "new"}
        number = self._first("SELECT ifnull(max(number), 0) + 1 FROM participants")[0]
        if number > MOST_PARTICIPANTS:
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, "This study is full.")
        schedule = self._design.schedule(np.random.default_rng([self._design.seed, 3, number]))
        self._db.execute(
            "INSERT INTO participants (number, digest, task, id, schedule) VALUES (?, ?, ?, ?, ?)",
            (
                number,
                digest_of(token),
                self._design.task,
                label if self._design.keeps_ids else None,
                schedule,
            ),
        )
        return self._view(token)

    def answer(self, token: str, place: int, position: int, seconds: float | None) -> View:
        """Record the answer to the question at `place`, once.

        `seconds` is how long the question was on the participant's screen, if the page says.
        """
        query = "SELECT * FROM questions WHERE participant = ? AND place = ?"
        question = self._first(query, self._participant(token)["number"], place)
        if question is not None and question["position"] == position:
            return self._view(token)
        if question is None or question["position"] is not None:
            raise Refusal(HTTPStatus.CONFLICT, "That question is not open.", self._view(token))
        if not 0 <= position < (options := 2 if self._form == "pick" else 3):
            cause = f"The position must be from 0 to {options - 1}."
            raise Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, cause)
        since_sent = max(time.time() - question["sent"], 0)
        seconds = since_sent if seconds is None else min(seconds, since_sent)
        self._db.execute(
            "UPDATE questions SET position = ?, seconds = ?, sent = NULL "
            "WHERE participant = ? AND place = ?",
            (position, seconds, question["participant"], place),
        )
        return self._view(token)

    def _view(self, token: str) -> View:
        """It leaves out how the question came about, and the code until the end."""
        participant = self._participant(token)
        query = "SELECT * FROM questions WHERE participant = ? ORDER BY place DESC LIMIT 1"
        last = self._first(query, participant["number"])
        is_open = last is not None and last["position"] is None
        place = 0 if last is None else last["place"] + (not is_open)
        view = {"participant": token, "answers": place, "questions": len(participant["schedule"])}
        if place == view["questions"]:
            ending = {"code": self._code, "return_url": self._design.return_url}
            return view | {"status": "finished"} | ending
        items = json.loads(last["items"]) if is_open else None
        if items is None or not self._are_served(items):
            items = self._ask(participant, place)
        cards = [self._cards[number] for number in items]
        anchor = cards.pop(0) if self._form == "pick" else None
        return view | {"status": "open", "anchor": anchor, "options": cards}

    def _ask(self, participant: sqlite3.Row, place: int) -> list[int]:
        number, letter = participant["number"], participant["schedule"][place]
        rng = np.random.default_rng([self._design.seed, 4, number, place])
        items = self._numbers[random_questions(rng, len(self._numbers), 1, 3)[0]].tolist()
        sampling, repeats = RANDOM, None
        if letter == CHOSEN and self.waiting:
            sampling, items = ADAPTIVE, self.waiting.popleft()
        elif letter == CHECK:
            sampling, items = AS_CHECK, [items[0], items[0], items[1]]
        elif letter == REPEAT and (earlier := self._to_repeat(rng, participant)):
            repeats, items = earlier["place"], json.loads(earlier["items"])
        items = shuffled(rng, np.array([items]), self._form)[0].tolist()
        self._db.execute(
            "INSERT OR REPLACE INTO questions VALUES (?, ?, ?, ?, ?, ?, NULL, NULL)",
            (number, place, json.dumps(items), sampling, repeats, time.time()),
        )
        return items

    def _to_repeat(self, rng: np.random.Generator, participant: sqlite3.Row) -> sqlite3.Row | None:
        """One of the first half's random questions that has not been repeated yet."""
        rows = self._db.execute(
            "SELECT place, items FROM questions WHERE participant = :who AND place < :half "
            "AND sampling = :random AND place NOT IN "
            "(SELECT repeats FROM questions WHERE participant = :who AND repeats IS NOT NULL)",
            {
                "who": participant["number"],
                "half": len(participant["schedule"]) // 2,
                "random": RANDOM,
            },
        )
        served = [row for row in rows if self._are_served(json.loads(row["items"]))]
        return served[rng.integers(len(served))] if served else None

    def _are_served(self, items: list[int]) -> bool:
        """An item may have been taken away since the question was asked."""
        return all(number in self._cards for number in items)

    def _participant(self, token: str) -> sqlite3.Row:
        query = "SELECT * FROM participants WHERE digest = ? AND task = ?"
        if row := self._first(query, digest_of(token), self._design.task):
            return row
        raise Refusal(HTTPStatus.NOT_FOUND, "There is no such participant. Open your link again.")

    def _first(self, query: str, *values: Any) -> Any:
        return self._db.execute(query, values).fetchone()
