"""γ-CKLSearch: Algorithm 9 of Chumbalov (2023)."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from compsearch_jax.beliefs import cloud
from compsearch_jax.beliefs.discrete import masses
from compsearch_jax.models.choice import Model
from compsearch_jax.models.screens import FEW_DIMENSIONS, FEW_OPTIONS, quick_squared_distances
from compsearch_jax.numerics.batching import lane_by_lane
from compsearch_jax.numerics.checks import check_number
from compsearch_jax.numerics.highest import highest
from compsearch_jax.numerics.safe import matmul
from compsearch_jax.numerics.sampling import draw_evenly
from compsearch_jax.search.exact import ExactSearch, State

# In many dimensions, the axes are those of so many draws from the posterior.
_DRAWS = 512
_CANDIDATES = 1024


class GammaCKLSearch(ExactSearch):
    """Keep the exact posterior, and ask for likely items on either side of its widest axis.

    The two probes lie `radius` deviations from the mean. Each takes the item with the least
    distance divided by mass. Above 32 dimensions, the axes come from 512 draws of the posterior.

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
        items: ArrayLike,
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
        """Lines 5 to 9. The printed line 9 multiplies by the mass, which picks the least likely."""
        mean, directions, deviations = self._axes(key, masses(state.log_mass))
        offsets = jnp.asarray(self.radius, mean.dtype) * deviations[:, None] * directions
        probes = jnp.stack([mean + offsets, mean - offsets], 1).reshape(2 * len(offsets), -1)
        if len(probes) < self.options:
            between = _fill_the_ball(len(offsets), self.options - len(probes))
            probes = jnp.vstack([probes, mean + matmul(jnp.asarray(between, mean.dtype), offsets)])
        tiny = jnp.finfo(mean.dtype).tiny
        zoom = 1 / jnp.maximum(deviations[0], tiny)
        squares = quick_squared_distances(self._as_columns(), probes, zoom)
        costs = jnp.log(jnp.maximum(squares, tiny)) / 2 - state.log_mass

        def take(left: Array, cost: Array) -> tuple[Array, Array]:
            item = highest(jnp.where(left, -cost, -jnp.inf))
            return left & (jnp.arange(len(left)) != item), item

        return lax.scan(take, state.allowed, costs, unroll=self.options <= FEW_OPTIONS)[1]

    def _axes(self, key: PRNGKeyArray, mass: Float[Array, "items"]) -> tuple[Array, Array, Array]:
        """The belief's mean, a direction for each pair of probes, and the deviation along each."""
        if self.items.shape[1] <= FEW_DIMENSIONS and self.options <= FEW_OPTIONS:
            return cloud.mean_and_axes(self._as_columns(), mass, self.options // 2)
        return self._leading_axes(key, mass)

    @lane_by_lane
    def _leading_axes(
        self, key: PRNGKeyArray, mass: Float[Array, "items"]
    ) -> tuple[Array, Array, Array]:
        count, dim = self.items.shape
        if dim <= FEW_DIMENSIONS or count <= _DRAWS:
            mean, root = cloud.moments(self._as_columns(), mass)
        else:
            drawn = self._as_columns(draw_evenly(key, mass, _DRAWS))
            mean, root = cloud.moments(drawn, jnp.full(_DRAWS, 1 / _DRAWS, mass.dtype))
        return mean, *cloud.leading_axes(root, min(self.options // 2, dim))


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
