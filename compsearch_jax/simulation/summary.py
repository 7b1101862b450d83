"""The statistics of many searches, without the searches."""

import dataclasses
import functools
from typing import Self

import numpy as np

from compsearch_jax.search.strategy import Status
from compsearch_jax.simulation.claims import Claims, as_claims
from compsearch_jax.simulation.curves import Curves
from compsearch_jax.simulation.groups import CURVE_GROUPS
from compsearch_jax.simulation.statistics import Difference, Statistics, difference
from compsearch_jax.simulation.totals import GROUPS, STATUS_BITS, Totals


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Summary(Statistics):
    """What `stream` returns: the statistics of a `Result`, with no entry for each search.

    Attributes:
        stop: The stopping rule.
        epsilon: Its threshold, under `stop="volume"`.
        budget: The most queries that a search could ask.
        compile_s: Seconds spent compiling.
        searches_per_s: The rate, without compiling and indexing.
        settings: From `sweep`, the run's settings and figures, as in the command's JSON.
    """

    _totals: Totals
    _planned: int
    """How many searches the run, or its present round, is to have."""

    @functools.cached_property
    def curves(self) -> Curves | None:
        """With `record=`, the errors against the queries."""
        if self._totals.curves is None:
            return None
        targets = self.done, int(self._totals.checksum[0])
        finished = self.done == self._planned
        return dataclasses.replace(
            self._totals.curves.curves(), _targets=targets if finished else None
        )

    @property
    def claims(self) -> Claims | None:
        """With `claims=True`, how well the probabilities of the best items held."""
        return as_claims(self._totals.claims)

    def _has(self, measure: str) -> bool:
        return measure in self._totals.groups

    def _count(self, status: Status | None = None) -> int:
        counts = self._totals.counts
        return int(counts.sum() if status is None else counts[self._statuses == status].sum())

    def _count_at_floor(self) -> int:
        return self._totals.at_floor

    def _most_queries(self) -> int:
        return int(self._queries[-1])

    def _found_after(self) -> tuple[np.ndarray, np.ndarray]:
        found = self._statuses == Status.FOUND
        return self._queries[found], self._totals.counts[found]

    def _mean(self, measure: str) -> tuple[float, float]:
        if measure != "queries":
            return self._error(f"mean_{measure}"), self._error(f"stderr_{measure}")
        counts, done = self._totals.counts, self.done
        mean = float(self._queries.astype(float) @ counts) / (done or np.nan)
        squares = np.square(self._queries - mean) @ counts
        return mean, float(np.sqrt(squares / (done * (done - 1.0) or np.nan)))

    def _by_group(self, measure: str) -> tuple[np.ndarray, np.ndarray]:
        sums = self._totals.groups[measure].reshape(-1, CURVE_GROUPS).sum(0)
        return sums, (self.done - np.arange(CURVE_GROUPS) + CURVE_GROUPS - 1) // CURVE_GROUPS

    def _median_log10_distance(self) -> float:
        return self._error("median_log10_distance")

    def _pairs_with(self, baseline: Self) -> bool:
        ours, theirs = self._totals, baseline._totals
        finished = all(one.ended.edges.tolist() == [0, self.done] for one in (ours, theirs))
        return finished and ours.checksum == theirs.checksum

    def _difference(self, baseline: Self, measure: str) -> Difference:
        ours, theirs = self._totals.groups[measure], baseline._totals.groups[measure]
        sizes = (self.done - np.arange(min(GROUPS, self.done)) + GROUPS - 1) // GROUPS
        gaps = (ours - theirs)[: len(sizes)]
        mean = gaps.sum() / self.done
        variance = (np.square(gaps - mean * sizes) / sizes).sum() / (len(sizes) - 1 or np.nan)
        base = theirs.sum() / self.done
        return difference(measure, mean, np.sqrt(variance / self.done), len(sizes), base)

    @property
    def _queries(self) -> np.ndarray:
        return self._totals.endings >> STATUS_BITS

    @property
    def _statuses(self) -> np.ndarray:
        return self._totals.endings % (1 << STATUS_BITS)

    def _error(self, name: str) -> float:
        if self._totals.errors is None:
            return np.nan
        values = getattr(self._totals.errors.curves(), name)
        return np.nan if values is None else float(values[0])
