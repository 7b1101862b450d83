"""The items in their leading principal axes, and what is left of them beside those."""

from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from compsearch_jax.numerics.checks import float_type, is_traced
from compsearch_jax.numerics.items import row_blocks
from compsearch_jax.numerics.reductions import row_products
from compsearch_jax.numerics.safe import matmul

Table = Array | np.ndarray

LEADING = 32
# The axes come from a sample of the items. With wide rows its size sets the cost, by its cube.
_SAMPLE, _WIDE, _WIDE_SAMPLE = 8192, 1024, 1024
# In that sample, a row counts as at most this many times as far out as a typical one.
_WILD = 10.0
# No coordinate is larger, in the unit of `Principal`, so that its fourth power is finite.
_FARTHEST = 1e7
# Up to this many products with every row are quicker as one fused sum than as a matrix product.
_MOST_FUSED = 5


class Principal(NamedTuple):
    """Places from the items' mean. The unit is their deviation along a typical pair's line.

    The table of the items is not copied, so the methods that need more than the leading axes take
    it as an argument.
    """

    columns: Float[Array, "leading items"]
    """The widest axis comes first."""
    squares: Float[Array, "items"]
    """The squared length of each column."""
    variances: Float[Array, "axes"]
    """Along all axes, the leading ones included."""
    basis: Float[Array, "leading dim"]
    mean: Float[Array, "dim"]
    unit: Float[Array, ""]

    @property
    def has_rest(self) -> bool:
        """Whether the leading axes leave anything out."""
        return len(self.variances) > len(self.columns)

    def places(
        self, table: Float[Array, "items dim"], ids: Int[Array, "n"]
    ) -> tuple[Float[Array, "n leading"], Float[Array, "n rest"]]:
        """Some items in the leading axes, and their remainders, which are empty if all are zero."""
        leading = self.columns[:, ids].T
        if not self.has_rest:
            return leading, leading[:, :0]
        rows = table[ids].astype(self.mean.dtype)
        rows = ((rows - self.mean[None]) / self.unit).clip(-_FARTHEST, _FARTHEST)
        return leading, rows - matmul(leading, self.basis)

    def along(
        self, table: Float[Array, "n dim"], remainders: Float[Array, "k dim"]
    ) -> Float[Array, "k n"]:
        """The product of each item's remainder with each of `remainders`."""
        vectors = remainders / self.unit
        if table.dtype != vectors.dtype:
            products = row_products(vectors, table)
        elif len(vectors) <= _MOST_FUSED:
            products = (table[:, None] * vectors[None]).sum(-1).T
        else:
            products = matmul(vectors, table.T)
        return products - matmul(vectors, self.mean)[:, None]


def principal(table: Float[Table, "items dim"]) -> Principal:
    """Find the axes of items that lie about the origin, and turn the items into them."""
    dtype, sample = float_type(table), _sample(*table.shape)
    columns: Table
    if is_traced(table):
        table = lax.stop_gradient(jnp.asarray(table, dtype))
        with jax.default_matmul_precision("highest"):
            variances, basis, mean, unit = _find_axes(jnp, table[sample])
            columns = basis @ ((table - mean[None]) / unit).clip(-_FARTHEST, _FARTHEST).T
    else:
        table = np.asarray(table)
        variances, basis, mean, unit = _find_axes(np, table[sample].astype(float))
        columns = np.empty((len(basis), len(table)), dtype)
        for rows in row_blocks(table):
            columns[:, rows] = basis @ ((table[rows] - mean) / unit).clip(-_FARTHEST, _FARTHEST).T
    squares = sum(axis * axis for axis in columns)
    parts = columns, squares, variances, basis, mean, unit
    return Principal(*(jnp.asarray(part, dtype) for part in parts))


def _sample(count: int, dim: int) -> np.ndarray:
    size = _WIDE_SAMPLE if dim > _WIDE else _SAMPLE
    if count <= size:
        return np.arange(count)
    return np.sort(np.random.default_rng(0).choice(count, size, replace=False))


def _find_axes(xp: ModuleType, rows: Table) -> tuple[Table, Table, Table, Table]:
    """The variances, basis, mean and unit of `Principal`. `xp` is NumPy or JAX's NumPy."""
    peaks = xp.abs(rows).max(1)
    # The median of those that are not zero.
    typical = xp.sort(peaks)[(len(peaks) + (peaks == 0).sum() - 1) // 2]
    typical = xp.where(typical > 0, typical, 1)
    rows = rows / xp.maximum(typical, peaks / _WILD)[:, None]
    mean = rows.mean(0)
    rows = rows - mean[None]
    if len(rows) < rows.shape[1]:
        _, lengths, directions = xp.linalg.svd(rows, full_matrices=False)
        variances = lengths**2 / len(rows)
    else:
        variances, vectors = xp.linalg.eigh(rows.T @ rows / len(rows))
        variances, directions = xp.maximum(variances[::-1], 0), vectors.T[::-1]
    spread = variances.sum() > 0
    square = xp.where(spread, (variances**2).sum() / xp.where(spread, variances.sum(), 1), 1)
    return variances / square, directions[:LEADING], mean * typical, typical * square**0.5
