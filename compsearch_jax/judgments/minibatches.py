"""Answers on the device, shuffled once and cut into equal minibatches."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, Float

from compsearch_jax.embedding.objectives.distances import prefers_table
from compsearch_jax.judgments.answers import Answers
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.numerics.pytree import Pytree, static

_MOST_ITEMS_TO_MERGE = 1000


class Batches(Pytree):
    """Weighted answers. Padding has the weight 0."""

    answers: Answers
    weights: Float[Array, "answers"]
    size: int = static()
    table: bool = static()
    """Whether distances come from the table of all pairs."""
    mesh: Mesh | None = static(default=None)
    """The devices that each hold a part of every minibatch, if there are several."""

    @property
    def count(self) -> int:
        return self.weights.shape[-1] // self.size

    def take(self, step: Array | int) -> tuple[Answers, Float[Array, "size"]]:
        """The minibatch for `step`. They repeat in a cycle."""
        if self.weights.shape[-1] == self.size:
            return self.answers, self.weights
        start = step % self.count * self.size
        weights = lax.dynamic_slice_in_dim(self.weights, start, self.size)
        return self.answers.window(start, self.size), weights

    def sum(self, step: Array | int, terms: Callable[[Answers], Array]) -> Float[Array, ""]:
        """The weighted sum of `terms` over the minibatch for `step`."""
        if (mesh := self.mesh) is None:
            answers, weights = self.take(step)
            return (weights * terms(answers)).sum()

        def share(own: Batches) -> Array:
            own = own.replace(size=self.size // mesh.size, mesh=None)
            return lax.psum(own.sum(step, terms), "answers")

        specs = jax.tree.map(along_columns, self)
        return jax.shard_map(share, mesh=mesh, in_specs=(specs,), out_specs=P(), check_vma=False)(
            self
        )


def along_columns(table: Any) -> P:
    return P(*[None] * (table.ndim - 1), "answers")


def padded(count: int) -> int:
    """Round up by at most an eighth, so that data sets of like size share their compiled code."""
    unit = 1 << max(count.bit_length() - 4, 6)
    return -(-count // unit) * unit


def make_batches(
    rng: np.random.Generator,
    lanes: Sequence[Judgments],
    size: int,
    dim: int,
    slots: int = 0,
    fill: bool = False,
) -> Batches:
    """Stack one set of judgments for each lane, in batches of about `size`, on the host.

    There are at least `slots` columns, so that a subset can take the shape of the whole. With
    `fill`, spare columns are no padding, but share the weight of the answers that they repeat.
    """
    prepared = [_weighted_decisions(judgments) for judgments in lanes]
    slots = max(slots, padded(max(len(ids) for ids, _ in prepared)))
    count = max(slots // size, 1)
    size = -(-slots // count)
    width = prepared[0][0].shape[1]
    ids = np.empty((len(lanes), width, count * size), np.int32)
    weights = np.empty((len(lanes), count * size), np.float32)
    for lane, (rows, row_weights) in enumerate(prepared):
        order: Any = np.arange(count * size, dtype=np.int32 if count * size < 2**31 else np.int64)
        rng.shuffle(order)
        weights[lane] = order < len(rows)
        if fill:
            copies, rest = divmod(len(order), len(rows))
            weights[lane] = 1 / (copies + (order % len(rows) < rest))
        order %= len(rows)  # Padding repeats real rows, on which any model is well behaved.
        for column in range(width):
            ids[lane, column] = rows[order, column]
        if row_weights is not None:
            weights[lane] *= row_weights[order]
    table = prefers_table(len(lanes[0].ids), dim, size * width)
    return Batches(Answers(ids, lanes[0]._form), weights, size, table)  # type: ignore[arg-type]


def _weighted_decisions(judgments: Judgments) -> tuple[np.ndarray, np.ndarray | None]:
    """Among few items, repeated answers merge into counts."""
    ids, rows = judgments._decisions()
    weights = judgments.weights
    if weights is not None and rows is not None:
        weights = weights[rows]
    items = len(judgments.ids)
    if ids.shape[1] > 3 or items > _MOST_ITEMS_TO_MERGE:
        return ids, weights
    codes = (ids[:, 0] * items + ids[:, 1]) * items + ids[:, 2]
    if items**3 < 8 * len(codes):
        totals = np.bincount(codes, weights)
        distinct = np.flatnonzero(totals)
        totals = totals[distinct]
    else:
        distinct, which = np.unique(codes, return_inverse=True)
        totals = np.bincount(which, weights)
    return np.stack(np.unravel_index(distinct, (items,) * 3), 1), totals
