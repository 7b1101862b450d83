"""γ-CKLSearch: Algorithm 9 of Chumbalov (2023)."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from compsearch_jax.beliefs import cloud
from compsearch_jax.beliefs.discrete import masses
from compsearch_jax.models.anchors import squared_distances
from compsearch_jax.models.choice import Model
from compsearch_jax.numerics.checks import check_number
from compsearch_jax.numerics.highest import highest
from compsearch_jax.search.exact import ExactSearch, State


class GammaCKLSearch(ExactSearch):
    """Keep the exact posterior, and ask for likely items on either side of its widest axis.

    The two probes lie `radius` deviations from the mean. Each takes the item with the least
    distance divided by mass.

    Args:
        items: The features, (items, dim).
        model: Any choice model, or its SPEC.
        options: 2, or 4 for a pair on each of the two widest axes.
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

    def _choose(self, key: PRNGKeyArray, state: State) -> Int[Array, "k"]:
        pairs = -(-self.options // 2)
        return likely_near_probes(self._as_columns(), state, pairs, self.radius)[: self.options]


def likely_near_probes(
    columns: Float[Array, "dim items"], state: State, pairs: int, radius: Any
) -> Int[Array, "k"]:
    """Lines 5 to 9. The printed line 9 multiplies by the mass, which picks the least likely."""
    mean, directions, deviations = cloud.mean_and_axes(columns, masses(state.log_mass), pairs)
    offsets = jnp.asarray(radius, mean.dtype) * deviations[:, None] * directions
    probes = jnp.stack([mean + offsets, mean - offsets], 1).reshape(2 * pairs, -1)
    tiny = jnp.finfo(mean.dtype).tiny
    squares = squared_distances(columns, probes, 1 / jnp.maximum(deviations[0], tiny))
    costs = jnp.log(jnp.maximum(squares, tiny)) / 2 - state.log_mass
    left, ids = state.allowed, []
    for cost in costs:
        ids.append(highest(jnp.where(left, -cost, -jnp.inf)))
        left &= jnp.arange(len(left)) != ids[-1]
    return jnp.stack(ids)
