"""Draw embeddings from the posterior by Langevin dynamics with momentum.

The integrator is BAOAB, on the gradient of all answers, with no accept step. While it warms up,
the chain learns its masses, and by stochastic EM the knobs and the prior's variance on each axis.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from compsearch_jax.embedding.kernels import Info, Kernel
from compsearch_jax.embedding.kernels.adam import SCALE_BY_ADAM
from compsearch_jax.embedding.objectives.knobs import Knobs
from compsearch_jax.embedding.objectives.loss import Minibatch, Objective, Parameters

HOTTEST = 1.15
_STEP_SIZES = (0.01, 0.3)
_ERROR_A_COORDINATE = 1e-5
_FRICTION = 0.15
_STRONGEST_KICK = 8.0
_KNOB_RATE = 0.02
_LEAST_VARIANCE = 1e-3


class Adaptation(NamedTuple):
    """What a chain learns as it goes."""

    strength: Float[Array | np.ndarray, ""]
    """From 1 down to 0, at which nothing is learnt and the draws are valid."""
    knobs: Bool[Array | np.ndarray, "knobs"]
    axes: Bool[Array | np.ndarray, ""]
    """Whether the prior learns its variance on each axis."""


class _Visit(NamedTuple):
    """The log-likelihood at some points and knobs, with its gradient."""

    value: Float[Array, ""]
    place: tuple[Array, Knobs]
    slope: tuple[Array, Knobs]


class Chain(NamedTuple):
    points: Float[Array, "items dim"]
    momentum: Float[Array, "items dim"]
    """In units in which each entry has the variance 1."""
    knobs: Knobs
    variances: Float[Array, "dim"]
    """Of the prior."""
    curvature: Float[Array, "items dim"]
    """The running mean of the squared gradient, which in equilibrium is the Hessian's diagonal."""
    step_size: Array
    heat: Array
    """The running mean of the squared momentum. It passes 1 if the steps are too long."""
    moments: optax.OptState
    steps: Array
    last: _Visit


def langevin(objective: Objective, adaptation: Adaptation) -> Kernel[Chain]:
    strength = jnp.asarray(adaptation.strength)

    def init(key: PRNGKeyArray, mode: Parameters) -> Chain:
        (points, _), knobs = mode
        zeros, one = jnp.zeros_like(points), jnp.ones((), points.dtype)
        return Chain(
            points=points,
            momentum=zeros,
            knobs=knobs,
            variances=jnp.where(adaptation.axes, points.var(0) + 0.05, one),
            curvature=zeros,
            step_size=_STEP_SIZES[1] * one,
            heat=one,
            moments=SCALE_BY_ADAM.init(knobs),
            steps=jnp.zeros((), jnp.int32),
            last=_Visit(0 * one, (points, knobs), (zeros, jnp.zeros_like(knobs))),
        )

    def step(key: PRNGKeyArray, chain: Chain, batch: Minibatch) -> tuple[Chain, Info]:
        place, task = (chain.points, chain.knobs), batch.task
        with_slope = jax.value_and_grad(objective.total_log_likelihood, (0, 1))
        value, slope = with_slope(*place, task.training)
        visit = _Visit(value, place, slope)
        moved = _move(_adapt(chain, visit, strength), slope[0], key)
        turn, moments = SCALE_BY_ADAM.update(slope[1], chain.moments)
        spread = (moved.points**2).mean(0, where=task.judged[:, None])
        spread = jnp.maximum(spread, _LEAST_VARIANCE * spread.mean()) - chain.variances
        moved = moved._replace(
            knobs=chain.knobs + jnp.where(adaptation.knobs, _KNOB_RATE * strength * turn, 0),
            variances=chain.variances + jnp.where(adaptation.axes, 0.1 * strength * spread, 0),
            moments=moments,
            last=visit,
        )
        return moved, Info(-value)

    return Kernel(init, step)


def _move(chain: Chain, pull: Array, key: PRNGKeyArray) -> Chain:
    """One step of BAOAB, whose two half kicks are merged."""
    reach, size = lax.rsqrt(_masses(chain)), chain.step_size
    kick = reach * (pull - chain.points / chain.variances[None])
    before = chain.momentum + size * jnp.clip(kick, -_STRONGEST_KICK, _STRONGEST_KICK)
    kept = jnp.exp(-_FRICTION * size)
    after = kept * before + jnp.sqrt(1 - kept**2) * jax.random.normal(key, kick.shape, kick.dtype)
    return chain._replace(
        points=chain.points + size / 2 * reach * (before + after),
        momentum=after,
        heat=chain.heat + 0.1 * ((after * after).mean() - chain.heat),
        steps=chain.steps + 1,
    )


def _masses(chain: Chain) -> Array:
    """A factor for each item times one for each axis is far steadier than each entry's own mean."""
    curvature = chain.curvature
    by_axis = curvature.mean(0) / (curvature.mean() + 1e-20)
    return curvature.mean(1, keepdims=True) * by_axis[None] + 1 / chain.variances[None]


def _adapt(chain: Chain, visit: _Visit, adaptation: Array) -> Chain:
    """Learn the masses and the step size.

    BAOAB draws a Gaussian exactly, so its bias follows the trapezoid rule's error along a step.
    """
    squares = visit.slope[0] ** 2
    # Near coincident items the slope has no bound, and one spike would freeze an item.
    limit = jnp.where(chain.steps > 0, _STRONGEST_KICK**2 * _masses(chain), jnp.inf)
    memory = jnp.where(adaptation > 0, jnp.maximum(0.02, 1 / (chain.steps + 1)), 0)
    change = memory.astype(squares.dtype) * (jnp.minimum(squares, limit) - chain.curvature)

    last = chain.last
    mean_slope = optax.tree.scale(0.5, optax.tree.add(visit.slope, last.slope))
    expected = optax.tree.vdot(mean_slope, optax.tree.sub(visit.place, last.place))
    rounding = 4 * jnp.finfo(squares.dtype).eps * jnp.abs(visit.value)
    error = jnp.maximum(jnp.abs(visit.value - last.value - expected) - rounding, 0)
    excess = jnp.minimum(error**2 / (_ERROR_A_COORDINATE * squares.size), 10) - 1
    excess = jnp.where(chain.heat > HOTTEST + 4 * squares.size**-0.5, 3, excess)
    size = jnp.clip(chain.step_size * jnp.exp(-0.01 * adaptation * excess), *_STEP_SIZES)
    return chain._replace(curvature=chain.curvature + change, step_size=size)
