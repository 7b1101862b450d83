"""The pairs of a set of items, and the best of many questions."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Int

from compsearch_jax.numerics.highest import highest
from compsearch_jax.numerics.tuning import tuning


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
