"""Fit judgments with a given embedding as the prior, so that a few do not undo what it knows."""

import dataclasses
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from compsearch_jax.embedding.arguments import Job, growing_plan
from compsearch_jax.embedding.journal import Journal
from compsearch_jax.embedding.objectives.loss import Minibatch, Objective, Parameters, lower_bound
from compsearch_jax.embedding.parallel import lane, stack
from compsearch_jax.embedding.recipes import QUICK_VARIATIONAL_STEPS, WARM_RATE
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.tasks import Tasks
from compsearch_jax.judgments.table import Judgments

_LOG_GAIN_STD, _LOG_WIDTH_STD = 0.5, 1.0


class _Placement(NamedTuple):
    """An item lies at gains · (its given point + width · its given deviations · z), z ~ N(0, I)."""

    mean: Float[Array, "items dim"]
    log_std: Float[Array, "items dim"]
    """This and `mean` are those of q(z)."""
    log_gains: Float[Array, "dim"]
    """How much people care about each axis. Together they set the noise."""
    log_width: Float[Array, ""]
    """How far people's judgments are from the given embedding. It is 0 for a new item."""


class _Around(Objective):
    """The negative ELBO."""

    points: Any = None
    std: Any = None
    known: Any = None

    def moments(self, placement: _Placement) -> tuple[Array, Array]:
        """The centre and the deviations of the prior that `placement` implies."""
        gains = jnp.exp(placement.log_gains)
        return gains * self.points, gains * self.std * jnp.exp(self.known * placement.log_width)

    def loss(self, key: PRNGKeyArray, parameters: Parameters, batch: Minibatch) -> Array:
        placement, batches, step = parameters.placement, batch.task.training, batch.number
        centre, std = self.moments(placement)

        def likelihood(z: Array) -> Array:
            return batches.count * self.fit(centre + std * z, parameters.knobs, batches, step)

        surprise = jnp.square(placement.log_gains / _LOG_GAIN_STD).sum()
        surprise += jnp.square(placement.log_width / _LOG_WIDTH_STD)
        return surprise / 2 - lower_bound(key, placement.mean, placement.log_std, likelihood)


def adapt(
    rng: np.random.Generator, given: Embedding, known: np.ndarray, judgments: Judgments
) -> Embedding:
    """`given` has deviations, and the items of `judgments`. Those not `known` are mere guesses."""
    assert given.std is not None
    dim = given.points.shape[1]
    plan = growing_plan(judgments, given, "variational", False)
    tasks = Tasks(plan, [Job(judgments, dim, rng)], [], dim, Journal.open())
    points, std, known = (x.astype(plan.dtype) for x in (given.points, given.std, known[:, None]))
    objective = _Around(plan.family, variational=True, points=points, std=std, known=known)
    zeros: Any = [np.zeros(shape, plan.dtype) for shape in (std.shape, std.shape, dim, ())]
    first = stack([Parameters(_Placement(*zeros), plan.family.knobs(1).astype(plan.dtype))])
    driver = tasks.driver(tasks.whole).replace(objective=objective)
    fitted = driver.descend(first, WARM_RATE, fewest_steps=QUICK_VARIATIONAL_STEPS)
    placement = lane(fitted.placement, 0)
    centre, std = map(np.asarray, objective.moments(placement))
    moved = {"points": centre + std * placement.mean, "std": std * np.exp(placement.log_std)}
    return dataclasses.replace(given, **moved, method="variational")
