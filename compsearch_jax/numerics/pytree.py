"""Frozen dataclasses that are pytrees and may check their arguments."""

import dataclasses
from collections.abc import Iterable
from typing import Any, ClassVar, Self, dataclass_transform

import jax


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
