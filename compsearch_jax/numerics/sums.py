"""Sums in the forms that XLA fuses with what feeds them."""

from collections.abc import Callable, Sequence

from jax import lax
from jaxtyping import Array, Float

from compsearch_jax.numerics.safe import matmul
from compsearch_jax.numerics.tuning import tuning


def sum_over_axes(term: Callable[[int], Array], dim: int) -> Array:
    """Written out, a short sum fuses with the reduction that follows it."""
    return sum(map(term, range(1, dim)), term(0))


def weighted_sums(
    tables: Sequence[Float[Array, "... n"]], weights: Float[Array, "n"], *, shared: bool = False
) -> list[Float[Array, "..."]]:
    """`table @ weights` for each of `tables`, which have one shape.

    For an accelerator, XLA writes out a costly table that feeds two sums, even within one
    reduction. So there two tables are summed as the parts of one complex table. Tables that are
    `shared` by all lanes are better served by a matrix product.
    """
    if shared or not tuning().fuses_sums:
        return [matmul(table, weights) for table in tables]
    sums = []
    for first, second in zip(tables[::2], tables[1::2], strict=False):
        both = lax.complex(first * weights, second * weights).sum(-1)
        sums += [both.real, both.imag]
    if len(tables) % 2:
        sums.append((tables[-1] * weights).sum(-1))
    return sums
