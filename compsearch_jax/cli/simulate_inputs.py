"""The items of `compsearch simulate`, the oracle's view of them, and the prior over them."""

import dataclasses
import functools
from pathlib import Path
from typing import Any

import numpy as np
import typer

from compsearch_jax.beliefs.discrete import check_prior
from compsearch_jax.files.cells import quoted
from compsearch_jax.files.columns import Columns
from compsearch_jax.files.features import Features, ReadOptions
from compsearch_jax.files.read_items import read_features
from compsearch_jax.numerics.errors import called_with, name_of
from compsearch_jax.sweeps.items import Prior, zipf
from compsearch_jax.sweeps.specs import parse_argument, parse_switch

_READING_KEYS = ("drop", "id-column", "variable", "separator", "decimal", "header")


def read_items(path: Path, reading: ReadOptions) -> Features:
    features = read_features(path, reading)
    for note in features.notes:
        typer.echo(f"note: {note}", err=True)
    return features


def read_oracle_items(
    path: Path, settings: list[str], id_column: str | None, argument: str = "oracle_read"
) -> Features:
    """`settings` are the values of `argument`. A column named as the items' ids holds ids too."""
    reading = ReadOptions()
    for setting in settings:
        reading = parse_argument(argument, setting, functools.partial(_with_setting, reading))
    # The flags of ITEMS do not reach this file.
    with called_with(
        {key.replace("-", "_"): f"{name_of(argument)} {key}=" for key in _READING_KEYS}
    ):
        features = read_features(path, reading)
        names = [name.casefold() for name in features.names or ()]
        if id_column and id_column.casefold() in names and reading.id_column is None:
            features = read_features(path, dataclasses.replace(reading, id_column=id_column))
    for note in features.notes:
        typer.echo(f"note: {note}", err=True)
    return features


def _with_setting(reading: ReadOptions, setting: str) -> ReadOptions:
    key, equals, value = setting.partition("=")
    if key not in _READING_KEYS or not equals:
        raise ValueError(f"give KEY=VALUE, where KEY is one of {', '.join(_READING_KEYS)}")
    if key == "drop":
        return dataclasses.replace(reading, drop=(*reading.drop, value))
    if key == "header":
        return dataclasses.replace(reading, header=parse_switch(value.lower()))
    changes: dict[str, Any] = {key.replace("-", "_"): value}
    return dataclasses.replace(reading, **changes)


def take_prior(text: str, features: Features | None) -> tuple[Prior, Features | None]:
    """Find what `--prior` names. Return it, and the features without any column that it took."""
    names = [name.casefold() for name in (features and features.names) or ()]
    if features is not None and text.casefold() in names:
        if len(names) == 1:
            raise ValueError(f"--prior {text}: no column of features is left")
        column = Columns(len(names), features.names).find_one(text, "prior")
        weights, rest = features.values[:, column], np.delete(features.values, column, 1)
        features = dataclasses.replace(features, values=rest, names=None)
    elif text.lower().partition(":")[0] == "zipf":
        return parse_argument("prior", text, zipf), features
    elif features is not None and Path(text).exists():
        weights = _match(read_items(Path(text), ReadOptions()), features, text)
    else:
        raise ValueError(
            f"--prior {text}: give zipf[:S], or with ITEMS one of its columns or a file of weights"
        )
    weights = parse_argument("prior", text, lambda _: check_prior(weights, len(features.values)))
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
