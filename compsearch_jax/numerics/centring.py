"""Move items to the origin before they are rounded to the working precision."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from compsearch_jax.numerics.blocks import map_rows, row_blocks
from compsearch_jax.numerics.checks import as_floats, float_type, is_traced, same_rank

_SAMPLED_ROWS = 1024
# Items that lie this many of their deviations from zero lose three bits.
_NEAR = 8


def centre(items: Any) -> tuple[Any, Any]:
    """Return an origin, and checked `items` relative to it, both in the working precision.

    Concrete items are shifted in float64, so a table of timestamps keeps its digits in float32.
    The origin is the median, which one wild row does not drag away from the rest. It comes as two
    rows, a rounded value and the remainder, which `relative_to` subtracts in turn.
    """
    dtype = float_type(items)
    if is_traced(items):
        items = items.astype(dtype)
        median = jnp.median(lax.stop_gradient(items), 0)
        return jnp.stack([median, jnp.zeros_like(median)]), items - median[None]
    items = np.asarray(items)
    columns = items.T
    origin = np.concatenate([_median(columns[some].T) for some in row_blocks(columns)])
    check_range(items, origin)
    centred = map_rows(lambda rows: items[rows].astype(float) - origin, items, dtype)
    return np.stack([origin, origin - origin.astype(dtype)]).astype(dtype), centred


def is_near_zero(items: np.ndarray) -> bool:
    """Whether the items lie so near zero, for their spread, that centring would save few digits."""
    sample = items[:: -(-len(items) // _SAMPLED_ROWS)].astype(float)
    middle = _median(sample)
    return bool(np.abs(middle).mean() <= _NEAR * np.median(np.abs(sample - middle).mean(1)))


def check_range(items: np.ndarray, origin: np.ndarray) -> None:
    """Refuse items that the working precision cannot hold, or not relative to `origin`."""
    dtype = float_type(items)
    limits, largest, widest = np.finfo(dtype), 0.0, 0.0
    for rows in row_blocks(items):
        block = items[rows].astype(float)
        largest = max(largest, block.max(), -block.min())
        if widest < float(limits.tiny) * 1e8:
            widest = max(widest, np.abs(block - origin).max())
    advice = "rescale them" + (", or compute in float64" if dtype == np.float32 else "")
    if largest > float(limits.max) * 1e-6:
        raise ValueError(f"items as large as {largest:.3g} overflow {dtype}; {advice}")
    if 0 < widest < float(limits.tiny) * 1e8:
        raise ValueError(f"items that differ by only {widest:.3g} underflow {dtype}; {advice}")


def _median(items: np.ndarray) -> np.ndarray:
    with np.errstate(over="ignore"):  # `check_range` names that cause.
        return np.median(items.astype(float), 0, overwrite_input=True)


def relative_to(origin: Any, points: Any) -> Any:
    """Shift `points` as `centre` shifted the items."""
    dtype = origin.dtype
    if not is_traced(origin, points):
        origin, points = np.asarray(origin), np.asarray(points, float)
    else:
        origin, points = as_floats(origin, points)
    points, rounded, remainder = same_rank(points, origin[0], origin[1])
    return (points - rounded - remainder).astype(dtype)
