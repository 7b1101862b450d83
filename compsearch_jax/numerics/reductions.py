"""Sums, running totals and the place of a maximum, in forms that XLA fuses with their inputs."""

from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from compsearch_jax.numerics.device_tuning import device_tuning
from compsearch_jax.numerics.safe import matmul

_ROWS_CONVERTED = 4096
_ROW, _MOST_IN_ONE_ROW = 128, 4096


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
    weights = jnp.expand_dims(weights, range(tables[0].ndim - 1))
    for first, second in zip(tables[::2], tables[1::2], strict=False):
        both = lax.complex(first * weights, second * weights).sum(-1)
        sums += [both.real, both.imag]
    if len(tables) % 2:
        sums.append((tables[-1] * weights).sum(-1))
    return sums


def running_total(counts: Int[Array, "n"] | Bool[Array, "n"]) -> Int[Array, "n"]:
    """`cumsum`. On an accelerator that takes five launches, and these masked sums take two."""
    counts = counts.astype(jnp.int32)
    if not device_tuning().fuses_sums:
        return counts.cumsum(dtype=jnp.int32)
    if len(counts) <= _MOST_IN_ONE_ROW:
        return _along_rows(counts)
    table = jnp.pad(counts, (0, -len(counts) % _ROW)).reshape(-1, _ROW)
    rows = table.sum(1, dtype=jnp.int32)
    before = running_total(rows) - rows
    return (before[:, None] + _along_rows(table)).ravel()[: len(counts)]


def list_places(
    flags: Bool[Array, "n"], ranks: Int[Array, "n"], blank: Int[Array, "size"]
) -> Int[Array, "size"]:
    """Write the place of each flag that is set into `blank`, at its rank if that is in range."""
    places = jnp.arange(len(flags), dtype=jnp.int32)
    listed = blank.at[jnp.where(flags, ranks, len(blank))]
    return listed.set(places, mode="drop", wrap_negative_indices=False)


def _along_rows(table: Int[Array, "... n"]) -> Int[Array, "... n"]:
    order = jnp.arange(table.shape[-1], dtype=np.int32)
    so_far = order[:, None] >= order[None]
    return jnp.where(so_far, table[..., None, :], 0).sum(-1, dtype=jnp.int32)


def highest(values: Float[Array, "n ..."]) -> Int[Array, "..."]:
    """`argmax` along the first axis; some place where there is a NaN.

    XLA's CPU compiler vectorises these two reductions, and not the one of `argmax`, which takes
    several times as long. An accelerator does better with one, for which it need not keep `values`.
    """
    count = len(values)
    if device_tuning().fuses_sums or count > 2**24:  # Float32 cannot number so many.
        return lax.argmax(values, 0, jnp.int32)
    places = jnp.arange(count, dtype=jnp.float32).reshape(-1, *[1] * (values.ndim - 1))
    return jnp.where(values < values.max(0)[None], count - 1, places).min(0).astype(jnp.int32)
