"""The one check that a run goes on with the arguments that it began with."""

import dataclasses
import re
import types
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np

from compsearch_jax.numerics.bundle import digest
from compsearch_jax.numerics.errors import name_of

Arguments = dict[str, Any]
"""For each name a value that JSON can hold, or the digest of one that is too large."""

_DIGEST = re.compile("[0-9a-f]{64}")
_MOST_DEPTH = 6


class ResumeMismatch(ValueError):
    """An earlier state cannot go on as this run. The `cause` has no subject."""

    def __init__(self, cause: str) -> None:
        super().__init__(cause)
        self.cause = cause

    def __str__(self) -> str:
        return f"resume= {self.cause}"


def check_same(ours: Mapping[str, Any], theirs: Mapping[str, Any]) -> None:
    """Refuse a state that was made with `theirs`, by the first difference from `ours`.

    A name that one side lacks is not compared, since a file may hold only some of them.
    """
    for name, here in ours.items():
        there = theirs.get(name, here)
        if here == there:
            continue
        if any(_DIGEST.fullmatch(str(value)) for value in (here, there)):
            raise ResumeMismatch(f"comes from a run with other {name_of(name)}")
        there, here = ("not given" if value is None else value for value in (there, here))
        raise ResumeMismatch(
            f"comes from a run with other settings: {name_of(name)} was {there}, and is now {here}"
        )


def describe(**values: Any) -> Arguments:
    """Take strategies, models and arrays apart, into names such as `search.model.sigma`."""
    found: Arguments = {}
    for name, value in values.items():
        found |= _describe(name, value, 0)
    return found


def _describe(name: str, value: Any, depth: int) -> Arguments:
    if value is None or isinstance(value, bool | str):
        return {name: value}
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        return {name: jax.random.key_data(value).tolist()}
    if isinstance(value, int | float | np.generic | np.ndarray | jax.Array):
        return {name: _array(np.asarray(value))}
    if isinstance(value, types.MethodType):
        return _describe(name, value.__self__, depth + 1)
    if isinstance(value, type | types.FunctionType | types.ModuleType):
        return {name: value.__name__}
    found: Arguments = {name: type(value).__name__}
    if depth < _MOST_DEPTH:  # A user's object may hold itself.
        for part, inner in _parts(value).items():
            found |= _describe(f"{name}.{part}", inner, depth + 1)
    return found


def _array(array: np.ndarray) -> Any:
    if array.ndim or array.dtype.kind not in "biuf":
        return digest(array)
    if array.dtype.kind != "f":
        return array.item()
    if not np.isfinite(array):
        return str(array)
    return float(f"{array.item():.6g}")  # A parameter is the same once JAX holds it in float32.


def _parts(value: Any) -> dict[Any, Any]:
    """What was passed to one of our strategies, or else all that the object holds.

    A plain object's lists and dictionaries are left out, since they are often logs and caches.
    """
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple | list):
        return dict(zip(getattr(value, "_fields", range(len(value))), value, strict=True))
    if not dataclasses.is_dataclass(value):
        held = getattr(value, "__dict__", {})
        return {name: inner for name, inner in held.items() if not isinstance(inner, list | dict)}
    names = [field.name for field in dataclasses.fields(value)]
    if any(kind.__module__.startswith("compsearch_jax.search") for kind in type(value).__mro__):
        names = [name for name in names if not name.startswith("_")]  # These are derived.
    return {name: getattr(value, name, None) for name in names}
