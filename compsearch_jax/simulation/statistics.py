"""A run's statistics, paired differences, and the searches that a given precision takes."""

from __future__ import annotations

import abc
import dataclasses
import math
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from compsearch_jax.host.identity import Arguments
from compsearch_jax.numerics.checks import check_count, check_number
from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.numerics.intervals import Estimate, exact_bounds, student_interval
from compsearch_jax.search.strategy import Status
from compsearch_jax.simulation.curves import MEASURES

Given = TypeVar("Given")
FIRST_ROUND = 1000
MOVING = "whether the target moves"
"""Among the arguments of a run in which it does."""
_MARGIN, _MOST_GROWTH = 1.05, 16


@dataclasses.dataclass(frozen=True, kw_only=True)
class Difference:
    """One run's mean less a baseline's, on the same targets.

    Attributes:
        measure: What was compared.
        mean: The difference.
        stderr: Its standard error, from the differences within each search or set of items.
        low: The lower end of Student's 95% interval.
        high: The upper end.
        ratio: The run's mean over the baseline's. For `log10_distance` it is the ratio of the
            geometric means of the distance.
    """

    measure: str
    mean: float
    stderr: float
    low: float
    high: float
    ratio: float


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Statistics(abc.ABC):
    """What a `Result` and a `Summary` share. One works from each search, the other from totals."""

    stop: str
    budget: int
    epsilon: float | None = None
    compile_s: float = 0.0
    searches_per_s: float = float("nan")
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    _key: tuple[int, ...] = ()
    _arguments: Arguments = dataclasses.field(default_factory=dict)

    @property
    def done(self) -> int:
        """How many searches have ended. Only `on_chunk` sees fewer than all."""
        return self._count()

    @property
    def endings(self) -> dict[Status, int]:
        """How many ended with each `Status`."""
        return {status: self._count(status) for status in Status if status != Status.RUNNING}

    @property
    def mean_queries(self) -> float:
        """The mean number of queries: only a lower bound, unless every search found its target."""
        return self._mean("queries")[0]

    @property
    def stderr_queries(self) -> float:
        """The standard error of `mean_queries`: between the item sets if there are several."""
        return self._mean("queries")[1]

    @property
    def mean_squared_error(self) -> float:
        """From the last estimate to the target, or NaN if that is not measured."""
        return self._mean("squared_error")[0]

    @property
    def stderr_squared_error(self) -> float:
        """The standard error of `mean_squared_error`."""
        return self._mean("squared_error")[1]

    @property
    def median_log10_distance(self) -> float:
        """From the last estimate to the target, or NaN. A `Summary` has it to within 0.02."""
        return self._median_log10_distance()

    @property
    def mean_kendall_tau(self) -> float:
        """The mean share of pairs of items that the last estimate ranks wrongly, or NaN."""
        return self._mean("kendall_tau")[0]

    @property
    def stderr_kendall_tau(self) -> float:
        """The standard error of `mean_kendall_tau`."""
        return self._mean("kendall_tau")[1]

    def quantile(self, q: ArrayLike) -> np.ndarray:
        """The fewest queries within which a share `q` found the target; ∞ if no such share did."""
        shares = np.asarray(q, float)
        if not self.done:
            return np.quantile([np.nan], shares)
        queries, counts = self._found_after()
        needed, weights = np.append(queries, np.inf), np.append(counts, self.done - counts.sum())
        return np.quantile(needed, shares, method="inverted_cdf", weights=weights)

    def share_within(self, queries: ArrayLike) -> np.ndarray:
        """The share of the searches that found the target in at most this many `queries`."""
        needed, counts = self._found_after()
        found = np.r_[0, np.cumsum(counts)]
        return found[np.searchsorted(needed, np.asarray(queries), "right")] / (self.done or np.nan)

    def tail(self, queries: int) -> Estimate:
        """The share of the searches that had not found the target after this many `queries`.

        The 95% interval is exact (Clopper and Pearson 1934), so no such search among n still gives
        an upper bound, of about 3.7/n. Over several sets of items it allows for their differing.
        """
        self._check_searches_end("tail")
        queries = check_count("queries", queries, 2**62, least=0)
        if queries > self.budget and (cut := self._count(Status.OUT_OF_BUDGET)):
            cause = f"is beyond the budget of {self.budget:,}, which cut off {cut:,} searches"
            raise BadArgument("queries", cause)
        needed, counts = self._found_after()
        left = self.done - int(counts[needed <= queries].sum())
        trials = self._trials(np.array([queries]))[0]
        low, high = exact_bounds(left * (trials / self.done), trials)
        return Estimate(left / self.done, float(low), float(high))

    def quantile_interval(self, q: float) -> Estimate:
        """`quantile(q)` with its exact 95% interval: the numbers of queries that `tail` allows.

        If the searches are too few to bound it, or too few found their target, the upper end is ∞
        and a warning says so.
        """
        self._check_searches_end("quantile_interval")
        if np.ndim(q) or not 0 < check_number("q", q, most=1) < 1:
            raise BadArgument("q", f"must be one share above 0 and below 1, got {q}")
        needed, counts = self._found_after()
        queries = np.r_[1, needed]
        found = np.r_[counts[needed <= 1].sum(), np.cumsum(counts)]
        trials = self._trials(queries)
        least, most = exact_bounds(found * (trials / self.done), trials)
        # A search that the budget cut off might have ended with its next query.
        beyond = self.budget + 1 if self._count(Status.OUT_OF_BUDGET) else np.inf
        low = np.min(queries[most >= q].astype(float), initial=beyond)
        high = np.min(queries[least >= q].astype(float), initial=np.inf)
        if high == np.inf:
            enough = math.ceil(math.log(0.025) / math.log(q))
            cause = (
                f"an upper bound takes at least {enough:,} searches, and there are {self.done:,}"
            )
            if self.done >= enough:
                cause = f"only {found[-1]:,} of the {self.done:,} searches found their target"
            warnings.warn(f"the quantile {q:g} lies beyond this sample: {cause}", stacklevel=2)
        return Estimate(float(self.quantile(q)), float(low), float(high))

    def compare(self, baseline: Self, *, measure: str | None = None) -> Difference:
        """This run less `baseline`, search by search. Both must have faced the same targets.

        `measure` is `queries`, `squared_error`, `kendall_tau` or `log10_distance`. By default it
        is the squared error under `stop="budget"`, and otherwise the queries. A `Summary` takes
        the standard error between 4,096 groups of searches.
        """
        baseline = only_run(baseline)
        if not isinstance(baseline, type(self)):
            ours, theirs = type(self).__name__, type(baseline).__name__
            raise ValueError(f"a {ours} compares with another, not a {theirs}")
        measure = _choose_measure(measure, self.stop)
        if not (self._has(measure) and baseline._has(measure)):
            raise ValueError(f"these runs have not both measured {measure}")
        if not self._pairs_with(baseline):
            raise ValueError("only finished runs on the same targets pair up; give both one key")
        return self._difference(baseline, measure)

    def __repr__(self) -> str:
        if self.stop == "budget" and self._measures:
            figures = f"mean_squared_error={self.mean_squared_error:.4g} "
            figures += f"± {self.stderr_squared_error:.2g}"
        else:
            figures = f"found={self._count(Status.FOUND)}, "
            figures += f"mean_queries={self.mean_queries:.4g} ± {self.stderr_queries:.2g}"
        if broken := self._count(Status.BROKEN_DOWN):
            figures += f", broken_down={broken}"
        return f"{type(self).__name__}(searches={self.done}, {figures})"

    @property
    def _measures(self) -> list[str]:
        """The errors that were measured."""
        return [name for name in MEASURES if self._has(name)]

    def _check_searches_end(self, method: str) -> None:
        if self.stop == "budget":
            raise ValueError(f"{method} counts queries, and under stop='budget' all ask as many")
        if not self.done:
            raise ValueError("no search has ended yet")
        if broken := self._count(Status.BROKEN_DOWN):
            cause = f"{broken:,} of the {self.done:,} searches broke down"
            warnings.warn(f"{cause}, and count as never finding their target", stacklevel=3)

    def _trials(self, queries: np.ndarray) -> np.ndarray:
        """How many independent searches the share found within each of `queries` is worth."""
        return np.full(len(queries), float(self.done))

    @abc.abstractmethod
    def _by_group(self, measure: str) -> tuple[np.ndarray, np.ndarray]:
        """The sum of `measure` in each of some independent groups of searches, and their sizes."""

    @abc.abstractmethod
    def _has(self, measure: str) -> bool:
        """Whether the run has taken `measure`."""

    @abc.abstractmethod
    def _count(self, status: Status | None = None) -> int:
        """How many searches ended with `status`, or by default with any."""

    @abc.abstractmethod
    def _count_at_floor(self) -> int:
        """How many came as near to their target as the floats can tell."""

    @abc.abstractmethod
    def _most_queries(self) -> int:
        """Those of the longest search."""

    @abc.abstractmethod
    def _found_after(self) -> tuple[np.ndarray, np.ndarray]:
        """Numbers of queries in rising order, and how many searches found their target at each."""

    @abc.abstractmethod
    def _mean(self, measure: str) -> tuple[float, float]:
        """The mean and its standard error, or NaN for a measure that was not taken."""

    @abc.abstractmethod
    def _median_log10_distance(self) -> float: ...

    @abc.abstractmethod
    def _pairs_with(self, baseline: Self) -> bool:
        """Whether both runs are finished, and faced the same targets."""

    @abc.abstractmethod
    def _difference(self, baseline: Self, measure: str) -> Difference: ...


def mean_and_error(values: np.ndarray, sets: np.ndarray | None) -> tuple[float, float, int]:
    """The mean, its standard error, and how many independent units that rests on."""
    units = values if sets is None else np.bincount(sets, values) / np.bincount(sets)
    mean = values.mean(dtype=float) if len(values) else np.nan
    error = units.std(ddof=1, dtype=float) / len(units) ** 0.5 if len(units) > 1 else np.nan
    return float(mean), float(error), len(units)


def _choose_measure(measure: str | None, stop: str) -> str:
    """What two runs are compared by."""
    if measure is None:
        return "squared_error" if stop == "budget" else "queries"
    if measure not in (known := ("queries", *MEASURES, "log10_distance")):
        raise ValueError(f"measure must be one of {', '.join(known)}; got {measure!r}")
    return measure


def difference(measure: str, mean: float, error: float, units: int, base: float) -> Difference:
    """From the mean difference, its standard error over `units`, and the baseline's mean."""
    mean, low, high = student_interval(mean, error, units - 1)
    ratio = 10**mean if measure == "log10_distance" else 1 + mean / base if base else np.nan
    figures = {"mean": mean, "stderr": float(error), "low": low, "high": high}
    return Difference(measure=measure, ratio=float(ratio), **figures)


def only_run(given: Given) -> Given:
    """The run itself, if `given` is a tuple of runs, as `load` and `sweep` return."""
    if not isinstance(given, tuple):
        return given
    if len(given) != 1:
        raise ValueError(f"this takes one run, and got {len(given)}; pick one, as in runs[0]")
    return given[0]


def reach_precision(
    advance: Callable[[int], Sequence[Statistics]],
    begun: Sequence[int],
    precision: float,
    most: int,
) -> None:
    """Have `advance` bring its runs to more and more searches, until all are precise enough.

    Runs that have `begun` a round of so many searches first finish that.
    """
    size: int | None = max(begun, default=FIRST_ROUND)
    while size is not None:
        size = _searches_needed(advance(size), precision, most)


def _searches_needed(runs: Sequence[Statistics], precision: float, most: int) -> int | None:
    """The size of the next round for `runs`, or None if all are precise enough.

    It depends on whole rounds alone, so that the speed of a machine, or a restart, cannot move it.
    """
    by_error = runs[0].stop == "budget" and runs[0]._measures
    errors = [run.stderr_squared_error if by_error else run.stderr_queries for run in runs]
    if not all(map(math.isfinite, errors)):
        warnings.warn("searches broke down, so there is no standard error to lower", stacklevel=3)
        return None
    if max(errors) < precision:
        return None
    done, growth = runs[0].done, _MARGIN * min(max(errors) / precision, 1e100) ** 2
    if done * growth > most:
        raise ValueError(
            f"a standard error of {precision:g} would take about {done * growth:.1e} searches, "
            f"and the most is {most:,}"
        )
    wanted = done * min(growth, _MOST_GROWTH)
    unit = 10 ** max(int(math.log10(wanted)) - 1, 0)
    return min(math.ceil(wanted / unit) * unit, most)
