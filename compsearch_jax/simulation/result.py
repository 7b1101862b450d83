"""The outcome of each of many searches."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from compsearch_jax.judgments.table import Judgments
from compsearch_jax.numerics.intervals import student_factor
from compsearch_jax.search.strategy import Status
from compsearch_jax.simulation.claims import Claims, combine_claims
from compsearch_jax.simulation.curves import (
    MEASURES,
    Curves,
    at_floor,
    combine_curves,
    log10_distance,
)
from compsearch_jax.simulation.groups import CURVE_GROUPS
from compsearch_jax.simulation.rollout import Trace
from compsearch_jax.simulation.statistics import (
    MOVING,
    Difference,
    Statistics,
    difference,
    mean_and_error,
)

if TYPE_CHECKING:
    import pandas as pd

SEARCH_FIELDS = ("queries", "status", "targets", *MEASURES)
"""The fields of a `Result` that a run fills in for each search."""


@dataclasses.dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Result(Statistics):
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
        claims: With `claims=True`, how well the probabilities of the best items held; else None.
        traces: With `record=True`, a `Trace` as long as the longest search; else None.
        item_set: Where the searches ran on several sets of items, which one; else None.
        stop: The stopping rule.
        epsilon: Its threshold, under `stop="volume"`.
        budget: The most queries that a search could ask.
        compile_s: Seconds spent compiling.
        searches_per_s: The rate, without compiling and indexing.
        labels: From `load`, the id in the user's table of each item; else None.
        settings: From `sweep` or `load`, the run's settings and figures, as in the command's JSON.
    """

    queries: np.ndarray
    status: np.ndarray
    targets: np.ndarray
    squared_error: np.ndarray | None = None
    kendall_tau: np.ndarray | None = None
    curves: Curves | None = None
    claims: Claims | None = None
    traces: Trace | None = None
    item_set: np.ndarray | None = None
    labels: np.ndarray | None = None

    def __post_init__(self) -> None:
        if self.curves is not None and self.curves._targets is None and self.status.all():
            checksum = np.ascontiguousarray(self.targets, float).view(np.uint64).sum()
            paired = dataclasses.replace(self.curves, _targets=(len(self.status), int(checksum)))
            object.__setattr__(self, "curves", paired)

    @property
    def judgments(self) -> Judgments:
        """The answers in `traces`, for `embed`: the target, the option chosen and the others.

        The targets must be items. "Can't tell" and queries that show the target are left out, and
        the `groups` number the searches.
        """
        if self.traces is None:
            raise ValueError("this run kept no answers; pass record='answers'")
        if self.targets.ndim != 1 or self.targets.min() < 0 or self._arguments.get(MOVING):
            raise ValueError("a judgment needs an anchor, so each target must be one known item")
        ids, choices = self.traces.ids, self.traces.choices
        is_judgment = (choices >= 0) & ((ids >= 0).sum(2) > 1) & (self.status != 0)[:, None]
        is_judgment &= (ids != self.targets[:, None, None]).all(2)
        searches, _ = np.nonzero(is_judgment)
        is_other = np.arange(ids.shape[2]) != choices[is_judgment][:, None]
        options = np.take_along_axis(ids[is_judgment], is_other.argsort(kind="stable"), 1)
        rows = np.c_[self.targets[searches], options]
        return Judgments(rows, kind="triplet" if ids.shape[2] == 2 else "choice", groups=searches)

    @property
    def found(self) -> np.ndarray:
        """Whether each search found its target, or brought its volume below epsilon."""
        return self.status == Status.FOUND

    @property
    def log10_distance(self) -> np.ndarray | None:
        """From each last estimate to its target. A distance of 0 counts as half a float's step."""
        error = self.squared_error
        return None if error is None else log10_distance(error, self.targets)

    def to_frame(self) -> "pd.DataFrame":
        """A pandas DataFrame with a row for each search that has ended, indexed by its number.

        The columns are `target` (for a point, `target1` and so on), `queries`, `status` as a word
        and `found`; and `item_set`, `label`, `squared_error` and `kendall_tau` where they apply.
        """
        import pandas as pd

        columns = {"item_set": self.item_set}
        if self.targets.ndim == 2:
            columns |= {f"target{axis}": x for axis, x in enumerate(self.targets.T, 1)}
        else:
            columns["target"] = self.targets
            if self.labels is not None:
                columns["label"] = self.labels.astype(object)[self.targets]
        columns["queries"] = self.queries
        columns["status"] = pd.Categorical.from_codes(self.status, [s.name.lower() for s in Status])
        columns["found"] = self.found
        columns |= {name: getattr(self, name) for name in MEASURES}
        frame = pd.DataFrame({name: x for name, x in columns.items() if x is not None})
        return frame[self.status != Status.RUNNING].rename_axis("search")

    @property
    def _planned(self) -> int:
        return len(self.status)

    def _has(self, measure: str) -> bool:
        return getattr(self, measure) is not None

    def _count(self, status: Status | None = None) -> int:
        return int(np.count_nonzero(self.status if status is None else self.status == status))

    def _count_at_floor(self) -> int:
        errors = self.squared_error
        return 0 if errors is None else int(at_floor(errors, self.targets).sum())

    def _most_queries(self) -> int:
        return int(self.queries.max())

    def _found_after(self) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.queries[self.found], return_counts=True)

    def _mean(self, measure: str) -> tuple[float, float]:
        if (values := getattr(self, measure)) is None:
            return np.nan, np.nan
        sets = None if self.item_set is None else self._ended(self.item_set)
        return mean_and_error(self._ended(values), sets)[:2]

    def _trials(self, queries: np.ndarray) -> np.ndarray:
        """Searches on one set of items are alike, and count for fewer (Korn and Graubard 1998)."""
        if self.item_set is None:
            return super()._trials(queries)
        sizes = np.bincount(self.item_set)
        distinct, places = np.unique(queries, return_inverse=True)
        found = np.zeros((len(sizes), len(distinct) + 1))
        first = np.searchsorted(distinct, self.queries[self.found])
        np.add.at(found, (self.item_set[self.found], first), 1)
        shares = found.cumsum(1)[:, places] / sizes[:, None]
        share, variance = shares.mean(0), shares.var(0, ddof=1) / len(sizes)
        trials = np.divide(
            share * (1 - share), variance, np.full(len(share), np.inf), where=variance > 0
        )
        doubt = (student_factor(self.done - 1) / student_factor(len(sizes) - 1)) ** 2
        return np.minimum(trials, self.done) * min(doubt, 1)

    def _by_group(self, measure: str) -> tuple[np.ndarray, np.ndarray]:
        groups = np.arange(self._planned) % CURVE_GROUPS if self.item_set is None else self.item_set
        groups, values = self._ended(groups), self._ended(getattr(self, measure))
        count = CURVE_GROUPS if self.item_set is None else 0
        return np.bincount(groups, values, count), np.bincount(groups, minlength=count)

    def _median_log10_distance(self) -> float:
        values = self.log10_distance
        return np.nan if values is None or not self.done else float(np.median(self._ended(values)))

    def _pairs_with(self, baseline: Self) -> bool:
        finished = min(self.done, baseline.done) == self._planned
        return finished and np.array_equal(self.targets, baseline.targets)

    def _difference(self, baseline: Self, measure: str) -> Difference:
        ours, theirs = getattr(self, measure), getattr(baseline, measure)
        gap = mean_and_error(ours.astype(float) - theirs, self.item_set)
        return difference(measure, *gap, theirs.mean(dtype=float))

    def _ended(self, values: np.ndarray) -> np.ndarray:
        return values if self.done == len(values) else values[self.status != Status.RUNNING]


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
    claims = [result.claims for result in results if result.claims is not None]
    traces = [result.traces for result in results if result.traces is not None]
    return dataclasses.replace(
        results[0],
        **arrays,
        curves=combine_curves(curves) if curves else None,
        claims=combine_claims(claims) if claims else None,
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
