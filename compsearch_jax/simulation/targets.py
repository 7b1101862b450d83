"""Random targets. Each depends only on the key of its search."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray, UInt32

from compsearch_jax.beliefs.discrete import check_prior
from compsearch_jax.numerics.checks import check_memory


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


def draw_points(key: PRNGKeyArray, searches: int, box: Any) -> np.ndarray:
    """Points uniform between two corners, in float64, so that both precisions face the same."""
    low, high = np.asarray(box, float)
    check_memory(48 * searches * len(low), f"the targets of {searches:,} searches", "run fewer")
    bits = np.asarray(_bits(key, searches, len(low)))
    return low + (high - low) * ((bits[:, 0] + bits[:, 1] / 2**32) / 2**32)


@functools.partial(jax.jit, static_argnums=(1, 2))
def _bits(key: PRNGKeyArray, searches: int, dim: int) -> UInt32[Array, "searches 2 dim"]:
    def of(number: Array) -> Array:
        own = jax.random.fold_in(jax.random.fold_in(key, number), 0)
        return jax.random.bits(own, (2, dim), jnp.uint32)

    return jax.vmap(of)(jnp.arange(searches, dtype=jnp.int32))
