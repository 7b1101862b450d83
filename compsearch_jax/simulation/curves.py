"""The error against the number of queries, in memory that does not grow with the searches."""

import dataclasses
from collections.abc import Sequence
from typing import Any, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from compsearch_jax.numerics.bundle import Bundle
from compsearch_jax.numerics.errors import BadArgument

MOST_MARKS = 1000
MEASURES = ("squared_error", "kendall_tau")
# Within so many steps between floats of its target, a search is held back by rounding.
_FLOOR_IN_STEPS = 32
BINS = 2000
_EDGES = np.linspace(-20, 20, BINS + 1)  # Of the bins for log₁₀ of the distance.

Numbers = TypeVar("Numbers", np.ndarray, Array)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class Curves:
    """The error over the searches, after each of `queries`. One that has ended keeps its last.

    Attributes:
        queries: Where the error was taken.
        mean_squared_error: Summed over the coordinates.
        stderr_squared_error: Its standard error.
        median_log10_distance: From a histogram, to within 0.02.
        mean_kendall_tau: For a point target among items, the share of pairs of 15 random items
            that the estimate ranks in the wrong order; else None.
        stderr_kendall_tau: Its standard error.
    """

    queries: np.ndarray
    mean_squared_error: np.ndarray
    stderr_squared_error: np.ndarray
    median_log10_distance: np.ndarray
    mean_kendall_tau: np.ndarray | None = None
    stderr_kendall_tau: np.ndarray | None = None
    _tally: "Tally | None" = dataclasses.field(default=None, repr=False)


CURVE_FIELDS = tuple(field.name for field in dataclasses.fields(Curves) if field.name[0] != "_")


@dataclasses.dataclass(frozen=True, eq=False)
class Tally:
    """What the searches that have ended add up to, at each mark."""

    queries: np.ndarray
    sums: np.ndarray
    """Of the measures' powers 0 to 2: (3, marks, measures)."""
    counts: np.ndarray
    """Of the distances: (marks, bins)."""

    @classmethod
    def empty(cls, queries: np.ndarray, measures: int) -> "Tally":
        counts = np.zeros((len(queries), BINS), np.int64)
        return cls(queries, np.zeros((3, len(queries), measures)), counts)

    def add(self, sums: np.ndarray, counts: np.ndarray) -> "Tally":
        """Count in what further searches add up to."""
        return self + Tally(self.queries, sums, counts) if sums[0].any() else self

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.queries, self.sums + other.sums, self.counts + other.counts)

    def bundle(self) -> Bundle:
        bins = np.flatnonzero(self.counts)
        counts = self.counts.ravel()[bins]
        return {"queries": self.queries, "sums": self.sums, "bins": bins, "counts": counts}

    @classmethod
    def of(cls, bundle: Bundle) -> "Tally":
        counts = cls.empty(bundle["queries"], 0).counts
        counts.ravel()[bundle["bins"]] = bundle["counts"]
        return cls(bundle["queries"], bundle["sums"], counts)

    def curves(self) -> Curves:
        count, total, squares = self.sums
        with np.errstate(divide="ignore", invalid="ignore"):
            mean = total / count
            error = np.sqrt(np.maximum(squares / count - mean**2, 0) / (count - 1))
        below = np.pad(self.counts.cumsum(1), [(0, 0), (1, 0)])
        median = [
            np.interp(row[-1] / 2 - 1e-3, row, _EDGES) if row[-1] else np.nan for row in below
        ]
        fields = _by_measure("mean", mean) | _by_measure("stderr", error)
        return Curves(
            queries=self.queries, median_log10_distance=np.array(median), _tally=self, **fields
        )


def combine_curves(parts: Sequence[Curves]) -> Curves:
    """Join runs on different sets of items, with the standard errors between the sets."""
    tallies: Any = [part._tally for part in parts]
    sums = np.array([tally.sums for tally in tallies])
    whole = Tally(parts[0].queries, sums.sum(0), np.sum([tally.counts for tally in tallies], 0))
    error = (sums[:, 1] / sums[:, 0]).std(0, ddof=1) / len(parts) ** 0.5
    return dataclasses.replace(whole.curves(), **_by_measure("stderr", error))


def log10_distance(squared_error: Numbers, targets: Numbers) -> Numbers:
    """An estimate that equals its target counts as half a float's step away, and not as −∞."""
    xp = squared_error.__array_namespace__()
    floor = float(np.finfo(squared_error.dtype).tiny ** 0.5)
    if targets.ndim == 2:
        floor = xp.maximum(floor, _resolution(targets, squared_error.dtype) / 2)
    return xp.log10(xp.where(squared_error == 0, floor, xp.sqrt(squared_error.astype(float))))


def bin_of(log10_distance: Array) -> Array:
    """The histogram's outer bins take all beyond them, and the last takes NaN."""
    place = (log10_distance - _EDGES[0]) * (BINS / np.ptp(_EDGES))
    return jnp.where(jnp.isnan(place), BINS - 1, place.clip(0, BINS - 1)).astype(jnp.int32)


def at_floor(squared_error: Numbers, targets: Numbers) -> Numbers:
    """Which estimates came as near to targets that are points as their floats can tell."""
    if targets.ndim == 1:
        return squared_error.__array_namespace__().zeros(squared_error.shape, bool)
    floor = _FLOOR_IN_STEPS * _resolution(targets, squared_error.dtype)
    return squared_error.astype(float) < floor**2


def _resolution(targets: Numbers, dtype: Any) -> Numbers:
    """The step between floats at each point's largest coordinate."""
    xp = targets.__array_namespace__()
    return xp.spacing(xp.abs(targets).max(1).astype(dtype)).astype(float)


def choose_marks(record: Any, budget: int, repeats: int) -> np.ndarray:
    """After how many questions to take the error: as `record` lists, or evenly over the budget."""
    last = -(-budget // repeats)
    if isinstance(record, str) and record == "curves":
        return np.unique(np.ceil(np.linspace(0, last, MOST_MARKS + 1)[1:])).astype(np.int32)
    queries = np.asarray(record)
    if queries.ndim != 1 or queries.dtype.kind not in "iu" or not 0 < len(queries) <= MOST_MARKS:
        raise ValueError(
            f"record must be True, False, 'answers', 'curves', or 1 to {MOST_MARKS:,} numbers of "
            f"queries; got {record!r}"
        )
    if queries.min() < 1 or queries.max() > budget:
        raise BadArgument(
            "record", f"must list numbers of queries from 1 to the budget, {budget:,}"
        )
    return np.unique(-(-queries.astype(np.int64) // repeats)).astype(np.int32)


def _by_measure(prefix: str, table: np.ndarray) -> dict[str, Any]:
    return {f"{prefix}_{name}": column for name, column in zip(MEASURES, table.T, strict=False)}
