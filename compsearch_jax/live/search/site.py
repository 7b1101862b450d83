"""The site of searches: it joins the visitors' rules to the embeddings that they run on."""

import random
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from compsearch_jax.live.items import Picture
from compsearch_jax.live.limits import SEARCH
from compsearch_jax.live.search import embeddings, record
from compsearch_jax.live.search.sessions import Sessions
from compsearch_jax.live.search.settings import Settings
from compsearch_jax.live.search.trials import Balance, open_trial
from compsearch_jax.live.search.visitors import Searches
from compsearch_jax.live.site import Site

_SAMPLE = 60


class SearchSite(Site):
    _COUNTED = "found"

    def __init__(self, path: Path, settings: Settings) -> None:
        super().__init__(path, SEARCH, settings, settings.learns)
        self._settings, self._sessions = settings, Sessions(path)

    def start(self, mode: str, visitor: str | None, key: str | None) -> Future[Any]:
        return self._writer.submit(
            lambda: self._searches.start(self._fit.number, mode, visitor, key)
        )

    def view(self, token: str) -> Future[Any]:
        return self._writer.submit(lambda: self._searches.view(token))

    def sample(self) -> dict[str, Any]:
        """Some random `pictures`, and the `count` of all that can be shown. It waits for files."""
        while True:
            left = [*self.cards.keys() - self.lost.numbers()]
            numbers = random.sample(left, min(len(left), _SAMPLE))
            if not self.lost.any_of(numbers):
                return {"pictures": [self.cards[one] for one in numbers], "count": len(left)}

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
            if view["status"] == "found" and self._learns:
                self._refits.notify()  # It counts through the writer, and so after this commit.
            return view

        return self._writer.submit(run)

    def _prepare(self, pictures: dict[int, Picture]) -> None:
        db, settings = self._db, self._settings
        before = embeddings.newest(db)
        given = settings.given or (None if before else settings.usual)
        self._fit = embeddings.prepare(db, pictures, given, settings.seed)
        self._is_stale = self._fit != before  # A picture that is back has answers already.
        trial = open_trial(db, settings.strategies)
        balance = Balance(trial, settings.strategies, sorted(pictures))
        self._searches = Searches(db, self.cards, self.lost, self._sessions, balance, settings.seed)

    def _warm_up(self) -> None:
        under_way = self._db.execute(
            "SELECT DISTINCT embedding, strategy FROM searches "
            "WHERE status = 'open' AND touched IS NOT NULL"
        ).fetchall()
        to_come = [(self._fit.number, strategy) for strategy in self._settings.strategies]
        for embedding, strategy in under_way + to_come:
            self._sessions.warm_up(embedding, strategy)

    def _counts(self) -> tuple[int, int]:
        return record.count_found(self._db), self._fit.searches

    def _is_due(self, count: int, learnt: int) -> bool:
        return embeddings.is_due(count, learnt)

    def _adopt(self, result: bytes, count: int) -> None:
        """Store an embedding, and give it to the searches that begin from now on."""
        db, submit = self._db, self._writer.submit
        fit = submit(lambda: embeddings.add(db, result, self._fit.given, count)).result()
        for strategy in self._settings.strategies:
            self._sessions.warm_up(fit.number, strategy)
        self._fit = fit
        submit(lambda: embeddings.drop_unused(db, fit.number)).result()
