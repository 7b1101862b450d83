"""Random indices, with no sort and no random number for each item."""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray


def draw_evenly(key: PRNGKeyArray, weights: Float[Array, "n"], count: int) -> Int[Array, "count"]:
    """Systematic sampling: each index comes up its expected number of times, give or take one."""
    totals = weights.cumsum()
    places = (jnp.arange(count) + jax.random.uniform(key, dtype=weights.dtype)) / count
    drawn = jnp.searchsorted(totals, places * totals[-1], side="right")
    return jnp.minimum(drawn, len(weights) - 1).astype(jnp.int32)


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
    return jnp.stack([first, shift + (shift >= first)])
