"""A table of features, whatever file it came from."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from compsearch_jax.files.cells import PLAIN_INTEGER, quoted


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


def read_table(source: Any, options: ReadOptions) -> Features:
    # pandas takes a third of a second to load, and many runs read no file.
    from compsearch_jax.files.feature_columns import as_features
    from compsearch_jax.files.layout import Form
    from compsearch_jax.files.sources import read_sheet

    return as_features(read_sheet(source, options, Form(of_numbers=True)), options)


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


def standardize(values: np.ndarray) -> np.ndarray:
    """Give each column a mean of 0 and a standard deviation of 1. A constant one becomes 0."""
    values = np.asarray(values, float)
    values = values / 2 - values[0] / 2  # A constant column is now exactly 0.
    values /= np.where(values.any(0), np.abs(values).max(0), 1)
    values -= values.mean(0)
    return values / np.where(values.any(0), values.std(0), 1)


def fit_cube(values: np.ndarray) -> np.ndarray:
    """Centre the items, and give their thinnest axis a deviation of √dim/3 (Canal et al. 2019)."""
    values = np.asarray(values, float) - np.mean(values, 0, float)
    deviations = np.linalg.svd(values, compute_uv=False) / (len(values) - 1) ** 0.5
    if len(values) <= values.shape[1] or not deviations[-1] > 1e-6 * deviations[0]:
        raise ValueError(
            "--fit-cube scales by the thinnest axis, and these items are flat along one"
        )
    return values * values.shape[1] ** 0.5 / 3 / deviations[-1]
