"""Draw embeddings from the posterior by Langevin dynamics with momentum.

The integrator is BAOAB, on the gradient of all answers, with no accept step. While it warms up,
the chain learns its masses, and by stochastic EM the knobs and the prior's variance on each axis.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import lax
from jaxtyping import Array, Float

from compsearch_jax.embedding.driver import check_finite
from compsearch_jax.embedding.journal import Journal
from compsearch_jax.embedding.objectives.knobs import Knobs
from compsearch_jax.embedding.objectives.loss import Objective, Parameters, Task
from compsearch_jax.embedding.parallel import lane, over_lanes, stack
from compsearch_jax.numerics.alignment import on_principal_axes

STEPS_A_DRAW = 12
_STEP_SIZES = (0.01, 0.3)
_ERROR_A_COORDINATE = 1e-5
_FRICTION = 0.15
_STRONGEST_KICK = 8.0
_HOTTEST = 1.15
_KNOB_RATE = 0.02
_LEAST_VARIANCE = 1e-3
_ADAM = optax.scale_by_adam(b2=0.99)


class Learns(NamedTuple):
    """What EM may change: each of the knobs, and the prior's variance on each axis."""

    knobs: np.ndarray
    axes: bool


class _Visit(NamedTuple):
    """The log-likelihood at some points and knobs, with its gradient."""

    value: Any
    place: Any
    slope: Any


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
    moments: Any
    steps: Array
    last: _Visit


def start_chain(mode: Parameters, turn: bool) -> Chain:
    """Start each lane at its mode, with `turn` on its principal axes."""

    def one(parameters: Parameters) -> Chain:
        points, knobs = parameters.placement[0], parameters.knobs
        points = on_principal_axes(points) if turn else points
        number = points.dtype.type
        variances = points.var(0) + number(0.05) if turn else np.ones_like(points[0])
        moments = jax.tree.map(
            lambda x: np.zeros(x.shape, x.dtype), jax.eval_shape(_ADAM.init, knobs)
        )
        state: Any = (points, 0 * points, knobs, variances, 0 * points)
        last = _Visit(number(0), (points, knobs), (0 * points, 0 * knobs))
        return Chain._make([*state, number(_STEP_SIZES[1]), number(1), moments, np.int32(0), last])

    return stack([one(lane(mode, index)) for index in range(len(mode.knobs))])


def warm_up(
    objective: Objective, task: Task, chain: Chain, blocks: int, learns: Learns, journal: Journal
) -> Chain:
    """Run for as long as `blocks` draws would take, and adapt, ever more gently."""
    journal = journal.part(stage="warming up")
    done, chain = journal.recall(chain)
    for block in range(done, blocks):
        adaptation = min(1.0, 2 * (1 - block / blocks))
        chain = jax.device_get(_advance((objective, adaptation, learns), task, chain))
        check_finite(chain)
        journal.note(block + 1, chain, STEPS_A_DRAW)
    return chain


def draw(
    objective: Objective, task: Task, chain: Chain, count: int, journal: Journal
) -> tuple[Chain, np.ndarray, np.ndarray]:
    """Return the chain, its draws as (lanes, count, items, dim), and which lanes stayed cool."""
    lanes, *shape = chain.points.shape
    draws = np.zeros((lanes, count, *shape), chain.points.dtype)
    journal = journal.part(stage="drawing")
    done, (chain, earlier, heat) = journal.recall((chain, draws, np.zeros(lanes)))
    draws[:, :done] = earlier[:, :done]
    for index in range(done, count):
        chain = jax.device_get(
            _advance((objective, 0.0, Learns(np.zeros(2, bool), False)), task, chain)
        )
        check_finite(chain.points)
        draws[:, index], heat = chain.points, heat + chain.heat / count
        journal.note(index + 1, (chain, draws[:, : index + 1], heat), STEPS_A_DRAW)
    return chain, draws, heat < _HOTTEST + 5 / np.sqrt(draws[0].size)


def has_mixed(draws: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether the two halves of a chain agree on nine in ten distances between items."""
    from numpyro.diagnostics import split_gelman_rubin

    first = rng.integers(draws.shape[1], size=500)
    second = (first + rng.integers(1, draws.shape[1], size=500)) % draws.shape[1]
    distances = np.linalg.norm(draws[:, first] - draws[:, second], axis=-1)
    distances /= distances.mean(1, keepdims=True)
    return bool(np.quantile(split_gelman_rubin(distances[None]), 0.9) < 1.2)


@over_lanes
def _advance(shared: tuple[Objective, Array, Learns], task: Task, chain: Chain) -> Chain:
    objective, adaptation, learns = shared

    def step(_: Any, chain: Chain) -> Chain:
        place = chain.points, chain.knobs
        value, slope = jax.value_and_grad(objective.total_fit, (0, 1))(*place, task.training)
        visit = _Visit(value, place, slope)
        adapted = _adapt(chain, visit, adaptation)
        moved = _move(adapted, slope[0], jax.random.fold_in(jax.random.key(task.seed), chain.steps))
        turn, moments = _ADAM.update(slope[1], chain.moments)
        spread = (moved.points**2).mean(0, where=task.judged[:, None])
        spread = jnp.maximum(spread, _LEAST_VARIANCE * spread.mean()) - chain.variances
        return moved._replace(
            knobs=chain.knobs + jnp.where(learns.knobs, _KNOB_RATE * adaptation * turn, 0),
            variances=chain.variances + jnp.where(learns.axes, 0.1 * adaptation * spread, 0),
            moments=moments,
            last=visit,
        )

    return lax.fori_loop(0, STEPS_A_DRAW, step, chain)


def _move(chain: Chain, pull: Array, key: Array) -> Chain:
    """One step of BAOAB, whose two half kicks are merged."""
    reach, size = lax.rsqrt(_masses(chain)), chain.step_size
    kick = reach * (pull - chain.points / chain.variances)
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
    return curvature.mean(1, keepdims=True) * by_axis + 1 / chain.variances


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
    excess = jnp.where(chain.heat > _HOTTEST + 4 * squares.size**-0.5, 3, excess)
    size = jnp.clip(chain.step_size * jnp.exp(-0.01 * adaptation * excess), *_STEP_SIZES)
    return chain._replace(curvature=chain.curvature + change, step_size=size)
