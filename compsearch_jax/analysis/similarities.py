"""The similarities of all pairs of some items, by which two embeddings are compared."""

import numpy as np
from scipy.spatial.distance import pdist


def some_items(items: np.ndarray, most: int) -> np.ndarray:
    """All `items`, or the same random `most` at every call."""
    if len(items) <= most:
        return items
    return np.sort(np.random.default_rng(0).choice(items, most, replace=False))


def similarities(points: np.ndarray, by_products: bool) -> np.ndarray:
    """Dot products or negated distances, in the order of `np.triu_indices(len(points), 1)`."""
    if by_products:
        return (points @ points.T)[np.triu_indices(len(points), 1)]
    return -pdist(points)


def correlation(first: np.ndarray, second: np.ndarray) -> float:
    """Pearson's, or 0 if either is constant."""
    first, second = first - first.mean(dtype=float), second - second.mean(dtype=float)
    norms = np.linalg.norm(first) * np.linalg.norm(second)
    return float(np.clip(first @ second / norms, -1, 1)) if norms else 0.0
