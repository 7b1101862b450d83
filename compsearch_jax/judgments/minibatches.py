"""Answers on the device, shuffled once and cut into equal minibatches."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.sharding import Mesh
from jax.sharding import PartitionSpec as P
from jaxtyping import Array, Float, PyTree

from compsearch_jax.judgments.answers import Answers
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.numerics.device_tuning import device_tuning
from compsearch_jax.numerics.pytree import Pytree, static

_MOST_ITEMS_TO_MERGE, _MOST_TABLE_ITEMS = 1000, 4096
_FEWEST_TO_SHUFFLE_ON_DEVICE = 2**21
_PRODUCTS_A_CELL = 24

Decisions = tuple[np.ndarray, np.ndarray | None]
"""Rows of ids, and any weights."""


class Batches(Pytree):
    """Weighted answers. Padding has the weight 0."""

    answers: Answers
    weights: Float[Array | np.ndarray, "answers"]
    size: int = static()
    table: bool = static()
    """Whether distances come from the table of all pairs."""
    mesh: Mesh | None = static(default=None)
    """The devices that each hold a part of every minibatch, if there are several."""

    @property
    def count(self) -> int:
        return self.weights.shape[-1] // self.size

    @property
    def width(self) -> int:
        """The ids in an answer."""
        return self.answers.ids.shape[-2]

    def take(self, step: Array | int) -> tuple[Answers, Float[Array, "size"]]:
        """The minibatch for `step`. They repeat in a cycle."""
        if self.weights.shape[-1] == self.size:
            return self.answers, jnp.asarray(self.weights)
        start = step % self.count * self.size
        weights = lax.dynamic_slice_in_dim(self.weights, start, self.size)
        return self.answers.window(start, self.size), weights

    def weighted_sum(
        self, step: Array | int, terms: Callable[..., Array], *shared: PyTree
    ) -> Float[Array, ""]:
        """Of `terms(*shared, answers)` over the minibatch for `step`.

        With several devices, an array that `terms` indexes as it stands must be among `shared`.
        """
        if (mesh := self.mesh) is None:
            answers, weights = self.take(step)
            values = terms(*shared, answers)
            return (weights.astype(values.dtype) * values).sum()

        def share(own: Batches, shared: tuple[PyTree, ...]) -> Array:
            own = own.replace(size=self.size // mesh.size, mesh=None)
            return lax.psum(own.weighted_sum(step, terms, *shared), "answers")

        specs = jax.tree.map(along_columns, self), P()
        on_each = jax.shard_map(share, mesh=mesh, in_specs=specs, out_specs=P(), check_vma=False)
        return on_each(self, shared)


def along_columns(table: Array | np.ndarray) -> P:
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
    without: Sequence[np.ndarray] = (),
) -> Batches:
    """Stack one set of judgments for each lane, in batches of about `size`.

    There are at least `slots` columns, so that a subset can take the shape of the whole. With
    `fill`, spare columns are no padding, but share the weight of the answers that they repeat.
    `without` has for each lane a mask of rows to leave out. A large set is shuffled on the device,
    where such rows just get the weight 0.
    """
    items, rows = len(lanes[0].ids), len(lanes[0])
    is_large = rows >= _FEWEST_TO_SHUFFLE_ON_DEVICE and not fill and not _merges(lanes[0])
    if is_large:
        masks = without or [np.zeros(len(judgments), bool) for judgments in lanes]
        prepared = list(map(_masked_decisions, lanes, masks))
    else:
        kept = [one[~mask] for one, mask in zip(lanes, without, strict=False)] or lanes
        prepared = list(map(_weighted_decisions, kept))
    slots = max(slots, padded(max(len(ids) for ids, _ in prepared)))
    count = max(slots // size, 1)
    size = -(-slots // count)
    if is_large:
        shuffled = [_shuffle_on_device(*one, *_shifts(rng, count, size)) for one in prepared]
        ids, weights = (
            shuffled[0] if len(lanes) == 1 else map(jnp.vstack, zip(*shuffled, strict=True))
        )
    else:
        ids, weights = _shuffle_on_host(rng, prepared, count * size, fill)
    answers = Answers(ids, lanes[0]._form)
    if lanes[0]._people is not None:
        answers = Answers(ids[:, :-1], answers.form, ids[:, -1])
    return Batches(answers, weights, size, prefers_table(items, dim, size * answers.ids.shape[1]))


def prefers_table(items: int, dim: int, cells: int) -> bool:
    """Whether all pairs of items cost less than gathering a point for each of `cells` ids."""
    cost = items**2 * (4 + dim * device_tuning().table_cost_a_dim)
    return items <= _MOST_TABLE_ITEMS and cost < cells * (dim - 2)


def prefers_products(items: int, cells: int) -> bool:
    """`prefers_table` for the many dimensions of a sparse fit, whose table is a single product."""
    return items <= _MOST_TABLE_ITEMS and items**2 < _PRODUCTS_A_CELL * cells


def _shuffle_on_host(
    rng: np.random.Generator, lanes: Sequence[Decisions], slots: int, fill: bool
) -> tuple[np.ndarray, np.ndarray]:
    width = lanes[0][0].shape[1]
    ids = np.empty((len(lanes), width, slots), np.int32)
    weights = np.empty((len(lanes), slots), np.float32)
    for lane, (rows, row_weights) in enumerate(lanes):
        order: np.ndarray = np.arange(slots, dtype=np.int32 if slots < 2**31 else np.int64)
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
    return ids, weights


def _shifts(rng: np.random.Generator, count: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    down = rng.integers(count, size=(2, size), dtype=np.uint32)
    return down, rng.integers(size, size=(2, count), dtype=np.uint32)


@jax.jit
def _shuffle_on_device(
    rows: Array, weights: Array, down: Array, across: Array
) -> tuple[Array, Array]:
    """One lane. Lay the rows out as a grid with a batch on each line. Then rotate each column of
    the grid and each line by its own amount, twice. That permutes them without a sort."""
    count, size = across.shape[1], down.shape[1]
    line, column = jnp.divmod(jnp.arange(count * size, dtype=jnp.uint32), size)
    for by_column, by_line in zip(down, across, strict=True):
        line = (line + by_column[column]) % count
        column = (column + by_line[line]) % size
    order = line * size + column
    real = order % len(rows)
    weights = jnp.where(order < len(rows), weights[real].astype(jnp.float32), 0)
    return jnp.stack([rows[real, i] for i in range(rows.shape[1])])[None], weights[None]


def _merges(judgments: Judgments) -> bool:
    is_few = len(judgments.ids) <= _MOST_ITEMS_TO_MERGE
    return is_few and judgments._positions.shape[1] == 3 and judgments._people is None


def _decisions(judgments: Judgments) -> tuple[np.ndarray, np.ndarray | None]:
    """With any people as a last column, so that they are shuffled along."""
    ids, rows = judgments._decisions()
    if (people := judgments._people) is not None:
        ids = np.column_stack([ids, people if rows is None else people[rows]])
    return ids, rows


def _masked_decisions(judgments: Judgments, without: np.ndarray) -> Decisions:
    ids, rows = _decisions(judgments)
    weights = ~without if judgments.weights is None else ~without * judgments.weights
    return ids, weights if rows is None else weights[rows]


def _weighted_decisions(judgments: Judgments) -> Decisions:
    """Among few items, repeated answers merge into counts."""
    ids, rows = _decisions(judgments)
    weights = judgments.weights
    if weights is not None and rows is not None:
        weights = weights[rows]
    items = len(judgments.ids)
    if not _merges(judgments):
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
