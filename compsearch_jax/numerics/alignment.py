"""The shape of a set of points: its principal axes, its spectrum, and its match to another."""

from typing import Any

import numpy as np

from compsearch_jax.numerics.checks import check_number


def procrustes(points: Any, reference: Any, *, scale: bool = False) -> np.ndarray:
    """Shift, turn and mirror `points` to lie as near as can be to `reference`, row by row.

    With `scale`, also resize them. `points` may have leading axes, as draws do. If the dimensions
    differ, the result has the larger, and the other set counts as padded with zeros. Either may be
    an `Embedding`, whose rows are matched by their order and not by their ids.

    >>> import compsearch_jax as cs
    >>> cs.procrustes([[0, 0], [0, 2]], [[1, 1], [2, 1]], scale=True).round(6).tolist()
    [[1.0, 1.0], [2.0, 1.0]]
    """
    points, reference = _as_points(points, "points"), _as_points(reference, "reference")
    if reference.ndim != 2 or points.shape[-2] != len(reference):
        shapes = f"{points.shape} and {reference.shape}"
        raise ValueError(f"points and reference must have the same items, got {shapes}")
    dim = max(points.shape[-1], reference.shape[-1])
    return align(with_dim(points, dim), with_dim(reference, dim), slice(None), scale)


def align(points: np.ndarray, reference: np.ndarray, rows: Any, scale: bool) -> np.ndarray:
    """Move all `points` so that their `rows` best match `reference`."""
    centred, centre = points - points[..., rows, :].mean(-2, keepdims=True), reference.mean(0)
    matched = centred[..., rows, :]
    left, values, right = np.linalg.svd(matched.mT @ (reference - centre))
    turned = centred @ (left @ right)
    if scale:
        size = np.maximum(np.square(matched).sum((-2, -1)), np.finfo(float).tiny)
        turned *= (values.sum(-1) / size)[..., None, None]
    return turned + centre


def energy_dim(points: Any, *, share: float = 0.99, squared: bool = False) -> int:
    """The fewest principal axes whose singular values hold at least `share` of the sum of all.

    Chumbalov (2023), section 4.3. With `squared`, the values are variances, as in section 5.1.5.

    >>> import compsearch_jax as cs
    >>> cs.energy_dim([[0, 0, 0], [1, 1, 1], [3, 3, 3]])
    1
    """
    share = check_number("share", share, most=1, zero=False)
    points = _as_points(points, "points")
    if points.ndim != 2:
        raise ValueError(f"points must have the shape (items, dim), got {points.shape}")
    energy = np.cumsum(principal_axes(points)[1] ** (2 if squared else 1))
    return int(np.searchsorted(energy, (share - 1e-12) * energy[-1])) + 1


def principal_axes(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The axes as columns, widest first, and the points' standard deviation along each."""
    centred = points - points.mean(0, dtype=float)
    _, values, axes = np.linalg.svd(np.linalg.qr(centred, "r"))
    return axes.T, with_dim(values, len(axes)) / np.sqrt(len(points))


def on_principal_axes(points: np.ndarray) -> np.ndarray:
    """Centre `points`, and turn them so that their widest axis comes first."""
    return ((points - points.mean(0)) @ principal_axes(points)[0]).astype(points.dtype)


def with_dim(points: np.ndarray, dim: int) -> np.ndarray:
    """Cut the last axis to `dim`, or pad it with zeros."""
    extra = max(dim - points.shape[-1], 0)
    return np.pad(points[..., :dim], [(0, 0)] * (points.ndim - 1) + [(0, extra)])


def _as_points(values: Any, name: str) -> np.ndarray:
    points = np.asarray(values, float)
    if points.ndim < 2 or not points.size or not np.isfinite(points).all():
        raise ValueError(f"{name} must be finite, with the shape (items, dim); got {points.shape}")
    return points
