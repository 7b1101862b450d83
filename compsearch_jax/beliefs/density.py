"""Rank items by a Gaussian belief that may be singular."""

from typing import Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from compsearch_jax.beliefs.gaussian import Gaussian
from compsearch_jax.numerics.orthogonal import orthonormalise
from compsearch_jax.numerics.pytree import Pytree
from compsearch_jax.numerics.safe import matmul, polar

_BLUR_IN_EPSILONS = 64


class Density(Pytree):
    """The log density of any belief that answers have made of one prior."""

    basis: Float[Array, "dim rank"] | None
    """Of the prior's span, if that is smaller than the space. No update leaves it."""
    blur: Float[Array, "rank"]
    """Noise that gives a flat belief a density, and keeps rounding off its plane from counting."""

    @classmethod
    def around(cls, prior: Gaussian) -> Self:
        root = lax.stop_gradient(prior._root)
        basis, deviations = None, polar(root)[1]
        if root.shape[1] < root.shape[0]:
            basis, deviations = (
                jnp.linalg.qr(root)[0],
                jnp.full(root.shape[1], polar(deviations)[1]),
            )
        blur = _BLUR_IN_EPSILONS * jnp.finfo(root.dtype).eps * deviations
        return cls(basis, jnp.where(blur > 0, blur, 1))

    def log_scores(self, belief: Gaussian, points: Float[Array, "items dim"]) -> Array:
        """The log density at each of `points`, up to a constant."""
        mean, root = belief.mean, belief._root
        if self.basis is not None:
            mean, root, points = (matmul(x, self.basis) for x in (mean, root.T, points))
            root = root.T
        white = matmul(points - mean, (_whitening(root / self.blur[:, None]) / self.blur).T)
        return -(white * white).sum(1) / 2


def _whitening(root: Float[Array, "dim rank"]) -> Float[Array, "dim dim"]:
    """T such that T (root rootᵀ + I) Tᵀ = I, by Gram–Schmidt on the rows of [root, I]."""
    dim, rank = root.shape
    return orthonormalise(jnp.hstack([root, jnp.eye(dim, dtype=root.dtype)]))[1][:, rank:]
