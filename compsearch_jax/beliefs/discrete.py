"""The exact posterior over the items, held as each one's log mass up to a constant."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from compsearch_jax.models.anchors import Answers
from compsearch_jax.models.choice import with_lapse
from compsearch_jax.models.hyperplane import Probit
from compsearch_jax.numerics.checks import is_traced
from compsearch_jax.numerics.safe import matmul, polar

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
    places = jnp.arange(len(offered), dtype=jnp.int32)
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


def weigh(
    log_mass: Float[Array, "items"],
    model: Probit,
    points: Float[Array, "items dim"],
    std: Float[Array, "items dim"] | None,
    ids: Int[Array, "k"],
    choice: Int[Array, ""],
) -> Float[Array, "items"]:
    """Add the log-probability of `choice` among the options `ids`, with each item as the target.

    With deviations `std`, a pair's noise is σ² + wᵀ(Σₜ + Σᵢ + Σⱼ)w, for the target t and the unit
    normal w of the bisector of the options i and j.
    """
    offered = ids >= 0
    if std is None:
        return observe(
            log_mass, lambda places: Answers(model, points.T, points[ids[places]]), offered, choice
        )
    answered = (choice >= 0) & (choice < len(ids)) & offered[choice]
    log_probs = _choice_log_probs(model, _unsure_leads(model, points, std, ids), offered)
    return log_mass + jnp.where(answered, log_probs[choice], 0)


def _unsure_leads(
    model: Probit, points: Array, std: Array, ids: Int[Array, "k"]
) -> Float[Array, "pairs items"]:
    """Each item's margin for the first of each pair, in units of that triplet's noise."""
    near, far = (ids[places] for places in np.triu_indices(len(ids), 1))
    normals = polar(points[near] / 2 - points[far] / 2)[0]
    middles = points[near] / 2 + points[far] / 2
    margins = matmul(normals, points.T) - (normals * middles).sum(1, keepdims=True)
    tiny = jnp.finfo(points.dtype).tiny
    unit = jnp.maximum(jnp.maximum(std.max(), model.sigma), tiny)  # Keeps the squares in range.
    across = matmul(normals * normals, jnp.square(std / unit).T)
    pairs = np.arange(len(near))
    shared = jnp.square(model.sigma / unit) + across[pairs, near] + across[pairs, far]
    noise = unit * jnp.sqrt(across + shared[:, None])
    return jnp.clip(margins / jnp.maximum(noise, tiny), -model._SUREST, model._SUREST)


def _choice_log_probs(
    model: Probit, leads: Float[Array, "pairs items"], offered: Bool[Array, "k"]
) -> Float[Array, "k items"]:
    """An option's weight is the product over its pairs, as in `choice_log_probs`."""
    near, far = np.triu_indices(len(offered), 1)
    counts = (offered[near] & offered[far])[:, None]
    weights = jnp.zeros((len(offered), leads.shape[1]), leads.dtype)
    weights = weights.at[near].add(jnp.where(counts, model._quick_log_link(leads), 0))
    weights = weights.at[far].add(jnp.where(counts, model._quick_log_link(-leads), 0))
    log_probs = jax.nn.log_softmax(weights, 0, where=offered[:, None])
    if model.lapse is None:
        return log_probs
    return with_lapse(log_probs, model.lapse, offered.sum())
