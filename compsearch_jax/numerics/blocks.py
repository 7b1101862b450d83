"""Work through a table on the host a few rows at a time, so that no copy of all of it is made."""

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import DTypeLike

_NUMBERS_A_BLOCK = 2**18
# On a CPU, `jax.device_put` shares an array's memory if it starts at a multiple of this.
_ALIGNMENT = 64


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
