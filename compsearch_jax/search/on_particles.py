"""What the strategies on a particle posterior share: all but the next query."""

from __future__ import annotations

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from compsearch_jax.beliefs import particles
from compsearch_jax.beliefs.particles import Particles
from compsearch_jax.beliefs.region import Region
from compsearch_jax.models.choice import check_choice
from compsearch_jax.numerics.batching import lane_by_lane
from compsearch_jax.numerics.checks import check_count
from compsearch_jax.numerics.directions import mean_variance
from compsearch_jax.numerics.pytree import Pytree
from compsearch_jax.numerics.safe import refuse_gradient
from compsearch_jax.search.arguments import history_size, take_model
from compsearch_jax.search.strategy import Query, Status

_MOST_PARTICLES, _MOST_MOVES = 2**22, 1000


class OnParticles(Pytree):
    """A subclass has the fields `model`, `particles` and `moves`, and supplies `box` and `ask`."""

    _work: ClassVar[str] = "points"

    def __post_init__(self: Any) -> None:
        least = 8 * self._region.dim
        self._set(particles=check_count("particles", self.particles, _MOST_PARTICLES, least=least))
        self._set(model=take_model(self.model), moves=check_count("moves", self.moves, _MOST_MOVES))

    @property
    def _region(self: Any) -> Region:
        return Region(self.box)

    def init(self: Any, key: PRNGKeyArray, *, budget: int | None = None) -> Particles:
        """Start from the prior, with room for `budget` answers, or else 1,000."""
        return particles.scatter(key, self._region, self.particles, history_size(self, budget))

    def tell(
        self, key: PRNGKeyArray, state: Particles, query: Query, choice: ArrayLike
    ) -> Particles:
        """Take in that the option at position `choice` is the closer, or −1 for "can't tell"."""
        self, state, query = refuse_gradient(self, state, query)
        pair = jnp.asarray(query.points, state.points.dtype)
        if pair.shape != state.history.shape[1:]:
            raise ValueError(
                f"the query must hold {state.history.shape[1:]} points, got {pair.shape}"
            )
        return self._tell(key, state, pair, check_choice(choice, 2))

    @lane_by_lane
    def _tell(
        self: Any, key: PRNGKeyArray, state: Particles, pair: Array, choice: Array
    ) -> Particles:
        pair, answered = jnp.where(choice == 1, pair[::-1], pair), (choice == 0) | (choice == 1)
        region = self._region.astype(pair.dtype)
        return particles.observe(key, state, self.model, region, pair, answered, self.moves)

    @jax.jit
    def estimate(self, state: Particles) -> Float[Array, "dim"]:
        """The posterior mean of the target."""
        return state.mean

    @jax.jit
    def spread(self, state: Particles) -> Float[Array, ""]:
        """The posterior's det(Σ)^(1/dim)."""
        return mean_variance(state.moments[1])

    def status(self, state: Particles) -> Int[Array, ""]:
        """`Status.RUNNING`, or the reason that the search cannot go on."""
        status = jnp.where(state.length < len(state.history), Status.RUNNING, Status.HISTORY_FULL)
        broken = jnp.isnan(state.log_weights).any()
        return jnp.where(broken, Status.BROKEN_DOWN, status).astype(jnp.int32)
