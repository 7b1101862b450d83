"""The objective of a fit by participant.

Person p measures Σₖ exp(wₚₖ)(xₖ − yₖ)², and answers at random with the probability sigmoid(lₚ).
The w are drawn from N(0, s²) and the l from N(m, 2²), where s and m are fitted. Where people do not
differ, s shrinks, and the fit becomes the pooled one. All axes share s: given its own, an axis that
the group does not need would be spent on the noise of one person.

The points are taken at their mode. The people are integrated out under a Gaussian q, since the
mode of a hierarchy lies at s = 0.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray, PyTree

from compsearch_jax.embedding.objectives.distances import gather
from compsearch_jax.embedding.objectives.knobs import Knobs
from compsearch_jax.embedding.objectives.likelihood import Habits, log_likelihood
from compsearch_jax.embedding.objectives.loss import (
    Minibatch,
    Objective,
    Parameters,
    Task,
    lower_bound,
)
from compsearch_jax.judgments.answers import Answers

_USUAL_LAPSE_LOGIT, _LAPSE_LOGIT_STD = -2.5, 2.0
_LEAST_LAPSE_LOGIT = -4.0
"""Below this m, a careful group would make it too hard to believe that one person guesses."""
_USUAL_LOG_SPREAD, _LOG_SPREAD_STD = math.log(0.5), 1.0
SPREAD_LIMITS = (0.1, 0.5, 0.8, 1.3, 2.0)
_FIRST_LOG_STD = -1.0
_HELD_OUT_DRAWS = 16


class Traits(NamedTuple):
    """Gaussians over each person's w and l, with l last. A last row stands for a new person."""

    mean: Float[Array | np.ndarray, "people dim+1"]
    std: Float[Array | np.ndarray, "people dim+1"]

    def draw(self, answers: Answers, index: Array | int) -> Habits:
        """Draws come in mirrored pairs. People share their noise, which no mean over draws sees."""
        key = jax.random.fold_in(jax.random.key(1), index // 2)
        noise = jax.random.normal(key, self.mean.shape[1:], self.mean.dtype)[None]
        return _habits(self.mean + self.std * jnp.where(index % 2, noise, -noise), answers)


class Crowd(NamedTuple):
    """What is fitted of the people. Each person's q is in units of the group's spread."""

    mean: Float[Array | np.ndarray, "people dim+1"]
    log_std: Float[Array | np.ndarray, "people dim+1"]
    log_spread: Float[Array | np.ndarray, ""]
    lapse_logit: Float[Array | np.ndarray, ""]
    most_spread: Float[Array | np.ndarray, ""]
    """A limit on s, which the descent does not move."""

    @classmethod
    def alike(cls, people: int, dim: int, dtype: np.dtype) -> "Crowd":
        mean = np.zeros((people, dim + 1), dtype)
        group = np.array([_USUAL_LOG_SPREAD, _USUAL_LAPSE_LOGIT, SPREAD_LIMITS[0]], dtype)
        return cls(mean, np.full_like(mean, _FIRST_LOG_STD), *group)

    @property
    def spread(self) -> Float[Array, "1 dim+1"]:
        spread = jnp.minimum(jnp.exp(self.log_spread), lax.stop_gradient(self.most_spread))
        return jnp.append(jnp.full(self.mean.shape[1] - 1, spread), _LAPSE_LOGIT_STD)[None]

    @property
    def std(self) -> Array:
        """At most the group's. A wider one on an unused axis would shrink all other weights."""
        return jnp.exp(jnp.minimum(self.log_std, 0)) * self.spread

    def values(self, standard: Array | np.ndarray, points: Array | np.ndarray) -> Array:
        """Over the axes of `points`, by their variances, a person's weights average about 1, or
        low weights could stand in for a lapse. Over the people they average 1 on each axis, or they
        could free the points from their prior."""
        log_weights = self.mean * self.spread + jnp.square(self.std) / 2
        variances = lax.stop_gradient(jnp.var(points, 0)) + jnp.finfo(log_weights.dtype).tiny
        shares = variances / variances.sum()
        own = jax.nn.logsumexp(log_weights[:, :-1], 1, shares[None], keepdims=True)
        centre = -own - jax.nn.logmeanexp(log_weights[:, :-1] - own, 0, keepdims=True)
        lapse_logit = jnp.full_like(own, jnp.maximum(self.lapse_logit, _LEAST_LAPSE_LOGIT))
        return jnp.hstack([centre, lapse_logit]) + standard * self.spread

    def traits(self, points: Array | np.ndarray) -> Traits:
        mean = self.values(self.mean, points)
        std = jnp.vstack([self.std, self.spread])
        return Traits(jnp.vstack([mean, mean.mean(0)]), std)

    def negative_log_prior(self) -> Array:
        """Of the group's parameters."""
        spread = (self.log_spread - _USUAL_LOG_SPREAD) / _LOG_SPREAD_STD
        lapse = (self.lapse_logit - _USUAL_LAPSE_LOGIT) / _LAPSE_LOGIT_STD
        return (jnp.square(spread) + jnp.square(lapse)) / 2


class PeopleObjective(Objective):
    """Its placement is the points, None for their spreads, and a `Crowd`."""

    def place(self, placement: PyTree, task: Task) -> tuple[Array, None]:
        return task.on_axes(placement[0]), None

    def loss(self, key: PRNGKeyArray, parameters: Parameters, batch: Minibatch) -> Array:
        (task, step), crowd = batch, parameters.placement[2]
        points, _ = self.place(parameters.placement, task)
        model, scale = self.family.model_and_scale(parameters.knobs)

        def likelihood(standard: Array) -> Array:
            def terms(answers: Answers) -> Array:
                habits = _habits(crowd.values(standard, points), answers)
                return log_likelihood(model, scale * points, answers, blur=self.blur, habits=habits)

            return task.training.count * task.training.weighted_sum(step, terms)

        bound = lower_bound(key, crowd.mean, crowd.log_std, likelihood)
        return self._shrinkage(points, task) + crowd.negative_log_prior() - bound

    def held_out_slope(self, parameters: Parameters, batch: Minibatch) -> Knobs:
        """None: whatever the knobs took from the answers' sureness, the people would give back."""
        return jnp.zeros_like(parameters.knobs)

    def _held_out_log_likelihood(self, parameters: Parameters, task: Task) -> Float[Array, ""]:
        (points, _), held = self.place(parameters.placement, task), task.validation
        model, scale = self.family.model_and_scale(parameters.knobs)
        traits = parameters.placement[2].traits(points)
        assert held is not None

        def terms(answers: Answers) -> Array:
            def one(index: Array) -> Array:
                habits = traits.draw(answers, index)
                return log_likelihood(model, scale * points, answers, habits=habits)

            return jax.nn.logmeanexp(lax.map(one, jnp.arange(_HELD_OUT_DRAWS)), 0)

        return lax.map(lambda step: held.weighted_sum(step, terms), jnp.arange(held.count)).sum()


def _habits(values: Float[Array, "people dim+1"], answers: Answers) -> Habits:
    """Answers that name no people are those of the last row."""
    stretch, lapse = jnp.exp(values[:, :-1] / 2), jax.nn.sigmoid(values[:, -1])
    if answers.people is None:
        return Habits(stretch[-1], lapse[-1])
    return Habits(gather(stretch, answers.people), gather(lapse, answers.people))
