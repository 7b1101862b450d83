"""The exact posterior over the items, held as each one's log mass up to a constant."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from compsearch_jax.numerics.checks import is_traced

# An item with a weight of zero comes after all others, but can still be found.
_LAST_RESORT = -1e4


def check_prior(prior: Any, count: int) -> Any:
    """Return weights for `count` items as shares, in NumPy's float64 unless they are traced."""
    traced = is_traced(prior)
    weights: Any = jnp.asarray(prior) if traced else np.asarray(prior)
    if weights.dtype.kind not in "biuf" or weights.shape != (count,):
        raise ValueError(
            f"a prior needs a number for each of the {count:,} items, "
            f"got {weights.dtype} of shape {weights.shape}"
        )
    if not traced:
        weights = weights.astype(float)
        for item in np.flatnonzero(~np.isfinite(weights) | (weights < 0))[:1]:
            raise ValueError(
                f"prior[{item}] is {weights[item]:g}; a weight must be finite and not negative"
            )
        if not weights.any():
            raise ValueError("all weights of the prior are zero")
    weights = weights / weights.max()
    return weights / weights.sum()


def log_prior(shares: Float[Array, "items"]) -> Float[Array, "items"]:
    """The log mass before any answer."""
    return jnp.where(shares > 0, jnp.log(jnp.where(shares > 0, shares, 1)), _LAST_RESORT)


def level(log_mass: Float[Array, "items"]) -> Float[Array, "items"]:
    """Shift the highest to zero, so that the items that matter keep their digits."""
    highest = lax.stop_gradient(log_mass.max())
    return log_mass - jnp.where(jnp.isneginf(highest), 0, highest)


def masses(log_mass: Float[Array, "items"]) -> Float[Array, "items"]:
    """The probabilities, from a level `log_mass`. They are equal if every item is ruled out."""
    weights = jnp.exp(log_mass)
    total = weights.sum()
    return jnp.where(total == 0, 1 / len(weights), weights / jnp.maximum(total, 1))
