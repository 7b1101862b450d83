"""Let code for one search call a routine that is written for many."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool


def for_one_lane(
    many: Callable[..., Array], plain: Callable[..., Array] | None = None
) -> Callable[..., Array]:
    """Turn `many(shared, *arrays)`, whose arrays lead with a lane axis, into one for one lane.

    Under `vmap`, however nested, all lanes reach `many` in a single call. Where `shared` is itself
    mapped, `plain` takes over, which has the same signature and bears an ordinary `vmap`. The
    result has no gradient.
    """
    batched = jax.custom_batching.custom_vmap(many)

    @batched.def_vmap
    def _merge(size: int, mapped: list[Any], shared: Any, *arrays: Array) -> tuple[Array, bool]:
        arrays = tuple(
            array if is_mapped else jnp.broadcast_to(array, (size, *array.shape))
            for array, is_mapped in zip(arrays, mapped[1:], strict=True)
        )
        if any(jax.tree.leaves(mapped[0])):
            axes = jax.tree.map(lambda is_mapped: 0 if is_mapped else None, mapped[0])
            return jax.vmap(plain or many, (axes, *[0] * len(arrays)))(shared, *arrays), True
        result = batched(shared, *(lax.collapse(array, 0, 2) for array in arrays))
        return result.reshape(*arrays[0].shape[:2], *result.shape[1:]), True

    def one(shared: Any, *arrays: Array) -> Array:
        shared, arrays = lax.stop_gradient((shared, arrays))
        return batched(shared, *(array[None] for array in arrays)).squeeze(0)

    return one


@jax.custom_batching.custom_vmap
def in_any_lane(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """Whether `flag` holds anywhere in the enclosing `vmap`s, so that a `cond` on it stays one."""
    return flag


@in_any_lane.def_vmap
def _in_any_lane(size: int, mapped: list[bool], flags: Array) -> tuple[Array, bool]:
    return in_any_lane(flags.any()), False
