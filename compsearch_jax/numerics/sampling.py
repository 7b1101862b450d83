"""Random indices, with no sort and no random number for each item."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from compsearch_jax.numerics.device_tuning import device_tuning
from compsearch_jax.numerics.safe import matmul

_ROW = 32


def draw_evenly(key: PRNGKeyArray, weights: Float[Array, "n"], count: int) -> Int[Array, "count"]:
    """Systematic sampling: each index comes up its expected number of times, give or take one."""
    start = jax.random.uniform(key, dtype=weights.dtype)
    places = (jnp.arange(count, dtype=weights.dtype) + start) / count
    return jnp.minimum(_locate(weights, places * weights.sum(), count)[0], len(weights) - 1)


def _locate(weights: Float[Array, "n"], places: Array, count: int) -> tuple[Array, Array]:
    """In which weight each of `places` falls when they are laid end to end, and how far into it.

    A running sum is slow, so one over many weights is taken only in the rows that are hit.
    """
    if len(weights) <= max(4 * count, 2 * _ROW):
        ends = weights.cumsum()
        method = "scan_unrolled" if device_tuning().fuses_sums else "scan"  # For fewer launches.
        found = jnp.searchsorted(ends, places, side="right", method=method)
        found = jnp.minimum(found, len(weights) - 1)
        return found.astype(jnp.int32), places - (ends - weights)[found]
    table = jnp.pad(weights, (0, -len(weights) % _ROW)).reshape(-1, _ROW)
    rows, places = _locate(table.sum(1), places, count)
    ends = matmul(table[rows], jnp.tri(_ROW, dtype=weights.dtype).T)
    passed = ends[:, :-1] <= places[:, None]
    before = jnp.where(passed, ends[:, :-1], 0).max(1)
    return rows * _ROW + passed.sum(1, dtype=jnp.int32), places - before


def draw_distinct(key: PRNGKeyArray, among: int, count: int) -> Int[Array, "count"]:
    """A uniform subset of range(`among`), by Floyd's algorithm. Its order is not uniform."""
    lasts = jnp.arange(among - count, among, dtype=jnp.int32)
    tries = jax.random.randint(key, (count,), 0, lasts + 1, jnp.int32)

    def add(turn: Array, drawn: Array) -> Array:
        return drawn.at[turn].set(jnp.where((drawn == tries[turn]).any(), lasts[turn], tries[turn]))

    return lax.fori_loop(0, count, add, jnp.full(count, -1, jnp.int32))


def draw_pairs(key: PRNGKeyArray, among: int, count: int) -> Int[Array, "2 count"]:
    """Independent uniform pairs of two different indices."""
    bounds = jnp.array([[among], [among - 1]])
    first, shift = jax.random.randint(key, (2, count), 0, bounds, jnp.int32)
    return jnp.stack([first, shift + (shift >= first).astype(jnp.int32)])
