"""Models that weigh each option by a power of its distance from the anchor."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array

from compsearch_jax.models.choice import ChoiceModel
from compsearch_jax.numerics.checks import check_number
from compsearch_jax.numerics.safe import polar

# An option on the anchor counts as this much nearer than the other, at any scale.
SMALLEST_RATIO = 1e-35


class GammaCKL(ChoiceModel):
    """P(near) = sigmoid(γ log(‖far − anchor‖ / ‖near − anchor‖)), which is free of scale.

    Chumbalov (2023), equation 2.12. A larger γ gives surer answers.

    >>> import compsearch_jax as cs
    >>> round(float(jnp.exp(cs.GammaCKL(gamma=3).log_prob([0.0], [1.0], [2.0]))), 4)  # 8/9
    0.8889
    """

    gamma: Any

    _noise: ClassVar = "gamma"
    _parameter: ClassVar = "gamma"
    _has_kernel: ClassVar = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(gamma=check_number("gamma", self.gamma))

    def _score(self, anchor: Array, near: Array, far: Array) -> Array:
        return self.gamma * _log_ratio(anchor, near, far)

    def _log_kernel(self, square: Array) -> Array:
        return -self.gamma / 2 * jnp.log(square)


class CKL(ChoiceModel):
    """The crowd kernel: γ-CKL with γ = 2."""

    _has_kernel: ClassVar = True

    def _score(self, anchor: Array, near: Array, far: Array) -> Array:
        return 2 * _log_ratio(anchor, near, far)

    def _log_kernel(self, square: Array) -> Array:
        return -jnp.log(square)


class TSTE(ChoiceModel):
    """Each option has the weight (1 + distance²/α)^(−(α + 1)/2), a Student kernel.

    Chumbalov (2023), equation 2.10. α is the degrees of freedom, by custom max(dim − 1, 1).
    """

    alpha: Any

    _parameter: ClassVar = "alpha"
    _has_kernel: ClassVar = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set(alpha=check_number("alpha", self.alpha, zero=False))

    def _score(self, anchor: Array, near: Array, far: Array) -> Array:
        def log_base(option: Array) -> Array:
            """log(1 + distance²/α), with no square to overflow."""
            half = jnp.maximum(_half_distance(anchor, option), jnp.finfo(anchor.dtype).tiny)
            return jax.nn.softplus(2 * jnp.log(half) - jnp.log(self.alpha / 4))

        return (self.alpha + 1) / 2 * (log_base(far) - log_base(near))

    def _log_kernel(self, square: Array) -> Array:
        return -(self.alpha + 1) / 2 * jnp.log1p(square / self.alpha)


def _half_distance(anchor: Array, option: Array) -> Array:
    return polar(option / 2 - anchor / 2)[1]  # Halves cannot overflow when subtracted.


def _log_ratio(anchor: Array, near: Array, far: Array) -> Array:
    lengths = _half_distance(anchor, near), _half_distance(anchor, far)
    # The logarithms of very large or small lengths would lose the digits of their difference.
    longer = lax.stop_gradient(jnp.maximum(*lengths))
    unit = jnp.where(longer == 0, 1, longer)
    log_near, log_far = (jnp.log(jnp.maximum(x / unit, SMALLEST_RATIO)) for x in lengths)
    return log_far - log_near
