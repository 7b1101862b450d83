"""What a question is worth under a belief of weighted points, or under a Gaussian."""

import math
from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from compsearch_jax.numerics.reductions import weighted_sums
from compsearch_jax.numerics.safe import matmul, rescale

Table = Float[Array, "questions n"]

# The entropy of an answer of probability Φ(z) is nearly log 2 · exp(−z² / (2 · this)).
_ENTROPY_VARIANCE = math.pi * math.log(2) / 2


def entropy(probs: Sequence[Any]) -> Any:
    """In nats, of outcomes that have these probabilities."""
    return -sum(p * jnp.log(jnp.maximum(p, jnp.finfo(p.dtype).tiny)) for p in probs)


def mutual_information(
    probs: Sequence[Table], weights: Float[Array, "n"], *, shared: bool = False
) -> Array:
    """The mutual information of the target and the answer: H(mean p) − mean H(p).

    `probs` has a table for each answer but the last, with its probability at each point. `shared`
    says that all lanes have the same tables.
    """
    tables = [*probs, entropy([*probs, 1 - sum(probs)])]
    *means, doubt = weighted_sums(tables, weights, shared=shared)
    return entropy([*means, 1 - sum(means)]) - doubt


def mutual_information_or_hit(
    probs: Sequence[Table],
    weights: Float[Array, "n"],
    hidden: Bool[Array, "questions n"],
    hits: Sequence[Float[Array, "questions"]],
    *,
    shared: bool = False,
) -> Array:
    """The same where "this option is the target" is an answer too.

    `hits` has each option's mass, and `hidden` marks the points that are no option.
    """
    tables = [jnp.where(hidden, table, 0) for table in (*probs, entropy([*probs, 1 - sum(probs)]))]
    *sums, total = weighted_sums([*tables, hidden.astype(weights.dtype)], weights, shared=shared)
    *means, doubt = (part / jnp.maximum(total, jnp.finfo(weights.dtype).tiny) for part in sums)
    return information_or_hit(entropy([*means, 1 - sum(means)]) - doubt, hits)


def information_or_hit(information: Array, hits: Sequence[Array]) -> Array:
    """That of a question which tells `information` unless it shows the target."""
    miss = jnp.maximum(1 - sum(hits), 0)
    return entropy([*hits, miss]) + miss * information


def probit_information(
    offsets: Float[Array, "k dim"], root: Float[Array, "dim rank"], sigma: Any
) -> Float[Array, "k k"]:
    """Nearly the mutual information of each pair of points, under Probit and a Gaussian belief.

    `offsets` are the points less the belief's mean, and its covariance is `root @ root.T`. With the
    variance s² across a pair's bisector, the mean m away from it, and c² = σ² π log 2 / 2, it is

        H(Φ(m / √(s² + σ²))) − log 2 · √(c² / (s² + c²)) · exp(−m² / (2 (s² + c²)))

    (Houlsby, Huszár, Ghahramani and Lengyel 2011). Two points that coincide get 0.
    """
    scaled, unit = rescale(offsets.ravel())
    scaled, root = scaled.reshape(offsets.shape), root / unit
    sigma = jnp.asarray(sigma, unit.dtype) / unit
    limits, lengths = jnp.finfo(scaled.dtype), (scaled * scaled).sum(1)

    def between(left: Array, right: Array) -> Array:
        """(leftᵢ − leftⱼ)·(rightᵢ − rightⱼ) for all pairs, where that is a square."""
        own = (left * right).sum(1)
        return jnp.maximum(own[:, None] + own[None] - 2 * matmul(left, right.T), 0)

    # The margin, and the roots of the variance and the noise, are multiplied by the pair's gap.
    if len(root) < min(len(offsets), root.shape[1]):
        variance = between(matmul(scaled, matmul(root, root.T)), scaled)
    else:
        projected = matmul(scaled, root)
        variance = between(projected, projected)
    variance, gaps = variance + limits.tiny, between(scaled, scaled)
    margin = (lengths[:, None] - lengths[None]) / 2
    noise = jnp.minimum(sigma * sigma, 1 / limits.eps) * gaps
    apart = gaps > 8 * limits.eps * (lengths[:, None] + lengths[None])
    return jnp.where(apart, margin_information(margin, variance, noise), 0)


def margin_information(margin: Array, variance: Array, noise: Array) -> Array:
    """That closed form, given the mean and the variance of a margin, and the noise's variance."""
    first = 0.5 + 0.5 * lax.erf(margin * jnp.sqrt(0.5 / (variance + noise)))
    blur = _ENTROPY_VARIANCE * noise
    doubt = jnp.sqrt(blur / (variance + blur)) * jnp.exp(-margin * margin / (2 * (variance + blur)))
    return jnp.maximum(entropy([first, 1 - first]) - math.log(2) * doubt, 0)


def concentration(probs: Sequence[Table], weights: Float[Array, "n"]) -> Array:
    """Σ_y P(y) Σ_t P(t | y)², the fast form of EC² (Golovin, Krause and Ray 2010).

    `probs` has a table for each answer.
    """
    tiny = jnp.finfo(weights.dtype).tiny
    terms = [
        matmul(p * p, weights * weights) / jnp.maximum(matmul(p, weights), tiny) for p in probs
    ]
    return sum(terms[1:], terms[0])
