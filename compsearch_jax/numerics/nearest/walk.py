"""The walk down the tree: scalar control flow around vector arithmetic.

A CPU runs it on one lane after another, and the GPU kernel runs it on one warp for each lane.
"""

import functools
import operator
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array, Float, Int

from compsearch_jax.numerics.nearest.leaves import LEAF, NO_ITEM, Leaves, as_bits
from compsearch_jax.numerics.nearest.seen import Load, Seen
from compsearch_jax.numerics.nearest.tree import FAN_OUT

# Far more units in the last place than two sums of the same squares can differ by.
_ROUNDING = 1024


class _Best(NamedTuple):
    distance: Int[Array, ""]
    leaf: Int[Array, ""]
    """The first that was found to hold an item at that distance."""
    tied: Int[Array, ""]
    """The lowest id at that distance in any other leaf, or `NO_ITEM`."""


def walk(load: Load, tree: Leaves, probes: Any, seen: Seen, row: Array, taken: tuple) -> Array:
    """Return the item nearest to `probes[row]` that is neither in its lane's `seen` nor `taken`.

    Squared distances are compared as the integers with the same bits, which have the same order.
    Compilers vectorise the minimum of integers, but not that of floats. XLA's does so only where
    the minimum alone reads the distances, and no `where` comes between. So a leaf gives only its
    least distance, and the one that wins is measured again for its item. That halves the time.
    """
    dim, real = probes.shape[1], probes.dtype
    whole = np.dtype(f"int{8 * real.itemsize}").type
    largest = np.finfo(real).max.view(whole)
    never = whole(np.iinfo(whole).max)
    child_bits = whole(FAN_OUT - 1)
    lane = lax.div(row, np.int32(len(taken) + 1))
    probe = [load(probes, row, axis) for axis in range(dim)]

    def squared_length(offsets: Iterable[Array]) -> Array:
        return as_bits(functools.reduce(operator.add, (offset * offset for offset in offsets)))

    def distances(leaf: Array) -> Array:
        word = seen.word(load, lane, leaf) | load(tree.empty, leaf)
        closed = (word >> lax.iota(np.int32, LEAF)) & 1 == 1
        for item in taken:
            closed |= load(tree.ids, leaf) == item
        squares = squared_length(load(tree.points, leaf, i) - probe[i] for i in range(dim))
        return squares | closed.astype(whole) * never

    def nearest_in(leaf: Array, least: Array) -> Array:
        """Of equals, the first slot has the lowest id."""
        excess = jnp.clip(distances(leaf) - least, -_ROUNDING, _ROUNDING).astype(np.int32)
        slot = (excess * LEAF + lax.iota(np.int32, LEAF)).min() & (LEAF - 1)
        return load(tree.ids, leaf, slot)

    def open_leaf(leaf: Array, best: _Best) -> _Best:
        least = distances(leaf).min()
        tied = lax.cond(
            least == best.distance,
            lambda: jnp.minimum(best.tied, nearest_in(leaf, least)),
            lambda: best.tied,
        )
        nearer = least < best.distance
        return _Best(
            jnp.minimum(least, best.distance),
            jnp.where(nearer, leaf, best.leaf),
            jnp.where(nearer, np.int32(NO_ITEM), tied),
        )

    def open_node(level: int, node: Array, best: _Best) -> _Best:
        if level == len(tree.boxes):
            return open_leaf(node, best)

        def outside(axis: int) -> Array:
            below = load(tree.boxes[level], node, 0, axis) - probe[axis]
            above = probe[axis] - load(tree.boxes[level], node, 1, axis)
            gap = jnp.maximum(jnp.maximum(as_bits(below), as_bits(above)), whole(0))
            return lax.bitcast_convert_type(gap, real)

        # A child's number replaces the last bits of its distance, so that one minimum names the
        # next child. Dropping those bits only lowers a lower bound.
        queue = squared_length(map(outside, range(dim))) & ~child_bits | lax.iota(whole, FAN_OUT)

        def may_win(state: tuple[Array, _Best]) -> Array:
            entry, best = state
            return entry & ~child_bits <= best.distance

        def open_child(state: tuple[Array, _Best]) -> tuple[Array, _Best]:
            entry, best = state
            child = node * FAN_OUT + (entry & child_bits).astype(np.int32)
            # The entries that are done wrap around to the top, which is quicker than a `where`.
            gap = ((queue - entry - 1) & never).min()
            following = jnp.where(gap < never - entry, entry + 1 + gap, never)
            return following, open_node(level + 1, child, best)

        return lax.while_loop(may_win, open_child, (queue.min(), best))[1]

    best = open_node(0, jnp.int32(0), _Best(jnp.asarray(largest), jnp.int32(0), jnp.int32(NO_ITEM)))
    item = jnp.minimum(nearest_in(best.leaf, best.distance), best.tied)
    return jnp.where(best.distance < largest, item, np.int32(NO_ITEM))


def walk_in_turn(
    tree: Leaves, probes: Float[Array, "lanes picks dim"], seen: Seen
) -> Int[Array, "lanes picks"]:
    """Walk for each lane in turn, on a CPU."""
    # XLA runs the operations of a loop one by one through its runtime, at a cost far above their
    # arithmetic, unless the loop is tiny. These are the marks that it gives a tiny loop to have it
    # compiled whole. Without them the result is the same.
    # XLA aborts the process if it can move a constant argument into a call with these marks.
    found = _walk_in_turn(*lax.optimization_barrier((tree, probes, seen)))
    return set_xla_metadata(found, xla_cpu_small_call="true", inlineable="false")


@jax.jit
def _walk_in_turn(tree: Leaves, probes: Array, seen: Seen) -> Array:
    lanes, picks, dim = probes.shape
    rows = probes.reshape(-1, dim)

    def pick(row: Array, state: tuple[Array, tuple]) -> tuple[Array, tuple]:
        row, (found, taken) = row.astype(np.int32), state
        new_lane = lax.rem(row, np.int32(picks)) == 0
        taken = tuple(jnp.where(new_lane, np.int32(NO_ITEM), item) for item in taken)
        item = walk(_slice, tree, rows, seen, row, taken)
        found = lax.dynamic_update_index_in_dim(found, item, row, 0, allow_negative_indices=False)
        return found, (item, *taken)[:-1]

    start = jnp.zeros(len(rows), jnp.int32), (jnp.int32(NO_ITEM),) * (picks - 1)
    return lax.fori_loop(0, len(rows), pick, start)[0].reshape(lanes, picks)


def _slice(array: Array, *indices: Any) -> Array:
    rest = array.shape[len(indices) :]
    start = [jnp.asarray(index, jnp.int32) for index in (*indices, *[0] * len(rest))]
    sizes = (1,) * len(indices) + rest
    return lax.dynamic_slice(array, start, sizes, allow_negative_indices=False).reshape(rest)
