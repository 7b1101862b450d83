"""The layout that all methods share: items lie in leaves of 32 slots.

A set of a leaf's slots is one 32-bit word, so a whole leaf is masked by one load.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

LEAF = 32
NO_ITEM = 2**31 - 1
"""The id of an empty slot. It loses every tie, since ties go to the lowest id."""


class Leaves(NamedTuple):
    """Items in leaves, and the boxes of a tree above them, if there is one."""

    points: Float[Array, "leaves dim 32"]
    ids: Int[Array, "leaves 32"]
    """They rise within each leaf."""
    empty: Int[Array, "leaves"]
    """The slots that hold no item."""
    boxes: tuple[Float[Array, "nodes 2 dim children"], ...]
    """For each level from the root down, the low and high corners of each node's children."""


class Nearest(NamedTuple):
    """An item, and its squared distance as the integer with the same bits and the same order."""

    distance: Int[Array, "..."]
    item: Int[Array, "..."]


def fill_leaves(points: Any, ids: Any) -> Any:
    """Lay `points` out as `ids` says. An empty slot copies its leaf's first point."""
    xp = points.__array_namespace__()
    return points[xp.where(ids == NO_ITEM, ids[:, :1], ids)].mT


def unpack(words: Int[Array, "..."]) -> Bool[Array, "... 32"]:
    """Return the bits of each word."""
    shifts = lax.broadcasted_iota(jnp.int32, (*words.shape, LEAF), words.ndim)
    return (words[..., None] >> shifts) & 1 == 1


def take(array: Array, *indices: Array) -> Array:
    """`array[indices]`, for indices that are known to be in range."""
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def as_bits(squares: Float[Array, "..."]) -> Int[Array, "..."]:
    """Integers in the order of these squares. Hardware takes their minimum more quickly."""
    return lax.bitcast_convert_type(squares, np.dtype(f"int{8 * squares.dtype.itemsize}"))


def nearest_in_rows(
    squares: Float[Array, "rows n"], ids: Int[Array, "#rows n"], closed: Bool[Array, "rows n"]
) -> Nearest:
    """The nearest item of each row that is not `closed`; else the largest float and `NO_ITEM`."""

    def nearer(one: Nearest, other: Nearest) -> Nearest:
        tied = (one.distance == other.distance) & (one.item < other.item)
        item = jnp.where((one.distance < other.distance) | tied, one.item, other.item)
        return Nearest(jnp.minimum(one.distance, other.distance), item)

    largest = np.finfo(squares.dtype).max
    nobody = Nearest._make([largest.view(f"int{8 * largest.itemsize}"), np.int32(NO_ITEM)])
    # Where only one operand reads `closed`, XLA does not write it out.
    rows = Nearest(
        as_bits(jnp.where(closed, largest, squares)), jnp.broadcast_to(ids, closed.shape)
    )
    best = lax.reduce(rows, nobody, nearer, (1,))
    return best._replace(item=jnp.where(best.distance == nobody.distance, NO_ITEM, best.item))
