"""The pairs of a set of items, and the best of many questions."""

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from compsearch_jax.models.screens import ScreenAnswers
from compsearch_jax.numerics.device_tuning import device_tuning
from compsearch_jax.numerics.reductions import highest


def best_in_blocks(utility: Callable[[Array], Array], count: int, points: int) -> Int[Array, ""]:
    """The one of `count` questions for which `utility(numbers)` is highest; the first of equals.

    Each question is weighed at so many `points`, and a block holds only a few of them.
    """
    blocks = -(-count // max(device_tuning().question_block // points, 8))
    size = -(-count // blocks)

    def best_of(start: Array) -> tuple[Array, Array]:
        numbers = jnp.minimum(start + jnp.arange(size, dtype=jnp.int32), count - 1)
        values = utility(numbers)
        best = highest(values)
        return values[best], numbers[best]

    values, numbers = lax.map(best_of, jnp.arange(blocks, dtype=jnp.int32) * size)
    return numbers[highest(values)]


def add_best_options(
    answers: ScreenAnswers,
    worth: Callable[[list[Array], list[Array]], Array],
    pair: Int[Array, "2"],
    options: int,
    count: int,
    points: int,
) -> Int[Array, "options"]:
    """Grow `pair` to so many `options`, each time by the best of `count` candidates.

    `worth(probs, places)` weighs some questions at so many `points`. Both lists have an entry for
    each option, and a place of −1 is still empty.
    """
    if options == 2:
        return pair

    def add(size: Array, places: Array) -> Array:
        query = places[:-1]
        probs = answers.with_one_more(jnp.maximum(query, 0), query >= 0)

        def utility(extras: Array) -> Array:
            held = [jnp.full_like(extras, place) for place in query]
            return worth(list(probs(extras)), [*held, extras])

        return places.at[size].set(best_in_blocks(utility, count, points * options))

    return lax.fori_loop(2, options, add, jnp.pad(pair, (0, options - 2), constant_values=-1))


def best_screen(
    gains: Float[Array, "n n"], options: int
) -> tuple[Int[Array, "options"], Float[Array, ""]]:
    """The best pair of a symmetric table, and then each option that adds most to those before.

    Also return the sum over the screen's pairs, which is −∞ if it needs an entry that is.
    """
    first = highest(gains.max(0))
    places, added, worth = [first], gains[first], jnp.zeros((), gains.dtype)
    for _ in range(options - 1):
        places.append(highest(added))
        worth += added[places[-1]]
        added += gains[places[-1]]
    # Only rounding says which of the best pair is found first.
    places[:2] = jnp.minimum(*places[:2]), jnp.maximum(*places[:2])
    return jnp.stack(places), worth


def count_pairs(count: int) -> int:
    return count * (count - 1) // 2


def nth_pair(numbers: Array, count: int) -> tuple[Array, Array]:
    """List each pair of range(`count`) once: first all that are 1 apart on a ring, then 2, …"""
    first = numbers % count
    return first, (first + 1 + numbers // count) % count
