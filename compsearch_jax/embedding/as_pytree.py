"""Let an `Embedding` pass through `jit`, `vmap` and `grad`."""

import dataclasses
import reprlib
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from compsearch_jax.embedding.scores import Score
from compsearch_jax.judgments.labels import Labels

_TRACED = ("points", "std", "draws", "mode", "_encoder", "model")


class _Fixed:
    """The fields that are not traced. Plain values compare by value, and others by identity."""

    def __init__(self, fields: dict[str, object]) -> None:
        self.fields, self._ids = fields, Labels(np.asarray(fields["ids"]))

    def __repr__(self) -> str:
        """JAX shows this where it cannot combine two embeddings."""
        shown = ", ".join(f"{name}={reprlib.repr(value)}" for name, value in self.fields.items())
        return f"the fields of an Embedding that are not traced, and must be equal: {shown}"

    def __hash__(self) -> int:
        return hash(self._ids)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Fixed) or self.fields.keys() != other.fields.keys():
            return False
        pairs = [
            (value, other.fields[name]) for name, value in self.fields.items() if name != "ids"
        ]
        return self._ids == other._ids and all(
            ours is theirs or (isinstance(ours, str | float | dict | Score) and ours == theirs)
            for ours, theirs in pairs
        )


def register(kind: type) -> None:
    """Make a pytree of `kind`, which is `Embedding` or a subclass.

    Arrays are leaves, and so are a model's parameters. A model that is no pytree is fixed.
    """

    def flatten(fit: Any) -> tuple[list[tuple[object, object]], _Fixed]:
        fields = {field.name: getattr(fit, field.name) for field in dataclasses.fields(fit)}
        fields["_seen"] = None  # Fits to different rows would each compile anew.
        traced = _TRACED[:-1] if jax.tree_util.all_leaves([fit.model]) else _TRACED
        children = [(jax.tree_util.GetAttrKey(name), fields.pop(name)) for name in traced]
        return children, _Fixed(fields)

    def unflatten(fixed: _Fixed, children: Iterable[object]) -> object:
        fit: object = object.__new__(kind)
        vars(fit).update(fixed.fields | dict(zip(_TRACED, children, strict=False)))
        return fit

    jax.tree_util.register_pytree_with_keys(kind, flatten, unflatten)
