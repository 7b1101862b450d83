"""γ-CKLSearch: Algorithm 9 of Chumbalov (2023)."""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from compsearch_jax.beliefs import cloud
from compsearch_jax.beliefs.discrete import masses
from compsearch_jax.models.choice import Model
from compsearch_jax.models.screens import FEW_DIMENSIONS, FEW_OPTIONS, quick_squared_distances
from compsearch_jax.numerics.batching import lane_by_lane
from compsearch_jax.numerics.checks import check_number
from compsearch_jax.numerics.reductions import highest
from compsearch_jax.numerics.safe import matmul
from compsearch_jax.numerics.sampling import draw_evenly
from compsearch_jax.search.exact import ExactSearch, State

# Among more items than the second, or in many dimensions, the axes are those of so many draws.
_DRAWS, _MOST_SUMMED = 512, 4096
_CANDIDATES = 1024
# Within these limits, mass² / distance² is a float. The distance is counted in deviations.
_LEAST_MASS, _MOST_SQUARE = 1e-14, 1e8


class GammaCKLSearch(ExactSearch):
    """Keep the exact posterior, and ask for likely items on either side of its widest axis.

    The two probes lie `radius` deviations from the mean. Each takes the item with the least
    distance divided by mass. Above 4,096 items or 32 dimensions, the mean and the axes come from
    512 draws of the posterior.

    Args:
        items: The features, (items, dim).
        model: Any choice model, or its SPEC.
        options: From 2 to 16: a pair on each of the widest axes. Probes that are left over go to
            the mean, and then into the gaps between the others.
        radius: r in the algorithm.
        prior: A weight for each item, such as its popularity.
        repeat: Whether an item may be shown again in a later query.
        rule_out_shown: Whether an item that has been shown loses its mass.

    >>> import jax, compsearch_jax as cs
    >>> search = cs.GammaCKLSearch(jnp.arange(101.0)[:, None], cs.GammaCKL(3), radius=1)
    >>> key = jax.random.key(0)
    >>> sorted(search.ask(key, search.init(key)).ids.tolist())  # The deviation is 29.2.
    [21, 79]
    """

    radius: Any

    def __init__(
        self,
        items: npt.ArrayLike,
        model: Model | str,
        *,
        options: int = 2,
        radius: ArrayLike = 2.0,
        prior: ArrayLike | None = None,
        repeat: bool = False,
        rule_out_shown: bool = True,
    ) -> None:
        shown = {"options": options, "repeat": repeat, "rule_out_shown": rule_out_shown}
        self._configure(items=items, model=model, radius=radius, prior=prior, **shown)

    def _check(self) -> None:
        super()._check()
        self._set(radius=check_number("radius", self.radius, zero=False))

    @property
    def _work(self) -> str:
        """In many dimensions a lane's draws fill the cache, as do those of a shortlist."""
        return "shortlist" if self.items.shape[1] > FEW_DIMENSIONS else ""

    def _choose(self, key: PRNGKeyArray, state: State) -> Int[Array, "k"]:
        if len(self.items) > _MOST_SUMMED or not self._is_small:
            return self._choose_alone(key, state)
        mass = masses(state.log_mass)
        axes = cloud.mean_and_axes(self._as_columns(), mass, self.options // 2)
        return self._straddle(state, mass, *axes)

    @property
    def _is_small(self) -> bool:
        """Whether a query has few enough options and dimensions to be written out."""
        return self.options <= FEW_OPTIONS and self.items.shape[1] <= FEW_DIMENSIONS

    @lane_by_lane
    def _choose_alone(self, key: PRNGKeyArray, state: State) -> Int[Array, "k"]:
        """`_choose` where one search is work enough for a core."""
        (count, dim), mass = self.items.shape, masses(state.log_mass)
        if count <= (_MOST_SUMMED if dim <= FEW_DIMENSIONS else _DRAWS):
            mean, root = cloud.moments(self._as_columns(), mass)
        else:
            drawn = self._catalogue.rows(draw_evenly(key, mass, _DRAWS)).T
            mean, root = cloud.moments(drawn, jnp.full(_DRAWS, 1 / _DRAWS, mass.dtype))
        if self._is_small:
            directions, deviations, _ = cloud.widest_axes(root, self.options // 2)
        else:
            directions, deviations = cloud.leading_axes(root, min(self.options // 2, dim))
        return self._straddle(state, mass, mean, directions, deviations)

    def _straddle(
        self,
        state: State,
        mass: Float[Array, "items"],
        mean: Float[Array, "dim"],
        directions: Float[Array, "pairs dim"],
        deviations: Float[Array, "pairs"],
    ) -> Int[Array, "k"]:
        """Lines 5 to 9. The printed line 9 multiplies by the mass, which picks the least likely."""
        offsets = jnp.asarray(self.radius, mean.dtype) * deviations[:, None] * directions
        middle = mean[None]
        probes = jnp.stack([middle + offsets, middle - offsets], 1).reshape(2 * len(offsets), -1)
        if len(probes) < self.options:
            between = _fill_the_ball(len(offsets), self.options - len(probes))
            others = middle + matmul(jnp.asarray(between, mean.dtype), offsets)
            probes = jnp.vstack([probes, others])
        tiny = jnp.finfo(mean.dtype).tiny
        zoom = 1 / jnp.maximum(deviations[0], tiny)

        def take(left: Array, squares: Array) -> tuple[Array, Array]:
            """Logarithms would take longer than the distances. Faint items rank by mass alone."""
            merit = mass * mass / jnp.clip(squares, tiny, _MOST_SQUARE)
            merit = jnp.where(mass > _LEAST_MASS, merit, state.log_mass)
            item = highest(jnp.where(left, merit, -jnp.inf))
            return left & (jnp.arange(len(left), dtype=jnp.int32) != item), item

        columns, left = self._as_columns(), state.allowed
        if not self._is_small:
            return lax.scan(take, left, quick_squared_distances(columns, probes, zoom))[1]
        ids = []
        for probe in probes:  # This way the distances are never stored.
            left, item = take(left, quick_squared_distances(columns, probe[None], zoom)[0])
            ids.append(item)
        return jnp.stack(ids)


def _fill_the_ball(dim: int, count: int) -> Float[np.ndarray, "count dim"]:
    """Points of the unit ball, each as far as may be from those before and from the axes' ends."""
    rng = np.random.default_rng(0)
    # Points on a sphere of two more dimensions are uniform in the ball.
    ball = rng.normal(size=(_CANDIDATES, dim + 2))
    ball = (ball / np.linalg.norm(ball, axis=1, keepdims=True))[:, :dim]
    points = [*np.eye(dim), *-np.eye(dim), np.zeros(dim)]
    for _ in range(count - 1):
        points.append(ball[np.linalg.norm(ball[:, None] - points, axis=2).min(1).argmax()])
    return np.array(points[2 * dim :])
