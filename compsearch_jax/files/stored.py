"""Open whatever a command has written."""

import os
from pathlib import Path
from typing import Any

from compsearch_jax.files import embeddings, results
from compsearch_jax.files.arrays import decoding, read_header


def load(path: str | os.PathLike[str]) -> Any:
    """Read what a command's `--out` wrote.

    `embed` gives an `Embedding`, and `learn` one that is `Learned` unless it is a .csv. `simulate`
    gives a tuple with a `Result` for each run; if there is one run, the tuple also has that
    result's attributes.
    """
    path = Path(path)
    path.stat()  # A missing file raises FileNotFoundError, as it does anywhere else.
    try:
        with decoding("results or an embedding"):
            if path.suffix.lower() == ".csv":
                with path.open("rb") as file:
                    has_runs = b"format_version" in file.readline(1000)
                return results.load(path) if has_runs else embeddings.load_csv(path)
            if (header := read_header(path)).get("format") == embeddings.FORMAT:
                return embeddings.load_npz(path, header)
            return results.load(path)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
