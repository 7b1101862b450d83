"""Read a table of features from a file of any supported kind."""

import dataclasses
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from compsearch_jax.files import embeddings
from compsearch_jax.files import features as scaling
from compsearch_jax.files.features import Features, ReadOptions
from compsearch_jax.host.archives import decoding, read_header
from compsearch_jax.host.migrations import EMBEDDING, upgrade
from compsearch_jax.numerics.errors import named_errors, option


def read_items(
    path: Any,
    *,
    drop: str | int | Sequence[str | int] = (),
    standardize: bool = False,
    fit_cube: bool = False,
    id_column: str | int | None = None,
    variable: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
) -> np.ndarray:
    """Read features as (items, dim), from a file or a DataFrame, with the options of `simulate`.

    Columns go by name, or by number: 1 is the first and −1 the last.

    >>> import pathlib, tempfile, compsearch_jax as cs
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "items.csv")
    ...     _ = path.write_text("size;price\\n1,5;3\\n2,5;7\\n")
    ...     cs.read_items(path, drop="price").tolist()
    [[1.5], [2.5]]
    """
    options = ReadOptions(
        drop=[*map(str, [drop] if isinstance(drop, str | int) else drop)],
        id_column=None if id_column is None else str(id_column),
        variable=variable,
        separator=separator,
        decimal=decimal,
        header=header,
    )
    table = read_features(Path(path) if isinstance(path, str | os.PathLike) else path, options)
    for note in table.notes:
        warnings.warn(note, stacklevel=2)
    values = scaling.standardize(table.values) if standardize else table.values
    values = scaling.fit_cube(values) if fit_cube else values
    return np.require(values, requirements="W")  # The caller may change them, unlike a mapped file.


def read_features(source: Any, options: ReadOptions) -> Features:
    """Read at least two items. A `ValueError` names the file, the place in it and the cause."""
    name = source if isinstance(source, Path) else "the table"
    with named_errors(name):
        features = _read(source, options)
        count, dim = features.values.shape
        if count < 2:
            raise ValueError(f"a search needs at least two items, and the file has {count}")
    first = features.values[:, 0].astype(float)
    notes = features.notes
    if features.labels is None and dim > 1 and first[0] in (0, 1) and (np.diff(first) == 1).all():
        advice = f"if it is an id, say so with {option('id_column')}"
        notes += (f"the first feature counts the rows; {advice}",)
    return dataclasses.replace(features, notes=tuple(f"{name}: {note}" for note in notes))


def embedding_header(path: Path) -> dict[str, Any] | None:
    """The header, if `path` is the .npz of an embedding."""
    if path.suffix.lower() != ".npz" or not path.is_file():
        return None
    with decoding(".npz"):
        header = read_header(path)
    return header if header.get("format") == EMBEDDING else None


def _read(source: Any, options: ReadOptions) -> Features:
    """An embedding gives its points, and not their spreads."""
    from compsearch_jax.files.feature_columns import read_table  # It loads pandas.

    if isinstance(source, Path) and (header := embedding_header(source)):
        labels = np.array(upgrade(header)["ids"], np.dtypes.StringDType())
        points = dataclasses.replace(options, variable=options.variable or "points")
        return dataclasses.replace(read_table(source, points), labels=labels)
    return embeddings.split_spreads(read_table(source, options))[0]
