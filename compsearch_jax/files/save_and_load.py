"""`save` and `load`, for every format that they and the commands write."""

import os
import zipfile
from pathlib import Path
from typing import Any

from compsearch_jax.embedding.result import Embedding
from compsearch_jax.files import embeddings, results
from compsearch_jax.files.judgments import formats
from compsearch_jax.files.judgments.formats import is_our_header
from compsearch_jax.host.archives import decoding, read_header
from compsearch_jax.host.atomic import check_destination, replacing
from compsearch_jax.host.migrations import EMBEDDING, JUDGMENTS, SUMMARIES
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.numerics.errors import named_errors
from compsearch_jax.simulation.limits import INTERVIEWED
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
            (formats.write_csv if as_table else formats.write_npz)(file, value)
    else:
        _save_runs(path, value if isinstance(value, Runs) else Runs([value]), as_table)


def _save_runs(path: Path, runs: Runs, as_table: bool) -> None:
    """The runs of a sweep all keep their searches, or none does."""
    if as_table and any(run._arguments.get(INTERVIEWED) for run in runs):
        raise ValueError(f"{path}: a .csv of searches would lose the interview's answers; use .npz")
    if kept := [run for run in runs if isinstance(run, Result)]:
        results.save(path, kept)
    elif as_table:
        raise ValueError(f"{path}: a .csv lists each search, and a Summary has none; use .npz")
    else:
        with replacing(path) as file:
            results.write_summaries(file, [run for run in runs if isinstance(run, Summary)])


def load(path: str | os.PathLike[str]) -> Any:
    """Read what a command's `--out` or `save` wrote.

    `embed` gives an `Embedding`, and `learn` one that is `Learned` unless it is a .csv. `simulate`
    gives `Runs`, a tuple with a `Result` for each run. A .npz of judgments gives `Judgments`.
    """
    path = Path(path)
    path.stat()  # A missing file raises FileNotFoundError, as it does anywhere else.
    with named_errors(path), decoding("results or an embedding"):
        with path.open("rb") as file:
            first_line = file.readline(1000)
        if not first_line:
            raise ValueError("it is empty")
        if path.suffix.lower() == ".csv":
            if is_our_header(first_line.decode("latin-1")):
                raise ValueError("it is a table of judgments, for embed or read_judgments")
            has_runs = b"format_version" in first_line or b"format,format_version".startswith(
                first_line
            )
            return results.load(path) if has_runs else embeddings.load_csv(path)
        if b"PK\x03\x04".startswith(first_line[:4]) and not zipfile.is_zipfile(path):
            raise ValueError(results.CUT_SHORT)
        if (header := read_header(path)).get("format") == EMBEDDING:
            return embeddings.load_npz(path, header)
        if header.get("format") == JUDGMENTS:
            return formats.load_npz(path, header)
        if header.get("format") == SUMMARIES:
            return results.load_summaries(path, header)
        return results.load(path)
