"""Misclicks: a share of the answers is uniform over the options."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float

from compsearch_jax.numerics.checks import same_rank

_LOG_STEEPEST = 60.0


def with_lapse(
    log_prob: Float[Array, "..."], lapse: ArrayLike, options: ArrayLike
) -> Float[Array, "..."]:
    """Return log((1 − lapse) p + lapse/options), with a finite gradient at a lapse of 0 or 1."""
    lapse, options = (jnp.asarray(value, log_prob.dtype) for value in (lapse, options))
    return _mix(*same_rank(log_prob, lapse, -jnp.log(options)))


def share_meant(log_prob: Array, lapse: ArrayLike, log_mixed: Array) -> Array:
    """The probability that an answer was no lapse, given `log_mixed` from `with_lapse`."""
    return (1 - jnp.asarray(lapse, log_prob.dtype)) * _ratio(log_prob, log_mixed)


def _ratio(log_above: Array, log_below: Array) -> Array:
    return jnp.exp(jnp.minimum(log_above - log_below, _LOG_STEEPEST))


@jax.custom_jvp
def _mix(log_prob: Array, lapse: Array, log_chance: Array) -> Array:
    return jnp.logaddexp(jnp.log1p(-lapse) + log_prob, jnp.log(lapse) + log_chance)


@_mix.defjvp
def _mix_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    log_prob, lapse, log_chance = primals
    mixed = _mix(*primals)
    by_lapse = _ratio(log_chance, mixed) - _ratio(log_prob, mixed)
    return mixed, share_meant(log_prob, lapse, mixed) * tangents[0] + by_lapse * tangents[1]
