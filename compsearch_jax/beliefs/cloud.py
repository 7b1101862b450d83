"""The moments of weighted points, be they items or particles. The points are columns."""

import functools

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from compsearch_jax.numerics.device_tuning import device_tuning
from compsearch_jax.numerics.directions import orthonormalise, widest_directions
from compsearch_jax.numerics.reductions import weighted_sums
from compsearch_jax.numerics.safe import matmul, rescale

# Each entry of the covariance is a sum of its own.
_MOST_FUSED_DIM = 10
_ROUNDS = 12


def mean(points: Float[Array, "dim n"], weights: Float[Array, "n"]) -> Float[Array, "dim"]:
    """The mean under `weights` that sum to 1. A tight cloud far from zero keeps its digits."""
    rough = lax.stop_gradient(matmul(points, weights))
    return rough + matmul(points - rough[:, None], weights)


def moments(
    points: Float[Array, "dim n"], weights: Float[Array, "n"]
) -> tuple[Float[Array, "dim"], Float[Array, "dim n"]]:
    """The mean, and a root of the covariance: `root @ root.T`."""
    centre = mean(points, weights)
    return centre, (points - centre[:, None]) * jnp.sqrt(weights)[None]


def widest_axes(
    root: Float[Array, "dim n"], count: int
) -> tuple[Float[Array, "count dim"], Float[Array, "count"], Float[Array, ""]]:
    """The `count` widest directions, the deviation along each, and the root of the trace."""
    scaled, unit = rescale(root.ravel())
    scaled = scaled.reshape(root.shape)
    if len(root) < root.shape[1]:
        cov = matmul(scaled, scaled.T)
        (directions, variances), trace = _axes_of(cov, count), jnp.trace(cov)
    else:
        directions = widest_directions(scaled, count)
        variances, trace = jnp.square(matmul(directions, scaled)).sum(1), jnp.square(scaled).sum()
    return directions, unit * jnp.sqrt(jnp.maximum(variances, 0)), unit * jnp.sqrt(trace)


def leading_axes(
    root: Float[Array, "dim n"], count: int
) -> tuple[Float[Array, "count dim"], Float[Array, "count"]]:
    """Nearly the `count` widest directions, and the deviation along each, by orthogonal iteration.

    A round costs count × dim × n, and the program is the same for any `count`. Axes of about the
    same width come out mixed. Beyond the rank, the deviations are zero.
    """
    scaled, unit = rescale(root.ravel())
    scaled = scaled.reshape(root.shape)
    factors = [scaled, scaled.T]
    if len(root) <= count * _ROUNDS:  # The covariance then costs less than the rounds.
        factors = [matmul(scaled, scaled.T)]

    def stretch(directions: Array) -> Array:
        return functools.reduce(matmul, factors, directions)

    start = jnp.asarray(np.random.default_rng(0).normal(size=(count, len(root))), root.dtype)
    directions = lax.fori_loop(0, _ROUNDS, lambda _, rows: orthonormalise(stretch(rows))[1], start)
    return directions, unit * jnp.sqrt(jnp.maximum((stretch(directions) * directions).sum(1), 0))


def mean_and_axes(
    points: Float[Array, "dim n"], weights: Float[Array, "n"], count: int
) -> tuple[Float[Array, "dim"], Float[Array, "count dim"], Float[Array, "count"]]:
    """The mean, the `count` widest directions, and the deviation along each.

    In few dimensions an accelerator sums the covariance directly, and never writes a root.
    """
    dim = len(points)
    if not device_tuning().fuses_sums or dim > _MOST_FUSED_DIM:
        centre, root = moments(points, weights)
        return centre, *widest_axes(root, count)[:2]

    centre = jnp.stack(weighted_sums(list(points), weights))
    centre += jnp.stack(weighted_sums([points[i] - centre[i] for i in range(dim)], weights))
    offsets = [points[i] - centre[i] for i in range(dim)]
    _, unit = rescale(functools.reduce(jnp.maximum, map(jnp.abs, offsets)) * jnp.sqrt(weights))
    scaled = [offset * jnp.sqrt(weights) * (1 / unit) for offset in offsets]
    rows, columns = np.triu_indices(dim)
    products = [scaled[i] * scaled[j] for i, j in zip(rows, columns, strict=True)]
    places = np.zeros((dim, dim), np.int32)
    places[rows, columns] = places[columns, rows] = np.arange(len(rows))
    cov = jnp.stack(weighted_sums(products, jnp.ones_like(weights)))[places]
    directions, variances = _axes_of(cov, count)
    return centre, directions, unit * jnp.sqrt(jnp.maximum(variances, 0))


def _axes_of(cov: Float[Array, "dim dim"], count: int) -> tuple[Array, Array]:
    """The widest directions, and their variances. As a root, a covariance has the same axes."""
    directions = widest_directions(cov, count)
    return directions, (matmul(directions, cov) * directions).sum(1)
