"""What a question is worth under a belief of weighted points, and the best of many pairs."""

from collections.abc import Callable, Sequence
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from compsearch_jax.numerics.highest import highest
from compsearch_jax.numerics.safe import matmul
from compsearch_jax.numerics.sums import weighted_sums
from compsearch_jax.numerics.tuning import tuning

Table = Float[Array, "questions n"]


def entropy(probs: Sequence[Any]) -> Any:
    """In nats, of outcomes that have these probabilities."""
    return -sum(p * jnp.log(jnp.maximum(p, jnp.finfo(p.dtype).tiny)) for p in probs)


def information_gain(
    probs: Sequence[Table], weights: Float[Array, "n"], *, shared: bool = False
) -> Array:
    """The mutual information of the target and the answer: H(mean p) − mean H(p).

    `probs` has a table for each answer but the last, with its probability at each point. `shared`
    says that all lanes have the same tables.
    """
    tables = [*probs, entropy([*probs, 1 - sum(probs)])]
    *means, doubt = weighted_sums(tables, weights, shared=shared)
    return entropy([*means, 1 - sum(means)]) - doubt


def information_gain_or_hit(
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


def best_in_blocks(utility: Callable[[Array], Array], count: int, points: int) -> Int[Array, ""]:
    """The one of `count` questions for which `utility(numbers)` is highest; the first of equals.

    Each question is weighed at so many `points`, and a block holds only a few of them.
    """
    blocks = -(-count // max(tuning().question_block // points, 8))
    size = -(-count // blocks)

    def best_of(start: Array) -> tuple[Array, Array]:
        numbers = jnp.minimum(start + jnp.arange(size, dtype=jnp.int32), count - 1)
        values = utility(numbers)
        best = highest(values)
        return values[best], numbers[best]

    values, numbers = lax.map(best_of, jnp.arange(blocks, dtype=jnp.int32) * size)
    return numbers[highest(values)]


def count_pairs(count: int) -> int:
    return count * (count - 1) // 2


def nth_pair(numbers: Array, count: int) -> tuple[Array, Array]:
    """List each pair of range(`count`) once: first all that are 1 apart on a ring, then 2, …"""
    first = numbers % count
    return first, (first + 1 + numbers // count) % count
