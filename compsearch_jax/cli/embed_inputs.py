"""Turn the options of `compsearch embed`, and its further files, into arguments of the library."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from compsearch_jax.cli.specs import parse_count, parse_option
from compsearch_jax.embedding.limits import METHODS, MOST_DIM
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.files.cells import quoted
from compsearch_jax.files.features import ReadOptions, numbers_if_all
from compsearch_jax.files.judgments.reader import read_judgments
from compsearch_jax.files.stored import load
from compsearch_jax.files.tables import read_features
from compsearch_jax.judgments.labels import locate
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.models.spec import parse_model
from compsearch_jax.numerics.checks import check_count


def fit_options(dim: str | None, model: str | None, method: str) -> dict[str, Any]:
    """Check these before a long file is read."""
    if method not in METHODS:
        raise ValueError(f"--method must be one of {', '.join(METHODS)}; got {method!r}")
    options: dict[str, Any] = {"method": method, "dim": dim and dim.lower()}
    if dim is not None and options["dim"] != "auto":
        options["dim"] = check_count("--dim", parse_option(dim, "--dim", parse_count), MOST_DIM)
    if model is not None:
        spec = parse_option(model, "--model", parse_model)
        options |= {"model": spec.model, "fit_noise": spec.bare}
    return options


def features_for(
    judgments: Judgments, path: Path, options: ReadOptions
) -> tuple[np.ndarray, np.ndarray]:
    """The ids and the features of the items in `path`, which must include all those judged."""
    table, judged = read_features(path, options), judgments.ids
    for note in table.notes:
        warnings.warn(note, stacklevel=1)
    count = len(table.values)
    if table.labels is not None:
        ids = table.labels if judged.dtype.kind == "T" else numbers_if_all(table.labels)
    elif judged.dtype.kind != "T" and (judged[0] == 0 or judged[-1] == count):
        ids = np.arange(count) + (judged[0] != 0)
    elif judged.dtype.kind != "T" and judged[0] > 0 and judged[-1] < count:
        raise ValueError(f"{path}: its rows may count from 0 or from 1; give it a column called id")
    else:
        raise ValueError(
            f"{path}: nothing says which row is which item; give it a column called id"
        )
    if (missing := judged[locate(judged, ids) < 0]).size:
        raise ValueError(
            f"{path}: there are no features for {len(missing):,} of the items judged, "
            f"such as {quoted(str(missing[0]))}"
        )
    return ids, table.values


def earlier_embedding(path: Path) -> Embedding:
    if not isinstance(found := load(path), Embedding):
        raise ValueError(f"--start {path} holds searches or judgments, not an embedding")
    return found


def test_rows(
    path: Path, reading: dict[str, Any], training: Judgments, items: np.ndarray
) -> tuple[Judgments, int]:
    """The rows of `path` whose items will all have a place, and how many others there are."""
    held = read_judgments(path, **reading)
    if held._form != training._form:
        raise ValueError(f"{path}: its kind is {held.kind}, and the training rows' {training.kind}")
    is_new = np.append(locate(held.ids, items) < 0, False)
    unknown = is_new[held._positions].any(1)
    if unknown.any():
        cause = (
            f"{path}: {unknown.sum():,} of {len(held):,} rows name an item that is not in the "
            f"training data, such as {quoted(str(held.ids[is_new[:-1]][0]))}"
        )
        if reading["strict"] or unknown.mean() > 0.5:
            raise ValueError(cause)
        warnings.warn(f"{cause}, and are left out", stacklevel=1)
    return held[~unknown], int(unknown.sum())
