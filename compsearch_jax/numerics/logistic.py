"""The logistic link, with a cheap derivative."""

import jax
from jaxtyping import Array, Float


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
