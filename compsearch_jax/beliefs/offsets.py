"""Where the person sees the target, if it is this item or that: one filter for all items.

The target's offset from its features is the same in every answer, so answers that it has already
explained must not count again. A filter for each item would hold a mean and a covariance for each.
Here the items share the covariance, and the mean is a linear function of the item's features. That
is exact where an answer's log-likelihood is quadratic, and costs nothing for each item.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from compsearch_jax.beliefs.views import Views
from compsearch_jax.numerics.safe import matmul

# One answer takes at most this share of the variance along any direction.
_MOST_LEARNT = 0.8


class Offsets(NamedTuple):
    """Under each view, a target with the features x is seen about `shift` + `gain` x."""

    shift: Float[Array, "views leading"]
    gain: Float[Array, "views leading leading"]

    def covariance(self, views: Views) -> Float[Array, "views leading leading"]:
        """Of the place where it is seen. Each answer shrinks this and `gain` by the same factor."""
        return self.gain * views.offset_variances[:, None, :]


def no_offsets(views: Views) -> Offsets:
    """The belief before any answer."""
    count, leading = views.weights.shape
    identity = jnp.eye(leading, dtype=views.weights.dtype)
    return Offsets(jnp.zeros_like(views.weights), jnp.tile(identity, (count, 1, 1)))


def update(
    offsets: Offsets,
    views: Views,
    normals: Float[Array, "views rivals leading"],
    slope: Float[Array, "views rivals"],
    curvature: Float[Array, "views rivals rivals"],
    centre: Float[Array, "views leading"],
) -> Offsets:
    """A step of assumed-density filtering, for an answer that depends on `normals` · z.

    `slope` and `curvature` are the first derivative of its log-probability, and minus the second,
    by those products. Both are means over the items, whose own mean is `centre`.
    """
    moves = matmul(offsets.covariance(views), normals.mT)
    learnt = matmul(curvature, matmul(normals, moves))
    # This bounds the largest eigenvalue, which must stay below 1 for a positive covariance.
    bound = jnp.sqrt(jnp.abs((learnt * learnt.mT).sum((1, 2))))
    curvature /= jnp.maximum(bound / _MOST_LEARNT, 1)[:, None, None]
    change = matmul(moves, matmul(curvature, matmul(normals, offsets.gain)))
    step = (moves * slope[:, None]).sum(-1) + (change * centre[:, None]).sum(-1)
    return Offsets(offsets.shift + step, offsets.gain - change)
