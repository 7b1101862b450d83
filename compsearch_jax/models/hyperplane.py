"""Models in which the answer depends on the anchor's side of a plane between the options."""

from typing import Any, ClassVar

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from compsearch_jax.models.choice import ChoiceModel
from compsearch_jax.numerics.checks import as_floats, check_number, same_rank
from compsearch_jax.numerics.pytree import Pytree, static
from compsearch_jax.numerics.safe import polar, rescale, saturate
from compsearch_jax.numerics.tails import log_cdf, log_sigmoid, quick_log_cdf

SCHEMES = ("constant", "normalized", "decaying")


class PlaneModel(ChoiceModel):
    """The score is the anchor's signed distance from the bisector, times a steepness."""

    def _steepness(self, half_gap: Array) -> Array:
        """For options twice `half_gap` apart. It is finite."""
        raise NotImplementedError


class Probit(PlaneModel):
    """P(near) = Φ(m/σ), where m is the anchor's signed distance from the options' bisector.

    Chumbalov (2023), equation 2.11. With σ = 0 the nearer option is always chosen.

    >>> import compsearch_jax as cs
    >>> round(float(jnp.exp(cs.Probit(sigma=0.5).log_prob([0.0], [0.0], [1.0]))), 4)
    0.8413
    """

    sigma: Any

    _noise: ClassVar = "sigma"
    _parameter: ClassVar = "sigma"
    _SUREST: ClassVar = 1e4

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(sigma=check_number("sigma", self.sigma))

    def _score(self, anchor: Array, near: Array, far: Array) -> Array:
        _, margin = bisect(anchor, near, far)
        exact = self.sigma < jnp.finfo(margin.dtype).tiny
        z = margin / jnp.where(exact, 1, self.sigma)
        return jnp.where(exact, jnp.sign(margin) * self._SUREST, z)

    def _score_from_squares(self, near: Array, far: Array, between: Array) -> Array:
        return (far - near) * lax.rsqrt(between) * (0.5 / self.sigma)

    def _log_link(self, score: Array) -> Array:
        return log_cdf(score)

    def _quick_log_link(self, score: Array) -> Array:
        return quick_log_cdf(score)

    def _link(self, score: Array) -> Array:
        return 0.5 + 0.5 * lax.erf(score * 0.5**0.5)

    def _steepness(self, half_gap: Array) -> Array:
        limits = jnp.finfo(half_gap.dtype)
        exact = self.sigma < limits.tiny
        return jnp.full_like(
            half_gap, jnp.where(exact, limits.max, 1 / jnp.where(exact, 1, self.sigma))
        )


class STE(PlaneModel):
    """P(near) = sigmoid(‖far − anchor‖² − ‖near − anchor‖²): stochastic triplet embedding.

    Chumbalov (2023), equation 2.9.
    """

    _has_kernel: ClassVar = True

    def _score(self, anchor: Array, near: Array, far: Array) -> Array:
        return _lead_in_squares(anchor, near, far)

    def _log_kernel(self, square: Array) -> Array:
        return -square

    def _steepness(self, half_gap: Array) -> Array:
        return saturate(4 * half_gap)


class Logistic(PlaneModel):
    """P(near) = sigmoid(κ (‖far − anchor‖² − ‖near − anchor‖²)), from Canal et al. (2019).

    With a = 2(near − far), the `scheme` sets κ: k if `constant`, k/‖a‖ if `normalized`, and
    k·exp(−‖a‖) if `decaying`.
    """

    k: Any
    scheme: str = static(default="normalized")

    _noise: ClassVar = "k"
    _parameter: ClassVar = "k"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(k=check_number("k", self.k))
        if self.scheme not in SCHEMES:
            raise ValueError(f"scheme must be one of {', '.join(SCHEMES)}; got {self.scheme!r}")

    def _score(self, anchor: Array, near: Array, far: Array) -> Array:
        if self.scheme == "normalized":
            return self.k * bisect(anchor, near, far)[1]
        k = self.k
        if self.scheme == "decaying":
            k = k * jnp.exp(-4 * polar(near / 2 - far / 2)[1])
        return k * _lead_in_squares(anchor, near, far)

    def _score_from_squares(self, near: Array, far: Array, between: Array) -> Array:
        if self.scheme == "normalized":
            return (far - near) * lax.rsqrt(between) * (self.k / 2)
        decay = jnp.exp(-2 * jnp.sqrt(between)) if self.scheme == "decaying" else 1
        return (far - near) * decay * self.k

    def _steepness(self, half_gap: Array) -> Array:
        if self.scheme == "normalized":
            return jnp.full_like(half_gap, self.k)
        decay = jnp.exp(-4 * half_gap) if self.scheme == "decaying" else 1
        return saturate(4 * (half_gap * decay) * self.k)


def bisect(anchor: Array, near: Array, far: Array) -> tuple[Array, Array]:
    """Return the bisector's unit normal, towards `near`, and the anchor's signed distance from it.

    Both are zero where the options coincide.
    """
    normal, _ = polar(near / 2 - far / 2)
    return normal, (normal * _from_midpoint(anchor, near, far)).sum(-1)


def _lead_in_squares(anchor: Array, near: Array, far: Array) -> Array:
    """‖far − anchor‖² − ‖near − anchor‖², as a product of differences, which does not cancel."""
    gap, factor = rescale(near / 2 - far / 2)
    return saturate(4 * saturate((gap * _from_midpoint(anchor, near, far)).sum(-1) * factor))


def _from_midpoint(anchor: Array, near: Array, far: Array) -> Array:
    # Halves cannot overflow when subtracted, and the limit keeps a sum over the axes finite.
    limit = jnp.finfo(anchor.dtype).max / (8 * anchor.shape[-1])
    return jnp.clip((anchor / 2 - near / 2) + (anchor / 2 - far / 2), -limit, limit)


class DotProduct(Pytree):
    """A pair of items is chosen in proportion to exp(x·y) (Hebart et al. 2020).

    It is no `ChoiceModel`, since those depend on distances alone and so ignore the origin.
    """

    def log_prob(self, anchor: ArrayLike, near: ArrayLike, far: ArrayLike) -> Float[Array, "..."]:
        """Log-probability that `near` is chosen over `far`. Points are (..., dim) and broadcast."""
        anchor, near, far = same_rank(*as_floats(anchor, near, far))
        return log_sigmoid((anchor * (near - far)).sum(-1))
