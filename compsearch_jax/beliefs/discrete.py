"""The exact posterior over the items, held as each one's log mass up to a constant."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from compsearch_jax.models.anchors import Answers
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


def observe(
    log_mass: Float[Array, "items"],
    answers_to: Callable[[Int[Array, "k"]], Answers],
    offered: Bool[Array, "k"],
    choice: Int[Array, ""],
) -> Float[Array, "items"]:
    """Bayes' rule: add the log-probability of `choice`, with each item as the target.

    `answers_to(places)` says how the items answer a question of the options at those places. A
    choice that is no option on offer changes nothing.
    """
    places = jnp.arange(len(offered))
    answered = (choice >= 0) & (choice < len(places)) & offered[choice] & (offered.sum() > 1)
    if len(places) == 2:
        near = jnp.clip(choice, 0, 1)[None]
        log_probs = answers_to(jnp.where(offered, places, 0)).log_prob(near, 1 - near)[0]
    else:
        turned = (places + choice) % len(places)
        answers = answers_to(jnp.where(offered[turned], turned, 0))
        log_probs = answers.first_log_prob(places, offered[turned])
    return log_mass + jnp.where(answered, log_probs, 0)


def level(log_mass: Float[Array, "items"]) -> Float[Array, "items"]:
    """Shift the highest to zero, so that the items that matter keep their digits."""
    highest = lax.stop_gradient(log_mass.max())
    return log_mass - jnp.where(jnp.isneginf(highest), 0, highest)


def masses(log_mass: Float[Array, "items"]) -> Float[Array, "items"]:
    """The probabilities, from a level `log_mass`. They are equal if every item is ruled out."""
    weights = jnp.exp(log_mass)
    total = weights.sum()
    return jnp.where(total == 0, 1 / len(weights), weights / jnp.maximum(total, 1))
