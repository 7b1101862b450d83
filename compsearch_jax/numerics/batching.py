"""Let code for one search call a routine that is written for many."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool

from compsearch_jax.numerics.device_tuning import device_tuning
from compsearch_jax.numerics.reductions import list_places, running_total

F = TypeVar("F", bound=Callable[..., Any])
T = TypeVar("T")

_SHARE_IN_A_BLOCK = 0.25


def for_one_lane(many: Callable[..., T], plain: Callable[..., T] | None = None) -> Callable[..., T]:
    """Turn `many(shared, *trees)`, whose arrays lead with a lane axis, into one for one lane.

    Under `vmap`, however nested, all lanes reach `many` in a single call. Where `shared` is itself
    mapped, `plain` takes over, which has the same signature and bears an ordinary `vmap`. The
    result has no gradient.
    """
    batched = jax.custom_batching.custom_vmap(many)

    @batched.def_vmap
    def _merge(size: int, mapped: list[Any], shared: Any, *trees: Any) -> tuple[T, Any]:
        def spread(array: Array, is_mapped: bool) -> Array:
            return array if is_mapped else jnp.broadcast_to(array, (size, *array.shape))

        trees = jax.tree.map(spread, trees, tuple(mapped[1:]))
        if any(jax.tree.leaves(mapped[0])):
            axes = jax.tree.map(lambda is_mapped: 0 if is_mapped else None, mapped[0])
            result = jax.vmap(plain or many, (axes, *[0] * len(trees)))(shared, *trees)
        else:
            lanes = jax.tree.leaves(trees)[0].shape[:2]
            result = batched(shared, *jax.tree.map(lambda x: lax.collapse(x, 0, 2), trees))
            result = jax.tree.map(lambda x: x.reshape(*lanes, *x.shape[1:]), result)
        return result, jax.tree.map(lambda _: True, result)

    def one(shared: Any, *trees: Any) -> T:
        shared, trees = lax.stop_gradient((shared, trees))
        result = batched(shared, *jax.tree.map(lambda x: x[None], trees))
        return jax.tree.map(lambda x: x.squeeze(0), result)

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
        in_turn = device_tuning().lanes_in_turn
        run = jax.custom_batching.sequential_vmap(alone) if in_turn else function
        return run(*lax.stop_gradient(arguments))

    return cast(F, jax.jit(wrapped))


def while_needed(
    goes_on: Callable[[Any, T], Array],
    step: Callable[[Any, Any, T], T],
    shared: Any,
    own: Any,
    state: T,
) -> T:
    """Repeat `state = step(shared, own, state)` while `goes_on(own, state)`, with no gradient.

    Under `vmap`, a plain loop steps all lanes for as long as one needs it. On an accelerator this
    one gathers the lanes that need a step, a block at a time. Neither function may close over a
    traced value.
    """
    if device_tuning().lanes_in_turn:
        return lax.while_loop(
            functools.partial(goes_on, own), functools.partial(step, shared, own), state
        )

    def many(shared: Any, own: Any, state: T) -> T:
        needs = jax.vmap(goes_on)(own, state)
        nobody = jnp.full(math.ceil(_SHARE_IN_A_BLOCK * len(needs)), len(needs), jnp.int32)

        def step_block(carry: tuple[T, Array]) -> tuple[T, Array]:
            state, needs = carry
            lanes = list_places(needs, running_total(needs) - 1, nobody)
            padded = jnp.where(lanes == nobody, lanes[0], lanes)
            theirs, block = jax.tree.map(lambda x: x[padded], (own, state))
            block = jax.vmap(step, (None, 0, 0))(shared, theirs, block)
            after = block, jax.vmap(goes_on)(theirs, block)
            return jax.tree.map(lambda x, new: x.at[lanes].set(new, mode="drop"), carry, after)

        return lax.while_loop(lambda carry: carry[1].any(), step_block, (state, needs))[0]

    return for_one_lane(many)(shared, own, state)


@jax.custom_batching.custom_vmap
def in_any_lane(flag: Bool[Array, ""]) -> Bool[Array, ""]:
    """Whether `flag` holds anywhere in the enclosing `vmap`s, so that a `cond` on it stays one."""
    return flag


@in_any_lane.def_vmap
def _in_any_lane(size: int, mapped: list[bool], flags: Array) -> tuple[Array, bool]:
    return in_any_lane(flags.any()), False
