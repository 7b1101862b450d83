"""An index over the items, which picks its own method."""

from typing import Any, Self

import chex
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from compsearch_jax.numerics.batching import for_one_lane
from compsearch_jax.numerics.checks import is_traced
from compsearch_jax.numerics.device_tuning import device_tuning, local_devices
from compsearch_jax.numerics.nearest import tree, trial
from compsearch_jax.numerics.nearest.kernel import has_triton, walk_in_warps
from compsearch_jax.numerics.nearest.leaves import LEAF, NO_ITEM, Leaves, fill_leaves
from compsearch_jax.numerics.nearest.scan import measure_all, scan, weighted_scan
from compsearch_jax.numerics.nearest.seen import Bits, Seen, nothing_seen
from compsearch_jax.numerics.nearest.walk import walk_in_turn
from compsearch_jax.numerics.nearest.worklist import walk_together
from compsearch_jax.numerics.pytree import Pytree, static

METHODS: dict[str, trial.Method] = {
    "tree": walk_in_turn,
    "fused": measure_all,
    "worklist": walk_together,
    "kernel": walk_in_warps,
    "scan": scan,
}

# Above this, neither a tree nor a sum that is written out for each axis pays.
_MOST_DIMENSIONS = 32
# For each item that it opens, a walk costs about three times what a scan does.
_MOST_VISITED = 0.3
# Up to this many coordinates, opening every leaf costs less than starting a scan.
_ALWAYS_WALKED = 2500
# On an accelerator, measuring so many coordinates takes less than the launches of a work list or
# a scan; and so many take far more. In between, a trial decides.
_ALWAYS_FUSED, _NEVER_FUSED = 2**13, 2**17


class Index(Pytree):
    """Finds the exact nearest unseen item. Ties go to the lowest id."""

    leaves: Leaves
    zoom: Float[Array, ""]
    """The power of two by which the leaves are scaled, so that squares stay in range."""
    slots: Int[Array, "items"]
    on_accelerator: str = static()
    """The one of `METHODS` that an accelerator uses."""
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
            std = jnp.asarray(std, points.dtype) if traced else std
            weights = 1 / xp.maximum(std * zoom, xp.finfo(points.dtype).eps)
            metric = xp.stack([points.T, weights.astype(points.dtype).T])
        if ids is None:
            ids = np.arange(count + -count % LEAF, dtype=np.int32).reshape(-1, LEAF)
            ids[ids >= count] = NO_ITEM
        empty = np.packbits(ids == NO_ITEM, bitorder="little").view("<i4")
        leaves = Leaves._make([fill_leaves(points, ids), ids, empty, boxes])
        slots: Any = np.argsort(ids.ravel())[:count].astype(np.int32)
        method, *others = ["scan"] if std is not None else candidates(leaves)
        if others and not traced and not device_tuning().lanes_in_turn:
            method = trial.fastest({name: METHODS[name] for name in (method, *others)}, leaves)
        return jax.tree.map(jnp.asarray, cls(leaves, zoom, slots, method, metric))

    @property
    def method(self) -> str:
        """The one of `METHODS` that the default device uses."""
        if not device_tuning().lanes_in_turn:
            return self.on_accelerator
        return "tree" if self.leaves.boxes else "scan"

    def blank(self, most: int | None = None) -> Seen:
        """Nothing seen yet. A search that marks at `most` so many ids, each once, may say so."""
        return nothing_seen(len(self.leaves.ids), most)

    def nearest(self, probes: Float[Array, "picks dim"], seen: Seen) -> Int[Array, "picks"]:
        """For each probe in turn, the nearest item neither seen nor just picked; else −1."""
        chex.assert_shape(probes, (None, self.leaves.points.shape[1]))
        # However wild a probe, its distances stay finite, so it gets some item.
        reach = np.sqrt(jnp.finfo(probes.dtype).max / (16 * probes.shape[1])).astype(probes.dtype)
        probes = jnp.clip(jnp.nan_to_num(probes * self.zoom), -reach, reach)
        if self.metric is None:
            found = _nearest(self, probes, seen)
        else:
            found = weighted_scan(*lax.stop_gradient((self.metric, probes)), self._words(seen))
        return jnp.where(found == NO_ITEM, -1, found)

    def mark(self, seen: Seen, ids: Int[Array, "picks"]) -> Seen:
        """Add `ids` to `seen`, skipping any −1."""
        return seen.add(jnp.where(ids < 0, -1, self.slots[ids]))

    def mark_where(self, mask: Bool[Array, "items"]) -> Bits:
        """A record in which the items of `mask` are seen."""
        bits = jnp.where(mask, np.int32(1) << self.slots % LEAF, 0)
        return Bits(jnp.zeros(len(self.leaves.ids), jnp.int32).at[self.slots // LEAF].add(bits))

    def marked(self, seen: Seen, ids: Int[Array, "n"] | None = None) -> Bool[Array, "n"]:
        """Whether each item, or each of `ids`, is in `seen`."""
        slots = self.slots if ids is None else self.slots[ids]
        return (self._words(seen)[slots // LEAF] >> slots % LEAF) & 1 == 1

    def _words(self, seen: Seen) -> Int[Array, "leaves"]:
        return jax.tree.map(lambda part: part[None], seen).all_words(len(self.leaves.ids))[0]


def candidates(leaves: Leaves) -> list[str]:
    """The methods that may be the fastest on an accelerator. The first is in plain JAX."""
    names, coordinates = [], leaves.points.size
    if leaves.points.shape[1] <= _MOST_DIMENSIONS and coordinates <= _NEVER_FUSED:
        names.append("fused")
    if not names or coordinates > _ALWAYS_FUSED:
        names.append("worklist" if leaves.boxes else "scan")
    if leaves.boxes and _on_cuda() and has_triton():
        names.append("kernel")
    return names


def _on_cuda() -> bool:
    return "cuda" in local_devices()[0].client.platform_version.lower()


def _try_tree(points: np.ndarray) -> tuple[Any, tuple[Any, ...]]:
    """Return the leaves' ids and the boxes of a tree, or nothing where the scan is faster."""
    if points.shape[1] > _MOST_DIMENSIONS:
        return None, ()
    ids = tree.sort_into_leaves(points)
    leaf_points = fill_leaves(points, ids)
    tiny = points.size <= _ALWAYS_WALKED
    if not tiny and tree.share_visited(leaf_points) > _MOST_VISITED:
        return None, ()
    return ids, tree.bound_leaves(leaf_points)


def _scan(index: Index, probes: Array, seen: Seen) -> Array:
    return scan(index.leaves, probes, seen)


def _by_method(index: Index, probes: Array, seen: Seen) -> Array:
    """Two methods suit one platform only, and a caller may place arrays on another."""
    arguments, method = (index.leaves, probes, seen), index.method
    if method == "tree":
        return lax.platform_dependent(*arguments, cpu=walk_in_turn, default=scan)
    if method == "kernel":
        return lax.platform_dependent(*arguments, cuda=walk_in_warps, default=scan)
    return METHODS[method](*arguments)


_nearest = for_one_lane(_by_method, _scan)
