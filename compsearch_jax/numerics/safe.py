"""Arithmetic that stays finite from the smallest float to the largest, with no fixed epsilon."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from compsearch_jax.numerics.checks import is_traced


def matmul(left: Array, right: Array) -> Array:
    """A product in full precision, where a GPU's default would keep three digits."""
    return jnp.matmul(left, right, precision=lax.Precision.HIGHEST)


def saturate(x: Float[Array, "..."]) -> Float[Array, "..."]:
    """Turn an overflow into the largest float, so that a later factor of 0 gives 0."""
    largest = jnp.finfo(x.dtype).max
    return jnp.clip(x, -largest, largest)


def rescale(vector: Float[Array, "... dim"]) -> tuple[Float[Array, "... dim"], Float[Array, "..."]]:
    """Split `vector` into one that is safe to square, and a positive factor with no gradient."""
    tiny = jnp.finfo(vector.dtype).tiny
    peak = lax.stop_gradient(jnp.abs(vector).max(-1))
    factor = jnp.where(peak < tiny, 1, jnp.minimum(peak, 1 / tiny))
    return vector * (1 / factor)[..., None], factor


def polar(vector: Float[Array, "... dim"]) -> tuple[Float[Array, "... dim"], Float[Array, "..."]]:
    """Return the direction and the length of `vector`. A zero vector has a zero direction."""
    scaled, factor = rescale(vector)
    square = (scaled * scaled).sum(-1)
    zero = square == 0
    length = jnp.sqrt(jnp.where(zero, 1, square))
    direction = scaled * jnp.where(zero, 0, 1 / length)[..., None]
    return direction, jnp.where(zero, 0, saturate(length * factor))


def with_finite_gradient(function: Callable[..., Array]) -> Callable[..., Array]:
    """Make the derivatives of `function` saturate where they would overflow.

    A scale-free model's slope on points 1e-38 apart is past the largest float. Each entry of the
    result must depend only on the same entry of each argument, so all share its leading shape.
    """

    @jax.custom_jvp
    def wrapped(*arguments: Any) -> Array:
        return function(*arguments)

    @wrapped.defjvp
    def _jvp(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
        value, pull_back = jax.vjp(function, *primals)
        steepest = jnp.finfo(value.dtype).max * 1e-8  # Leaves room for sums and the chain rule.

        def change(slope: Array, tangent: Array) -> Array:
            # A NaN here is 0 · ∞: an overflow on a path that the value does not depend on.
            slope = jnp.clip(jnp.nan_to_num(slope), -steepest, steepest)
            return (slope * tangent).sum(range(value.ndim, slope.ndim))

        changes = jax.tree.map(change, pull_back(jnp.ones_like(value)), tuple(tangents))
        return value, sum(jax.tree.leaves(changes), jnp.zeros_like(value))

    return wrapped


def refuse_gradient(owner: object, *inputs: Any) -> Any:
    """Return `owner` and `inputs`, for work that has no gradient and must not give 0 for one."""

    @jax.custom_jvp
    def same(leaves: list[Any]) -> list[Any]:
        return leaves

    @same.defjvp
    def _refuse(primals: Any, tangents: Any) -> Any:
        raise ValueError(
            f"{type(owner).__name__} has no gradient, so 0 would be wrong. To "
            "differentiate something else, pass the search through jax.lax.stop_gradient"
        )

    leaves, structure = jax.tree.flatten((owner, *inputs))
    places = [i for i, leaf in enumerate(leaves) if is_traced(leaf) and _is_real(leaf)]
    for place, leaf in zip(places, same([leaves[i] for i in places]), strict=True):
        leaves[place] = leaf
    return jax.tree.unflatten(structure, leaves)


def _is_real(leaf: Array) -> bool:
    return jnp.issubdtype(leaf.dtype, jnp.floating)
