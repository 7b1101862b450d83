"""The items of `compsearch simulate`, and the prior over them."""

import dataclasses
from pathlib import Path

import numpy as np
import typer

from compsearch_jax.beliefs.discrete import check_prior
from compsearch_jax.cli.specs import parse_option
from compsearch_jax.files.cells import quoted
from compsearch_jax.files.columns import Columns
from compsearch_jax.files.features import Features, ReadOptions
from compsearch_jax.files.tables import read_features
from compsearch_jax.sweeps.priors import Prior, zipf


def read_items(path: Path, reading: ReadOptions) -> Features:
    features = read_features(path, reading)
    for note in features.notes:
        typer.echo(f"note: {note}", err=True)
    return features


def take_prior(text: str, features: Features | None) -> tuple[Prior, Features | None]:
    """Find what `--prior` names. Return it, and the features without any column that it took."""
    names = [name.casefold() for name in (features and features.names) or ()]
    if features is not None and text.casefold() in names:
        if len(names) == 1:
            raise ValueError(f"--prior {text}: no column of features is left")
        column = Columns(len(names), features.names).find_one(text, "--prior")
        weights, rest = features.values[:, column], np.delete(features.values, column, 1)
        features = dataclasses.replace(features, values=rest, names=None)
    elif text.lower().partition(":")[0] == "zipf":
        return parse_option(text, "--prior", zipf), features
    elif features is not None and Path(text).exists():
        weights = _match(read_items(Path(text), ReadOptions()), features, text)
    else:
        raise ValueError(
            f"--prior {text}: give zipf[:S], or with ITEMS one of its columns or a file of weights"
        )
    weights = parse_option(text, "--prior", lambda _: check_prior(weights, len(features.values)))
    return Prior(text, lambda _: weights), features


def _match(table: Features, features: Features, path: str) -> np.ndarray:
    """The one column of `table` in the order of the items: by id where both have ids."""
    if (columns := table.values.shape[1]) != 1:
        raise ValueError(
            f"{path}: a prior is one column of numbers, with any ids; it has {columns}"
        )
    if table.labels is None:
        return table.values[:, 0]
    if features.labels is None:
        raise ValueError(f"{path}: the weights have ids, but the items have none to match")
    weights = dict(zip(map(str, table.labels), table.values[:, 0], strict=True))
    for label in map(str, features.labels):
        if label not in weights:
            raise ValueError(f"{path}: the item {quoted(label)} has no weight")
    return np.array([weights[str(label)] for label in features.labels])
