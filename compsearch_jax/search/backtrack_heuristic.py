"""The heuristic for search with backtracking: Algorithm 8 of Chumbalov (2023)."""

from __future__ import annotations

import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from compsearch_jax.beliefs import cloud
from compsearch_jax.models.anchors import Answers, squared_distances
from compsearch_jax.models.choice import check_choice
from compsearch_jax.numerics.batching import in_any_lane, lane_by_lane
from compsearch_jax.numerics.checks import check_count
from compsearch_jax.numerics.directions import mean_variance
from compsearch_jax.numerics.pytree import Pytree, static
from compsearch_jax.numerics.safe import matmul, polar, refuse_gradient
from compsearch_jax.search.arguments import MOST_DIM, cube, take_model
from compsearch_jax.search.strategy import Query, Status, free_query

# The thesis's values: p_f and b_f, then w_e, w_f, w_d and w_b, in radii of the region X.
_PROCEED, _BACKTRACK = 0.85, 0.92
_ASKED, _SAMPLED, _CHILD, _PARENT = 1.25, 1.5, 0.7, 3.35
_MOST_POINTS = 2**22


class _State(NamedTuple):
    centre: Float[Array, "dim"]
    radius: Float[Array, ""]
    grid: Float[Array, "dim points"]
    """From the centre, in radii."""
    log_weights: Float[Array, "points"]


class HeuristicBacktrackSearch(Pytree):
    """Look for a point in [0, 1]^dim, by shrinking a ball or going back to a larger one.

    A stage asks random pairs near the ball, and keeps a posterior on random points in and around
    it. It proceeds once a smaller ball at the posterior mean holds 85% of the mass, and backtracks
    once 92% lies outside the ball. The next stage forgets all answers.

    Args:
        dim: The dimension.
        model: Any choice model, or its SPEC.
        points: K, the number of points that carry the posterior.
        shells: Whether the ball starts with the share of the points that it has in two dimensions.
            False spreads them uniformly, as the thesis does. That leaves the ball so little mass
            from five dimensions on that the search keeps backtracking.
    """

    dim: int = static()
    model: Any
    _: dataclasses.KW_ONLY
    points: int = static(default=2000)
    shells: bool = static(default=True)

    _work: ClassVar[str] = "points"

    def __post_init__(self) -> None:
        self._set(dim=check_count("dim", self.dim, MOST_DIM), model=take_model(self.model))
        self._set(points=check_count("points", self.points, _MOST_POINTS, least=16))
        self._set(shells=bool(self.shells))

    @property
    def box(self) -> Float[Array, "2 dim"]:
        """The lowest and the highest corner of the region that holds the target."""
        return cube(0, self.dim)

    def init(self, key: PRNGKeyArray, *, budget: int | None = None) -> _State:
        """Start from the ball around the cube."""
        return self._enter(key, self.box.mean(0), jnp.full((), self.dim**0.5 / 2, float))

    @lane_by_lane
    def _enter(self, key: PRNGKeyArray, centre: Array, radius: Array) -> _State:
        """Begin a stage. Each point stands for an equal step in the share of the mass within it."""
        ball, shares = _SAMPLED**-self.dim, (np.arange(self.points) + 0.5) / self.points
        volumes = np.interp(shares, [0, _SAMPLED**-2, 1], [0, ball, 1]) if self.shells else shares
        lengths = jnp.asarray(_SAMPLED * volumes ** (1 / self.dim), centre.dtype)
        grid = _directions(key, self.points, centre).T * lengths[None]
        return _State(centre, radius, grid, jnp.zeros_like(lengths))

    @lane_by_lane
    def ask(self, key: PRNGKeyArray, state: _State) -> Query:
        """Return two points that are uniform in and just around the ball."""
        direction_key, length_key = jax.random.split(key)
        lengths = jax.random.uniform(length_key, (2, 1), state.radius.dtype) ** (1 / self.dim)
        offsets = _ASKED * lengths * _directions(direction_key, 2, state.centre)
        return free_query(state.centre[None] + state.radius * offsets)

    def tell(self, key: PRNGKeyArray, state: _State, query: Query, choice: ArrayLike) -> _State:
        """Take in that the option at position `choice` is the closer, or −1 for "can't tell"."""
        self, state, query = refuse_gradient(self, state, query)
        pair = jnp.asarray(query.points, state.centre.dtype)
        return self._tell(key, state, pair, check_choice(choice, 2))

    @lane_by_lane
    def _tell(self, key: PRNGKeyArray, state: _State, pair: Array, choice: Array) -> _State:
        answered, points = (
            (choice == 0) | (choice == 1),
            state.centre[:, None] + state.radius * state.grid,
        )
        log_probs = Answers(self.model, points, pair).log_prob(choice[None], 1 - choice[None])[0]
        log_weights = state.log_weights + jnp.where(answered, log_probs, 0)
        state = state._replace(log_weights=log_weights - log_weights.max())

        weights = jax.nn.softmax(log_weights)
        mean = matmul(state.grid, weights)
        from_centre, from_mean = squared_distances(state.grid, jnp.stack([0 * mean, mean]))
        backtracks = jnp.where(from_centre > 1, weights, 0).sum() > _BACKTRACK
        proceeds = jnp.where(from_mean < _CHILD**2, weights, 0).sum() > _PROCEED
        centre = jnp.where(backtracks, state.centre, state.centre + state.radius * mean)
        radius, whole = state.radius * jnp.where(backtracks, _PARENT, _CHILD), self.dim**0.5 / 2
        centre, radius = jnp.where(radius >= whole, 0.5, centre), jnp.minimum(radius, whole)
        ends = answered & (backtracks | proceeds)

        def begin_anew() -> _State:
            anew = self._enter(key, centre, radius)
            return jax.tree.map(lambda new, old: jnp.where(ends, new, old), anew, state)

        return lax.cond(in_any_lane(ends), begin_anew, lambda: state)

    @jax.jit
    def estimate(self, state: _State) -> Float[Array, "dim"]:
        """The mean of this stage's posterior."""
        return state.centre + state.radius * matmul(state.grid, jax.nn.softmax(state.log_weights))

    @jax.jit
    def spread(self, state: _State) -> Float[Array, ""]:
        """det(Σ)^(1/dim) of this stage's posterior."""
        root = cloud.moments(state.grid, jax.nn.softmax(state.log_weights))[1]
        return state.radius**2 * mean_variance(root)

    def status(self, state: _State) -> Int[Array, ""]:
        """`Status.RUNNING`, or the reason that the search cannot go on."""
        broken = jnp.isnan(state.log_weights).any()
        return jnp.where(broken, Status.BROKEN_DOWN, Status.RUNNING).astype(jnp.int32)


def _directions(key: PRNGKeyArray, count: int, like: Array) -> Float[Array, "count dim"]:
    return polar(jax.random.normal(key, (count, len(like)), like.dtype))[0]
