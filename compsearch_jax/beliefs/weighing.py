"""Bayes' rule over the items under the Probit model, where their places may be uncertain."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from compsearch_jax.beliefs import discrete
from compsearch_jax.models.anchors import Answers
from compsearch_jax.models.hyperplane import Probit
from compsearch_jax.models.lapse import with_lapse
from compsearch_jax.numerics.safe import matmul, polar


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
        return discrete.observe(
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
