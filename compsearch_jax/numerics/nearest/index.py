"""An index over the items, which picks its own method."""

from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from compsearch_jax.numerics.batching import for_one_lane
from compsearch_jax.numerics.checks import is_traced
from compsearch_jax.numerics.nearest import tree
from compsearch_jax.numerics.nearest.kernel import kernel_works, walk_in_warps
from compsearch_jax.numerics.nearest.leaves import LEAF, NO_ITEM, Leaves, fill_leaves
from compsearch_jax.numerics.nearest.scan import scan
from compsearch_jax.numerics.nearest.walk import walk_in_turn
from compsearch_jax.numerics.nearest.weighted import weighted_scan
from compsearch_jax.numerics.pytree import Pytree, static

Seen = Int[Array, "leaves"]
"""A set of items, as one bit for each slot of an index."""

_MOST_TREE_DIMENSIONS = 32
# For each item that it opens, a walk costs about three times what a scan does.
_MOST_VISITED = 0.3
# Up to this many coordinates, opening every leaf costs less than starting a scan.
_ALWAYS_WALKED = 2500


class Index(Pytree):
    """Finds the exact nearest unseen item. Ties go to the lowest id."""

    leaves: Leaves
    zoom: Float[Array, ""]
    """The power of two by which the leaves are scaled, so that squares stay in range."""
    slots: Int[Array, "items"]
    blank: Seen
    """Nothing seen yet. Only the empty slots are marked."""
    use_kernel: bool = static()
    metric: Float[Array, "2 dim items"] | None = None
    """The table of `weighted_scan`, where the items have deviations."""

    @classmethod
    def build(cls, points: Any, std: Any = None) -> Self:
        """Index `points`, with a tree if they are concrete and it would prune.

        With `std`, an item's distance is counted in its own deviations.
        """
        count = len(points)
        traced = is_traced(points, std)
        points = jnp.asarray(points) if traced else np.asarray(points)
        xp = points.__array_namespace__()
        zoom = xp.ldexp(xp.ones((), points.dtype), -xp.frexp(xp.abs(points).max())[1])
        points = points * zoom
        ids, boxes = (None, ()) if traced or std is not None else _try_tree(points)
        metric = None
        if std is not None:  # No item is known better than a float can hold it.
            weights = 1 / xp.maximum(std * zoom, xp.finfo(points.dtype).eps)
            metric = xp.stack([points.T, weights.astype(points.dtype).T])
        if ids is None:
            ids = np.arange(count + -count % LEAF, dtype=np.int32).reshape(-1, LEAF)
            ids[ids >= count] = NO_ITEM
        arrays: Any = fill_leaves(points, ids), ids, boxes
        leaves = Leaves(*arrays)
        slots: Any = np.argsort(ids.ravel())[:count].astype(np.int32)
        blank: Any = np.packbits(ids == NO_ITEM, bitorder="little").view("<i4")
        use_kernel = bool(boxes) and _on_cuda() and kernel_works(leaves, blank)
        return jax.tree.map(jnp.asarray, cls(leaves, zoom, slots, blank, use_kernel, metric))

    @property
    def method(self) -> str:
        """How the default device searches: `tree`, `kernel` or `scan`."""
        if self.use_kernel:
            return "kernel"
        return "tree" if self.leaves.boxes and jax.default_backend() == "cpu" else "scan"

    def nearest(self, probes: Float[Array, "picks dim"], seen: Seen) -> Int[Array, "picks"]:
        """For each probe in turn, the nearest item neither seen nor just picked; else −1."""
        # However wild a probe, its distances stay finite, so it gets some item.
        reach = np.sqrt(jnp.finfo(probes.dtype).max / (16 * probes.shape[1])).astype(probes.dtype)
        probes = jnp.clip(jnp.nan_to_num(probes * self.zoom), -reach, reach)
        if self.metric is None:
            found = _nearest(self, probes, seen)
        else:
            found = weighted_scan(*lax.stop_gradient((self.metric, probes, seen)))
        return jnp.where(found == NO_ITEM, -1, found)

    def mark(self, seen: Seen, ids: Int[Array, "picks"]) -> Seen:
        """Add `ids` to `seen`, skipping any −1."""
        for item in ids:
            slot = self.slots[item]
            bit = (item >= 0).astype(jnp.int32) << slot % LEAF
            seen = seen.at[slot // LEAF].set(seen[slot // LEAF] | bit)
        return seen

    def has(self, seen: Seen, ids: Int[Array, "..."]) -> Bool[Array, "..."]:
        """Whether each of `ids` is in `seen`."""
        slots = self.slots[ids]
        return (seen[slots // LEAF] >> slots % LEAF) & 1 == 1


def _on_cuda() -> bool:
    return "cuda" in jax.devices()[0].client.platform_version.lower()


def _try_tree(points: np.ndarray) -> tuple[Any, tuple[Any, ...]]:
    """Return the leaves' ids and the boxes of a tree, or nothing where the scan is faster."""
    if points.shape[1] > _MOST_TREE_DIMENSIONS:
        return None, ()
    ids = tree.sort_into_leaves(points)
    leaf_points = fill_leaves(points, ids)
    tiny = points.size <= _ALWAYS_WALKED
    if not tiny and tree.share_visited(leaf_points) > _MOST_VISITED:
        return None, ()
    return ids, tree.bound_leaves(leaf_points)


def _scan(index: Index, probes: Array, seen: Array) -> Array:
    return scan(index.leaves, probes, seen)


def _by_platform(index: Index, probes: Array, seen: Array) -> Array:
    if not index.leaves.boxes:
        return _scan(index, probes, seen)
    cuda = walk_in_warps if index.use_kernel else scan
    return lax.platform_dependent(
        index.leaves, probes, seen, cpu=walk_in_turn, cuda=cuda, default=scan
    )


_nearest = for_one_lane(_by_platform, _scan)
