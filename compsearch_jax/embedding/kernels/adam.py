"""Adam, at a rate that anneals to zero over one round.

The points follow the gradient of the training rows, and the knobs that of the validation rows. So
the knobs settle where held-out answers get the right confidence, and one run does a grid's work.
"""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from compsearch_jax.embedding.kernels import Info, Kernel
from compsearch_jax.embedding.objectives.knobs import Knobs
from compsearch_jax.embedding.objectives.loss import Minibatch, Objective, Parameters
from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.numerics.pytree import Pytree, static

FIRST_RATE = 0.1
_KNOB_RATE = 0.03
_KNOB_RANGE = math.log(1 / 16), math.log(1024)


def adopted(optimizer: optax.GradientTransformation) -> optax.GradientTransformationExtraArgs:
    """`optimizer` as a fit calls it: with what a line search needs, and under any promotion."""
    optimizer = optax.with_extra_args_support(optimizer)

    def init(parameters: optax.Params) -> optax.OptState:
        state = optimizer.init(parameters)
        if any(map(_looks_ahead, jax.tree.leaves(state, _looks_ahead))):
            raise BadArgument(
                "optimizer",
                "cannot use optax.lookahead, which needs a fast and a slow copy of the parameters, "
                "while a fit keeps one; pass the optimizer within it",
            )
        return state

    def update(*arguments: Any, **for_line_search: Any) -> tuple[optax.Updates, optax.OptState]:
        # optax mixes its counters with floats, as in Adam's bias correction.
        with jax.numpy_dtype_promotion("standard"):
            return optimizer.update(*arguments, **for_line_search)

    return optax.GradientTransformationExtraArgs(init, update)


def _looks_ahead(state: object) -> bool:
    return isinstance(state, optax.LookaheadState)


SCALE_BY_ADAM = adopted(optax.scale_by_adam(b2=0.99))


class Schedule(Pytree):
    """One round."""

    rate: Float[Array | np.ndarray, ""]
    steps: Int[Array | np.ndarray, ""]
    free: Bool[Array | np.ndarray, "knobs"]
    """Which knobs may turn."""
    origin: Knobs
    """The scale and the noise stay within a wide range of these."""
    optimizer: optax.GradientTransformation | None = static(default=None)
    """A user's, which moves the points in Adam's place, by its steps times `rate / FIRST_RATE`."""


class AdamState(NamedTuple):
    parameters: Parameters
    moments: optax.OptState


def adam(objective: Objective, schedule: Schedule) -> Kernel[AdamState]:
    custom = None if schedule.optimizer is None else adopted(schedule.optimizer)

    def init(key: PRNGKeyArray, parameters: Parameters) -> AdamState:
        if custom is None:
            return AdamState(parameters, SCALE_BY_ADAM.init(parameters))
        moments = custom.init(parameters.placement), SCALE_BY_ADAM.init(parameters.knobs)
        return AdamState(parameters, moments)

    def step(key: PRNGKeyArray, state: AdamState, batch: Minibatch) -> tuple[AdamState, Info]:
        parameters = state.parameters
        dtype = schedule.rate.dtype
        done = batch.number.astype(dtype) / schedule.steps.astype(dtype)
        # It rises from a tenth over the first twentieth of the round, then falls as a cosine.
        anneal = jnp.minimum(20 * done + 0.1, 1) * (1 + jnp.cos(jnp.pi * done)) / 2
        current = objective.during(done, jnp.asarray(schedule.rate))
        # Adam ignores the size of the loss, but other optimisers expect a mean over the answers.
        divisor = 1 if custom is None else batch.task.training.weights.sum().astype(dtype)

        def loss_at(placement: optax.Params) -> Array:
            return current.loss(key, Parameters(placement, parameters.knobs), batch) / divisor

        loss, slope = jax.value_and_grad(loss_at)(parameters.placement)
        knob_slope = current.held_out_slope(parameters, batch)
        if custom is None:
            slopes = Parameters(slope, knob_slope)
            (direction, knob_direction), moments = SCALE_BY_ADAM.update(slopes, state.moments)
            move = optax.tree.scale(-objective.pace * schedule.rate * anneal, direction)
        else:
            for_line_search = {"value": loss, "grad": slope, "value_fn": loss_at}
            theirs, ours = state.moments
            move, theirs = custom.update(slope, theirs, parameters.placement, **for_line_search)
            move = optax.tree.scale(schedule.rate / FIRST_RATE * anneal, move)
            knob_direction, ours = SCALE_BY_ADAM.update(knob_slope, ours)
            moments = theirs, ours
        knob_move = jnp.where(schedule.free, _KNOB_RATE * anneal * knob_direction, 0)
        knobs = _within_range(jnp.subtract(parameters.knobs, knob_move), schedule.origin)
        placement = objective.constrain(optax.apply_updates(parameters.placement, move))
        return AdamState(Parameters(placement, knobs), moments), Info(loss)

    return Kernel(init, step)


def _within_range(knobs: Array, origin: Knobs) -> Array:
    """The parameters of a user's model, which follow the first two knobs, have no bounds."""
    low, high = _KNOB_RANGE
    return knobs.at[:2].set(jnp.clip(knobs[:2], origin[:2] + low, origin[:2] + high))
