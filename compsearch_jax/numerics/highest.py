"""The place of the highest value."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from compsearch_jax.numerics.device_tuning import device_tuning


def highest(values: Float[Array, "n ..."]) -> Int[Array, "..."]:
    """`argmax` along the first axis; some place where there is a NaN.

    XLA's CPU compiler vectorises these two reductions, and not the one of `argmax`, which takes
    several times as long. An accelerator does better with one, for which it need not keep `values`.
    """
    count = len(values)
    if device_tuning().fuses_sums or count > 2**24:  # Float32 cannot number so many.
        return lax.argmax(values, 0, jnp.int32)
    places = jnp.arange(count, dtype=jnp.float32).reshape(-1, *[1] * (values.ndim - 1))
    return jnp.where(values < values.max(0), count - 1, places).min(0).astype(jnp.int32)
