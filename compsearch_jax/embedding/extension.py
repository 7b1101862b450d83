"""Place new items among points that stay as they are.

A new item's prior is the Gaussian of the old points. Its loss can have several minima, so it
starts at the best of some old points, as judged by the answers in which it is the only new item.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from compsearch_jax.embedding.kernels.adam import adopted
from compsearch_jax.embedding.objectives.likelihood import log_likelihood
from compsearch_jax.embedding.objectives.participants import Traits
from compsearch_jax.embedding.prediction import as_answers
from compsearch_jax.judgments.answers import Answers
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.models.hyperplane import DotProduct
from compsearch_jax.numerics.pytree import Partition
from compsearch_jax.numerics.safe import matmul

_STARTS, _STEPS, _RATE = 48, 600, 0.08
_BATCH = 2**15
# Both are in units of the old points' spread.
_JITTER, _BLUR = 0.05, 1e-4
_FIRST_LOG_STD = -2.0


class _Task(NamedTuple):
    model: Partition
    old: Float[Array, "old dim"]
    mean: Float[Array, "dim"]
    root: Float[Array, "dim dim"]
    """A new point is `mean + white @ root`, where `white` has the standard normal prior."""
    answers: Answers
    weights: Float[Array, "answers"]
    traits: Traits | None

    def points(self, white: Float[Array, "new dim"]) -> Float[Array, "new dim"]:
        points = self.mean[None] + matmul(white, self.root)
        return jnp.maximum(points, 0) if isinstance(self.model.join(), DotProduct) else points

    def log_probs(self, new: Array, answers: Answers, draw: Array | int) -> Array:
        habits = None if self.traits is None else self.traits.draw(answers, draw)
        blur = _BLUR**2 * jnp.square(self.root).sum()
        points = jnp.concatenate([self.old, new])
        return log_likelihood(self.model.join(), points, answers, blur=blur, habits=habits)


def place(
    key: PRNGKeyArray,
    model: Partition,
    old: np.ndarray,
    judgments: Judgments,
    *,
    traits: Traits | None = None,
    spreads: bool = False,
) -> tuple[np.ndarray, np.ndarray | None]:
    """The points of the items of `judgments` that come after the `old` ones.

    With `spreads`, they are the means of a mean-field Gaussian, which come with its deviations.
    """
    answers, rows = as_answers(judgments)
    weights = np.ones(len(rows)) if judgments.weights is None else judgments.weights[rows]
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(old.T.astype(float))))
    deviations = np.sqrt(np.maximum(variances, 1e-6 * variances[-1] + np.finfo(np.float32).tiny))
    start_key, fit_key = jax.random.split(key)
    picked = np.asarray(jax.random.randint(start_key, (_STARTS,), 0, len(old)))
    starts = (old[picked] - old.mean(0)) @ axes / deviations
    dtype = jax.dtypes.canonicalize_dtype(old.dtype)
    parts = old, old.mean(0), (axes * deviations).T, weights, starts
    fixed, mean, root, counts, whites = (jnp.asarray(part, dtype) for part in parts)
    task = _Task(model, fixed, mean, root, answers, counts, traits)
    points, std = jax.device_get(
        _fit(fit_key, task, whites, len(judgments.ids) - len(old), spreads)
    )
    if not np.isfinite(points).all():
        raise ValueError("placing the new items has diverged")
    return points, std


@functools.partial(jax.jit, static_argnums=(3, 4))
def _fit(
    key: PRNGKeyArray, task: _Task, starts: Float[Array, "starts dim"], count: int, spreads: bool
) -> tuple[Array, Array | None]:
    jitter_key, steps_key = jax.random.split(key)
    jitter = _JITTER * jax.random.normal(jitter_key, (count, starts.shape[1]), starts.dtype)
    white = _best_starts(task, starts[:, None] + jitter[None])
    scale = jnp.sqrt(jnp.square(task.root).sum(0, keepdims=True))
    precisions = jnp.square(jnp.linalg.inv(task.root / scale)).sum(1)[None]

    def loss(parameters: tuple[Array, Array], step: Array) -> Array:
        white, log_std = parameters
        batch_key, noise_key = jax.random.split(jax.random.fold_in(steps_key, step))
        new, cost = task.points(white), jnp.square(white).sum() / 2
        if spreads:
            new += scale * jnp.exp(log_std) * jax.random.normal(noise_key, new.shape, new.dtype)
            cost += (precisions * jnp.exp(2 * log_std) / 2 - log_std).sum()
        answers, weights = task.answers, task.weights
        if answers.count > _BATCH:
            some: Int[Array, "batch"] = jax.random.randint(batch_key, (_BATCH,), 0, answers.count)
            weights = weights[some] * (answers.count / _BATCH)
            answers = jax.tree.map(lambda x: x[..., some], answers)
        return cost - (weights * task.log_probs(new, answers, step)).sum()

    adam = adopted(optax.adam(optax.cosine_decay_schedule(_RATE, _STEPS)))

    def descend(step: Array, state: tuple) -> tuple:
        parameters, moments = state
        move, moments = adam.update(jax.grad(loss)(parameters, step), moments)
        return optax.apply_updates(parameters, move), moments

    first = white, jnp.full_like(white, _FIRST_LOG_STD)
    white, log_std = lax.fori_loop(0, _STEPS, descend, (first, adam.init(first)))[0]
    return task.points(white), scale * jnp.exp(log_std) if spreads else None


def _best_starts(task: _Task, starts: Float[Array, "starts new dim"]) -> Float[Array, "new dim"]:
    ids, count = task.answers.ids, starts.shape[1]
    alone = (ids >= len(task.old)).sum(0) == 1
    item = jnp.where(alone, ids.max(0) - len(task.old), count)

    def merit(white: Array) -> Array:
        terms = task.weights * task.log_probs(task.points(white), task.answers, 0)
        return jax.ops.segment_sum(terms, item, count) - jnp.square(white).sum(1) / 2

    return starts[lax.map(merit, starts).argmax(0), jnp.arange(count)]
