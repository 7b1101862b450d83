"""Open whatever a command or `save` has written."""

import os
import zipfile
from pathlib import Path
from typing import Any

from compsearch_jax.files import embeddings, results, summaries
from compsearch_jax.files.arrays import decoding, read_header
from compsearch_jax.files.judgments import archive
from compsearch_jax.files.judgments.writer import HEADERS


def load(path: str | os.PathLike[str]) -> Any:
    """Read what a command's `--out` or `save` wrote.

    `embed` gives an `Embedding`, and `learn` one that is `Learned` unless it is a .csv. `simulate`
    gives a tuple with a `Result` for each run; if there is one run, the tuple also has that
    result's attributes. Its `to_frame()` has a row a run. A .npz of judgments gives `Judgments`.
    """
    path = Path(path)
    path.stat()  # A missing file raises FileNotFoundError, as it does anywhere else.
    try:
        with decoding("results or an embedding"):
            with path.open("rb") as file:
                first_line = file.readline(1000)
            if not first_line:
                raise ValueError("it is empty")
            if path.suffix.lower() == ".csv":
                if tuple(first_line.decode("latin-1").strip().split(",")[:3]) in HEADERS.values():
                    raise ValueError("it is a table of judgments, for embed or read_judgments")
                has_runs = b"format_version" in first_line or b"format,format_version".startswith(
                    first_line
                )
                return results.load(path) if has_runs else embeddings.load_csv(path)
            if b"PK\x03\x04".startswith(first_line[:4]) and not zipfile.is_zipfile(path):
                raise ValueError(results.CUT_SHORT)
            if (header := read_header(path)).get("format") == embeddings.FORMAT:
                return embeddings.load_npz(path, header)
            if header.get("format") == archive.FORMAT:
                return archive.load_npz(path, header)
            if header.get("format") == summaries.FORMAT:
                return summaries.load_npz(path, header)
            return results.load(path)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error
