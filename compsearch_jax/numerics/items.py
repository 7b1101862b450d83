"""A table of items: check it, and move it to the origin before it is rounded.

On the host this goes a few rows at a time, so that no copy of all of the table is made.
"""

from collections.abc import Callable, Iterator
from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax
from numpy.typing import DTypeLike

from compsearch_jax.numerics.checks import as_floats, float_type, is_traced, same_rank

_SAMPLED_ROWS = 1024
# Items that lie this many of their deviations from zero lose three bits.
_NEAR = 8
_NUMBERS_A_BLOCK = 2**18
# On a CPU, `jax.device_put` shares an array's memory if it starts at a multiple of this.
_ALIGNMENT = 64


def check_items(items: Any, *, keep_half: bool = False) -> Any:
    """Return `items` as a table of features, in NumPy unless it is traced.

    Floats of fewer than 32 bits are copied to float32, except for float16 with `keep_half`.
    """
    traced = is_traced(items)
    items = jnp.asarray(items) if traced else np.asarray(items)
    is_short = jnp.issubdtype(items.dtype, jnp.floating) and items.dtype.itemsize < 4
    if is_short and not (keep_half and items.dtype == np.float16):
        items = items.astype(np.float32)
    if items.dtype.kind not in "biuf":
        raise ValueError(f"items must be real numbers, got {items.dtype}")
    if items.ndim != 2 or items.shape[1] == 0:
        raise ValueError(f"items must have the shape (items, dim), got {items.shape}")
    if len(items) < 2:
        raise ValueError(f"a search needs at least two items, got {len(items)}")
    if not traced and (place := first_not_finite(items)):
        row, column = place
        raise ValueError(f"items[{row}, {column}] is {items[row, column]}; all must be finite")
    return items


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


def row_blocks(table: np.ndarray) -> Iterator[slice]:
    """Slices that cover the rows of `table` in order."""
    size = max(_NUMBERS_A_BLOCK // max(table.shape[1], 1), 1)
    return (slice(start, start + size) for start in range(0, len(table), size))


def first_not_finite(table: np.ndarray) -> tuple[int, int] | None:
    """The row and the column of the first NaN or infinity."""
    for rows in row_blocks(table):
        if not (finite := np.isfinite(table[rows])).all():
            row, column = np.argwhere(~finite)[0].tolist()
            return rows.start + row, column
    return None


def map_rows(
    function: Callable[[slice], np.ndarray], like: np.ndarray, dtype: DTypeLike
) -> np.ndarray:
    """A read-only table in the shape of `like`, whose `rows` are `function(rows)`."""
    size = like.size * np.dtype(dtype).itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    table = memory[-memory.ctypes.data % _ALIGNMENT :][:size].view(dtype).reshape(like.shape)
    for rows in row_blocks(like):
        table[rows] = function(rows)
    table.flags.writeable = False
    return table


def can_be_shared(table: np.ndarray) -> bool:
    """Whether JAX can compute on the memory of `table` itself, which must then never change."""
    in_place = table.flags.c_contiguous and table.ctypes.data % _ALIGNMENT == 0
    return in_place and not table.flags.writeable
