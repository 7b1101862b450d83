"""A table of features, whatever file it came from."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from compsearch_jax.files.cells import PLAIN_INTEGER, quoted
from compsearch_jax.numerics.errors import BadArgument, name_of
from compsearch_jax.numerics.items import map_rows
from compsearch_jax.numerics.memory import check_memory


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """What the user says about a file. None leaves it to the reader."""

    drop: Sequence[str] = ()
    id_column: str | None = None
    variable: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None


@dataclasses.dataclass(frozen=True)
class Features:
    """One row of `values` for each item, with the items' ids if the file has any."""

    values: np.ndarray
    labels: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    """What the user should know of how the file was read."""
    names: list[str] | None = None
    """Of the columns of `values`, if the file has a header."""


MOST_LABEL_LENGTH = 1000


def check_labels(labels: Sequence[str], place: Callable[[int], str], advice: str) -> np.ndarray:
    """Return distinct `labels` as an array. `place(row)` says where a row is in the file."""
    first: dict[str, int] = {}
    for row, label in enumerate(labels):
        if not label:
            raise ValueError(f"{place(row)}: the id is missing")
        if len(label) > MOST_LABEL_LENGTH:
            raise ValueError(f"{place(row)}: an id has at most {MOST_LABEL_LENGTH:,} characters")
        if first.setdefault(label, row) != row:
            raise ValueError(
                f"{place(row)}: {quoted(label)} repeats {place(first[label])}; {advice}"
            )
    return np.array(labels, np.dtypes.StringDType())


def numbers_if_all(labels: np.ndarray) -> np.ndarray:
    """Return `labels` as whole numbers, if all of them would be written back the same."""
    return labels.astype(np.int64) if all(map(PLAIN_INTEGER.fullmatch, labels)) else labels


def normalize(values: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
    """Scale each row to unit length, into a read-only table. `labels` name a row in an error."""
    dtype = np.promote_types(values.dtype, np.float32)
    _check_room(values, dtype.itemsize, "normalize")

    def scale(rows: slice) -> np.ndarray:
        block = values[rows].astype(float)
        peaks = np.abs(block).max(1, keepdims=True)
        for row in rows.start + np.flatnonzero(peaks == 0)[:1]:
            name = f"row {row + 1}" if labels is None else f"the item {quoted(str(labels[row]))}"
            raise BadArgument("normalize", f"cannot scale {name} to unit length: it is all zeros")
        block /= peaks  # So that the squares stay in range.
        return block / np.linalg.norm(block, axis=1, keepdims=True)

    return map_rows(scale, values, dtype)


def standardize(values: np.ndarray) -> np.ndarray:
    """Give each column a mean of 0 and a standard deviation of 1. A constant one becomes 0."""
    _check_room(values, 24, "standardize")
    values = np.asarray(values, float)
    values = values / 2 - values[0] / 2  # A constant column is now exactly 0.
    values /= np.where(values.any(0), np.abs(values).max(0), 1)
    values -= values.mean(0)
    return values / np.where(values.any(0), values.std(0), 1)


def fit_cube(values: np.ndarray) -> np.ndarray:
    """Centre the items, and give their thinnest axis a deviation of √dim/3 (Canal et al. 2019)."""
    _check_room(values, 24, "fit_cube")
    values = np.asarray(values, float) - np.mean(values, 0, float)
    deviations = np.linalg.svd(values, compute_uv=False) / (len(values) - 1) ** 0.5
    if len(values) <= values.shape[1] or not deviations[-1] > 1e-6 * deviations[0]:
        raise BadArgument(
            "fit_cube", "scales by the thinnest axis, and these items are flat along one"
        )
    return values * values.shape[1] ** 0.5 / 3 / deviations[-1]


def _check_room(values: np.ndarray, each: int, argument: str) -> None:
    what = f"{name_of(argument)} on a table of shape {np.shape(values)}"
    check_memory(each * np.size(values), what, "scale the table beforehand, and save it as .npy")
