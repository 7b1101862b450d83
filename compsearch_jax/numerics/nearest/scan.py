"""The nearest unseen item by a blocked scan, in plain JAX.

A matrix product gives all distances quickly, but by ‖x‖² + ‖p‖² − 2 x·p, which cancels. So the
product only bounds each leaf from below, with room for its rounding, and the few leaves that can
win are measured again from differences.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from compsearch_jax.numerics.device_tuning import device_tuning
from compsearch_jax.numerics.nearest.leaves import LEAF, NO_ITEM, Leaves, unpack
from compsearch_jax.numerics.nearest.seen import Seen
from compsearch_jax.numerics.safe import matmul


def scan(
    leaves: Leaves, probes: Float[Array, "lanes picks dim"], seen: Seen
) -> Int[Array, "lanes picks"]:
    """For each probe in turn, the nearest item that its lane has neither seen nor just picked."""
    words = seen.all_words(len(leaves.ids)) | leaves.empty
    bounds = _leaf_bounds(leaves.points, probes, words)

    def pick(turn: Array, found: Array) -> Array:
        return found.at[:, turn].set(_settle(leaves, probes[:, turn], words, bounds[turn], found))

    return lax.fori_loop(0, probes.shape[1], pick, jnp.full(probes.shape[:2], NO_ITEM, jnp.int32))


def _leaf_bounds(points: Array, probes: Array, words: Array) -> Float[Array, "picks leaves lanes"]:
    """A lower bound on the squared distance from each probe to each leaf's unseen items."""
    (count, dim, _), (lanes, picks, _) = points.shape, probes.shape
    width = min(count, max(1, device_tuning().scan_block // (lanes * picks * LEAF)))
    columns = probes.transpose(2, 1, 0).reshape(dim, -1)
    # The three sums of d terms, and the one from differences, each round by d·eps/2 at most.
    shrink = 1 - 2 * (dim + 4) * jnp.finfo(points.dtype).eps
    probe_term = shrink * (columns * columns).sum(0).reshape(picks, lanes)

    def bound_block(number: Array, bounds: Array) -> Array:
        start = jnp.minimum(number * width, count - width)  # The last block overlaps.
        rows = lax.dynamic_slice_in_dim(points, start, width).mT.reshape(-1, dim)
        product = matmul(rows, columns)
        partial = shrink * (rows * rows).sum(1, keepdims=True) - 2 * product
        closed = unpack(lax.dynamic_slice_in_dim(words, start, width, 1).T).mT[:, :, None]
        partial = jnp.where(closed, jnp.inf, partial.reshape(width, LEAF, picks, lanes))
        least = (partial.min(1) + probe_term).swapaxes(0, 1)
        return lax.dynamic_update_slice_in_dim(bounds, least, start, 1)

    empty = jnp.zeros((picks, count, lanes), points.dtype)
    return lax.fori_loop(0, -(-count // width), bound_block, empty)


def _settle(leaves: Leaves, probes: Array, words: Array, bounds: Array, taken: Array) -> Array:
    """Open each lane's leaves in the order of their bounds, until none can hold a nearer item."""
    lane = jnp.arange(len(probes))

    def may_win(state: tuple[Array, Array, Array]) -> Array:
        bounds, distance, _ = state
        return (bounds <= distance).any()

    def open_leaf(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        bounds, best_distance, best = state
        leaf = bounds.argmin(0)
        ids = leaves.ids[leaf]
        closed = unpack(words[lane, leaf]) | (ids[:, None] == taken[:, :, None]).any(1)
        distance = jnp.square(leaves.points[leaf] - probes[:, :, None]).sum(1)
        distance = jnp.where(closed, jnp.inf, distance)
        least = jnp.minimum(distance.min(1), best_distance)
        item = jnp.where(distance == least[:, None], ids, NO_ITEM).min(1)
        item = jnp.where(least == best_distance, jnp.minimum(item, best), item)
        return bounds.at[leaf, lane].set(jnp.inf), least, item

    largest = jnp.full(len(probes), jnp.finfo(probes.dtype).max)
    start = bounds, largest, jnp.full(len(probes), NO_ITEM, jnp.int32)
    return lax.while_loop(may_win, open_leaf, start)[2]
