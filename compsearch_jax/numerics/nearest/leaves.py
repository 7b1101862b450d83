"""The layout that the walk, the kernel and the scan share.

Items lie in leaves of 32 slots. A search records what it has shown in one 32-bit word for each
leaf, so a whole leaf is masked by one load.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

LEAF = 32
NO_ITEM = 2**31 - 1
"""The id of an empty slot. It loses every tie, since ties go to the lowest id."""


class Leaves(NamedTuple):
    """Items in leaves, and the boxes of a tree above them, if there is one."""

    points: Float[Array, "leaves dim 32"]
    ids: Int[Array, "leaves 32"]
    boxes: tuple[Float[Array, "nodes 2 dim children"], ...]
    """For each level from the root down, the low and high corners of each node's children."""


def fill_leaves(points: Any, ids: Any) -> Any:
    """Lay `points` out as `ids` says. An empty slot copies its leaf's first point."""
    xp = points.__array_namespace__()
    return points[xp.where(ids == NO_ITEM, ids[:, :1], ids)].mT


def unpack(words: Int[Array, "..."]) -> Bool[Array, "... 32"]:
    """Return the bits of each word."""
    return (words[..., None] >> jnp.arange(LEAF, dtype=jnp.int32)) & 1 == 1
