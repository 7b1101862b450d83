"""The objective of sparse, non-negative dimensions.

As in SPoSE (Hebart et al. 2020), the points are not negative, and their sum is penalised. Here the
penalty on a dimension with the mean m over n items is λ (n m₀ (m/m₀)^p / p + Σx²/2), with p = 3/4.
Its slope is λ at m = m₀, and steeper for a lighter dimension, so that one which only fits noise
goes to exactly zero. The squares keep a few rarely judged items from growing without bound.
"""

from typing import Self

import jax.numpy as jnp
from jaxtyping import Array, PRNGKeyArray, PyTree

from compsearch_jax.embedding.objectives.loss import Minibatch, Objective, Parameters

_POWER, _USUAL_MEAN, _LEAST_MEAN = 0.75, 0.054, 0.00054
_RISING_SHARE = 0.25


class SparseObjective(Objective):
    """The second knob is the logarithm of λ."""

    strength: float | Array = 1.0
    """The share of λ that applies."""

    def during(self, done: Array, rate: Array) -> Self:
        """Small points have small gradients, so at the start the full penalty would end all."""
        return self.replace(strength=jnp.clip(done / _RISING_SHARE, self.strength, 1))

    def constrain(self, placement: PyTree) -> PyTree:
        return jnp.maximum(placement[0], 0), None

    def loss(self, key: PRNGKeyArray, parameters: Parameters, batch: Minibatch) -> Array:
        task, step = batch
        points, _ = self.place(parameters.placement, task)
        items = task.judged.sum().astype(points.dtype)
        relative = (points.sum(0) / items + _LEAST_MEAN) / _USUAL_MEAN
        size = items * _USUAL_MEAN * (relative**_POWER).sum() / _POWER + (points**2).sum() / 2
        fit = self.log_likelihood(points, parameters.knobs, task.training, step)
        return self.strength * jnp.exp(parameters.knobs[1]) * size - task.training.count * fit
