"""Sums in the forms that XLA fuses with what feeds them."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from compsearch_jax.numerics.device_tuning import device_tuning
from compsearch_jax.numerics.safe import matmul

_ROWS_CONVERTED = 4096


def sum_over_axes(term: Callable[[int], Array], dim: int) -> Array:
    """Written out, a short sum fuses with the reduction that follows it."""
    return sum(map(term, range(1, dim)), term(0))


def row_products(
    vectors: Float[Array, "k dim"], table: Float[Array, "n dim"]
) -> Float[Array, "k n"]:
    """`vectors @ table.T`, for a table of a shorter type.

    On a CPU, XLA would first convert all of the table. In blocks it takes a sixth of the time.
    """
    size = min(len(table), _ROWS_CONVERTED)

    def add_block(number: Array, products: Array) -> Array:
        start = jnp.minimum(number * size, len(table) - size)  # The last block overlaps.
        block = lax.dynamic_slice_in_dim(table, start, size).astype(vectors.dtype)
        return lax.dynamic_update_slice_in_dim(products, matmul(block, vectors.T), start, 0)

    empty = jnp.zeros((len(table), len(vectors)), vectors.dtype)
    return lax.fori_loop(0, -(-len(table) // size), add_block, empty).T


def weighted_sums(
    tables: Sequence[Float[Array, "... n"]], weights: Float[Array, "n"], *, shared: bool = False
) -> list[Float[Array, "..."]]:
    """`table @ weights` for each of `tables`, which have one shape.

    For an accelerator, XLA writes out a costly table that feeds two sums, even within one
    reduction. So there two tables are summed as the parts of one complex table. Tables that are
    `shared` by all lanes are better served by a matrix product.
    """
    if shared or not device_tuning().fuses_sums:
        return [matmul(table, weights) for table in tables]
    # XLA may otherwise fuse the weights' normalisation with all of a table, in one Triton kernel
    # that takes over ten minutes to compile.
    weights, sums = lax.optimization_barrier(weights), []
    for first, second in zip(tables[::2], tables[1::2], strict=False):
        both = lax.complex(first * weights, second * weights).sum(-1)
        sums += [both.real, both.imag]
    if len(tables) % 2:
        sums.append((tables[-1] * weights).sum(-1))
    return sums
