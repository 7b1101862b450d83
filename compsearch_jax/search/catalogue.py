"""The items that a strategy may show."""

import dataclasses
from typing import Any, Self

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from compsearch_jax.numerics.centring import centre
from compsearch_jax.numerics.checks import check_items, check_memory, is_traced
from compsearch_jax.numerics.nearest.index import Index
from compsearch_jax.numerics.pytree import Pytree
from compsearch_jax.search.strategy import Query

# Building holds a few float64 copies of the table at once.
_BYTES_A_COORDINATE = 64


def check_room_for_items(count: int, dim: int) -> None:
    """Refuse a catalogue that would not fit in memory."""
    what = f"{count:,} items in {dim:,} dimensions"
    check_memory(_BYTES_A_COORDINATE * count * dim, what, "use fewer of either")


class Catalogue(Pytree):
    """Items as given, the same relative to an origin among them, and their index.

    Strategies compute on `centred`, which keeps the digits that `points` may have lost.
    """

    points: Float[Array, "items dim"]
    origin: Float[Array, "2 dim"]
    centred: Float[Array, "items dim"]
    index: Index

    @classmethod
    def build(cls, items: Any) -> tuple[Self, Any]:
        """Check and index `items`. Also return them centred, on the host unless they are traced."""
        items = check_items(items)
        if not is_traced(items):
            check_room_for_items(*items.shape)
        origin, centred = centre(items)
        index = Index.build(lax.stop_gradient(centred) if is_traced(centred) else centred)
        points = jnp.asarray(items, centred.dtype)
        return cls(points, jnp.asarray(origin), jnp.asarray(centred), index), centred

    def query(self, ids: Int[Array, "k"]) -> Query:
        """The query that shows `ids`. An empty position repeats the first option's point."""
        return Query(ids, self.points[jnp.where(ids < 0, ids[0], ids)])


class ItemSearch(Pytree):
    """The base of the strategies that show items."""

    _catalogue: Catalogue = dataclasses.field(repr=False)

    @property
    def items(self) -> Float[Array, "items dim"]:
        """The items, in the working precision."""
        return self._catalogue.points

    def estimate(self, state: Any) -> Float[Array, "dim"]:
        """The posterior mean of the target."""
        rounded, remainder = self._catalogue.origin
        return rounded + (remainder + self._centred_estimate(state))

    def _centred_estimate(self, state: Any) -> Float[Array, "dim"]:
        raise NotImplementedError
