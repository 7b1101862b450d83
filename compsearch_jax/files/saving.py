"""`save`."""

import os
from pathlib import Path

from compsearch_jax.embedding.result import Embedding
from compsearch_jax.files import embeddings, results, summaries
from compsearch_jax.files.atomic import check_destination, replacing
from compsearch_jax.files.judgments import archive, writer
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.simulation.result import Result
from compsearch_jax.simulation.runs import Runs
from compsearch_jax.simulation.summary import Summary


def save(
    path: str | os.PathLike[str], value: Embedding | Judgments | Result | Summary | Runs
) -> None:
    """Write an `Embedding`, `Judgments`, a run, or the runs from `sweep` or `load`.

    A .npz holds everything, and a .csv a plain table: of the points, of the searches, or of the
    triplets that judgments with an anchor imply. A `Summary` has no table.

    >>> import pathlib, tempfile, compsearch_jax as cs
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "answers.csv")
    ...     cs.save(path, cs.Judgments([["tea", "coffee", "soup"]]))
    ...     path.read_text().split()
    ['anchor,near,far', 'tea,coffee,soup']
    """
    if not isinstance(value, Embedding | Judgments | Result | Summary | Runs):
        raise ValueError(
            "only an Embedding, Judgments, a Result, a Summary or a sweep can be saved, "
            f"got {type(value).__name__}; the call is save(path, value)"
        )
    path = Path(path)
    check_destination(path, (".npz", ".csv"))
    as_table = path.suffix.lower() == ".csv"
    if isinstance(value, Embedding):
        with replacing(path) as file:
            (embeddings.write_csv if as_table else embeddings.write_npz)(file, value)
    elif isinstance(value, Judgments):
        with replacing(path) as file:
            (writer.write_csv if as_table else archive.write_npz)(file, value)
    else:
        _save_runs(path, value if isinstance(value, Runs) else Runs([value]), as_table)


def _save_runs(path: Path, runs: Runs, as_table: bool) -> None:
    """The runs of a sweep all keep their searches, or none does."""
    if kept := [run for run in runs if isinstance(run, Result)]:
        results.save(path, kept)
    elif as_table:
        raise ValueError(f"{path}: a .csv lists each search, and a Summary has none; use .npz")
    else:
        with replacing(path) as file:
            summaries.write_npz(file, [run for run in runs if isinstance(run, Summary)])
