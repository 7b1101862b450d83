"""Terms of the standard normal distribution that stay accurate far into the left tail."""

import math

import jax
import jax.numpy as jnp
from jax.scipy import special
from jaxtyping import Array, Float

_TAIL = -3.0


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
    """log Φ(z) at under half the cost. Where it nears 0, its error is absolute and not relative."""
    edge = -10.0 if z.dtype == jnp.float32 else -35.0
    in_tail = z < edge
    x = jnp.where(in_tail, -z, -edge)
    t = 1 / (x * x)
    series = 1 - t * (1 - 3 * t * (1 - 5 * t * (1 - 7 * t * (1 - 9 * t))))
    body = special.erfc(-jnp.where(in_tail, 0, z) / math.sqrt(2)) / 2
    rest = jnp.where(in_tail, series / (x * math.sqrt(2 * math.pi)), body)
    return jnp.log(rest) - jnp.where(in_tail, x * x / 2, 0)
