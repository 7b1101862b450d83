"""`log_likelihood` and `elbo`: the objectives as pure functions, for one's own training loop."""

from __future__ import annotations

import functools

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, PRNGKeyArray

from compsearch_jax.embedding.objectives import likelihood
from compsearch_jax.embedding.objectives.loss import lower_bound
from compsearch_jax.judgments.answers import Batch
from compsearch_jax.judgments.frames import in_order
from compsearch_jax.judgments.labels import Labels
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.models.choice import Model, any_log_prob
from compsearch_jax.models.spec import as_model
from compsearch_jax.numerics.checks import as_floats, check_count, check_number, is_traced
from compsearch_jax.numerics.pytree import Partition

_MOST_SAMPLES = 10**7


def log_likelihood(
    points: ArrayLike, batch: Batch | Judgments | ArrayLike, model: Model | str
) -> Float[Array, "rows"]:
    """The log-probability of each row's answer, without its weight.

    Args:
        points: (items, dim), in the order of the judgments' `ids`.
        batch: `Judgments` of any kind, or their `batch()`; or rows of (anchor, near, far), as
            positions among the items. A traced position that is out of range gives NaN.
        model: an object with `log_prob`, or a SPEC such as "probit:0.5".

    >>> import compsearch_jax as cs
    >>> batch = cs.Judgments([["a", "b", "c"]], kind="odd-one-out").batch()
    >>> round(float(jnp.exp(cs.log_likelihood(jnp.eye(3), batch, "ste"))[0]), 4)
    0.3333
    """
    (points,) = as_floats(points)
    if points.ndim != 2:
        raise ValueError(f"points must have the shape (items, dim), got {points.shape}")
    return _log_likelihood(points, _as_batch(batch, len(points)), Partition.of(as_model(model)))


def elbo(
    key: PRNGKeyArray,
    mean: ArrayLike,
    log_std: ArrayLike,
    triplets: Batch | Judgments | ArrayLike,
    model: Model | str,
    *,
    total: ArrayLike | None = None,
    samples: int = 1,
    prior_std: ArrayLike = 1.0,
) -> Float[Array, ""]:
    """Estimate E log p(answers | x) − KL(q ‖ prior) without bias, where q = N(mean, std²).

    This is the evidence lower bound of Chumbalov (2023), Algorithm 1.

    Args:
        mean: of each coordinate of each item, (items, dim).
        log_std: the logarithms of their standard deviations.
        triplets: answers of any kind, as `log_likelihood` takes them. Each counts by its weight.
        total: the number of rows in the data set, if these are a random minibatch of it.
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
    batch = _as_batch(triplets, len(mean))
    total = check_number("total", len(batch) if total is None else total)
    prior_std = check_number("prior_std", prior_std, zero=False)
    samples = check_count("samples", samples, _MOST_SAMPLES)
    parts = Partition.of(as_model(model))
    return _elbo(key, mean, log_std, batch, parts, total, prior_std, samples)


def _as_batch(given: Batch | Judgments | ArrayLike, items: int) -> Batch:
    if isinstance(given, Batch | Judgments):
        batch = given if isinstance(given, Batch) else given.batch()
        if (judged := len(batch._ids.ids)) != items:
            raise ValueError(
                f"the judgments are about {judged:,} items, and there are {items:,} points; "
                "batch(items=) sets the items and their order"
            )
        return batch
    rows = jnp.asarray(given) if is_traced(given) else np.asarray(in_order(given))
    if rows.ndim != 2 or rows.shape[1] != 3 or rows.dtype.kind not in "iu":
        raise ValueError(
            f"triplets must be whole numbers of the shape (rows, 3), got {rows.dtype} {rows.shape}"
        )
    if not is_traced(rows) and rows.size and not 0 <= rows.min() <= rows.max() < items:
        raise ValueError(f"triplets must hold positions from 0 to {items - 1}")
    return Batch(rows, jnp.ones(len(rows), bool), None, "triplet", 1, Labels(np.arange(0)))


@jax.jit
def _log_likelihood(points: Array, batch: Batch, model: Partition) -> Array:
    chex.assert_rank([points, batch.positions], 2)
    answers = batch._decisions()
    if answers.are_triplets:
        terms = any_log_prob(model.join(), *points[answers.ids])
    else:
        terms = likelihood.log_likelihood(model.join(), points, answers)
    ids = batch.positions
    in_range = (ids[:, :3] >= 0).all(1) & (ids < len(points)).all(1)
    return jnp.where(in_range, batch._sum_by_row(terms), jnp.nan)


@functools.partial(jax.jit, static_argnames="samples")
def _elbo(
    key: Array,
    mean: Array,
    log_std: Array,
    batch: Batch,
    model: Partition,
    total: Array,
    prior_std: Array,
    samples: int,
) -> Array:
    total, prior_std = (jnp.asarray(value, mean.dtype) for value in (total, prior_std))

    def fit(points: Array) -> Array:
        terms = _log_likelihood(prior_std * points, batch, model)
        return (batch.weights.astype(terms.dtype) * terms).sum() * (total / max(len(batch), 1))

    def one(key: Array) -> Array:
        return lower_bound(key, mean / prior_std, log_std - jnp.log(prior_std), fit)

    return jax.lax.map(one, jax.random.split(key, samples), batch_size=16).mean()
