"""The normal and the logistic distribution, in terms that stay accurate far into the left tail."""

import math

import jax
import jax.numpy as jnp
from jax.scipy import special
from jaxtyping import Array, Float

_TAIL = -3.0

_EARLY_EDGE, _LATE_EDGE = -2.0, -35.0
# x Φ(−x) exp(x²/2) in powers of 1/x. The first is exact at nine Chebyshev points of [0, ½].
_FITTED_TAIL = (
    0.39894244,
    -0.00005131,
    -0.39619729,
    -0.05637932,
    1.76612477,
    -3.02710841,
    1.46673794,
    1.21485906,
    -1.23152308,
)
_ASYMPTOTIC_TAIL = tuple(
    term / math.sqrt(2 * math.pi) for term in (1, 0, -1, 0, 3, 0, -15, 0, 105, 0, -945)
)


def inverse_mills(z: Float[Array, "..."]) -> tuple[Float[Array, "..."], Float[Array, "..."]]:
    """Return r = φ(z)/Φ(z) and z + r.

    In the left tail r nears −z and the sum cancels, so there Laplace's continued fraction gives
    the sum itself: with x = −z, z + r = 1/(x + 2/(x + 3/(x + …))). `special.erfcx` is no way
    out: it returns 0 on a short interval of its range.
    """
    x = -jnp.minimum(z, _TAIL)
    fraction = x
    for term in range(24 if z.dtype == jnp.float32 else 64, 1, -1):
        fraction = x + term / fraction
    excess = 1 / fraction

    body = jnp.clip(z, _TAIL - 1, 40.0)
    ratio = math.sqrt(2 / math.pi) * jnp.exp(-body * body / 2) / special.erfc(-body / math.sqrt(2))
    in_tail = z < _TAIL - 1e-3  # Clear of the clamp, where the gradient would be halved.
    return jnp.where(in_tail, x + excess, ratio), jnp.where(in_tail, excess, z + ratio)


@jax.custom_jvp
def log_cdf(z: Float[Array, "..."]) -> Float[Array, "..."]:
    """log Φ(z). Unlike `special.log_ndtr`, its second derivative holds in float32's left tail."""
    return special.log_ndtr(z)


@log_cdf.defjvp
def _log_cdf_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (z,), (dz,) = primals, tangents
    return log_cdf(z), inverse_mills(z)[0] * dz


def quick_log_cdf(z: Float[Array, "..."]) -> Float[Array, "..."]:
    """log Φ(z) at a third of the cost. Where it nears 0, its error is absolute and not relative.

    In the left tail, Φ(−x) is exp(−x²/2) times a polynomial in 1/x. Float32 has so few digits that
    the polynomial can take over early, and `erf`, which is quicker than `erfc`, serves the rest.
    """
    single = z.dtype == jnp.float32
    edge, coefficients = (_EARLY_EDGE, _FITTED_TAIL) if single else (_LATE_EDGE, _ASYMPTOTIC_TAIL)
    in_tail = z < edge
    x = jnp.where(in_tail, -z, -edge)
    t, tail = 1 / x, jnp.zeros_like(x)
    for coefficient in reversed(coefficients):
        tail = (tail + coefficient) * t
    scaled = jnp.where(in_tail, 0, z) * math.sqrt(0.5)
    body = 0.5 + 0.5 * special.erf(scaled) if single else special.erfc(-scaled) / 2
    return jnp.log(jnp.where(in_tail, tail, body)) - jnp.where(in_tail, x * x / 2, 0)


@jax.custom_jvp
def log_sigmoid(score: Float[Array, "..."]) -> Float[Array, "..."]:
    """`jax.nn.log_sigmoid`, but a gradient does not need its value.

    JAX's own derivative reads that value, whose `log1p` is slow on a CPU. A step of a fit needs
    only the gradient.
    """
    return jax.nn.log_sigmoid(score)


@log_sigmoid.defjvp
def _log_sigmoid_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    (score,), (change,) = primals, tangents
    return log_sigmoid(score), change * jax.nn.sigmoid(-score)
