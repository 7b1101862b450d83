"""Minimise an objective with Adam, in rounds that each anneal the rate to zero.

With validation rows, the knobs follow the gradient of those rows' likelihood while the points
follow that of the rest. They settle where held-out answers are predicted with the right confidence,
so one run does the work of a grid.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array

from compsearch_jax.embedding.journal import Journal
from compsearch_jax.embedding.objectives.loss import Objective, Parameters, Task
from compsearch_jax.embedding.parallel import choose, over_lanes

FIRST_RATE = 0.1
RATE_DECAY = 0.6
_KNOB_RATE = 0.03
_KNOB_RANGE = np.log([1 / 16, 1024])
_FEWEST_STEPS, _PASSES = 200, 3
_MOST_ROUNDS = 12
TOLERANCE = 1e-3
_CELLS_A_CHUNK = 3 * 10**7
_ADAM = optax.scale_by_adam(b2=0.99)


class Outcome(NamedTuple):
    """Each field has an entry for each lane."""

    parameters: Parameters
    converged: np.ndarray
    rate: np.ndarray
    """The rate of the last round that was kept."""
    loss: np.ndarray


class _Schedule(NamedTuple):
    first: Any
    last: Any
    steps: Any
    free: Any


def converge(
    objective: Objective,
    task: Task,
    parameters: Parameters,
    rate: float,
    stage: str,
    journal: Journal,
) -> Outcome:
    """Run rounds until one gains under a thousandth of a nat an answer, and keep the best."""
    lanes, origin, journal = len(parameters.knobs), parameters.knobs, journal.part()
    first = Outcome(
        parameters,
        np.zeros(lanes, bool),
        np.full(lanes, rate),
        np.full(lanes, np.inf, origin.dtype),
    )
    done, best = journal.recall(first)
    for number in range(done, _MOST_ROUNDS):
        if best.converged.all():
            break
        rates = np.full(lanes, rate * RATE_DECAY**number)
        trial = run_round(objective, task, best.parameters, rates, stage, journal, origin)
        loss = np.asarray(judge(objective, task, trial))
        # A first round may lose to its start for being too hot, so it decides nothing.
        better = ~best.converged & ((loss < best.loss) | (number == 0))
        converged = best.converged | (loss > best.loss - TOLERANCE)
        best = choose(
            better, Outcome(trial, converged, rates, loss), best._replace(converged=converged)
        )
        journal.note(number + 1, best)
    return best


def run_round(
    objective: Objective,
    task: Task,
    parameters: Parameters,
    rates: np.ndarray,
    stage: str,
    journal: Journal,
    origin: np.ndarray | None = None,
    turns: tuple[bool, bool] = (True, True),
    length: int = 1,
) -> Parameters:
    """One round. The knobs stay within a wide range of `origin`, or without that, stand still.

    `length` multiplies the fewest steps.
    """
    batches = task.training
    steps = max(length * _FEWEST_STEPS, _PASSES * batches.count)
    chunk = max(_CELLS_A_CHUNK // (batches.size * batches.answers.ids.shape[-2]), 1)
    shapes = jax.eval_shape(jax.vmap(_ADAM.init), parameters)
    moments = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
    fixed = (parameters.knobs if origin is None else origin), rates.astype(parameters.knobs.dtype)
    free = objective.family.free & turns & (origin is not None)

    def descend(chunks: Journal) -> Parameters:
        done, state = chunks.recall((parameters, moments))
        for first in range(done, steps, chunk):
            schedule = _Schedule(first, min(first + chunk, steps), steps, free)
            state = jax.device_get(_advance((objective, schedule), task, state, *fixed))
            check_finite(state[0])
            chunks.note(schedule.last, state, schedule.last - first)
        return state[0]

    return journal.part(stage=stage).once(lambda whole: descend(whole.part()), parameters)


def is_long(task: Task) -> bool:
    """Whether the data's size sets the length of a round."""
    return _PASSES * task.training.count > _FEWEST_STEPS


def check_finite(values: Any) -> None:
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(values)):
        raise ValueError(
            "the fit diverged: the likelihood or its gradient is not finite. Check the model's "
            "parameters, and that a model of your own has a finite gradient everywhere"
        )


@over_lanes
def _advance(
    shared: tuple[Objective, _Schedule], task: Task, state: Any, origin: Array, rate: Array
) -> Any:
    objective, schedule = shared
    pace = 1.0 if objective.encoding is None else objective.encoding.PACE

    def step(index: Array, state: Any) -> Any:
        parameters, moments = state
        key = jax.random.fold_in(jax.random.key(task.seed), index)
        done = (index / schedule.steps).astype(rate.dtype)
        anneal = jnp.minimum(20 * done + 0.1, 1) * (1 + jnp.cos(jnp.pi * done)) / 2
        # Where items meet, γ-CKL has a wall. Blurred by a step's length, they can pass each other.
        blurred = objective.replace(blur=objective.blur + (rate * (1 - done) ** 2) ** 2)
        slope = jax.grad(blurred.loss)(parameters, task, index, key)
        slope = slope._replace(knobs=_held_out_slope(blurred, task, parameters, index))
        direction, moments = _ADAM.update(slope, moments)
        placement = optax.tree.add_scale(
            parameters.placement, -pace * rate * anneal, direction.placement
        )
        turn = jnp.where(schedule.free, _KNOB_RATE * anneal * direction.knobs, 0)
        knobs = jnp.clip(parameters.knobs - turn, *(origin + float(end) for end in _KNOB_RANGE))
        return Parameters(placement, knobs), moments

    return lax.fori_loop(schedule.first, schedule.last, step, state)


def _held_out_slope(objective: Objective, task: Task, parameters: Parameters, step: Array) -> Array:
    batches = task.validation
    if batches is None or objective.variational or not objective.family.free.any():
        return jnp.zeros_like(parameters.knobs)
    points, _ = objective.place(parameters.placement, task)
    doubt = 2 / (batches.weights.shape[0] + 2)
    return -jax.grad(objective.doubtful_fit, 1)(points, parameters.knobs, batches, step, doubt)


@over_lanes
def judge(objective: Objective, task: Task, parameters: Parameters) -> Array:
    """The loss for each unit of weight: of the validation rows, or else the objective itself."""
    if task.validation is not None:
        return -objective.held_out_fit(parameters, task) / task.validation.weights.sum()
    count = task.training.count
    passes = -(-32 // count) if objective.variational else 1

    def loss(step: Array) -> Array:  # The same draws at every call, so that calls compare.
        return objective.loss(parameters, task, step, jax.random.fold_in(jax.random.key(0), step))

    return lax.map(loss, jnp.arange(count * passes)).mean() / task.training.weights.sum()
