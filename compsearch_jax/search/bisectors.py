"""How the bisectors of many pairs of items cut a belief: the kernel of MCMV's score."""

from typing import NamedTuple

import chex
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from compsearch_jax.numerics.device_tuning import device_tuning
from compsearch_jax.numerics.nearest.leaves import take
from compsearch_jax.numerics.safe import matmul, polar
from compsearch_jax.numerics.sums import sum_over_axes

_MOST_FUSED_DIM = 10


class Bisectors(NamedTuple):
    half_gap: Float[Array, "pairs"]
    """Half the distance between the two items."""
    margin: Float[Array, "pairs"]
    """How far the mean lies from the bisector, on the side of the first item."""
    deviation: Float[Array, "pairs"]
    """Of the belief, across the bisector."""


def measure_bisectors(
    items: Float[Array, "items dim"],
    pairs: Int[Array, "2 pairs"],
    mean: Float[Array, "dim"],
    cov: Float[Array, "dim dim"],
) -> Bisectors:
    """All are zero for two items at one point."""
    dim = len(mean)
    chex.assert_shape([items, pairs, cov], [(None, dim), (2, None), (dim, dim)])
    if device_tuning().fuses_sums and dim <= _MOST_FUSED_DIM:
        return _axis_by_axis(items, pairs, mean, cov)
    near, far = items[pairs]
    normal, half_gap = polar(near / 2 - far / 2)
    variance = (matmul(normal, cov) * normal).sum(1)
    margin = (normal * (mean - (near + far) / 2)).sum(1)
    return Bisectors(half_gap, margin, jnp.sqrt(jnp.maximum(variance, 0)))


def _axis_by_axis(items: Array, pairs: Array, mean: Array, cov: Array) -> Bisectors:
    """With no sum over an array's axis, all but `half` fuses into the search for the best pair."""
    dim = len(mean)
    near, far = ([take(items[:, axis], ids) for axis in range(dim)] for ids in pairs)
    half = [near[axis] / 2 - far[axis] / 2 for axis in range(dim)]
    half_gap = jnp.sqrt(sum_over_axes(lambda i: half[i] * half[i], dim))
    margin = sum_over_axes(lambda i: half[i] * (mean[i] - (near[i] + far[i]) / 2), dim)

    def row(i: int) -> Array:
        return half[i] * sum_over_axes(lambda j: cov[i, j] * half[j], dim)

    length = jnp.where(half_gap > 0, half_gap, 1)
    deviation = jnp.sqrt(jnp.maximum(sum_over_axes(row, dim), 0))
    return Bisectors(half_gap, margin / length, deviation / length)
