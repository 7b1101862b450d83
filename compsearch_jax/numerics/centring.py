"""Move items to the origin before they are rounded to the working precision."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from compsearch_jax.numerics.checks import float_type, is_traced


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
        return jnp.stack([median, jnp.zeros_like(median)]), items - median
    limits = np.finfo(dtype)
    items = np.asarray(items, float)
    advice = "rescale them" + (", or compute in float64" if dtype == np.float32 else "")
    if (largest := np.abs(items).max()) > float(limits.max) * 1e-6:
        raise ValueError(f"items as large as {largest:.3g} overflow {dtype}; {advice}")
    origin = np.median(items, 0)
    centred = items - origin
    if 0 < (widest := np.abs(centred).max()) < float(limits.tiny) * 1e8:
        raise ValueError(f"items that differ by only {widest:.3g} underflow {dtype}; {advice}")
    return np.stack([origin, origin - origin.astype(dtype)]).astype(dtype), centred.astype(dtype)


def relative_to(origin: Any, points: Any) -> Any:
    """Shift `points` as `centre` shifted the items."""
    if not is_traced(origin, points):
        origin, points = np.asarray(origin), np.asarray(points, float)
    return (points - origin[0] - origin[1]).astype(origin.dtype)
