"""The key of each search, and the random target that depends on it alone."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray, UInt32

from compsearch_jax.beliefs.discrete import check_prior
from compsearch_jax.numerics.checks import check_memory


def in_halves(numbers: np.ndarray, room: int) -> np.ndarray:
    """Search numbers as two rows of 31 bits, since JAX has no wider integers by default."""
    halves = np.zeros((2, room), np.int32)
    halves[:, : len(numbers)] = numbers >> 31, numbers & (2**31 - 1)
    return halves


def search_keys(key: PRNGKeyArray, numbers: Int[Array, "2 searches"]) -> PRNGKeyArray:
    """`fold_in(key, i)` for search i. From 2³¹ on, each 2³¹ searches have a parent of their own."""
    unused = jax.random.fold_in(key, np.uint32(2**32 - 1))

    def of(high: Array, low: Array) -> PRNGKeyArray:
        return jax.random.fold_in(jnp.where(high > 0, jax.random.fold_in(unused, high), key), low)

    return jax.vmap(of)(*numbers)


def prior_bounds(prior: Any, count: int) -> UInt32[Array, "items"]:
    """The cumulative prior in whole numbers. In float32, rare items among millions would vanish."""
    totals = check_prior(prior, count).cumsum()
    return jnp.asarray(np.round(totals / totals[-1] * 2**31).astype(np.uint32))


def draw_item(key: PRNGKeyArray, count: int, bounds: Array | None) -> Int[Array, ""]:
    """An id for the search that has `key`: uniform, or by the `prior_bounds`."""
    key = jax.random.fold_in(key, 0)
    if bounds is None:
        return jax.random.randint(key, (), 0, count, jnp.int32)
    place = jax.random.bits(key, dtype=jnp.uint32) >> 1
    return jnp.searchsorted(bounds, place, side="right").astype(jnp.int32)


def check_box(box: Any) -> np.ndarray:
    corners = np.asarray(box, float)
    if corners.ndim != 2 or len(corners) != 2 or not (corners[0] <= corners[1]).all():
        raise ValueError(f"box must be a lower and an upper corner, (2, dim); got {box!r}")
    return corners


def first_points(key: PRNGKeyArray, searches: int, box: Any) -> np.ndarray:
    """The points of a run that keeps them all."""
    size = 64 * searches * np.shape(box)[1]
    check_memory(size, f"the targets of {searches:,} searches", "run fewer")
    return draw_points(key, np.arange(searches), box)


def draw_points(key: PRNGKeyArray, numbers: np.ndarray, box: Any) -> np.ndarray:
    """Points uniform between two corners, in float64, so that both precisions face the same."""
    (low, high), count = np.asarray(box, float), len(numbers)
    room = 1 << max(count - 1, 255).bit_length()
    bits = np.asarray(_bits(key, in_halves(numbers, room), len(low)))[:count]
    return low + (high - low) * ((bits[:, 0] + bits[:, 1] / 2**32) / 2**32)


@functools.partial(jax.jit, static_argnums=2)
def _bits(key: PRNGKeyArray, numbers: Array, dim: int) -> UInt32[Array, "searches 2 dim"]:
    def of(own: PRNGKeyArray) -> Array:
        return jax.random.bits(jax.random.fold_in(own, 0), (2, dim), jnp.uint32)

    return jax.vmap(of)(search_keys(key, numbers))
