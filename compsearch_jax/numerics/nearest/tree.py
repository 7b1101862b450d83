"""Build a k-d tree on the host.

It is an ordinary tree of median splits along the longest side, stored four levels to a node: a
node holds the bounding boxes of up to 16 children. A walk then tests all 16 with a few vector
instructions, where a binary tree would take four branches that no processor predicts.
"""

import numpy as np

from compsearch_jax.numerics.nearest.leaves import LEAF, NO_ITEM

FAN_OUT = 16


def sort_into_leaves(points: np.ndarray) -> np.ndarray:
    """Return the ids in each leaf of the tree, in rising order. Leaves are evenly filled."""
    needed = -(-len(points) // LEAF)
    per_branch = 1  # Leaves under one child of the root, which alone may lack children.
    while per_branch * FAN_OUT < needed:
        per_branch *= FAN_OUT
    ids = np.full((-(-needed // per_branch) * per_branch, LEAF), NO_ITEM, np.int32)

    def split(members: np.ndarray, columns: np.ndarray, leaves: np.ndarray, per_child: int) -> None:
        if len(leaves) == 1:
            leaves[0, : len(members)] = np.sort(members)
            return
        if len(leaves) == per_child:
            per_child //= FAN_OUT
        left = len(leaves) // per_child // 2 * per_child
        cut = len(members) * left // len(leaves)
        order = np.argpartition(columns[np.ptp(columns, axis=1).argmax()], cut)
        for side, part in ((order[:cut], leaves[:left]), (order[cut:], leaves[left:])):
            split(members[side], columns.take(side, axis=1), part, per_child)

    split(np.arange(len(points), dtype=np.int32), np.ascontiguousarray(points.T), ids, per_branch)
    return ids


def bound_leaves(leaf_points: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the boxes of each level, from the root down. An absent child is infinitely far."""

    def group(corners: np.ndarray, absent: float) -> np.ndarray:
        padded = np.pad(corners, ((0, -len(corners) % FAN_OUT), (0, 0)), constant_values=absent)
        return padded.reshape(-1, FAN_OUT, corners.shape[1]).mT

    low = high = leaf_points
    levels: list[np.ndarray] = []
    while not levels or len(low) > 1:
        low, high = group(low.min(2), np.inf), group(high.max(2), -np.inf)
        levels.insert(0, np.stack([low, high], 1))
    return tuple(levels)


def share_visited(leaf_points: np.ndarray) -> float:
    """Estimate the share of the leaves that a walk opens, by how well the boxes prune.

    Real features often fill few of their dimensions, so this is measured and not derived from
    the shape. Each probe is an item; it must open every box nearer than the best item in the
    closest few other leaves.
    """
    low, high = leaf_points.min(2), leaf_points.max(2)
    shares = []
    for leaf in np.unique(np.linspace(0, len(low) - 1, 32).astype(int)):
        probe = leaf_points[leaf, :, 0]
        bounds = np.square(probe - np.clip(probe, low, high)).sum(1)
        closest = np.argsort(bounds)[:64]
        others = leaf_points[closest[closest != leaf]]
        reach = np.square(others - probe[:, None]).sum(1).min(initial=np.inf)
        shares.append(np.mean(bounds <= reach))
    return float(np.mean(shares))
