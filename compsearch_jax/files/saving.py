"""`save`."""

import os
from pathlib import Path

from compsearch_jax.embedding.result import Embedding
from compsearch_jax.files import embeddings
from compsearch_jax.files.atomic import check_destination, replacing
from compsearch_jax.files.judgments.writer import write_triplets
from compsearch_jax.judgments.table import Judgments


def save(path: str | os.PathLike[str], value: Embedding | Judgments) -> None:
    """Write an `Embedding` as .npz or .csv, or `Judgments` as a .csv of the triplets they imply.

    >>> import pathlib, tempfile, compsearch_jax as cs
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "answers.csv")
    ...     cs.save(path, cs.Judgments([["tea", "coffee", "soup"]]))
    ...     path.read_text().split()
    ['anchor,near,far', 'tea,coffee,soup']
    """
    if not isinstance(value, Embedding | Judgments):
        raise ValueError(f"only an Embedding or Judgments can be saved, got {type(value).__name__}")
    path = Path(path)
    check_destination(path, (".csv",) if isinstance(value, Judgments) else (".npz", ".csv"))
    with replacing(path) as file:
        if isinstance(value, Judgments):
            write_triplets(file, value)
        elif path.suffix.lower() == ".csv":
            embeddings.write_csv(file, value)
        else:
            embeddings.write_npz(file, value)
