"""Let code for one search call a routine that is written for many."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool

F = TypeVar("F", bound=Callable[..., Any])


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


def lane_by_lane(function: F) -> F:
    """Compile `function` so that on a CPU, `vmap` runs it for one lane after another.

    Sums round differently in arrays of other shapes, and one flipped draw sends a sampler down
    another path. This way a lane's result is the same to the bit beside any number of others. It
    suits work that is large for a single lane. The result has no gradient.
    """

    def alone(*arguments: Any) -> Any:
        return lax.optimization_barrier(function(*lax.optimization_barrier(arguments)))

    @functools.wraps(function)
    def wrapped(*positional: Any, **named: Any) -> Any:
        arguments = inspect.signature(function).bind(*positional, **named).args
        on_cpu = jax.default_backend() == "cpu"
        run = jax.custom_batching.sequential_vmap(alone) if on_cpu else function
        return run(*lax.stop_gradient(arguments))

    return cast(F, jax.jit(wrapped))


@jax.custom_batching.custom_vmap
def in_any_lane(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """Whether `flag` holds anywhere in the enclosing `vmap`s, so that a `cond` on it stays one."""
    return flag


@in_any_lane.def_vmap
def _in_any_lane(size: int, mapped: list[bool], flags: Array) -> tuple[Array, bool]:
    return in_any_lane(flags.any()), False
