"""Running totals of counts, and the list of the places where a flag is set."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from compsearch_jax.numerics.device_tuning import device_tuning

_ROW, _MOST_IN_ONE_ROW = 128, 4096


def running_total(counts: Int[Array, "n"] | Bool[Array, "n"]) -> Int[Array, "n"]:
    """`cumsum`. On an accelerator that takes five launches, and these masked sums take two."""
    counts = counts.astype(jnp.int32)
    if not device_tuning().fuses_sums:
        return counts.cumsum(dtype=jnp.int32)
    if len(counts) <= _MOST_IN_ONE_ROW:
        return _along_rows(counts)
    table = jnp.pad(counts, (0, -len(counts) % _ROW)).reshape(-1, _ROW)
    rows = table.sum(1, dtype=jnp.int32)
    before = running_total(rows) - rows
    return (before[:, None] + _along_rows(table)).ravel()[: len(counts)]


def list_places(
    flags: Bool[Array, "n"], ranks: Int[Array, "n"], blank: Int[Array, "size"]
) -> Int[Array, "size"]:
    """Write the place of each flag that is set into `blank`, at its rank if that is in range."""
    places = jnp.arange(len(flags), dtype=jnp.int32)
    listed = blank.at[jnp.where(flags, ranks, len(blank))]
    return listed.set(places, mode="drop", wrap_negative_indices=False)


def _along_rows(table: Int[Array, "... n"]) -> Int[Array, "... n"]:
    order = jnp.arange(table.shape[-1], dtype=np.int32)
    return jnp.where(order[:, None] >= order, table[..., None, :], 0).sum(-1, dtype=jnp.int32)
