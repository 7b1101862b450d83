"""The outcome of many searches, and its statistics."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from compsearch_jax.search.strategy import Status
from compsearch_jax.simulation.curves import (
    MEASURES,
    Curves,
    at_floor,
    combine_curves,
    log10_distance,
)
from compsearch_jax.simulation.single import Trace
from compsearch_jax.simulation.statistics import (
    Difference,
    choose_measure,
    describe,
    difference,
    mean_and_error,
)

SEARCH_FIELDS = ("queries", "status", "targets", *MEASURES)
"""The fields of a `Result` that a run fills in for each search."""


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """What `simulate` returns. The arrays are NumPy's, with one entry for each search.

    Attributes:
        queries: How many queries each search asked.
        status: The `Status` with which each ended.
        targets: Item ids, or points.
        squared_error: Under `stop="budget"` or `"volume"`, from the last estimate to the target;
            else None.
        kendall_tau: For a point target among items, the share of pairs of 15 random items that
            the last estimate ranks in the wrong order; else None.
        curves: With `record=`, the errors against the queries, where errors are measured.
        traces: With `record=True`, a `Trace` as long as the longest search; else None.
        item_set: Where the searches ran on several sets of items, which one; else None.
        stop: The stopping rule.
        epsilon: Its threshold, under `stop="volume"`.
        budget: The most queries that a search could ask.
        compile_s: Seconds spent compiling.
        searches_per_s: The rate, without compiling and indexing.
        labels: From `load`, the id in the user's table of each item; else None.
        settings: From `load`, the settings and figures that the command printed.
    """

    queries: np.ndarray
    status: np.ndarray
    targets: np.ndarray
    stop: str
    budget: int
    squared_error: np.ndarray | None = None
    kendall_tau: np.ndarray | None = None
    epsilon: float | None = None
    curves: Curves | None = None
    traces: Trace | None = None
    item_set: np.ndarray | None = None
    compile_s: float = 0.0
    searches_per_s: float = float("nan")
    labels: np.ndarray | None = None
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    _key: tuple[int, ...] = ()
    _arguments: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def found(self) -> np.ndarray:
        """Whether each search found its target, or brought its volume below epsilon."""
        return self.status == Status.FOUND

    @property
    def done(self) -> int:
        """How many searches have ended. Only `on_chunk` sees fewer than all."""
        return int(np.count_nonzero(self.status))

    @property
    def endings(self) -> dict[Status, int]:
        """How many ended with each `Status`."""
        return {one: int(np.count_nonzero(self.status == one)) for one in Status if one}

    @property
    def mean_queries(self) -> float:
        """The mean of `queries`: only a lower bound, unless every search found its target."""
        return self._mean(self.queries)[0]

    @property
    def mean_squared_error(self) -> float:
        """The mean of `squared_error`, or NaN if there is none."""
        return self._mean(self.squared_error)[0]

    @property
    def stderr_squared_error(self) -> float:
        """The standard error of `mean_squared_error`."""
        return self._mean(self.squared_error)[1]

    @property
    def log10_distance(self) -> np.ndarray | None:
        """From each last estimate to its target. A distance of 0 counts as half a float's step."""
        error = self.squared_error
        return None if error is None else log10_distance(error, self.targets)

    @property
    def median_log10_distance(self) -> float:
        """The median of `log10_distance`, or NaN if there is none."""
        values = self.log10_distance
        return np.nan if values is None or not self.done else float(np.median(self._ended(values)))

    @property
    def mean_kendall_tau(self) -> float:
        """The mean of `kendall_tau`, or NaN if there is none."""
        return self._mean(self.kendall_tau)[0]

    @property
    def stderr_kendall_tau(self) -> float:
        """The standard error of `mean_kendall_tau`."""
        return self._mean(self.kendall_tau)[1]

    @property
    def stderr_queries(self) -> float:
        """The standard error of `mean_queries`: between the item sets if there are several."""
        return self._mean(self.queries)[1]

    def quantile(self, q: ArrayLike) -> Any:
        """The fewest queries within which a share `q` found the target; ∞ if no such share did."""
        needed = self._ended(np.where(self.found, self.queries, np.inf))
        needed = needed if len(needed) else np.array([np.nan])
        return np.quantile(needed, np.asarray(q, float), method="inverted_cdf")

    def share_within(self, queries: ArrayLike) -> Any:
        """The share of the searches that found the target in at most this many `queries`."""
        within = np.searchsorted(np.sort(self.queries[self.found]), queries, "right")
        return within / (self.done or np.nan)

    def compare(self, baseline: "Result", *, measure: str | None = None) -> Difference:
        """This run less `baseline`, search by search. Both must have faced the same targets.

        `measure` is `queries`, `squared_error`, `kendall_tau` or `log10_distance`. By default it
        is the squared error under `stop="budget"`, and otherwise the queries.
        """
        if not isinstance(baseline, Result):
            raise ValueError(f"a Result compares with another, not a {type(baseline).__name__}")
        measure = choose_measure(measure, self.stop)
        ours, theirs = getattr(self, measure), getattr(baseline, measure)
        if ours is None or theirs is None:
            raise ValueError(f"these runs have not both measured {measure}")
        if min(self.done, baseline.done) < len(ours) or not np.array_equal(
            self.targets, baseline.targets
        ):
            raise ValueError("only finished runs on the same targets pair up; give both one key")
        gap = mean_and_error(ours.astype(float) - theirs, self.item_set)
        return difference(measure, *gap, theirs.mean(dtype=float))

    def __repr__(self) -> str:
        return describe(self)

    @property
    def _measures(self) -> list[str]:
        return [name for name in MEASURES if getattr(self, name) is not None]

    @property
    def _at_floor(self) -> int:
        errors = self.squared_error
        return 0 if errors is None else int(at_floor(errors, self.targets).sum())

    @property
    def _longest(self) -> int:
        return int(self.queries.max())

    @property
    def _planned(self) -> int:
        return len(self.status)

    def _ended(self, values: np.ndarray) -> np.ndarray:
        return values if self.done == len(values) else values[self.status != Status.RUNNING]

    def _mean(self, values: np.ndarray | None) -> tuple[float, float]:
        """The mean of a value of each search, and its standard error."""
        if values is None:
            return np.nan, np.nan
        sets = None if self.item_set is None else self._ended(self.item_set)
        return mean_and_error(self._ended(values), sets)[:2]


def combine_item_sets(results: Sequence[Result]) -> Result:
    """Join runs of one setting on different sets of items."""
    if len(results) == 1:
        return results[0]

    def joined(name: str) -> Any:
        parts = [getattr(result, name) for result in results]
        return None if parts[0] is None else np.concatenate(parts)

    counts = [result.done for result in results]
    arrays = {name: joined(name) for name in SEARCH_FIELDS}
    curves = [result.curves for result in results if result.curves is not None]
    traces = [result.traces for result in results if result.traces is not None]
    return dataclasses.replace(
        results[0],
        **arrays,
        curves=combine_curves(curves) if curves else None,
        traces=_join_traces(traces) if traces else None,
        item_set=np.repeat(np.arange(len(results), dtype=np.int32), counts),
        compile_s=sum(result.compile_s for result in results),
        searches_per_s=sum(counts) / sum(result.done / result.searches_per_s for result in results),
    )


def lengthen(traces: Trace, steps: int) -> Trace:
    """Pad the traces of many searches to `steps`."""

    def pad(values: np.ndarray, **how: Any) -> np.ndarray:
        widths = [(0, 0), (0, steps - values.shape[1]), (0, 0)]
        return np.pad(values, widths[: values.ndim], **how)

    ids, choices = (pad(values, constant_values=-1) for values in (traces.ids, traces.choices))
    return traces.replace(ids=ids, choices=choices, estimates=pad(traces.estimates, mode="edge"))


def _join_traces(parts: list[Trace]) -> Trace:
    steps = max(part.ids.shape[1] for part in parts)
    fields = zip(*(vars(lengthen(part, steps)).values() for part in parts), strict=True)
    return Trace(*map(np.concatenate, fields))
