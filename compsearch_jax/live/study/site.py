"""The site of a study: it joins the participants' rules to the questions that refits choose."""

import collections
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from compsearch_jax.collection.limits import FIRST_ANSWERS_AN_ITEM
from compsearch_jax.live.items import Picture
from compsearch_jax.live.site import Site
from compsearch_jax.live.study import editions, record, refit
from compsearch_jax.live.study.design import Design
from compsearch_jax.live.study.participants import Link, Participants


class StudySite(Site):
    """Its `code` is what a participant gets at the end, if anything."""

    _COUNTED = "answers"

    def __init__(self, path: Path, design: Design) -> None:
        super().__init__(path, design.task, design, learns=design.random_share < 1)
        self.design, self._learnt = design, 0
        self._fewest_to_fit = FIRST_ANSWERS_AN_ITEM * len(design.pictures)

    def join(self, link: Link, begin: bool, consent: str | None) -> Future[Any]:
        return self._writer.submit(lambda: self._participants.join(link, begin, consent))

    def answer(
        self, token: str, place: int, position: int, seconds: float | None, stamp: str | None
    ) -> Future[Any]:
        def run() -> Any:
            before = self._db.total_changes
            view = self._participants.answer(token, place, position, seconds, stamp)
            self._answers += self._db.total_changes > before  # Unless it was sent twice.
            if self._learns and self._is_due(self._answers, self._learnt):
                self._refits.notify()
            return view

        return self._writer.submit(run)

    def _prepare(self, pictures: dict[int, Picture]) -> None:
        db, design = self._db, self.design
        edition = editions.enter(db, design, pictures)
        self.code = edition["code"]
        self._participants = Participants(db, self.cards, self.lost, design, edition)
        self._answers = record.count_answers(db, design.task)

    def _counts(self) -> tuple[int, int]:
        return self._answers, self._learnt

    def _is_due(self, count: int, learnt: int) -> bool:
        return refit.is_due(len(self.cards), count, learnt)

    def _adopt(self, result: bytes, count: int) -> None:
        questions = collections.deque(refit.from_bytes(result))

        def run() -> None:
            self._participants.waiting = questions
            self._learnt = count
            self._answers = record.count_answers(self._db, self.design.task)

        self._writer.submit(run).result()
