"""The key of each search, and the random target that depends on it alone."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray, UInt32

from compsearch_jax.beliefs.discrete import check_prior
from compsearch_jax.beliefs.gaussian import Gaussian
from compsearch_jax.beliefs.region import Region
from compsearch_jax.numerics.items import relative_to
from compsearch_jax.numerics.memory import check_memory
from compsearch_jax.numerics.safe import matmul
from compsearch_jax.simulation.tickets import Ranges, RangeTable

_MOST_DRAWN_BITS = 16

Targets = Callable[[Ranges, int], np.ndarray | Array]
"""The targets of the searches with these numbers, padded to so many rows."""


def search_keys(key: PRNGKeyArray, numbers: Int[Array, "2 searches"]) -> PRNGKeyArray:
    """`fold_in(key, i)` for search i. From 2³¹ on, each 2³¹ searches have a parent of their own."""
    unused = jax.random.fold_in(key, np.uint32(2**32 - 1))

    def of(high: Array, low: Array) -> PRNGKeyArray:
        return jax.random.fold_in(jnp.where(high > 0, jax.random.fold_in(unused, high), key), low)

    return jax.vmap(of)(*numbers)


def prior_bounds(prior: Any, count: int) -> UInt32[Array, "items"]:
    """The cumulative prior in whole numbers. In float32, rare items among millions would vanish."""
    totals = check_prior(prior, count).cumsum()
    return jnp.asarray(np.round(totals / totals[-1] * 2**31).astype(np.uint32))


def draw_item(key: PRNGKeyArray, count: int, bounds: Array | None) -> Int[Array, ""]:
    """An id for the search that has `key`: uniform, or by the `prior_bounds`."""
    key = jax.random.fold_in(key, 0)
    if bounds is None:
        return jax.random.randint(key, (), 0, count, jnp.int32)
    place = jax.random.bits(key, dtype=jnp.uint32) >> 1
    return jnp.searchsorted(bounds, place, side="right").astype(jnp.int32)


def crowd_of(search: Any) -> Gaussian | None:
    """The people among whom a strategy expects to be used, if it says."""
    crowd = getattr(search, "crowd", None)
    return crowd if isinstance(crowd, Gaussian) else None


def default_region(search: Any, stop: str | None) -> Region | None:
    """Where the targets are drawn unless the caller says, or None for among the items."""
    box, crowd = getattr(search, "box", None), crowd_of(search)
    if stop in ("shown", "top") or (box is None and crowd is None):
        return None
    return Region(None if box is None else as_region(box).box, _on_host(crowd))


def as_region(box: Any) -> Region:
    """From two corners or a `Gaussian`, in NumPy and in float64."""
    if isinstance(box, Gaussian):
        return Region(gaussian=_on_host(box))
    corners = np.asarray(box, float)
    if corners.ndim != 2 or len(corners) != 2 or not (corners[0] <= corners[1]).all():
        raise ValueError(f"box must be a lower and an upper corner, (2, dim); got {box!r}")
    return Region(corners)


def _on_host(gaussian: Gaussian | None) -> Gaussian | None:
    return jax.tree.map(lambda leaf: np.asarray(leaf, float), gaussian)


def given_targets(targets: np.ndarray) -> Targets:
    """From a row for each search."""

    def rows(numbers: Ranges, room: int) -> np.ndarray:
        table = np.zeros((room, *targets.shape[1:]), targets.dtype)
        table[: len(numbers)] = targets[numbers.numbers()]
        return table

    return rows


def drawn_targets(key: PRNGKeyArray, region: Region, origin: Array | None, dtype: Any) -> Targets:
    """Drawn from `region` on the device, and as a search holds them."""

    def rows(numbers: Ranges, room: int) -> Array:
        with jax.enable_x64(True):
            return _points_of(key, RangeTable.of(numbers), region, origin, room, dtype)

    return rows


def first_points(key: PRNGKeyArray, searches: int, region: Region) -> np.ndarray:
    """The points of a run that keeps them all."""
    size = 64 * searches * region.dim
    check_memory(size, f"the targets of {searches:,} searches", "run fewer")
    draw = drawn_targets(key, region, None, np.dtype(float))
    points = np.empty((searches, region.dim))
    room = 1 << min(max(searches - 1, 255).bit_length(), _MOST_DRAWN_BITS)
    for start in range(0, searches, room):
        block = np.asarray(draw(Ranges(np.array([start, start + room])), room))
        points[start : start + room] = block[: searches - start]
    return points


def random_points(
    key: PRNGKeyArray, numbers: Int[Array, "2 searches"], region: Region
) -> Float[Array, "searches dim"]:
    """In float64, which must be switched on, so that both precisions face the same targets."""

    def uniform(own: PRNGKeyArray) -> Array:
        low, high = box = region.box
        first, second = jax.random.bits(jax.random.fold_in(own, 0), box.shape, jnp.uint32)
        return low + (high - low) * ((first.astype(float) + second.astype(float) / 2**32) / 2**32)

    def normal(own: PRNGKeyArray) -> Array:
        assert region.gaussian is not None
        offset = matmul(region.gaussian._root, region.draw(jax.random.fold_in(own, 0), 1))[:, 0]
        # A sum's last digits depend on the batch's size, and targets are compared exactly.
        return region.gaussian.mean + lax.reduce_precision(offset, 11, 23)

    return jax.vmap(uniform if region.gaussian is None else normal)(search_keys(key, numbers))


@functools.partial(jax.jit, static_argnames=("room", "dtype"))
def _points_of(
    key: PRNGKeyArray,
    table: RangeTable,
    region: Region,
    origin: Array | None,
    room: int,
    dtype: Any,
) -> Float[Array, "room dim"]:
    points = random_points(key, table.numbers(jnp.arange(room, dtype=jnp.int32)), region)
    return (points if origin is None else relative_to(origin, points)).astype(dtype)
