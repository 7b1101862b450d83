"""The baseline that asks at random: RAND of Chumbalov (2023), section 5.1.4."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy.typing as npt
from jax import lax
from jaxtyping import Array, ArrayLike, Int, PRNGKeyArray

from compsearch_jax.models.choice import Model
from compsearch_jax.numerics.sampling import draw_evenly
from compsearch_jax.search.exact import ExactSearch, State


class RandomSearch(ExactSearch):
    """Keep the exact posterior over the items, and show items drawn uniformly.

    The arguments are those of `InformedSearch`, without its two sizes.
    """

    def __init__(
        self,
        items: npt.ArrayLike,
        model: Model | str,
        *,
        options: int = 2,
        prior: ArrayLike | None = None,
        repeat: bool = False,
        rule_out_shown: bool = True,
    ) -> None:
        shown = {"options": options, "repeat": repeat, "rule_out_shown": rule_out_shown}
        self._configure(items=items, model=model, prior=prior, **shown)

    def _choose(self, key: PRNGKeyArray, state: State) -> Int[Array, "k"]:
        def draw(left: Array, key: PRNGKeyArray) -> tuple[Array, Array]:
            item = draw_evenly(key, left, 1)[0]
            return left.at[item].set(0), item

        left = state.allowed.astype(jnp.float32)
        return lax.scan(draw, left, jax.random.split(key, self.options))[1]
