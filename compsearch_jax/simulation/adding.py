"""Add up a chunk's outcomes where they lie, so that the host gets totals and not rows.

These programs compute in 64 bits, whatever the precision of the searches.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt

from compsearch_jax.simulation.curves import BINS, MEASURES, at_floor, bin_of, log10_distance
from compsearch_jax.simulation.lanes import Outcomes
from compsearch_jax.simulation.sizes import Sizes
from compsearch_jax.simulation.targets import uniform_points

GROUPS = 4096
STATUS_BITS = 3


class ErrorSums(NamedTuple):
    """The arrays of a `Tally`."""

    sums: Float[Array, "3 marks measures"]
    counts: Int[Array, "marks bins"]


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
    box: np.ndarray | None,
    sizes: Sizes,
    *,
    repeats: int,
    budget: int,
) -> Sums:
    """`box` is that of the targets, if they are points."""
    with jax.enable_x64(True):
        key = jax.device_put(key, outcomes.status.sharding)
        return _add_up(outcomes, key, box, repeats, budget, sizes.lanes, sizes.steps)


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
    box: Array | None,
    repeats: Array,
    budget: Array,
    lanes: int,
    steps: int,
) -> Sums:
    ended = outcomes.status != 0
    targets = outcomes.targets if box is None else uniform_points(key, outcomes.numbers, box)
    endings = outcomes.questions << STATUS_BITS | outcomes.status
    started = _sum_by(endings[lanes:], ended[lanes:], jnp.int32(1), (steps + 1) << STATUS_BITS)

    measures = {"queries": jnp.minimum(outcomes.questions.astype(jnp.int64) * repeats, budget)}
    errors, floored = None, jnp.int64(0)
    if outcomes.errors is not None:
        measures |= dict(zip(MEASURES, outcomes.errors.T, strict=False))
        measures["log10_distance"] = log10_distance(measures["squared_error"], targets)
        errors = _error_sums(outcomes.errors[:, None], ended, targets)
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
    made = ended & (tables[:, 0] >= 0)
    terms = jnp.hstack([ended, made, made * tables[:, 0], made * tables[:, 1]]).astype(float)
    return terms.T @ terms


@jax.jit
def _add_up_curves(outcomes: Outcomes, origin: Array | None) -> ErrorSums:
    targets = outcomes.targets
    if targets.ndim == 2 and origin is not None:
        targets = targets + origin.astype(float).sum(0)
    return _curve_sums(outcomes, targets)


def _curve_sums(outcomes: Outcomes, targets: Array) -> ErrorSums:
    curve, last, ended = outcomes.curve, outcomes.errors, outcomes.status != 0
    assert curve is not None
    assert last is not None

    def add() -> ErrorSums:  # After its end, a search keeps its last error.
        return _error_sums(jnp.where(curve == -1, last[:, None], curve), ended, targets)

    # Under a long budget, most chunks end no search.
    return lax.cond(ended.any(), add, lambda: jax.tree.map(jnp.zeros_like, jax.eval_shape(add)))


def _error_sums(
    errors: Float[Array, "rows marks measures"], ended: Bool[Array, "rows"], targets: Array
) -> ErrorSums:
    marks, counted = errors.shape[1], ended[:, None, None]
    powers = [(errors.astype(float) ** power).sum(0, where=counted) for power in range(3)]
    bins = bin_of(log10_distance(errors[..., 0].T, targets).T) + BINS * jnp.arange(marks)
    counts = _sum_by(bins, ended[:, None], jnp.int32(1), marks * BINS)
    return ErrorSums(jnp.stack(powers), counts.reshape(marks, BINS))


def _sum_by(bins: Array, counted: Array, values: Array, count: int) -> Array:
    """Rows that do not count are dropped, so that a GPU's threads do not all add to one bin."""
    places = jnp.where(counted, bins, count).astype(jnp.int32)
    return jnp.zeros(count, values.dtype).at[places].add(values, mode="drop")
