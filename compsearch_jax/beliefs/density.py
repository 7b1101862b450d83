"""Rank items by a Gaussian belief that may be singular."""

from collections.abc import Callable
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from compsearch_jax.beliefs.gaussian import Gaussian
from compsearch_jax.numerics.directions import mean_variance, orthonormalise
from compsearch_jax.numerics.pytree import Pytree
from compsearch_jax.numerics.safe import matmul, polar

_BLUR_IN_EPSILONS = 64
_ITEMS_AT_ONCE = 2**14


class Marginal(NamedTuple):
    """A Gaussian belief along one unit normal, or along each of several."""

    mean: Float[Array, "..."]
    deviation: Float[Array, "..."]

    @classmethod
    def of(cls, belief: Gaussian, normal: Float[Array, "dim"]) -> Self:
        return cls((belief.mean * normal).sum(), polar((belief._root * normal[:, None]).sum(0))[1])


class Cuts(NamedTuple):
    """The updates that one answer made. Each changed the belief along its normal alone."""

    normals: Float[Array, "pairs dim"]
    before: Marginal
    after: Marginal


class Tally(NamedTuple):
    """A belief's scores and spread, kept up to date where computing them anew costs dim³."""

    log_scores: Float[Array, "items"]
    spread: Float[Array, ""]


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
        return self._scorer(belief)(points)

    @jax.jit
    def tally(self, belief: Gaussian, points: Float[Array, "items dim"]) -> Tally:
        """Where `update` starts from. The points go in blocks, so that no copy of them is made."""
        score, size = self._scorer(belief), min(len(points), _ITEMS_AT_ONCE)

        def score_block(number: Array, scores: Array) -> Array:
            start = jnp.minimum(number * size, len(points) - size)  # The last block overlaps.
            block = score(lax.dynamic_slice_in_dim(points, start, size))
            return lax.dynamic_update_slice_in_dim(scores, block, start, 0)

        scores = lax.fori_loop(
            0, -(-len(points) // size), score_block, jnp.zeros_like(points[:, 0])
        )
        return Tally(scores, mean_variance(belief._root))

    def update(self, tally: Tally, cuts: Cuts, points: Float[Array, "items dim"]) -> Tally:
        """A cut multiplies the density by the ratio of its two marginals, at items × dim."""
        blur = polar(cuts.normals * self.blur[None])[1] if self.basis is None else self.blur[0]
        blur = jnp.maximum(blur, jnp.finfo(points.dtype).tiny)
        wide, narrow = (jnp.hypot(one.deviation, blur) for one in (cuts.before, cuts.after))
        places = matmul(points, cuts.normals.T)
        old = (places - cuts.before.mean[None]) / wide[None]
        new = (places - cuts.after.mean[None]) / narrow[None]
        scores = tally.log_scores + ((old - new) * (old + new)).sum(1) / 2
        return Tally(scores, tally.spread * (narrow / wide).prod() ** (2 / points.shape[1]))

    def _scorer(self, belief: Gaussian) -> Callable[[Array], Array]:
        mean, root = belief.mean, belief._root
        if self.basis is not None:
            mean, root = matmul(mean, self.basis), matmul(root.T, self.basis).T
        whitening = (_whitening(root / self.blur[:, None]) / self.blur[None]).T

        def score(points: Array) -> Array:
            points = points if self.basis is None else matmul(points, self.basis)
            white = matmul(points - mean[None], whitening)
            return -(white * white).sum(1) / 2

        return score


def _whitening(root: Float[Array, "dim rank"]) -> Float[Array, "dim dim"]:
    """T such that T (root rootᵀ + I) Tᵀ = I, by Gram–Schmidt on the rows of [root, I]."""
    dim, rank = root.shape
    return orthonormalise(jnp.hstack([root, jnp.eye(dim, dtype=root.dtype)]))[1][:, rank:]
