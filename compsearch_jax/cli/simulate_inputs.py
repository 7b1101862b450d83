"""The items of `compsearch simulate`, the oracle's view of them, and the prior over them."""

import dataclasses
import functools
import re
from pathlib import Path
from typing import Any

import numpy as np
import typer

from compsearch_jax.beliefs.discrete import check_prior
from compsearch_jax.cli.specs import parse_option
from compsearch_jax.files.cells import quoted
from compsearch_jax.files.columns import Columns
from compsearch_jax.files.features import Features, ReadOptions
from compsearch_jax.files.tables import read_features
from compsearch_jax.sweeps.priors import Prior, zipf
from compsearch_jax.sweeps.specs import parse_switch

_READING_KEYS = ("drop", "id-column", "variable", "separator", "decimal", "header")
_READING_OPTION = re.compile(rf"(?<![\w-])--({'|'.join(_READING_KEYS)}|no-header)\b")


def read_items(path: Path, reading: ReadOptions) -> Features:
    features = read_features(path, reading)
    for note in features.notes:
        typer.echo(f"note: {note}", err=True)
    return features


def read_oracle_items(
    path: Path, settings: list[str], id_column: str | None, option: str = "--oracle-read"
) -> Features:
    """`settings` are the values of `option`. A column named as the items' ids holds ids too."""
    reading = ReadOptions()
    for setting in settings:
        reading = parse_option(setting, option, functools.partial(_with_setting, reading))
    try:
        features = read_features(path, reading)
        names = [name.casefold() for name in features.names or ()]
        if id_column and id_column.casefold() in names and reading.id_column is None:
            features = read_features(path, dataclasses.replace(reading, id_column=id_column))
    except ValueError as error:
        raise ValueError(_as_settings(str(error), option)) from error
    for note in features.notes:
        typer.echo(f"note: {_as_settings(note, option)}", err=True)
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


def _as_settings(text: str, option: str) -> str:
    """The reader's advice names the options of ITEMS, which do not reach this file."""
    switches = {"header": "header=true", "no-header": "header=false"}
    return _READING_OPTION.sub(
        lambda match: f"{option} " + switches.get(match[1], f"{match[1]}="), text
    )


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
