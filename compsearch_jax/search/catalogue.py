"""The items that a strategy may show."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from compsearch_jax.beliefs.discrete import check_prior
from compsearch_jax.models.choice import check_choice
from compsearch_jax.numerics.checks import float_type, is_traced
from compsearch_jax.numerics.items import (
    can_be_shared,
    centre,
    check_items,
    check_range,
    is_near_zero,
    map_rows,
)
from compsearch_jax.numerics.memory import check_memory
from compsearch_jax.numerics.nearest.index import Index
from compsearch_jax.numerics.pytree import Pytree, static
from compsearch_jax.search.arguments import check_ids, check_std, take_model
from compsearch_jax.search.strategy import Query

ANY_OPTIONS = range(2, 17)
"""The sizes of screen that a strategy on the exact posterior can show."""

# A table above both sizes is held only once, if it lies near zero.
_LARGE_DIM, _LARGE_SIZE = 32, 2**22
# An index, and the moments of the items, are built from a few float64 copies of the table.
_INDEXED_BYTES_A_COORDINATE = 64
# For the states and the tables of a step.
_BYTES_AN_ITEM = 256


def check_room_for_items(count: int, dim: int, each: int = _INDEXED_BYTES_A_COORDINATE) -> None:
    """Refuse a catalogue that would not fit in memory, at `each` bytes a coordinate."""
    what = f"{count:,} items in {dim:,} dimensions"
    check_memory(count * (each * dim + _BYTES_AN_ITEM), what, "use fewer of either")


class Catalogue(Pytree):
    """Items as given, the same relative to an origin among them, and their index.

    Strategies compute on `centred`, which keeps the digits that `points` may have lost. A large
    table that lies near zero has no digits to save, so its origin is zero and it is held once. On
    a CPU, a read-only one, such as a mapped file, is not even copied.
    """

    points: Float[Array, "items dim"]
    origin: Float[Array, "2 dim"]
    shifted: Float[Array, "items dim"] | None
    """None where the origin is zero."""
    index: Any
    """An `Index`, or None for a strategy that never looks for the nearest item."""

    @classmethod
    def build(
        cls, items: Any, *, indexed: bool, std: Any = None, keep_half: bool = False
    ) -> tuple[Self, Any]:
        """Check `items`. Also return them centred, on the host unless they are traced.

        With `keep_half`, a float16 table that is held once stays float16.
        """
        items = check_items(items, keep_half=True)
        dtype = float_type(items)
        if is_traced(items):
            origin, centred = centre(items)
            points, shifted = items.astype(dtype), centred
        elif items.shape[1] > _LARGE_DIM and items.size > _LARGE_SIZE and is_near_zero(items):
            held = items.dtype if keep_half and items.dtype == np.float16 else dtype
            origin, centred = np.zeros((2, items.shape[1]), dtype), _one_table(items, held, indexed)
            points, shifted = jax.device_put(centred), None
        else:
            # The points, the same centred, their transpose, and a table like them in a step.
            each = _INDEXED_BYTES_A_COORDINATE if indexed else 4 * dtype.itemsize
            check_room_for_items(len(items), items.shape[1], each)
            origin, centred = centre(items)
            points, shifted = jax.device_put((_copied(items, dtype), centred))
        index = _index(centred, std) if indexed else None
        return cls(points, jnp.asarray(origin), shifted, index), centred

    @property
    def table(self) -> Float[Array, "items dim"]:
        """The items relative to the origin, as they are held, which may be in float16."""
        return self.points if self.shifted is None else self.shifted

    @property
    def centred(self) -> Float[Array, "items dim"]:
        """`table` in the working precision. If that is a copy, prefer `rows`."""
        return jnp.asarray(self.table, self.origin.dtype)

    def rows(self, ids: Int[Array, "..."]) -> Float[Array, "... dim"]:
        """Some rows of `centred`."""
        return self.table[ids].astype(self.origin.dtype)

    def with_std(self, std: Any) -> Self:
        """The same items, indexed for other deviations or for none."""
        return self.replace(index=_index(self.centred, std))

    def query(self, ids: Int[Array, "k"]) -> Query:
        """The query that shows `ids`. An empty position repeats the first option's point."""
        points = self.points[jnp.where(ids < 0, ids[0], ids)]
        return Query(ids, points.astype(self.origin.dtype))


def _one_table(items: np.ndarray, dtype: np.dtype, indexed: bool) -> np.ndarray:
    """`items` in memory that JAX can share: their own, where that is safe."""
    count, dim = items.shape
    shared = items.dtype == dtype and can_be_shared(items)
    each = 0 if shared else dtype.itemsize
    check_room_for_items(count, dim, _INDEXED_BYTES_A_COORDINATE if indexed else each)
    if items.dtype != np.float16:  # Every float16 is within range.
        check_range(items, items[0].astype(float))
    return items if shared else _copied(items, dtype)


def _copied(items: np.ndarray, dtype: np.dtype) -> np.ndarray:
    return map_rows(lambda rows: items[rows], items, dtype)


def _index(centred: Any, std: Any) -> Index:
    parts = centred, None if std is None else check_std(std, centred.shape)
    return Index.build(*(lax.stop_gradient(parts) if is_traced(parts) else parts))


class ItemSearch(Pytree):
    """The base of the strategies that look for an item, and can rule out those they have shown."""

    model: Any
    prior: Any = dataclasses.field(repr=False)
    _catalogue: Catalogue = dataclasses.field(repr=False)
    _unlikely: Any = dataclasses.field(repr=False)
    """Which items have a prior of 0, and so are shown last. None if it is known that none has."""
    options: int = static()
    repeat: bool = static()
    rule_out_shown: bool = static()

    _INDEXED: ClassVar[bool] = False
    _KEEPS_HALF: ClassVar[bool] = False
    """Whether a large float16 table stays so. `_start` then gets it in float16."""
    _OPTIONS: ClassVar[Sequence[int]] = (2, 4)

    @property
    def items(self) -> Float[Array, "items dim"]:
        """The items, in the working precision. `RobustSearch` leaves a large float16 table so."""
        return self._catalogue.points

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some arguments changed. Only new items are indexed anew."""
        names = [field.name for field in dataclasses.fields(self) if field.name[0] != "_"]
        for name in changes.keys() - {"items", *names}:
            raise ValueError(f"replace takes items, {', '.join(names)}; got {name}")
        search = copy.copy(self)
        search._configure(**changes)
        return search

    def _configure(self, **arguments: Any) -> None:
        """Check and set the constructor's arguments, or some of them."""
        self._set(**{name: value for name, value in arguments.items() if name != "items"})
        if self.options not in self._OPTIONS:
            word = "or" if len(self._OPTIONS) == 2 else "to"
            counts = f"{self._OPTIONS[0]} {word} {self._OPTIONS[-1]}"
            raise ValueError(f"{type(self).__name__} shows {counts} options, got {self.options!r}")
        self._set(options=int(self.options), repeat=bool(self.repeat))
        self._set(rule_out_shown=bool(self.rule_out_shown))
        self._check()
        std = getattr(self, "item_std", None)
        if "items" in arguments:
            catalogue, centred = Catalogue.build(
                arguments["items"], indexed=self._INDEXED, std=std, keep_half=self._KEEPS_HALF
            )
            self._set(_catalogue=catalogue)
            self._start(centred)
            return
        if "item_std" in arguments:
            self._set(_catalogue=self._catalogue.with_std(std))
        if arguments.keys() & {"prior", "item_std"}:
            self._start(self._catalogue.table)

    def _check(self) -> None:
        """Check the model, and the arguments that a subclass adds."""
        self._set(model=take_model(self.model))

    def _start(self, centred: Any) -> None:
        """Prepare the belief before any answer."""
        self._set(_unlikely=None)
        if self.prior is None:
            return
        shares = check_prior(self.prior, len(centred))
        self._set(prior=jnp.asarray(shares, float_type(centred)))
        if is_traced(shares) or not shares.all():
            self._set(_unlikely=jnp.asarray(shares == 0))

    def _for_run(self, budget: int, *, at_points: bool, ends_when_shown: bool) -> Self:
        """This strategy, fitted to a simulation's targets and stopping rule."""
        search = self if ends_when_shown else self.replace(rule_out_shown=False)
        return (search._for_points() if at_points else search)._within(budget)

    def _for_points(self) -> Self:
        """The same strategy for targets that are no items."""
        return self

    def _within(self, budget: int) -> Self:
        """The same strategy for searches that are sure to end within `budget` answers."""
        return self

    def tell(self, key: PRNGKeyArray, state: Any, query: Query, choice: ArrayLike) -> Any:
        """Take in that the option at position `choice` is the closest, or −1 for "can't tell"."""
        ids = check_ids(query, len(self.items))
        return self._tell(state, ids, check_choice(choice, len(ids)))

    def estimate(self, state: Any) -> Float[Array, "dim"]:
        """The posterior mean of the target."""
        rounded, remainder = self._catalogue.origin
        return rounded + (remainder + self._centred_estimate(state))

    def _tell(self, state: Any, ids: Array, choice: Array) -> Any:
        raise NotImplementedError

    def _restrict(self, state: Any, allowed: Bool[Array, "items"]) -> Any:
        """Narrow the search: an item outside `allowed` loses its mass, and is never shown."""
        raise NotImplementedError

    def _centred_estimate(self, state: Any) -> Float[Array, "dim"]:
        raise NotImplementedError
