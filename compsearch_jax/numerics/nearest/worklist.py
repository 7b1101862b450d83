"""The walk down the tree for all lanes together, in plain JAX.

Under `vmap`, a walk takes as many turns as its slowest lane. Here each lane first descends to one
leaf, whose nearest item bounds the search. Then the lanes share a list of (lane, node) pairs for
each level: the nodes within that bound. A list is worked off in blocks of a fixed size, so a step
costs the mean walk, and its memory is fixed however long a list grows.
"""

from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from compsearch_jax.numerics.nearest.leaves import (
    NO_ITEM,
    Leaves,
    Nearest,
    as_bits,
    nearest_in_rows,
    take,
    unpack,
)
from compsearch_jax.numerics.nearest.seen import Reader, Seen
from compsearch_jax.numerics.nearest.tree import FAN_OUT
from compsearch_jax.numerics.reductions import list_places, running_total, sum_over_axes

# The pairs in a block, for each lane: of leaves, of their parents, and of all nodes above those.
# In five dimensions a list has about 11, 5 and 2, so that one block holds it.
_PAIRS_A_LANE = (14, 6, 3)
_FEWEST_PAIRS, _MOST_PAIRS = 256, 2**22


class _Pairs(NamedTuple):
    lane: Int[Array, "pairs"]
    node: Int[Array, "pairs"]
    real: Bool[Array, "pairs"]
    """False for what pads the last block."""


class _Found(NamedTuple):
    best: Nearest
    effort: Int[Array, "levels 2"] | None
    """If it is counted, the pairs and the blocks of each level below the root."""


def walk_together(
    tree: Leaves, probes: Float[Array, "lanes picks dim"], seen: Seen
) -> Int[Array, "lanes picks"]:
    """For each probe in turn, the nearest item that its lane has neither seen nor just picked."""
    return _walk(tree, probes, seen, None)[0]


def count_effort(
    tree: Leaves, probes: Float[Array, "lanes picks dim"], seen: Seen
) -> Int[Array, "levels 2"]:
    """The pairs and the blocks of each list, over all picks. The last list is of leaves."""
    effort = _walk(tree, probes, seen, jnp.zeros((len(tree.boxes), 2), jnp.int32))[1]
    assert effort is not None
    return effort


def block_size(lanes: int, height: int) -> int:
    """For the list of nodes that lie `height` levels above the leaves."""
    each = _PAIRS_A_LANE[min(height, len(_PAIRS_A_LANE) - 1)]
    return min(max(each * lanes, _FEWEST_PAIRS), _MOST_PAIRS)


def _walk(
    tree: Leaves, probes: Array, seen: Seen, effort: Array | None
) -> tuple[Array, Array | None]:
    lanes, picks, _ = probes.shape
    columns, words_at = probes.transpose(1, 2, 0), seen.reader()

    def pick(turn: Array, carry: tuple[Array, Array | None]) -> tuple[Array, Array | None]:
        taken, effort = carry
        best, effort = _Pick(tree, take(columns, turn), words_at, taken[:-1]).run(effort)
        return lax.dynamic_update_index_in_dim(taken, best.item, turn, 0), effort

    nothing = jnp.full((picks, lanes), NO_ITEM, jnp.int32)
    taken, effort = lax.fori_loop(0, picks, pick, (nothing, effort))
    return taken.T, effort


class _Pick:
    """One probe of each lane. `taken` has the lanes' earlier picks."""

    def __init__(
        self,
        tree: Leaves,
        probe: Float[Array, "dim lanes"],
        words_at: Reader,
        taken: Int[Array, "earlier lanes"],
    ) -> None:
        self._tree, self._probe, self._words_at, self._taken = tree, probe, words_at, taken
        self._lanes = jnp.arange(probe.shape[1], dtype=jnp.int32)
        self._home, self._home_words = self._descend()

    def run(self, effort: Array | None) -> _Found:
        first = self._measure(self._lanes, self._home, self._home_words)
        roots = _Pairs(self._lanes, jnp.zeros_like(self._lanes), jnp.ones(len(self._lanes), bool))
        return self._open_nodes(0, roots, _Found(first, effort))

    def _descend(self) -> tuple[Int[Array, "lanes"], Int[Array, "lanes"]]:
        """Follow the nearest child to a leaf that still has an item. Also give its closed slots."""
        node, last = jnp.zeros_like(self._lanes), len(self._tree.boxes) - 1
        for level in range(last):
            child = lax.argmin(self._bounds(level, self._lanes, node), 1, jnp.int32)
            node = node * FAN_OUT + child
        leaves = jnp.minimum(_children(node), len(self._tree.ids) - 1)  # The root may lack some.
        words = self._closed(self._lanes, leaves)
        bounds = jnp.where(words == -1, jnp.inf, self._bounds(last, self._lanes, node))
        child = lax.argmin(bounds, 1, jnp.int32)
        return node * FAN_OUT + child, take(words, self._lanes, child)

    def _open_nodes(self, level: int, pairs: _Pairs, found: _Found) -> _Found:
        """List the children of these nodes that may hold a nearer item, and open those."""
        height = len(self._tree.boxes) - 1 - level
        bounds = as_bits(self._bounds(level, pairs.lane, pairs.node))
        wanted = (bounds <= take(found.best.distance, pairs.lane)[:, None]) & pairs.real[:, None]
        if height == 0:
            wanted &= _children(pairs.node) != take(self._home, pairs.lane)[:, None]
        order = jnp.arange(FAN_OUT, dtype=jnp.int32)
        bits = (wanted.astype(jnp.int32) << order[None]).sum(1, dtype=jnp.int32)
        ends = running_total(lax.population_count(bits))
        total, size = ends[-1], block_size(len(self._lanes), height)

        def open_block(carry: tuple[Array, _Found]) -> tuple[Array, _Found]:
            start, found = carry
            real = jnp.arange(size, dtype=jnp.int32) < total - start
            block = _list_children(pairs, bits, ends - start, real)
            if height == 0:
                return start + size, found._replace(best=self._open_leaves(block, found.best))
            return start + size, self._open_nodes(level + 1, block, found)

        if found.effort is not None:
            work = jnp.stack([total, -(-total // size)])
            found = found._replace(effort=found.effort.at[level].add(work))
        return lax.while_loop(lambda carry: carry[0] < total, open_block, (jnp.int32(0), found))[1]

    def _open_leaves(self, pairs: _Pairs, best: Nearest) -> Nearest:
        words = self._closed(pairs.lane, pairs.node[:, None])[:, 0]
        # Measured once: a second copy might round otherwise, and then not equal the least.
        found = lax.optimization_barrier(self._measure(pairs.lane, pairs.node, words))
        nowhere = len(best.item)
        may_win = pairs.real & (found.distance <= take(best.distance, pairs.lane))
        lane = jnp.where(may_win, pairs.lane, nowhere)
        least = best.distance.at[lane].min(found.distance, mode="drop")
        lane = jnp.where(found.distance == take(least, pairs.lane), lane, nowhere)
        item = jnp.where(least < best.distance, NO_ITEM, best.item)
        return Nearest(least, item.at[lane].min(found.item, mode="drop"))

    def _bounds(self, level: int, lane: Array, node: Array) -> Float[Array, "pairs children"]:
        """Lower bounds on the squared distance to each child, with room for rounding."""
        box, dim = take(self._tree.boxes[level], node), len(self._probe)

        def square(axis: int) -> Array:
            low, high, at = box[:, 0, axis], box[:, 1, axis], self._along(axis, lane)
            return jnp.square(jnp.maximum(jnp.maximum(low - at, at - high), 0))

        return sum_over_axes(square, dim) * (1 - 2 * dim * jnp.finfo(box.dtype).eps)

    def _measure(self, lane: Array, leaf: Array, words: Array) -> Nearest:
        points, ids = take(self._tree.points, leaf), take(self._tree.ids, leaf)
        closed = unpack(words)
        for earlier in self._taken:
            closed |= ids == take(earlier, lane)[:, None]

        def square(axis: int) -> Array:
            return jnp.square(points[:, axis] - self._along(axis, lane))

        return nearest_in_rows(sum_over_axes(square, len(self._probe)), ids, closed)

    def _along(self, axis: int, lane: Array) -> Float[Array, "pairs 1"]:
        return take(self._probe, jnp.full_like(lane, axis), lane)[:, None]

    def _closed(self, lane: Int[Array, "pairs"], leaves: Int[Array, "pairs k"]) -> Array:
        return self._words_at(lane, leaves) | take(self._tree.empty, leaves)


def _children(nodes: Int[Array, "n"]) -> Int[Array, "n children"]:
    return nodes[:, None] * FAN_OUT + jnp.arange(FAN_OUT, dtype=jnp.int32)[None]


def _list_children(parents: _Pairs, bits: Array, ends: Array, real: Array) -> _Pairs:
    """One block of the list of the children for which `bits` are set.

    `ends` says where each parent's part of the list ends, counted from the block's start.
    """
    later = bits[:, None] >> jnp.arange(FAN_OUT, dtype=jnp.int32)[None]
    ranks = ends[:, None] - lax.population_count(later)
    # Any blank would do, but a constant one takes a launch more, to be copied.
    listed = list_places((later & 1 == 1).ravel(), ranks.ravel(), real.astype(jnp.int32))
    parent, child = jnp.divmod(listed, FAN_OUT)
    node = jnp.where(real, take(parents.node, parent) * FAN_OUT + child, 0)
    return _Pairs(take(parents.lane, parent), node, real)
