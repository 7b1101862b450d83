"""GaussSearch with free queries: the setting of Theorem 3 of Chumbalov (2023)."""

from __future__ import annotations

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from compsearch_jax.beliefs.gaussian import Gaussian, fit_box
from compsearch_jax.models.choice import check_choice
from compsearch_jax.models.hyperplane import Probit
from compsearch_jax.numerics.checks import check_count
from compsearch_jax.numerics.directions import mean_variance
from compsearch_jax.numerics.pytree import Pytree, static
from compsearch_jax.search.arguments import MOST_DIM, cube, take_model
from compsearch_jax.search.gauss import mirrored_samples, observe_choice
from compsearch_jax.search.strategy import Query, Status, free_query


class FreeGaussSearch(Pytree):
    """Look for a point in [0, 1]^dim, by asking a sample of a Gaussian belief and its mirror image.

    Under Probit the squared error falls as 1/queries.

    Args:
        dim: The dimension.
        model: The `Probit` model that the search assumes, or its SPEC.
        options: 2, or 4 for a pair on each of the two widest axes.
    """

    dim: int = static()
    model: Any
    _: dataclasses.KW_ONLY
    options: int = static(default=2)

    def __post_init__(self) -> None:
        self._set(model=take_model(self.model, type(self).__name__, Probit))
        if self.options not in (2, 4):
            raise ValueError(f"FreeGaussSearch shows 2 or 4 options, got {self.options!r}")
        self._set(dim=check_count("dim", self.dim, MOST_DIM), options=int(self.options))

    @property
    def box(self) -> Float[Array, "2 dim"]:
        """The lowest and the highest corner of the region that holds the target."""
        return cube(0, self.dim)

    def init(self, key: PRNGKeyArray, *, budget: int | None = None) -> Gaussian:
        """Start from the mean and covariance of the cube."""
        return fit_box(self.box)

    @jax.jit
    def ask(self, key: PRNGKeyArray, state: Gaussian) -> Query:
        """Return the next query, of free points."""
        return free_query(mirrored_samples(key, state, self.options // 2))

    def tell(self, key: PRNGKeyArray, state: Gaussian, query: Query, choice: ArrayLike) -> Gaussian:
        """Take in that the option at position `choice` is the closest, or −1 for "can't tell"."""
        points = jnp.asarray(query.points, state.mean.dtype)
        return self._tell(state, points, check_choice(choice, len(points)))

    @jax.jit
    def _tell(self, state: Gaussian, points: Array, choice: Array) -> Gaussian:
        return observe_choice(state, self.model, points, jnp.ones(len(points), bool), choice)

    def estimate(self, state: Gaussian) -> Float[Array, "dim"]:
        """The belief's mean."""
        return state.mean

    @jax.jit
    def spread(self, state: Gaussian) -> Float[Array, ""]:
        """The belief's det(Σ)^(1/dim)."""
        return mean_variance(state._root)

    def status(self, state: Gaussian) -> Int[Array, ""]:
        """`Status.RUNNING`, or the reason that the search cannot go on."""
        sound = jnp.isfinite(state.mean).all()
        return jnp.where(sound, Status.RUNNING, Status.BROKEN_DOWN).astype(jnp.int32)
