"""Judgments in the form that compiled code reads."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Int

from compsearch_jax.numerics.pytree import Pytree, static


class Answers(Pytree):
    """Single decisions, one a column, so that sums over the options run along whole rows.

    Under the form `pick`, a column holds an anchor, the option picked and its rivals, padded with
    −1. A triplet is one pick, and a ranking or a choice of several is a few. The other forms are
    `odd-one-out` and `most-central`, whose columns are rows of those kinds.
    """

    ids: Int[Array | np.ndarray, "width answers"]
    form: str = static(default="pick")
    people: Int[Array | np.ndarray, "answers"] | None = None
    """Who gave each, in a fit by participant."""

    @property
    def count(self) -> int:
        return self.ids.shape[1]

    @property
    def are_triplets(self) -> bool:
        return self.form == "pick" and len(self.ids) == 3

    @property
    def offered(self) -> Bool[Array | np.ndarray, "outcomes answers"]:
        """Which outcomes each question had. The first is the one observed."""
        return self.ids[1:] >= 0 if self.form == "pick" else jnp.ones(self.ids.shape, bool)

    def window(self, start: Array | int, size: int) -> "Answers":
        return jax.tree.map(lambda x: lax.dynamic_slice_in_dim(x, start, size, axis=-1), self)


def form_of(kind: str | None) -> str:
    """The form of `Answers` that holds judgments of `kind`."""
    return kind if kind in ("odd-one-out", "most-central") else "pick"
