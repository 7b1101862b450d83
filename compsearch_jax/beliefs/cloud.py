"""The moments of weighted points, be they items or particles. The points are columns."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from compsearch_jax.numerics.directions import widest_directions
from compsearch_jax.numerics.safe import matmul, rescale


def mean(points: Float[Array, "dim n"], weights: Float[Array, "n"]) -> Float[Array, "dim"]:
    """The mean under `weights` that sum to 1. A tight cloud far from zero keeps its digits."""
    rough = lax.stop_gradient(matmul(points, weights))
    return rough + matmul(points - rough[:, None], weights)


def moments(
    points: Float[Array, "dim n"], weights: Float[Array, "n"]
) -> tuple[Float[Array, "dim"], Float[Array, "dim n"]]:
    """The mean, and a root of the covariance: `root @ root.T`."""
    centre = mean(points, weights)
    return centre, (points - centre[:, None]) * jnp.sqrt(weights)


def widest_axes(
    root: Float[Array, "dim n"], count: int
) -> tuple[Float[Array, "count dim"], Float[Array, "count"], Float[Array, ""]]:
    """The `count` widest directions, the deviation along each, and the root of the trace."""
    scaled, unit = rescale(root.ravel())
    scaled = scaled.reshape(root.shape)
    if len(root) < root.shape[1]:
        # As a root, the covariance has the same axes, and is the smaller matrix.
        cov = matmul(scaled, scaled.T)
        directions = widest_directions(cov, count)
        variances, trace = (matmul(directions, cov) * directions).sum(1), jnp.trace(cov)
    else:
        directions = widest_directions(scaled, count)
        variances, trace = jnp.square(matmul(directions, scaled)).sum(1), jnp.square(scaled).sum()
    return directions, unit * jnp.sqrt(jnp.maximum(variances, 0)), unit * jnp.sqrt(trace)
