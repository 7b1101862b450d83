"""The nearest unseen item with no tree: among many items, among few, or with a metric for each.

Among many, a matrix product gives all distances quickly, but by ‖x‖² + ‖p‖² − 2 x·p, which cancels.
So the product only bounds each leaf from below, with room for its rounding, and the few leaves that
can win are measured again from differences.
"""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from compsearch_jax.numerics.device_tuning import device_tuning
from compsearch_jax.numerics.nearest.leaves import LEAF, NO_ITEM, Leaves, nearest_in_rows, unpack
from compsearch_jax.numerics.nearest.seen import Seen
from compsearch_jax.numerics.reductions import highest, sum_over_axes
from compsearch_jax.numerics.safe import matmul, saturate

_MOST_UNROLLED = 16


def scan(
    leaves: Leaves, probes: Float[Array, "lanes picks dim"], seen: Seen
) -> Int[Array, "lanes picks"]:
    """For each probe in turn, the nearest item that its lane has neither seen nor just picked."""
    words = seen.all_words(len(leaves.ids)) | leaves.empty[None]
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
        least = (partial.min(1) + probe_term[None]).swapaxes(0, 1)
        return lax.dynamic_update_slice_in_dim(bounds, least, start, 1)

    empty = jnp.zeros((picks, count, lanes), points.dtype)
    return lax.fori_loop(0, -(-count // width), bound_block, empty)


def _settle(leaves: Leaves, probes: Array, words: Array, bounds: Array, taken: Array) -> Array:
    """Open each lane's leaves in the order of their bounds, until none can hold a nearer item."""
    lane = jnp.arange(len(probes))

    def may_win(state: tuple[Array, Array, Array]) -> Array:
        bounds, distance, _ = state
        return (bounds <= distance[None]).any()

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


def measure_all(
    leaves: Leaves, probes: Float[Array, "lanes picks dim"], seen: Seen
) -> Int[Array, "lanes picks"]:
    """For each probe in turn. An accelerator writes no distance out, and makes a launch a pick."""
    lanes, picks, dim = probes.shape
    ids, columns = leaves.ids.ravel(), leaves.points.swapaxes(0, 1).reshape(dim, -1)
    closed = unpack(seen.all_words(len(leaves.ids)) | leaves.empty[None]).reshape(lanes, -1)

    def nearest(probe: Float[Array, "lanes dim"], closed: Array) -> Array:
        squares = sum_over_axes(lambda i: jnp.square(columns[i, None] - probe[:, i, None]), dim)
        return nearest_in_rows(squares, ids, closed).item

    found = []
    for turn in range(picks):
        found.append(nearest(probes[:, turn], closed))
        closed |= ids[None] == found[-1][:, None]
    return jnp.stack(found, 1)


def weighted_scan(
    table: Float[Array, "2 dim items"],
    probes: Float[Array, "picks dim"],
    words: Int[Array, "leaves"],
) -> Int[Array, "picks"]:
    """For each probe in turn. `table` has the points, then the reciprocals of their deviations.

    `words` has a bit for each item that has been seen.
    """
    points, weights = table
    ids = jnp.arange(points.shape[1], dtype=jnp.int32)
    closed, found = unpack(words).ravel()[: len(ids)], []
    for probe in probes:
        if len(probe) > _MOST_UNROLLED:
            squares = jnp.square((points - probe[:, None]) * weights).sum(0)
        else:  # Written out, a short sum takes half the time.
            axes = zip(points, probe, weights, strict=True)
            first, *rest = (jnp.square((row - x) * weight) for row, x, weight in axes)
            squares = sum(rest, first)
        best = highest(jnp.where(closed, -jnp.inf, -saturate(squares)))
        found.append(jnp.where(closed[best], NO_ITEM, best))
        closed |= ids == best
    return jnp.stack(found)
