"""Gram–Schmidt. LAPACK's QR would do the same, but would confine the engine to one core."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from compsearch_jax.numerics.safe import matmul, polar


def orthonormalise(
    rows: Float[Array, "dim n"],
) -> tuple[Float[Array, "dim dim"], Float[Array, "dim n"]]:
    """Return a lower triangle and orthonormal rows, whose product is `rows`.

    A row that has nothing new gives a row of zeros, and a zero on the diagonal.
    """
    order = jnp.arange(len(rows))

    def clear(rows: Array, i: Array) -> tuple[Array, Array]:
        row, length = polar(rows[i])
        overlaps = jnp.where(order > i, matmul(rows, row), 0)
        return (rows - overlaps[:, None] * row).at[i].set(row), overlaps.at[i].set(length)

    rows, columns = lax.scan(clear, rows, order)
    return columns.T, rows


def mean_variance(root: Float[Array, "dim n"]) -> Float[Array, ""]:
    """det(root rootᵀ)^(1/dim): the geometric mean of the variances along the principal axes."""
    return jnp.exp(2 * jnp.log(jnp.diag(orthonormalise(root)[0])).mean())
