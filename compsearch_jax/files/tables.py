"""Read a table of features from a file of any supported kind."""

import dataclasses
from pathlib import Path

import numpy as np

from compsearch_jax.files.arrays import read_mat, read_npy, read_npz
from compsearch_jax.files.features import Features, ReadOptions
from compsearch_jax.files.text import read_text

_READERS = dict.fromkeys((".csv", ".tsv", ".txt"), read_text)
_READERS |= {".npy": read_npy, ".npz": read_npz, ".mat": read_mat}


def read_features(path: Path, options: ReadOptions) -> Features:
    """Read at least two items. A `ValueError` names the file, the place in it and the cause."""
    try:
        if not path.is_file():
            raise ValueError("this is no file" if path.exists() else "no such file")
        if path.suffix.lower() not in _READERS:
            raise ValueError(f"the name must end in one of {', '.join(_READERS)}")
        features = _READERS[path.suffix.lower()](path, options)
        count, dim = features.values.shape
        if count < 2:
            raise ValueError(f"a search needs at least two items, and the file has {count}")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
    first = features.values[:, 0].astype(float)
    notes = features.notes
    if features.labels is None and dim > 1 and first[0] in (0, 1) and (np.diff(first) == 1).all():
        notes += ("the first feature counts the rows; if it is an id, say so with --id-column",)
    return dataclasses.replace(features, notes=tuple(f"{path}: {note}" for note in notes))
