"""The rules of a participant's run. Every method runs inside a transaction of the one writer."""

import collections
import hmac
import itertools
import json
import sqlite3
import time
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any, NamedTuple

import numpy as np

from compsearch_jax.collection.random import random_questions, shuffled
from compsearch_jax.judgments.answers import form_of
from compsearch_jax.judgments.limits import ADAPTIVE, AS_CHECK, RANDOM
from compsearch_jax.live.limits import MOST_PARTICIPANTS
from compsearch_jax.live.lost_pictures import LostPictures
from compsearch_jax.live.site import Refusal, View, digest_of, without_pictures
from compsearch_jax.live.study.design import CHECK, CHOSEN, REPEAT, Design


class Link(NamedTuple):
    """What a participant's link says."""

    label: str | None
    """Their id."""
    visitor: str | None
    """The browser's token, which stands in for a missing id."""
    study: str
    """Prolific's `STUDY_ID`, or empty."""


class Participants:
    """`cards` describes each item to the page, by its number.

    Attributes:
        waiting: chosen questions, as the items' numbers. When there is none, a random one is asked.
    """

    def __init__(
        self,
        db: sqlite3.Connection,
        cards: Mapping[int, Any],
        lost: LostPictures,
        design: Design,
        edition: sqlite3.Row,
    ) -> None:
        self._db, self._cards, self._design, self._edition = db, cards, design, edition
        self._lost = lost
        self._numbers, self._form = np.array(sorted(cards)), form_of(design.task)
        self._secret = db.execute("SELECT value FROM secret").fetchone()[0]
        self.waiting: collections.deque[list[int]] = collections.deque()

    def join(self, link: Link, begin: bool, consent: str | None) -> View:
        """Find the run to which `link` leads, or start one.

        Nothing is stored of someone new until they `begin`, which is after the instructions.
        `consent` is the digest of the text to which they have agreed.
        """
        earlier = {}
        for attempt in itertools.count():
            token = self._token(link, attempt)
            if (run := self._run(token)) is None:
                break
            if run["study"] not in (None, link.study):
                continue
            if self._goes_on(run):
                if run["study"] is None:
                    query = "UPDATE participants SET study = ? WHERE number = ?"
                    self._db.execute(query, (link.study, run["number"]))
                return self._view(token)
            if run["finished"] and run["code"]:
                # A code that this edition gives as well has to be earned in it.
                is_current = run["code"] == self._edition["code"]
                earlier = {"earlier_code": None if is_current else run["code"]}
        if self._design.keeps_ids and link.label is None:
            cause = (
                "Your link does not have your id, so nobody could tell that you took part. "
                f"It should give the id as {' or '.join(self._design.id_parameters)}."
            )
            raise Refusal(HTTPStatus.UNPROCESSABLE_ENTITY, cause)
        if not begin:
            return {"status": "new"} | earlier
        if self._design.consent and consent != self._design.consent_digest:
            raise Refusal(HTTPStatus.FORBIDDEN, "You have not agreed to the current consent text.")
        self._begin(token, link)
        return self._view(token)

    def _token(self, link: Link, attempt: int) -> str:
        """One person may take part in several studies. `attempt` counts their runs from 0."""
        who = f"id {link.label}" if link.label else f"visitor {link.visitor}"
        text = f"{self._design.task} {who}" + (f" {attempt}" if attempt else "")
        return hmac.new(self._secret, text.encode(), "sha256").hexdigest()[:32]

    def _goes_on(self, run: sqlite3.Row) -> bool:
        """Whether a link that agrees with this run on the `STUDY_ID` leads back to it."""
        if run["study"] or run["edition"] == self._edition["number"]:
            return True
        # Without that id, only the settings tell the next study from the last.
        is_ending_given = self._design.code or self._design.return_url
        ends_alike = all(run[name] == self._edition[name] for name in ("code", "return_url"))
        return not run["finished"] and (ends_alike or not is_ending_given)

    def _begin(self, token: str, link: Link) -> None:
        number = self._first("SELECT ifnull(max(number), 0) + 1 FROM participants")[0]
        if number > MOST_PARTICIPANTS:
            raise Refusal(HTTPStatus.TOO_MANY_REQUESTS, "This study is full.")
        schedule = self._design.schedule(np.random.default_rng([self._design.seed, 3, number]))
        self._db.execute(
            "INSERT INTO participants (number, digest, task, id, schedule, study, edition, "
            "consented) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (
                number,
                digest_of(token),
                self._design.task,
                link.label if self._design.keeps_ids else None,
                schedule,
                link.study,
                self._edition["number"],
                bool(self._design.consent),
            ),
        )

    def answer(
        self, token: str, place: int, position: int, seconds: float | None, stamp: str | None
    ) -> View:
        """Record the answer to the question at `place`, once.

        If the page says, `seconds` is how long the question was on the participant's screen, and
        `stamp` is that of its view. Another tab may have had the question replaced meanwhile.
        """
        query = "SELECT * FROM questions WHERE participant = ? AND place = ?"
        question = self._first(query, self._participant(token)["number"], place)
        if question is not None and question["position"] == position:
            return self._view(token)
        if question is None or question["position"] is not None:
            raise Refusal(HTTPStatus.CONFLICT, "That question is not open.", self._view(token))
        if stamp not in (None, _stamp_of(json.loads(question["items"]))):
            raise Refusal(HTTPStatus.CONFLICT, "That question was replaced.", self._view(token))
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
            ending = {name: participant[name] for name in ("code", "return_url")}
            return view | {"status": "finished"} | ending
        items = json.loads(last["items"]) if is_open else None
        while items is None or not self._are_served(items):
            items = self._ask(participant, place)
        cards = [self._cards[number] for number in items]
        anchor = cards.pop(0) if self._form == "pick" else None
        return view | {
            "status": "open",
            "anchor": anchor,
            "options": cards,
            "stamp": _stamp_of(items),
        }

    def _ask(self, participant: sqlite3.Row, place: int) -> list[int]:
        number, letter = participant["number"], participant["schedule"][place]
        rng = np.random.default_rng([self._design.seed, 4, number, place])
        left = self._numbers[~np.isin(self._numbers, [*self._lost.numbers()])]
        if len(left) < 3:
            raise without_pictures()
        items = left[random_questions(rng, len(left), 1, 3)[0]].tolist()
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
        return all(number in self._cards for number in items) and not self._lost.any_of(items)

    def _participant(self, token: str) -> sqlite3.Row:
        if row := self._run(token):
            return row
        raise Refusal(HTTPStatus.NOT_FOUND, "There is no such participant. Open your link again.")

    def _run(self, token: str) -> sqlite3.Row | None:
        """A participant's row, with the ending of their edition, and whether they have finished."""
        return self._first(
            "SELECT participants.*, code, return_url, EXISTS (SELECT 1 FROM questions "
            "WHERE participant = participants.number AND place = length(schedule) - 1 "
            "AND position IS NOT NULL) AS finished "
            "FROM participants LEFT JOIN editions ON edition = editions.number "
            "WHERE participants.digest = ? AND participants.task = ?",
            digest_of(token),
            self._design.task,
        )

    def _first(self, query: str, *values: Any) -> Any:
        return self._db.execute(query, values).fetchone()


def _stamp_of(items: list[int]) -> str:
    """It tells a question from another that has taken its place."""
    return "-".join(map(str, items))
