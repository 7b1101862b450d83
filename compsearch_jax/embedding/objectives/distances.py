"""Squared distances between the items of each answer, by either of two compute paths."""

from collections.abc import Callable

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from compsearch_jax.numerics.checks import same_rank
from compsearch_jax.numerics.safe import matmul

Rows = int | slice | np.ndarray
"""An index into the rows of the ids."""
Squares = Callable[[Rows, Rows], Float[Array, "... answers"]]
"""Maps two such indices to the squared distances between those items."""

_MOST_TABLE_DIM_BY_DIFFERENCES = 4
_ITEMS_FOR_A_VARIANCE = 4096


def gather(values: Array, ids: Int[Array | np.ndarray, "..."]) -> Array:
    """`values[ids]` for ids known to be in range, which spares the gradient a mask."""
    return values.at[ids].get(mode="promise_in_bounds", wrap_negative_indices=False)


def squares_between(
    points: Float[Array, "items dim"],
    ids: Int[Array | np.ndarray, "width answers"],
    table: bool,
    blur: float | Array,
    stretch: Float[Array, "... dim"] | None = None,
) -> Squares:
    """With `table`, look distances up among those of all pairs; else work from differences.

    Every square grows by `blur` times the items' variance. That keeps it positive, and the slope
    of its logarithm bounded, at any scale. `stretch` has a factor on each axis for each answer.
    """
    ids = jnp.maximum(ids, 0)
    sample = lax.stop_gradient(points[:: max(len(points) // _ITEMS_FOR_A_VARIANCE, 1)])
    floor = blur * sample.var(0).sum() + jnp.finfo(points.dtype).tiny ** 0.5
    if not table or stretch is not None:
        placed = gather(points, ids)
        if stretch is not None:
            placed = jnp.multiply(*same_rank(placed, stretch))
        return lambda first, second: ((placed[first] - placed[second]) ** 2).sum(-1) + floor
    if points.shape[1] <= _MOST_TABLE_DIM_BY_DIFFERENCES:
        # Here neighbours are close enough for a product to cancel.
        pairs = sum((axis[:, None] - axis[None]) ** 2 for axis in points.T)
    else:
        centred = points - lax.stop_gradient(points.mean(0, keepdims=True))
        norms = (centred * centred).sum(-1)
        pairs = jnp.maximum(norms[:, None] + norms[None] - 2 * matmul(centred, centred.T), 0)
    flat = jnp.ravel(pairs + floor)
    return lambda first, second: gather(flat, ids[first] * len(points) + ids[second])


def negated_products(
    points: Float[Array, "items dim"], ids: Int[Array | np.ndarray, "width answers"], table: bool
) -> Squares:
    """What takes the place of the squared distance under the dot-product model."""
    ids = jnp.maximum(ids, 0)
    if not table:
        placed = gather(points, ids)
        return lambda first, second: -(placed[first] * placed[second]).sum(-1)
    flat = jnp.ravel(matmul(points, points.T))

    def look_up(first: Rows, second: Rows) -> Array:  # Half the table stays in the cache better.
        low, high = jnp.minimum(ids[first], ids[second]), jnp.maximum(ids[first], ids[second])
        return -gather(flat, low * len(points) + high)

    return look_up
