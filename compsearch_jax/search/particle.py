"""Continuous search on a particle posterior."""

from __future__ import annotations

import dataclasses
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from compsearch_jax.beliefs.cloud import widest_axes
from compsearch_jax.beliefs.particles import Particles
from compsearch_jax.numerics.batching import lane_by_lane
from compsearch_jax.numerics.checks import check_count, check_number
from compsearch_jax.numerics.pytree import static
from compsearch_jax.numerics.safe import refuse_gradient
from compsearch_jax.search.arguments import MOST_DIM, cube
from compsearch_jax.search.on_particles import OnParticles
from compsearch_jax.search.strategy import Query, free_query


class ParticleSearch(OnParticles):
    """Look for a point in [0, 1]^dim, by asking mean ± radius · √trace(Σ) · (widest direction).

    Under γ-CKL the question shrinks with the posterior, so the error falls exponentially, until
    the floats run out of digits.

    Args:
        dim: The dimension.
        model: Any choice model, or its SPEC.
        radius: How far apart the options are.
        particles: How many points stand for the posterior.
        moves: Metropolis steps, each time that the particles are renewed.

    >>> import jax, compsearch_jax as cs
    >>> search, target = cs.ParticleSearch(2, cs.GammaCKL(5)), jnp.array([0.3, 0.8])
    >>> trace = cs.rollout(jax.random.key(0), search, target, budget=100)
    >>> bool(jnp.abs(trace.estimates[-1] - target).max() < 1e-3)
    True
    """

    dim: int = static()
    model: Any
    _: dataclasses.KW_ONLY
    radius: Any = 1.0
    particles: int = static(default=1000)
    moves: int = static(default=5)

    def __post_init__(self) -> None:
        self._set(dim=check_count("dim", self.dim, MOST_DIM))
        self._set(radius=check_number("radius", self.radius, zero=False))
        super().__post_init__()

    @property
    def box(self) -> Float[Array, "2 dim"]:
        """The lowest and the highest corner of the region that holds the target."""
        return cube(0, self.dim)

    def ask(self, key: PRNGKeyArray, state: Particles) -> Query:
        """Return the next query, of two free points."""
        self, state = refuse_gradient(self, state)
        return self._ask(state)

    @lane_by_lane
    def _ask(self, state: Particles) -> Query:
        mean, root = state.moments
        (direction,), _, size = widest_axes(root, 1)
        offset = self.radius * size * direction
        return free_query(jnp.stack([mean + offset, mean - offset]))
