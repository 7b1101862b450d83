"""A sweep's items: their features, the oracle's rows for them, and how likely each is."""

import collections
import os
import unicodedata
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import ArrayLike, Float

from compsearch_jax.beliefs.discrete import check_prior
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.files.cells import quoted
from compsearch_jax.files.features import Features, ReadOptions
from compsearch_jax.models.spec import parse_number
from compsearch_jax.numerics.errors import name_of
from compsearch_jax.numerics.items import check_items
from compsearch_jax.sweeps.specs import parse_argument

Table = ArrayLike | Features | Embedding | str | os.PathLike[str]


def is_table(given: int | Sequence[int] | Table) -> bool:
    """Whether `given` stands for features, and not for numbers of synthetic items."""
    return isinstance(given, Features | Embedding | str | os.PathLike) or np.ndim(given) > 1


def as_features(given: Table) -> Features:
    """A DataFrame's ids are its index, unless that only counts the rows."""
    if isinstance(given, Features):
        return given
    if isinstance(given, Embedding):
        return Features(np.asarray(given.points), given.ids.astype(np.dtypes.StringDType()))
    if isinstance(given, str | os.PathLike):
        from compsearch_jax.files.read_items import read_features

        features = read_features(Path(given), ReadOptions())
        for note in features.notes:
            warnings.warn(note, stacklevel=4)
        return features
    values = check_items(given, keep_half=True)
    index = getattr(given, "index", None) if hasattr(given, "columns") else None
    if index is None or np.array_equal(index, np.arange(len(values))):
        return Features(values)
    return Features(values, np.array([*map(str, index)], np.dtypes.StringDType()))


def in_order_of(
    items: Features, other: Features, argument: str = "oracle_items"
) -> Float[np.ndarray, "items other_dim"]:
    """The row of `other` for each of the `items`. Messages name it as `argument`."""
    name = name_of(argument)
    if items.labels is not None and other.labels is not None:
        return _by_id(items, other, name)
    one_has_ids = items.labels is not None or other.labels is not None
    # An embedding of an array, or a shuffled DataFrame, has row numbers as its ids.
    if one_has_ids and set(_ids(items)) == set(_ids(other)):
        return _by_id(items, other, name)
    if len(other.values) != len(items.values):
        raise ValueError(
            f"{name} has {len(other.values):,} rows for {len(items.values):,} items; "
            "rows are matched in order, unless both tables have ids"
        )
    if one_has_ids:
        which = f"the items have ids and {name} has none"
        if items.labels is None:
            which = f"{name} has ids and the items have none"
        warnings.warn(f"{which}, so the rows are matched in order", stacklevel=3)
    return other.values


def _ids(table: Features) -> list[str]:
    """Its own, or else the numbers of its rows from 0. macOS spells an accent as two characters."""
    labels = range(len(table.values)) if table.labels is None else table.labels
    return [unicodedata.normalize("NFC", str(label)) for label in labels]


def _by_id(items: Features, other: Features, name: str) -> Float[np.ndarray, "items other_dim"]:
    ours, theirs = _ids(items), _ids(other)
    for owner, labels in ("items", ours), (name, theirs):
        label, count = collections.Counter(labels).most_common(1)[0]
        if count > 1:
            raise ValueError(f"{owner} has the id {quoted(label)} {count} times")
    rows = {label: row for row, label in enumerate(theirs)}
    extra = sorted(rows.keys() - ours, key=rows.__getitem__)
    if missing := [label for label in ours if label not in rows]:
        spelling = f"; it has {quoted(extra[0])}, which no item is called" if extra else ""
        raise ValueError(
            f"{name} lacks {len(missing):,} of the {len(ours):,} items, such as "
            f"{quoted(missing[0])}{spelling}"
        )
    if extra:
        warnings.warn(
            f"{name} has ids that no item has, such as {quoted(extra[0])}, so {len(extra):,} of "
            f"its {len(rows):,} rows went unused",
            stacklevel=4,
        )
    return other.values[[rows[label] for label in ours]]


class Prior(NamedTuple):
    name: str
    """As the output gives it."""
    weights: Callable[[int], np.ndarray]
    """For so many items."""


def as_prior(given: Prior | str | ArrayLike) -> Prior:
    """From zipf[:S], or from a weight for each item."""
    if isinstance(given, Prior):
        return given
    if isinstance(given, str):
        return parse_argument("prior", given, zipf)
    return Prior("weights", lambda count: check_prior(given, count))


def zipf(text: str) -> Prior:
    name, _, number = text.partition(":")
    if name.lower() != "zipf":
        raise ValueError("give zipf[:S], or a weight for each item")
    power = parse_number(number or "1")
    if not 0 <= power < np.inf:
        raise ValueError("the power must be finite and not negative")
    return Prior(text, lambda count: np.arange(1.0, count + 1) ** -power)
