"""A Gaussian belief about the target, and its update by expectation propagation."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from compsearch_jax.models.choice import share_meant, with_lapse
from compsearch_jax.numerics.checks import as_floats, check_number, is_traced, same_rank
from compsearch_jax.numerics.pytree import Pytree
from compsearch_jax.numerics.safe import matmul, rescale
from compsearch_jax.numerics.tails import inverse_mills, log_cdf

# One answer moves the mean by this many deviations at most, which keeps gradients in range.
_LARGEST_Z = 1e6


class Gaussian(Pytree):
    """A normal distribution, held as its mean and a square root of its covariance.

    The root keeps the covariance positive in float32, and gives samples with no factorisation.
    Build one with `from_moments`.
    """

    mean: Float[Array, "dim"]
    _root: Float[Array, "dim rank"] = dataclasses.field(kw_only=True)  # Never taken for a cov.

    @classmethod
    def from_moments(cls, mean: ArrayLike, cov: ArrayLike) -> Self:
        """Return N(`mean`, `cov`). The covariance may be singular."""
        mean, cov = as_floats(mean, cov)
        if mean.ndim != 1 or cov.shape != mean.shape * 2:
            raise ValueError(
                f"mean and cov must have the shapes (dim,) and (dim, dim), got {mean.shape} and "
                f"{cov.shape}; use jax.vmap for a batch"
            )
        if not is_traced(mean) and not np.isfinite(mean).all():
            raise ValueError("mean must be finite")
        if not is_traced(cov):
            _check_covariance(np.asarray(cov, float))
        return cls(mean, _root=_square_root(cov))

    @property
    def cov(self) -> Float[Array, "dim dim"]:
        """The covariance. Its diagonal is rounded up, so that rounding leaves it positive."""
        product = matmul(self._root, self._root.mT)
        limits, dim = jnp.finfo(product.dtype), product.shape[-1]
        slack = dim * (limits.eps * product + limits.tiny)
        return product + jnp.where(jnp.eye(dim, dtype=bool), slack, 0)

    def sample(self, key: PRNGKeyArray, *, shape: tuple[int, ...] = ()) -> Float[Array, "... dim"]:
        """Draw points, with the leading axes `shape`."""
        noise = jax.random.normal(key, (*shape, 1, self._root.shape[1]), self._root.dtype)
        offsets = jnp.multiply(*same_rank(self._root, noise)).sum(-1)
        return jnp.add(*same_rank(self.mean, offsets))


def ep_update(
    belief: Gaussian,
    w: ArrayLike,
    b: ArrayLike,
    sigma: ArrayLike,
    *,
    lapse: ArrayLike | None = None,
) -> Gaussian:
    """Match the moments of `belief` given that w·x + b + ε > 0, where ε ~ N(0, σ²).

    With s² = wᵀΣw + σ², z = (w·μ + b)/s and r = φ(z)/Φ(z) (Chumbalov 2023, equations 3.5–3.9):

        μ' = μ + (r/s) Σw        Σ' = Σ − (r (z + r)/s²) (Σw)(Σw)ᵀ

    Where s = 0 or w = 0, the belief stays as it is. With probability `lapse`, the observation is
    taken to be a coin toss.

    >>> import compsearch_jax as cs
    >>> belief = cs.Gaussian.from_moments([0.0], [[1.0]])
    >>> half = cs.ep_update(belief, [1.0], 0.0, 0.0)  # The half-normal: √(2/π) and 1 − 2/π.
    >>> print(f"{half.mean[0]:.4f} {half.cov[0, 0]:.4f}")
    0.7979 0.3634
    """
    if not is_traced(w, b) and not (np.isfinite(w).all() and np.isfinite(b).all()):
        raise ValueError("w and b must be finite")
    w, b = jnp.asarray(w, belief.mean.dtype), jnp.asarray(b, belief.mean.dtype)
    sigma = check_number("sigma", sigma)
    if lapse is not None:
        lapse = check_number("lapse", lapse, most=1)
    if w.shape != belief.mean.shape or w.ndim != 1 or b.ndim or jnp.ndim(sigma):
        raise ValueError(
            f"w must be a vector like the mean, and b and sigma scalars; got w {w.shape}, mean "
            f"{belief.mean.shape}, b {b.shape}, sigma {jnp.shape(sigma)}; use jax.vmap for a batch"
        )
    return observe(belief, w, (w * belief.mean).sum() + b, sigma, lapse)


@jax.jit
def observe(belief: Gaussian, w: Array, margin: Array, sigma: Any, lapse: Any) -> Gaussian:
    """`ep_update`, given the margin w·μ + b, which a caller may know without cancellation."""
    # Products are summed by hand, since a GPU would do `@` in TF32, with three digits.
    root = belief._root
    spreads = jnp.append((root * w[:, None]).sum(0), jnp.asarray(sigma, root.dtype))
    spreads, unit = rescale(spreads)  # s = unit · length, and no square leaves the float's range.
    square = (spreads * spreads).sum()
    length = jnp.sqrt(jnp.where(square == 0, 1, square))
    u = spreads[:-1] / length
    z = jnp.clip(margin / unit, -_LARGEST_Z, _LARGEST_Z) / length

    r, excess = inverse_mills(z)
    if lapse is not None:
        log_prob = log_cdf(z)
        meant = share_meant(log_prob, lapse, with_lapse(log_prob, lapse, 2))
        r, excess = meant * r, excess - (1 - meant) * r

    # Potter's rank-one step: the variance along w is multiplied by `kept`.
    gain = (root * u[None]).sum(1)
    kept = jnp.maximum(1 - r * excess * (u * u).sum(), jnp.finfo(root.dtype).eps)
    shrink = r * excess / (1 + jnp.sqrt(kept))
    return Gaussian(belief.mean + r * gain, _root=root - shrink * gain[:, None] * u[None])


def fit_box(box: Float[Array, "2 dim"]) -> Gaussian:
    """The Gaussian with the mean and covariance of a box, given as two opposite corners."""
    return Gaussian(box.mean(0), _root=jnp.diag((box[1] - box[0]) / 12**0.5))


def fit_gaussian(points: Any, shares: Any = None) -> Gaussian:
    """The Gaussian with the mean and covariance of `points`. Its root has min(n, dim) columns.

    `shares` are weights that sum to 1.
    """
    count, dim = points.shape
    dtype, traced = points.dtype, is_traced(points, shares)
    points = jnp.asarray(points) if traced else np.asarray(points, float)
    mean, scale = points.mean(0), 1.0
    if shares is not None:
        shares = shares if traced else np.asarray(shares, float)
        mean, scale = (shares[:, None] * points).sum(0), (count * shares[None]) ** 0.5
    root = (points - mean[None]).T * scale / (count - 1) ** 0.5
    if count > dim and not traced:
        # A QR keeps thin axes that the covariance would round away.
        root = np.transpose(np.linalg.qr(root.T, mode="r"))
        root *= np.where(np.diag(root) < 0, -1, 1)
    elif count > dim:  # The gradient of a QR is NaN for collinear columns.
        root, unit = rescale(root)
        cov = matmul(root, root.T)
        root = unit[:, None] * _square_root(cov, pivoting=False)
    # Unlike `jnp.asarray`, `device_put` compiles nothing for a new shape.
    mean, root = jax.device_put((mean.astype(dtype), root.astype(dtype)))
    return Gaussian(mean, _root=root)


@functools.partial(jax.jit, static_argnames="pivoting")
def _square_root(cov: Float[Array, "dim dim"], *, pivoting: bool = True) -> Float[Array, "dim dim"]:
    """Cholesky's method, which a singular matrix does not break.

    Pivoting makes it more exact there. Without it, the root is the triangle that a QR gives.
    """
    variances = lax.stop_gradient(jnp.diag(cov))
    variances = jnp.where(variances > 0, variances, 1)

    def take_column(rest: Array, turn: Array) -> tuple[Array, Array]:
        share_left = jnp.diag(rest) / variances
        pivot = share_left.argmax() if pivoting else turn
        spent = share_left[pivot] <= jnp.finfo(cov.dtype).eps
        column = jnp.where(spent, 0, rest[pivot]) / jnp.sqrt(
            jnp.where(spent, 1, rest[pivot, pivot])
        )
        rest = rest - column[:, None] * column[None]
        return rest.at[pivot].set(0).at[:, pivot].set(0), column

    return lax.scan(take_column, cov / 2 + cov.T / 2, jnp.arange(len(cov)))[1].T


def _check_covariance(cov: np.ndarray) -> None:
    if not np.isfinite(cov).all():
        raise ValueError("cov must be finite")
    deviations = np.sqrt(np.abs(np.diag(cov)))
    deviations[deviations == 0] = deviations.max() or 1
    correlation = cov / deviations[:, None] / deviations
    if np.abs(correlation - correlation.T).max() > 1e-3:
        raise ValueError("cov must be symmetric")
    if np.linalg.eigvalsh(correlation)[0] < -1e-5 * len(cov):
        raise ValueError("cov must be positive semidefinite, but it has a negative eigenvalue")
