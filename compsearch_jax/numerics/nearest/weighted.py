"""The nearest unseen item where each has a Mahalanobis metric of its own, which no tree bounds."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from compsearch_jax.numerics.highest import highest
from compsearch_jax.numerics.nearest.leaves import NO_ITEM, unpack
from compsearch_jax.numerics.safe import saturate

_MOST_UNROLLED = 16


def weighted_scan(
    table: Float[Array, "2 dim items"],
    probes: Float[Array, "picks dim"],
    words: Int[Array, "leaves"],
) -> Int[Array, "picks"]:
    """For each probe in turn. `table` has the points, then the reciprocals of their deviations.

    `words` has a bit for each item that has been seen.
    """
    points, weights = table
    ids = jnp.arange(points.shape[1])
    closed, found = unpack(words).ravel()[: len(ids)], []
    for probe in probes:
        if len(probe) > _MOST_UNROLLED:
            squares = jnp.square((points - probe[:, None]) * weights).sum(0)
        else:  # Written out, a short sum takes half the time.
            axes = zip(points, probe, weights, strict=True)
            first, *rest = (jnp.square((row - x) * weight) for row, x, weight in axes)
            squares = sum(rest, first)
        best = highest(jnp.where(closed, -jnp.inf, -saturate(squares)))
        found.append(jnp.where(closed[best], NO_ITEM, best))
        closed |= ids == best
    return jnp.stack(found)
