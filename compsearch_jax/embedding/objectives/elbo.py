"""The evidence lower bound of a Gaussian embedding (Chumbalov 2023, Algorithm 1)."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from compsearch_jax.judgments.frames import in_order
from compsearch_jax.models.choice import Model, any_log_prob
from compsearch_jax.numerics.checks import as_floats, check_count, check_number, is_traced
from compsearch_jax.numerics.partition import Partition

_MOST_SAMPLES = 10**7


def elbo(
    key: PRNGKeyArray,
    mean: ArrayLike,
    log_std: ArrayLike,
    triplets: ArrayLike,
    model: Model,
    *,
    total: ArrayLike | None = None,
    samples: int = 1,
    prior_std: ArrayLike = 1.0,
) -> Float[Array, ""]:
    """Estimate E log p(triplets | x) − KL(q ‖ prior) without bias, where q = N(mean, std²).

    Args:
        mean, log_std: of each coordinate of each item, (items, dim).
        triplets: rows of (anchor, near, far), as positions among the items. A traced position that
            is out of range makes the result NaN.
        total: the number of triplets in the data set, if these are a minibatch of it.
        samples: how many draws from q to average over.
        prior_std: the prior is N(0, prior_std² I).

    >>> import compsearch_jax as cs
    >>> zeros = jnp.zeros((3, 2))
    >>> round(float(cs.elbo(jax.random.key(0), zeros, zeros, [[0, 1, 2]], cs.GammaCKL(0))), 4)
    -0.6931
    """
    mean, log_std = as_floats(mean, log_std)
    if mean.ndim != 2 or mean.shape != log_std.shape:
        shapes = f"{mean.shape} and {log_std.shape}"
        raise ValueError(f"mean and log_std must both have the shape (items, dim), got {shapes}")
    rows: Any = jnp.asarray(triplets) if is_traced(triplets) else np.asarray(in_order(triplets))
    if rows.ndim != 2 or rows.shape[1] != 3 or rows.dtype.kind not in "iu":
        raise ValueError(
            f"triplets must be whole numbers of the shape (rows, 3), got {rows.dtype} {rows.shape}"
        )
    if not is_traced(rows) and rows.size and not 0 <= rows.min() <= rows.max() < len(mean):
        raise ValueError(f"triplets must hold positions from 0 to {len(mean) - 1}")
    total = check_number("total", len(rows) if total is None else total)
    prior_std = check_number("prior_std", prior_std, zero=False)
    samples = check_count("samples", samples, _MOST_SAMPLES)
    return _elbo(key, mean, log_std, rows, Partition.of(model), total, prior_std, samples)


def lower_bound(
    key: PRNGKeyArray,
    mean: Float[Array, "items dim"],
    log_std: Float[Array, "items dim"],
    log_likelihood: Callable[[Array], Array],
    variances: Any = 1.0,
) -> Float[Array, ""]:
    """The bound from one draw, under a centred prior with these `variances` on the axes."""
    std = jnp.exp(log_std)
    squares = (mean * mean + std * std) / variances
    divergence = ((squares + jnp.log(variances) - 1) / 2 - log_std).sum()
    return log_likelihood(mean + std * jax.random.normal(key, mean.shape, mean.dtype)) - divergence


@functools.partial(jax.jit, static_argnames="samples")
def _elbo(
    key: Array,
    mean: Array,
    log_std: Array,
    triplets: Array,
    model: Partition,
    total: Array,
    prior_std: Array,
    samples: int,
) -> Array:
    def log_likelihood(points: Array) -> Array:
        terms = any_log_prob(model.join(), *(prior_std * points)[triplets.T])
        return terms.sum() * (total / max(len(triplets), 1))

    def one(key: Array) -> Array:
        return lower_bound(key, mean / prior_std, log_std - jnp.log(prior_std), log_likelihood)

    value = jax.lax.map(one, jax.random.split(key, samples), batch_size=16).mean()
    return jnp.where(((triplets >= 0) & (triplets < len(mean))).all(), value, jnp.nan)
