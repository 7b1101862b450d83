"""The error against the number of queries, in memory that does not grow with the searches."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from compsearch_jax.numerics.bundle import Bundle
from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.numerics.intervals import Estimate
from compsearch_jax.simulation import groups as by_groups
from compsearch_jax.simulation.groups import CURVE_GROUPS

MOST_MARKS = 1000
MEASURES = ("squared_error", "kendall_tau")
# Within so many steps between floats of its target, a search is held back by rounding.
_FLOOR_IN_STEPS = 32
BINS = 2000
_EDGES = np.linspace(-20, 20, BINS + 1)  # Of the bins for log₁₀ of the distance.

LAWS = ("power", "exponential")
# A point is left out of a fit once this share of the searches is held back. The worst searches make
# up a mean of squares, while each counts alike in a mean of logarithms.
_MOST_AT_FLOOR = {"squared_error": 0.5, "log10_distance": 0.01, "kendall_tau": 0.5}
_FEWEST_FITTED = 2

Numbers = TypeVar("Numbers", np.ndarray, Array)


class Groups(NamedTuple):
    """Sums over each of some independent groups of searches, or over each set of items."""

    sums: np.ndarray
    """(groups, marks, columns): the searches, those at the floor, log₁₀ distance, the measures."""

    def of(self, measure: str) -> tuple[np.ndarray, np.ndarray]:
        """Its sums, (groups, marks), and the groups' sizes."""
        known = ("log10_distance", *MEASURES[: self.sums.shape[2] - 3])
        if measure not in known:
            raise BadArgument("measure", f"must be one of {', '.join(known)}; got {measure!r}")
        return self.sums[:, :, 2 + known.index(measure)], self.sums[:, 0, 0]

    def share_at_floor(self) -> np.ndarray:
        return self.sums[:, :, 1].sum(0) / self.sums[:, :, 0].sum(0)


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False)
class CurveDifference:
    """One run's mean less a baseline's, on the same targets, after each of `queries`.

    Attributes:
        measure: What was compared.
        queries: Where both runs took the error.
        mean: The difference.
        stderr: Its standard error at each point alone.
        low: The lower edge of a 95% band, which holds for the whole curve at once.
        high: The upper edge.
    """

    measure: str
    queries: np.ndarray
    mean: np.ndarray
    stderr: np.ndarray
    low: np.ndarray
    high: np.ndarray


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
    _tally: Tally | None = dataclasses.field(default=None, repr=False)
    _groups: Groups | None = dataclasses.field(default=None, repr=False)
    _targets: tuple[int, int] | None = dataclasses.field(default=None, repr=False)
    """Once the run has finished, how many it had, and their checksum."""

    def compare(self, baseline: Curves, *, measure: str = "squared_error") -> CurveDifference:
        """These curves less the `baseline`'s, search by search, with a band for the whole curve.

        Both runs must have faced the same targets. `measure` is `squared_error`, `kendall_tau` or
        `log10_distance`, of which the mean is taken. Where the band leaves out 0, the runs differ.
        """
        if not isinstance(baseline, Curves):
            raise BadArgument("baseline", "must be another run's curves, as in baseline.curves")
        (ours, sizes), (theirs, their_sizes) = (
            one._grouped().of(measure) for one in (self, baseline)
        )
        is_paired = self._targets is not None and self._targets == baseline._targets
        if not (is_paired and np.array_equal(sizes, their_sizes)):
            raise ValueError("only finished runs on the same targets pair up; give both one key")
        queries, here, there = np.intersect1d(self.queries, baseline.queries, return_indices=True)
        if not len(queries):
            raise ValueError("the runs took their errors after other numbers of queries")
        mean, error, reach = by_groups.band(ours[:, here] - theirs[:, there], sizes)
        ends = {"low": mean - reach, "high": mean + reach}
        return CurveDifference(measure=measure, queries=queries, mean=mean, stderr=error, **ends)

    def rate(
        self,
        measure: str = "squared_error",
        *,
        law: str = "power",
        start: int = 1,
        end: int | None = None,
    ) -> Estimate:
        """The exponent b of a law for the error after m queries, with its 95% interval.

        It is negative if the error falls. The line is fitted to the error's logarithm by least
        squares, and each recorded point counts alike. Points at the precision's floor are left
        out, with all after them. The interval allows for the points' sharing their searches.

        Args:
            measure: `squared_error` or `kendall_tau` for their means, or `log10_distance` for the
                geometric mean of the distance, which one lost search does not swamp.
            law: `power` for an error of C mᵇ, so that 1/m gives −1. `exponential` for C exp(b m).
            start, end: The fewest and the most queries of a point that is fitted.
        """
        if law not in LAWS:
            raise BadArgument("law", f"must be one of {', '.join(LAWS)}; got {law!r}")
        sums, sizes = self._grouped().of(measure)
        asked = (self.queries >= start) & (self.queries <= (np.inf if end is None else end))
        if not np.isfinite(sums[:, asked]).all():
            raise ValueError("some searches broke down, so their errors have no mean")
        is_held = self._grouped().share_at_floor() >= _MOST_AT_FLOOR[measure]
        if measure != "log10_distance":
            is_held |= (sums > 0).sum(0) < min(2, (sizes > 0).sum())  # 0 has no logarithm.
        fitted = asked & ~np.logical_or.accumulate(is_held & asked)
        if fitted.sum() < _FEWEST_FITTED:
            cause = (
                f"{asked.sum()} lie in this range, and {fitted.sum()} above the precision's floor"
            )
            raise ValueError(f"a rate needs {_FEWEST_FITTED} points of the curve; {cause}")
        queries = self.queries[fitted].astype(float)
        x = np.log(queries) if law == "power" else queries
        scale = (lambda logs: logs * np.log(10)) if measure == "log10_distance" else np.log
        return by_groups.slope(x, sums[:, fitted], sizes[:, None], scale)

    def _grouped(self) -> Groups:
        if self._groups is None:
            raise ValueError(
                "an earlier release recorded these curves without their groups; run again"
            )
        return self._groups


CURVE_FIELDS = tuple(field.name for field in dataclasses.fields(Curves) if field.name[0] != "_")


@dataclasses.dataclass(frozen=True, eq=False)
class Tally:
    """What the searches that have ended add up to, at each mark."""

    queries: np.ndarray
    sums: np.ndarray
    """Of the measures' powers 0 to 2: (3, marks, measures)."""
    counts: np.ndarray
    """Of the distances: (marks, bins)."""
    groups: np.ndarray | None
    """The sums of `Groups`, unless an earlier release began the run."""

    @classmethod
    def empty(cls, queries: np.ndarray, measures: int) -> Tally:
        counts = np.zeros((len(queries), BINS), np.int64)
        groups = np.zeros((CURVE_GROUPS, len(queries), 3 + measures))
        return cls(queries, np.zeros((3, len(queries), measures)), counts, groups)

    def add(self, sums: np.ndarray, counts: np.ndarray, groups: np.ndarray) -> Tally:
        """Count in what further searches add up to."""
        return self + Tally(self.queries, sums, counts, groups) if sums[0].any() else self

    def __add__(self, other: Tally) -> Tally:
        groups = None if self.groups is None or other.groups is None else self.groups + other.groups
        return Tally(self.queries, self.sums + other.sums, self.counts + other.counts, groups)

    def bundle(self) -> Bundle:
        bins = np.flatnonzero(self.counts)
        counts = {"bins": bins, "counts": self.counts.ravel()[bins]}
        return {"queries": self.queries, "sums": self.sums, "groups": self.groups} | counts

    @classmethod
    def of(cls, bundle: Bundle) -> Tally:
        counts = np.zeros((len(bundle["queries"]), BINS), np.int64)
        counts.ravel()[bundle["bins"]] = bundle["counts"]
        return cls(bundle["queries"], bundle["sums"], counts, bundle.get("groups"))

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
        fields["_groups"] = None if self.groups is None else Groups(self.groups)
        return Curves(
            queries=self.queries, median_log10_distance=np.array(median), _tally=self, **fields
        )


def combine_curves(parts: Sequence[Curves]) -> Curves:
    """Join runs on different sets of items, with the standard errors between the sets."""
    tallies: Any = [part._tally for part in parts]
    sums = np.array([tally.sums for tally in tallies])
    counts, groups = np.sum([tally.counts for tally in tallies], 0), None
    if all(tally.groups is not None for tally in tallies):
        groups = np.array([tally.groups.sum(0) for tally in tallies])
    whole = Tally(parts[0].queries, sums.sum(0), counts, groups)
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
