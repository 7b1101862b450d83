"""The outcome of many searches, and its statistics."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from compsearch_jax.search.strategy import Status
from compsearch_jax.simulation.single import Trace


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result:
    """What `simulate` returns. The arrays are NumPy's, with one entry for each search.

    Attributes:
        queries: How many queries each search asked.
        status: The `Status` with which each ended.
        targets: Item ids, or points.
        squared_error: Under `stop="budget"`, from the last estimate to the target; else None.
        traces: With `record=True`, a `Trace` as long as the longest search; else None.
        item_set: Where the searches ran on several sets of items, which one; else None.
        stop: The stopping rule.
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
    traces: Trace | None = None
    item_set: np.ndarray | None = None
    compile_s: float = 0.0
    searches_per_s: float = float("nan")
    labels: np.ndarray | None = None
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    _key: tuple[int, ...] = ()

    @property
    def found(self) -> np.ndarray:
        """Whether each search found its target."""
        return self.status == Status.FOUND

    @property
    def done(self) -> int:
        """How many searches have ended. Only `on_chunk` sees fewer than all."""
        return int(np.count_nonzero(self.status))

    @property
    def mean_queries(self) -> float:
        """The mean of `queries`: only a lower bound, unless every search found its target."""
        return self._mean(self.queries)[0]

    @property
    def mean_squared_error(self) -> float:
        """The mean of `squared_error`, or NaN if there is none."""
        return np.nan if self.squared_error is None else self._mean(self.squared_error)[0]

    @property
    def stderr_squared_error(self) -> float:
        """The standard error of `mean_squared_error`."""
        return np.nan if self.squared_error is None else self._mean(self.squared_error)[1]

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

    def __repr__(self) -> str:
        return (
            f"Result(searches={self.done}, found={np.count_nonzero(self.found)}, "
            f"mean_queries={self.mean_queries:.4g} ± {self.stderr_queries:.2g})"
        )

    def _ended(self, values: np.ndarray) -> np.ndarray:
        return values if self.done == len(values) else values[self.status != Status.RUNNING]

    def _mean(self, values: np.ndarray) -> tuple[float, float]:
        """The mean of a value of each search, and its standard error."""
        units = values = self._ended(values)
        if self.item_set is not None:
            sets = self._ended(self.item_set)
            units = np.bincount(sets, values) / np.bincount(sets)
        mean = values.mean(dtype=float) if len(values) else np.nan
        error = units.std(ddof=1, dtype=float) / len(units) ** 0.5 if len(units) > 1 else np.nan
        return float(mean), float(error)


def combine_item_sets(results: Sequence[Result]) -> Result:
    """Join runs of one setting on different sets of items."""
    if len(results) == 1:
        return results[0]

    def joined(name: str) -> Any:
        parts = [getattr(result, name) for result in results]
        return None if parts[0] is None else np.concatenate(parts)

    counts = [result.done for result in results]
    arrays = {name: joined(name) for name in ("queries", "status", "targets", "squared_error")}
    traces = [result.traces for result in results if result.traces is not None]
    return dataclasses.replace(
        results[0],
        **arrays,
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
