"""Ids are labels. Inside, an item is its position in an array of them."""

from typing import TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt

from compsearch_jax.numerics.checks import check_count
from compsearch_jax.numerics.memory import check_memory

_MOST_ITEMS = 2**31 - 1

Items: TypeAlias = int | npt.ArrayLike
"""How many items there are, with ids from 0, or a list of their ids."""


def as_labels(values: npt.ArrayLike, name: str) -> np.ndarray:
    """Return `values` as whole numbers or as text."""
    try:
        array = np.asarray(values)
    except ValueError:
        raise ValueError(f"{name} must be a table; pad short rows with -1") from None
    if array.dtype.kind == "O":  # As a data frame's values are, with None or NaN for a blank.
        cells = [-1 if cell is None or cell != cell else cell for cell in array.ravel()]
        array = np.array(cells).reshape(array.shape)
    if array.dtype.kind == "f":
        if (np.abs(array[np.isfinite(array)]) > 2.0 ** (np.finfo(array.dtype).nmant + 1)).any():
            raise ValueError(
                f"{name} has ids that are too long for {array.dtype}, so several may have become "
                "one; keep them as integers or as text"
            )
        whole = (array == np.round(array)) & np.isfinite(array)
        if not (whole | np.isnan(array)).all():
            odd = array[~whole & ~np.isnan(array)][0]
            raise ValueError(f"{name} must be ids, whole numbers or names; got {odd}")
        return np.where(whole, array, -1).astype(np.int64)
    if array.dtype.kind in "iu":
        return array
    if array.dtype.kind not in "OSTU":
        raise ValueError(f"{name} must be ids, whole numbers or names; got {array.dtype}")
    return array.astype(np.dtypes.StringDType())


def as_ids(items: Items) -> np.ndarray:
    """The ids that `items` stands for: itself, or 0 to `items` − 1."""
    if np.ndim(items) == 0:
        count = check_count("items", items, _MOST_ITEMS)
        check_memory(64 * count, f"{count:,} items", "leave items= out, and only ids in use count")
        return np.arange(count)
    ids = as_labels(items, "items")
    if ids.ndim != 1 or len(np.unique(ids)) != len(ids):
        raise ValueError("items must be a count, or a list of distinct ids")
    return ids


def is_blank(labels: np.ndarray) -> np.ndarray:
    """Where `labels` hold padding."""
    return labels == -1 if labels.dtype.kind in "iu" else (labels == "") | (labels == "-1")


def ids_in_use(labels: np.ndarray) -> np.ndarray:
    """The distinct `labels` that are not blank, sorted."""
    if _are_compact(labels):
        used = np.zeros(int(labels.max()) + 2, bool)
        used[labels] = True
        return np.flatnonzero(used[:-1])
    distinct = np.unique(labels)
    return distinct[~is_blank(distinct)]


def locate(labels: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """The position of each of `labels` among `ids`, or −1. The number 7 matches the text 7."""
    if "T" in (labels.dtype.kind, ids.dtype.kind):
        where = {label: position for position, label in enumerate(map(str, ids.tolist()))}
        found = [where.get(str(label), -1) for label in labels.ravel().tolist()]
        return np.array(found, np.int32).reshape(labels.shape)
    if not len(ids):
        return np.full(labels.shape, -1, np.int32)
    if _are_compact(labels):
        if labels.max() < len(ids) and np.array_equal(ids, np.arange(len(ids))):
            return labels.astype(np.int32)
        lookup = np.full(int(labels.max()) + 2, -1, np.int32)
        in_range = (ids >= 0) & (ids <= labels.max())
        lookup[ids[in_range]] = np.flatnonzero(in_range)
        return lookup[labels]
    order = np.argsort(ids).astype(np.int32)
    positions = order[np.minimum(np.searchsorted(ids[order], labels), len(ids) - 1)]
    return np.where(ids[positions] == labels, positions, -1)


def united(ids: np.ndarray, more: np.ndarray) -> np.ndarray:
    """`ids`, and then those of `more` that are new. If some are text, all become text."""
    new = more[locate(more, ids) < 0]
    if not len(new):
        return ids
    dtype = np.dtypes.StringDType() if "T" in (ids.dtype.kind, new.dtype.kind) else np.int64
    return np.concatenate([ids.astype(dtype), new.astype(dtype)])


def locate_traced(labels: jax.Array, ids: np.ndarray) -> jax.Array:
    """`locate` on the device."""
    whole = jax.dtypes.canonicalize_dtype(int)
    if (
        ids.dtype.kind not in "iu"
        or labels.dtype.kind not in "iu"
        or (ids != ids.astype(whole)).any()
    ):
        raise ValueError(f"traced ids must be of {whole}; for other ids, pass Judgments.batch()")
    if np.array_equal(ids, np.arange(len(ids))):
        return jnp.where((labels >= 0) & (labels < len(ids)), labels.astype(whole), -1)
    order, labels = np.argsort(ids), labels.astype(whole)
    found = jnp.asarray(order)[jnp.searchsorted(ids[order], labels).clip(max=len(ids) - 1)]
    return jnp.where(jnp.asarray(ids)[found] == labels, found, -1)


def _are_compact(labels: np.ndarray) -> bool:
    """Whether a table with an entry for each number, and a last one for −1, is the smaller."""
    return (
        labels.dtype.kind in "iu"
        and labels.size > 0
        and -1 <= labels.min() <= labels.max() < labels.size
    )


class Labels:
    """Ids as a static part of a pytree, which JAX must hash and compare."""

    def __init__(self, ids: np.ndarray) -> None:
        self.ids = ids

    def __hash__(self) -> int:
        return len(self.ids)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Labels):
            return False
        same_type = self.ids.dtype.kind == other.ids.dtype.kind
        return self.ids is other.ids or (same_type and np.array_equal(self.ids, other.ids))

    def __repr__(self) -> str:
        return f"{len(self.ids):,} ids"
