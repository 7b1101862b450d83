"""Pass any object through `jit`, a user's plain class included."""

from typing import Any

import jax
import numpy as np

from compsearch_jax.numerics.pytree import Pytree, static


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
