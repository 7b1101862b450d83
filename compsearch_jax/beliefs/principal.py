"""The items in their principal axes, in a unit of their own."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from compsearch_jax.numerics.checks import float_type, is_traced

_SAMPLE, _BLOCK = 8192, 16384
_MOST_AXES, _FEWEST_AXES = 512, 64
# A step reads the whole table, so a large catalogue keeps only as many axes as fit in this.
_MOST_NUMBERS = 96_000_000
# When the axes are found, a row counts as at most this many times as far out as a typical one.
_WILD = 5.0
# No coordinate is larger, in the unit below, so that its fourth power is finite.
_FARTHEST = 1e6


class Principal(NamedTuple):
    """The unit is the items' deviation along the line between a typical pair of them."""

    columns: Float[Array, "axes items"]
    """Each item's place, from the mean. The widest axis comes first."""
    variances: Float[Array, "axes"]
    squares: Float[Array, "items"]
    """Each item's squared length."""


def principal(items: Float[Any, "items dim"]) -> Principal:
    """Find the axes on a sample of `items`, which lie about the origin, and turn all into them."""
    count, dim = items.shape
    axes = min(dim, count, _MOST_AXES, max(_MOST_NUMBERS // count, _FEWEST_AXES))
    dtype = float_type(items)
    if is_traced(items):
        items = lax.stop_gradient(items)
        mean, basis, variances = _find_axes(jnp, items[_sample(count)], axes)
        turned = jnp.matmul(basis, (items - mean).T, precision=lax.Precision.HIGHEST)
        columns = turned.clip(-_FARTHEST, _FARTHEST)
        return Principal(columns, variances, jnp.square(columns).sum(0))
    items = np.asarray(items)
    mean, basis, variances = _find_axes(np, items[_sample(count)].astype(float), axes)
    table, squares = np.empty((axes, count), dtype), np.empty(count, dtype)
    for start in range(0, count, _BLOCK):
        rows = slice(start, start + _BLOCK)
        block = (basis @ (items[rows] - mean).T).clip(-_FARTHEST, _FARTHEST)
        table[:, rows], squares[rows] = block, np.square(block).sum(0)
    return Principal(jnp.asarray(table), jnp.asarray(variances, dtype), jnp.asarray(squares))


def _sample(count: int) -> np.ndarray:
    if count <= _SAMPLE:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, _SAMPLE, replace=False))


def _find_axes(xp: Any, rows: Any, axes: int) -> tuple[Any, Any, Any]:
    """The mean, the map from there into the axes, and the variance along each."""
    peaks = xp.abs(rows).max(1)
    typical = xp.sort(peaks)[(len(peaks) + (peaks == 0).sum() - 1) // 2]
    typical = xp.where(typical > 0, typical, 1)
    rows = rows / xp.maximum(typical, peaks / _WILD)[:, None]
    mean = rows.mean(0)
    rows = rows - mean
    if len(rows) < rows.shape[1]:
        _, lengths, directions = xp.linalg.svd(rows, full_matrices=False)
        variances = lengths**2 / len(rows)
    else:
        variances, vectors = xp.linalg.eigh(rows.T @ rows / len(rows))
        variances, directions = xp.maximum(variances[::-1], 0), vectors.T[::-1]
    variances, directions = variances[:axes], directions[:axes]
    # The sign of an axis differs between back ends.
    largest = directions[xp.arange(axes), xp.abs(directions).argmax(1)]
    directions = directions * xp.sign(largest)[:, None]
    total = variances.sum()
    unit = xp.where(total > 0, (variances**2).sum() / xp.where(total > 0, total, 1), 1)
    return mean * typical, directions / (typical * unit**0.5), variances / unit
