"""What a question is worth under a belief of weighted points."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from compsearch_jax.numerics.safe import matmul
from compsearch_jax.numerics.sums import weighted_sums

Table = Float[Array, "questions n"]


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
    miss = jnp.maximum(1 - sum(hits), 0)
    return entropy([*hits, miss]) + miss * (entropy([*means, 1 - sum(means)]) - doubt)


def concentration(probs: Sequence[Table], weights: Float[Array, "n"]) -> Array:
    """Σ_y P(y) Σ_t P(t | y)², the fast form of EC² (Golovin, Krause and Ray 2010).

    `probs` has a table for each answer.
    """
    tiny = jnp.finfo(weights.dtype).tiny
    terms = [
        matmul(p * p, weights * weights) / jnp.maximum(matmul(p, weights), tiny) for p in probs
    ]
    return sum(terms[1:], terms[0])
