"""What any number of searches add up to, in memory that does not grow with them.

A chunk's outcomes are added up where they lie, so that the host gets totals and not rows. Those
programs compute in 64 bits, whatever the precision of the searches.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt

from compsearch_jax.beliefs.region import Region
from compsearch_jax.numerics.bundle import Bundle, nested, parts
from compsearch_jax.simulation.chunk_sizes import Sizes
from compsearch_jax.simulation.curves import BINS, MEASURES, Tally, at_floor, bin_of, log10_distance
from compsearch_jax.simulation.groups import CURVE_GROUPS
from compsearch_jax.simulation.lanes import Outcomes
from compsearch_jax.simulation.targets import random_points
from compsearch_jax.simulation.tickets import Ranges

GROUPS = 4096
STATUS_BITS = 3
_TALLIES = ("errors", "curves")


class ErrorSums(NamedTuple):
    """The arrays of a `Tally`."""

    sums: Float[Array, "3 marks measures"]
    counts: Int[Array, "marks bins"]
    groups: Float[Array, "groups marks columns"]


class Sums(NamedTuple):
    """Of the searches that a chunk has ended. An ending is their questions, shifted, and status."""

    carried: Int[Array, "lanes"]
    """The ending of each search that began in an earlier chunk, or 0."""
    started: Int[Array, "endings"]
    """How often each ending occurred among the rest, which take at most a chunk's steps."""
    groups: dict[str, Float[Array, "groups"]]
    checksum: UInt[Array, ""]
    at_floor: Int[Array, ""]
    errors: ErrorSums | None
    curves: ErrorSums | None
    claims: Float[Array, "terms terms"] | None
    """The moments that `Claims` holds."""


def add_up(
    outcomes: Outcomes,
    key: PRNGKeyArray,
    region: Region | None,
    sizes: Sizes,
    *,
    repeats: int,
    budget: int,
) -> Sums:
    """`region` is that of the targets, if they are points."""
    with jax.enable_x64(True):
        key = jax.device_put(key, outcomes.status.sharding)
        return _add_up(outcomes, key, region, repeats, budget, sizes.lanes, sizes.steps)


def add_up_curves(outcomes: Outcomes, origin: np.ndarray | None) -> ErrorSums:
    """Targets that are points lie relative to `origin`, if there is one."""
    with jax.enable_x64(True):
        return _add_up_curves(outcomes._replace(log={}), origin)


def add_up_claims(outcomes: Outcomes) -> Float[Array, "terms terms"] | None:
    """The moments that `Claims` holds, if the run notes any."""
    if outcomes.claims is None:
        return None
    with jax.enable_x64(True):
        return _claim_moments(outcomes.claims, outcomes.status)


@functools.partial(jax.jit, static_argnames=("lanes", "steps"))
def _add_up(
    outcomes: Outcomes,
    key: PRNGKeyArray,
    region: Region | None,
    repeats: Array,
    budget: Array,
    lanes: int,
    steps: int,
) -> Sums:
    ended = outcomes.status != 0
    targets = outcomes.targets if region is None else random_points(key, outcomes.numbers, region)
    endings = outcomes.questions << STATUS_BITS | outcomes.status
    started = _sum_by(endings[lanes:], ended[lanes:], jnp.int32(1), (steps + 1) << STATUS_BITS)

    measures = {"queries": jnp.minimum(outcomes.questions.astype(jnp.int64) * repeats, budget)}
    errors, floored = None, jnp.int64(0)
    if outcomes.errors is not None:
        measures |= dict(zip(MEASURES, outcomes.errors.T, strict=False))
        measures["log10_distance"] = log10_distance(measures["squared_error"], targets)
        errors = _error_sums(outcomes.errors[:, None], outcomes, targets)
        floored = (ended & at_floor(measures["squared_error"], targets)).sum()
    group = outcomes.numbers[1] % GROUPS
    groups = {name: _sum_by(group, ended, x.astype(float), GROUPS) for name, x in measures.items()}
    bits = lax.bitcast_convert_type(targets.astype(float), jnp.uint64).reshape(len(ended), -1)
    checksum = bits.sum(where=ended[:, None])
    curves = None if outcomes.curve is None else _curve_sums(outcomes, targets)
    claims = None if outcomes.claims is None else _claim_moments(outcomes.claims, outcomes.status)
    return Sums(endings[:lanes], started, groups, checksum, floored, errors, curves, claims)


@jax.jit
def _claim_moments(
    tables: Float[Array, "rows 2 screens"], status: Int[Array, "rows"]
) -> Float[Array, "terms terms"]:
    ended = status[:, None] != 0
    made = (ended & (tables[:, 0] >= 0)).astype(tables.dtype)
    terms = jnp.hstack([ended, made, made * tables[:, 0], made * tables[:, 1]], dtype=float)
    return terms.T @ terms


@jax.jit
def _add_up_curves(outcomes: Outcomes, origin: Array | None) -> ErrorSums:
    targets = outcomes.targets
    if targets.ndim == 2 and origin is not None:
        targets = targets.astype(float) + origin.astype(float).sum(0)[None]
    return _curve_sums(outcomes, targets)


def _curve_sums(outcomes: Outcomes, targets: Array) -> ErrorSums:
    curve, last, ended = outcomes.curve, outcomes.errors, outcomes.status != 0
    assert curve is not None
    assert last is not None

    def add() -> ErrorSums:  # After its end, a search keeps its last error.
        return _error_sums(jnp.where(curve == -1, last[:, None], curve), outcomes, targets)

    # Under a long budget, most chunks end no search.
    return lax.cond(ended.any(), add, lambda: jax.tree.map(jnp.zeros_like, jax.eval_shape(add)))


def _error_sums(
    errors: Float[Array, "rows marks measures"], outcomes: Outcomes, targets: Array
) -> ErrorSums:
    marks, ended = errors.shape[1], outcomes.status != 0
    squares, errors = errors[..., 0].T, errors.astype(float)
    powers = [(errors**power).sum(0, where=ended[:, None, None]) for power in range(3)]
    logs = jax.vmap(log10_distance, (0, None), 1)(squares, targets)
    bins = bin_of(logs) + BINS * jnp.arange(marks, dtype=jnp.int32)[None]
    counts = _sum_by(bins, ended[:, None], jnp.int32(1), marks * BINS)

    floored = jax.vmap(at_floor, (0, None), 1)(squares, targets) | (squares.T == 0)
    columns = jnp.stack([jnp.ones_like(logs), floored.astype(float), logs], 2)
    rows = jnp.concatenate([columns, errors], 2)
    group = jnp.where(ended, outcomes.numbers[1] % CURVE_GROUPS, CURVE_GROUPS)
    groups = jnp.zeros((CURVE_GROUPS, *rows.shape[1:])).at[group].add(rows, mode="drop")
    return ErrorSums(jnp.stack(powers), counts.reshape(marks, BINS), groups)


def _sum_by(bins: Array, counted: Array, values: Array, count: int) -> Array:
    """Rows that do not count are dropped, so that a GPU's threads do not all add to one bin."""
    places = jnp.where(counted, bins, count).astype(jnp.int32)
    return jnp.zeros(count, values.dtype).at[places].add(values, mode="drop")


@dataclasses.dataclass(frozen=True, eq=False)
class Totals:
    """Those of disjoint sets of searches can be added. All counts are whole numbers of 64 bits."""

    ended: Ranges
    endings: np.ndarray
    """Each that has occurred, ascending: the queries, shifted left, plus the status."""
    counts: np.ndarray
    """Of the `endings`."""
    groups: dict[str, np.ndarray]
    """Each measure, summed by the search's number modulo 4,096. Two runs pair up by these."""
    checksum: np.ndarray
    """Of the targets: one number, which wraps around."""
    at_floor: int
    errors: Tally | None
    """Where errors are measured, those at the end."""
    curves: Tally | None
    claims: np.ndarray | None
    """The moments that `Claims` holds."""

    @classmethod
    def of(
        cls,
        ended: Ranges,
        sums: Sums,
        as_queries: Callable[[np.ndarray], np.ndarray],
        no_curves: Tally | None,
    ) -> "Totals":
        """From the `sums` of the searches that a chunk has `ended`."""
        short, long = np.flatnonzero(sums.started), np.asarray(sums.carried[sums.carried != 0])
        endings, counts = _merge(np.r_[short, long], np.r_[sums.started[short], np.ones_like(long)])
        endings = as_queries(endings >> STATUS_BITS) << STATUS_BITS | endings % (1 << STATUS_BITS)
        errors = curves = None
        if sums.errors is not None:
            no_errors = Tally.empty(np.zeros(1, int), sums.errors.sums.shape[2])
            errors = no_errors.add(*map(np.asarray, sums.errors))
        if sums.curves is not None and no_curves is not None:
            curves = no_curves.add(*map(np.asarray, sums.curves))
        groups = {name: np.asarray(values) for name, values in sums.groups.items()}
        checksum = np.reshape(sums.checksum, 1)
        claims = None if sums.claims is None else np.asarray(sums.claims)
        at_floor = int(sums.at_floor)
        return cls(ended, endings, counts, groups, checksum, at_floor, errors, curves, claims)

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            self.ended ^ other.ended,
            *_merge(np.r_[self.endings, other.endings], np.r_[self.counts, other.counts]),
            {name: sums + other.groups[name] for name, sums in self.groups.items()},
            self.checksum + other.checksum,
            self.at_floor + other.at_floor,
            self.errors and other.errors and self.errors + other.errors,
            self.curves and other.curves and self.curves + other.curves,
            None if self.claims is None else self.claims + other.claims,
        )

    def bundle(self) -> Bundle:
        plain = {
            name: getattr(self, name) for name in ("endings", "counts", "checksum", "at_floor")
        }
        for name in _TALLIES:
            plain |= nested(name, tally.bundle() if (tally := getattr(self, name)) else {})
        if self.claims is not None:
            plain["claims"] = self.claims
        return plain | {"ended": self.ended.edges} | nested("groups", self.groups)

    @classmethod
    def from_bundle(cls, bundle: Bundle) -> "Totals":
        inner = parts(bundle)
        fields: Any = {name: Tally.of(inner[name]) if name in inner else None for name in _TALLIES}
        fields |= {name: bundle[name] for name in ("endings", "counts", "checksum")}
        fields["claims"] = bundle.get("claims")
        ended, at_floor = Ranges(bundle["ended"]), int(bundle["at_floor"])
        return cls(ended=ended, groups=inner["groups"], at_floor=at_floor, **fields)


def _merge(endings: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each distinct one of `endings`, and the sum of its `counts`."""
    distinct, places = np.unique(endings, return_inverse=True)
    totals = np.zeros(len(distinct), np.int64)
    np.add.at(totals, places, counts.astype(np.int64))
    return distinct, totals
