"""The statistics of many searches, without the searches."""

import dataclasses
import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from compsearch_jax.search.strategy import Status
from compsearch_jax.simulation.adding import GROUPS, STATUS_BITS
from compsearch_jax.simulation.curves import MEASURES, Curves
from compsearch_jax.simulation.statistics import Difference, choose_measure, describe, difference
from compsearch_jax.simulation.totals import Totals


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Summary:
    """What `stream` returns: the statistics of a `Result`, with no entry for each search.

    Attributes:
        stop: The stopping rule.
        epsilon: Its threshold, under `stop="volume"`.
        budget: The most queries that a search could ask.
        compile_s: Seconds spent compiling.
        searches_per_s: The rate, without compiling and indexing.
    """

    stop: str
    budget: int
    epsilon: float | None = None
    compile_s: float = 0.0
    searches_per_s: float = float("nan")
    _key: tuple[int, ...]
    _arguments: dict[str, Any] = dataclasses.field(default_factory=dict)
    _totals: Totals
    _planned: int
    """How many searches the run, or its present round, is to have."""

    @property
    def done(self) -> int:
        """How many searches have ended."""
        return int(self._totals.counts.sum())

    @property
    def endings(self) -> dict[Status, int]:
        """How many ended with each `Status`."""
        counts = self._totals.counts
        return {one: int(counts[self._statuses == one].sum()) for one in Status if one}

    @property
    def mean_queries(self) -> float:
        """Only a lower bound, unless every search found its target."""
        return float(self._queries.astype(float) @ self._totals.counts) / (self.done or np.nan)

    @property
    def stderr_queries(self) -> float:
        """The standard error of `mean_queries`."""
        squares = np.square(self._queries - self.mean_queries) @ self._totals.counts
        return float(np.sqrt(squares / (self.done * (self.done - 1.0) or np.nan)))

    @property
    def mean_squared_error(self) -> float:
        """From the last estimate to the target, or NaN if that is not measured."""
        return self._error("mean_squared_error")

    @property
    def stderr_squared_error(self) -> float:
        """The standard error of `mean_squared_error`."""
        return self._error("stderr_squared_error")

    @property
    def median_log10_distance(self) -> float:
        """From a histogram, to within 0.02; or NaN."""
        return self._error("median_log10_distance")

    @property
    def mean_kendall_tau(self) -> float:
        """As in `Result`, or NaN."""
        return self._error("mean_kendall_tau")

    @property
    def stderr_kendall_tau(self) -> float:
        """The standard error of `mean_kendall_tau`."""
        return self._error("stderr_kendall_tau")

    @functools.cached_property
    def curves(self) -> Curves | None:
        """With `record=`, the errors against the queries."""
        return self._totals.curves.curves() if self._totals.curves else None

    def quantile(self, q: ArrayLike) -> Any:
        """The fewest queries within which a share `q` found the target; ∞ if no such share did."""
        if not self.done:
            return np.quantile([np.nan], np.asarray(q, float))
        found, counts = self._statuses == Status.FOUND, self._totals.counts
        needed = np.where(found, self._queries, np.inf)
        return np.quantile(needed, np.asarray(q, float), method="inverted_cdf", weights=counts)

    def share_within(self, queries: ArrayLike) -> Any:
        """The share of the searches that found the target in at most this many `queries`."""
        found = np.r_[0, np.cumsum(self._totals.counts * (self._statuses == Status.FOUND))]
        return found[np.searchsorted(self._queries, queries, "right")] / (self.done or np.nan)

    def compare(self, baseline: "Summary", *, measure: str | None = None) -> Difference:
        """As `Result.compare`. The standard error is that between 4,096 groups of searches."""
        if not isinstance(baseline, Summary):
            raise ValueError(f"a Summary compares with another, not a {type(baseline).__name__}")
        measure, ours, theirs = choose_measure(measure, self.stop), self._totals, baseline._totals
        if measure not in ours.groups.keys() & theirs.groups.keys():
            raise ValueError(f"these runs have not both measured {measure}")
        whole = all(one.ended.edges.tolist() == [0, self.done] for one in (ours, theirs))
        if not whole or ours.checksum != theirs.checksum:
            raise ValueError("only finished runs on the same targets pair up; give both one key")
        sizes = (self.done - np.arange(min(GROUPS, self.done)) + GROUPS - 1) // GROUPS
        gaps = (ours.groups[measure] - theirs.groups[measure])[: len(sizes)]
        mean = gaps.sum() / self.done
        variance = (np.square(gaps - mean * sizes) / sizes).sum() / (len(sizes) - 1 or np.nan)
        base = theirs.groups[measure].sum() / self.done
        return difference(measure, mean, np.sqrt(variance / self.done), len(sizes), base)

    def __repr__(self) -> str:
        return describe(self)

    @property
    def _measures(self) -> list[str]:
        return [name for name in MEASURES if name in self._totals.groups]

    @property
    def _at_floor(self) -> int:
        return self._totals.at_floor

    @property
    def _longest(self) -> int:
        return int(self._queries[-1])

    @property
    def _queries(self) -> np.ndarray:
        return self._totals.endings >> STATUS_BITS

    @property
    def _statuses(self) -> np.ndarray:
        return self._totals.endings % (1 << STATUS_BITS)

    def _error(self, name: str) -> float:
        values = getattr(self._totals.errors and self._totals.errors.curves(), name, None)
        return np.nan if values is None else float(values[0])
