"""Frozen dataclasses that are pytrees, and a way to pass any other object through `jit`."""

import dataclasses
from collections.abc import Iterable
from typing import Any, ClassVar, Self, dataclass_transform

import jax
import numpy as np


def static(**field_options: Any) -> Any:
    """Declare a field that is part of the compiled program, not a leaf."""
    return dataclasses.field(metadata={"static": True}, **field_options)


@dataclass_transform(frozen_default=True, field_specifiers=(static, dataclasses.field))
class Pytree:
    """Subclasses become frozen dataclasses, registered with JAX.

    JAX rebuilds a pytree around anything: gradients, axis numbers, placeholders. `flax.struct` and
    `register_dataclass` do so through the constructor, which would refuse the negative gradient of
    a σ or build an index anew. Here rebuilding sets the fields and calls nothing.
    """

    _has_own_init: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        cls._has_own_init = cls._has_own_init or "__init__" in vars(cls)
        declared: Any = dataclasses.dataclass(frozen=True, init=not cls._has_own_init)(cls)
        fields = dataclasses.fields(declared)
        fixed = [field.name for field in fields if field.metadata.get("static")]
        leaves = [field.name for field in fields if field.name not in fixed]

        def flatten(tree: Pytree) -> tuple[list[tuple[Any, Any]], tuple[Any, ...]]:
            children = [(jax.tree_util.GetAttrKey(name), getattr(tree, name)) for name in leaves]
            return children, tuple(getattr(tree, name) for name in fixed)

        def unflatten(settings: tuple[Any, ...], children: Iterable[Any]) -> Pytree:
            tree = object.__new__(cls)
            tree._set(**dict(zip(fixed + leaves, (*settings, *children), strict=True)))
            return tree

        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)

    def _set(self, **fields: Any) -> None:
        """Set fields during construction."""
        vars(self).update(fields)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some of the constructor's arguments changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]


class _Constant:
    """Compiles a value in. An object that may have changed since is never equal to another."""

    def __init__(self, value: Any) -> None:
        self.value = value
        plain = isinstance(value, int | str)
        self._identity = (type(value), value) if plain else object()

    def __hash__(self) -> int:
        return hash(self._identity)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Constant) and self._identity == other._identity


class Partition(Pytree):
    """A value split into its arrays and floats, which are traced, and the rest, which is not."""

    arrays: list[Any]
    constants: tuple[_Constant | None, ...] = static()
    structure: Any = static()

    @classmethod
    def of(cls, value: Any) -> "Partition":
        leaves, structure = jax.tree.flatten(value)
        traced = [isinstance(x, jax.Array | np.ndarray | np.floating | float) for x in leaves]
        pairs = list(zip(leaves, traced, strict=True))
        constants = tuple(None if is_array else _Constant(leaf) for leaf, is_array in pairs)
        return cls([leaf for leaf, is_array in pairs if is_array], constants, structure)

    def join(self) -> Any:
        arrays = iter(self.arrays)
        leaves = [next(arrays) if fixed is None else fixed.value for fixed in self.constants]
        return jax.tree.unflatten(self.structure, leaves)
