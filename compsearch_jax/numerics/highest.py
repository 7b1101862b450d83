"""The place of the highest value."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def highest(values: Float[Array, "n ..."]) -> Int[Array, "..."]:
    """`argmax` along the first axis; 0 where there is a NaN.

    XLA's CPU compiler vectorises these two reductions, and not the one of `argmax`, which takes
    several times as long.
    """
    count = len(values)
    if count > 2**24:  # Float32 cannot number these.
        return values.argmax(0).astype(jnp.int32)
    places = jnp.arange(count, dtype=jnp.float32).reshape(-1, *[1] * (values.ndim - 1))
    return jnp.where(values < values.max(0), count - 1, places).min(0).astype(jnp.int32)
