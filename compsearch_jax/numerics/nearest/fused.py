"""The nearest unseen item among few: every distance from differences, in one reduction."""

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from compsearch_jax.numerics.nearest.leaves import Leaves, nearest_in_rows, unpack
from compsearch_jax.numerics.nearest.seen import Seen
from compsearch_jax.numerics.sums import sum_over_axes


def measure_all(
    leaves: Leaves, probes: Float[Array, "lanes picks dim"], seen: Seen
) -> Int[Array, "lanes picks"]:
    """For each probe in turn. An accelerator writes no distance out, and makes a launch a pick."""
    lanes, picks, dim = probes.shape
    ids, columns = leaves.ids.ravel(), leaves.points.swapaxes(0, 1).reshape(dim, -1)
    closed = unpack(seen.all_words(len(leaves.ids)) | leaves.empty).reshape(lanes, -1)

    def nearest(probe: Float[Array, "lanes dim"], closed: Array) -> Array:
        squares = sum_over_axes(lambda axis: jnp.square(columns[axis] - probe[:, axis, None]), dim)
        return nearest_in_rows(squares, ids, closed).item

    found = []
    for turn in range(picks):
        found.append(nearest(probes[:, turn], closed))
        closed |= ids == found[-1][:, None]
    return jnp.stack(found, 1)
