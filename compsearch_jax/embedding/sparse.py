"""The method `sparse`: its objective, the choice of its penalty, and which dimensions repeat.

As in SPoSE (Hebart et al. 2020), the points are not negative, and their sum is penalised. Here the
penalty on a dimension with the mean m over n items is λ (n m₀ (m/m₀)^p / p + Σx²/2), with p = 3/4.
Its slope is λ at m = m₀, and steeper for a lighter dimension, so that one which only fits noise
goes to exactly zero. The squares keep a few rarely judged items from growing without bound.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray, PyTree

from compsearch_jax.embedding.driver import Driver, Outcome
from compsearch_jax.embedding.group import FitGroup
from compsearch_jax.embedding.objectives.loss import Minibatch, Objective, Parameters, Task
from compsearch_jax.embedding.parallel import choose, lane, stack
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.judgments.minibatches import prefers_products

_POWER, _USUAL_MEAN, _LEAST_MEAN = 0.75, 0.054, 0.00054
_RISING_SHARE = 0.25
_RATE, _PRUNING_RATE = 0.25, 0.1
_STEPS, _PASSES = 600, 40
_LOOSER = np.log(0.9)
_WIDEST_START = 0.1
_STRIDE, _MOST_STRIDES = np.log(1.2), 16
_NATS_A_DIMENSION = 3e-5
"""Of two fits that predict about equally well, this picks the one with fewer dimensions."""
_LEAST_LOADING = 0.1
_OTHER_STARTS, _OTHER_STARTS_IF_LARGE, _LARGE = 4, 2, 250_000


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


class _Trial(NamedTuple):
    parameters: Parameters
    cost: np.ndarray
    dims: np.ndarray


def fit_sparse(group: FitGroup) -> tuple[list[Embedding], list[Embedding], np.ndarray]:
    """The fits, the same without the held rows, and whether each has converged."""
    tuned = _search_penalty(group)
    final = _refit(group, tuned)
    others = []
    if group.plan.repeats:
        count = _OTHER_STARTS if len(group.jobs[0].judgments) < _LARGE else _OTHER_STARTS_IF_LARGE
        for _ in range(count):
            start = _start(group, np.asarray(tuned.knobs)[:, 1])
            others.append(_from_start(group, group.all_rows, start, "fitting from other starts"))
    return _finish(group, final.parameters, others), _finish(group, tuned, []), final.converged


def _driver(group: FitGroup, task: Task, strength: float = 1.0) -> Driver:
    objective = SparseObjective(group.plan.family, strength=strength)
    batches, items = task.training, task.judged.shape[-1]
    batches = batches.replace(table=prefers_products(items, batches.size * batches.width))
    return group.driver(task._replace(training=batches)).replace(objective=objective)


def _start(group: FitGroup, log_penalty: np.ndarray) -> Parameters:
    judged, dtype = np.asarray(group.without_held.judged)[..., None], group.plan.dtype
    shape = judged.shape[1], group.dim
    points = judged * stack([job.rng.uniform(0, _WIDEST_START, shape) for job in group.jobs])
    knobs = np.column_stack([np.zeros_like(log_penalty), log_penalty])
    return Parameters((points.astype(dtype), None), knobs.astype(dtype))


def _from_start(group: FitGroup, task: Task, start: Parameters, stage: str) -> Parameters:
    driver = _driver(group, task, strength=0.0).replace(fewest_steps=_STEPS)
    return driver.descend(start, _RATE, stage, passes=_PASSES)


def _search_penalty(group: FitGroup) -> Parameters:
    """Walk up from a guess for as long as the held-out rows gain, or else down.

    Each penalty is fitted from the same start, since a dimension that has gone never comes back.
    """
    answers = np.asarray(group.without_held.training.weights).sum(-1, dtype=float)
    an_item = 3 * answers / np.asarray(group.without_held.judged).sum(-1)
    start = _start(group, np.log(0.7 * an_item**0.25))  # About the best on simulated sets.

    def attempt(change: float) -> _Trial:
        knobs, task = start.knobs + np.array([0, change], group.plan.dtype), group.without_held
        fitted = _from_start(group, task, start._replace(knobs=knobs), "tuning the penalty")
        dims = _in_use(np.asarray(fitted.placement[0])).sum(-1)
        loss = _driver(group, task).loss(fitted) if group.held else np.zeros(len(dims))
        return _Trial(fitted, loss + _NATS_A_DIMENSION * dims, dims)

    best, moved = attempt(0), np.zeros(len(group.jobs), bool)
    for stride in _STRIDE, -_STRIDE:
        # An empty fit is as bad at the next penalty as at this one, so it has to walk down blindly.
        walking = np.where(best.dims == 0, stride < 0, ~moved & bool(group.held))
        for strides in range(1, _MOST_STRIDES):
            if not walking.any():
                break
            trial = attempt(strides * stride)
            walking &= (best.dims == 0) | ((trial.cost < best.cost) & (trial.dims > 0))
            moved |= walking
            best = choose(walking, trial, best)
    return best.parameters


def _refit(group: FitGroup, tuned: Parameters) -> Outcome:
    """Fit all rows at a lower penalty, and then prune at the chosen one.

    The first, hot steps at the full penalty would end some faint dimensions before they take shape.
    """
    log_penalty = np.asarray(tuned.knobs)[:, 1]
    loose = _from_start(group, group.all_rows, _start(group, log_penalty + _LOOSER), "refitting")
    driver = _driver(group, group.all_rows._replace(validation=None))
    return driver.converge(loose._replace(knobs=tuned.knobs), _PRUNING_RATE, "refitting")


def _in_use(points: np.ndarray) -> np.ndarray:
    return points.max(-2) > _LEAST_LOADING


def _kept(points: np.ndarray) -> np.ndarray:
    """The dimensions in use, heaviest first. An empty fit keeps one."""
    order = np.argsort(-points.sum(0) * _in_use(points), kind="stable")
    return points[:, order[: max(_in_use(points).sum(), 1)]]


def _finish(group: FitGroup, parameters: Parameters, others: list[Parameters]) -> list[Embedding]:
    results = []
    for index, job in enumerate(group.jobs):
        (points, _), knobs = lane(parameters, index)
        points, again = _kept(points), [_kept(lane(one, index).placement[0]) for one in others]
        result = Embedding(
            ids=job.judgments.ids,
            points=points,
            model=group.plan.family.model.join(),
            method="sparse",
            penalty=float(np.exp(knobs[1])),
            repeatability=np.mean([best_matches(points, x) for x in again], 0) if again else None,
        )
        results.append(result)
    return results


def best_matches(points: np.ndarray, other: np.ndarray) -> np.ndarray:
    """For each dimension of `points`, its highest correlation with one of `other`."""

    def standard(values: np.ndarray) -> np.ndarray:
        centred = values - values.mean(0, dtype=float)
        return centred / np.maximum(np.linalg.norm(centred, axis=0), np.finfo(float).tiny)

    return (standard(points).T @ standard(other)).max(1)
