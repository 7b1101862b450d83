"""Checks of concrete input on the host. Traced values pass through."""

import math
import operator
import os
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from compsearch_jax.numerics.errors import BadArgument

_LARGEST_PARAMETER = np.float64(1e36)


def is_traced(*values: Any) -> bool:
    """Whether any part of `values` is known only inside a JAX transformation."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values))


def float_type(*values: Any) -> np.dtype:
    """The precision to compute in: that of the data, as JAX holds it, and float32 at least."""
    with jax.numpy_dtype_promotion("standard"):  # A question about that rule, and no arithmetic.
        return jnp.promote_types(jnp.result_type(*values, float), jnp.float32)


def as_floats(*values: Any) -> list[Array]:
    """Convert `values` to arrays of one precision."""
    arrays = [jnp.asarray(value) for value in values]
    return [array.astype(float_type(*arrays)) for array in arrays]


def same_rank(*arrays: Any) -> list[Any]:
    """Give `arrays` leading axes of length 1, so that they broadcast with no promotion of rank.

    A user may forbid that promotion. Where the ranks are fixed, `row[None]` is plainer.
    """
    rank = max(map(np.ndim, arrays))
    return [x[(None,) * (rank - x.ndim)] if 0 < np.ndim(x) < rank else x for x in arrays]


def check_number(name: str, value: Any, *, most: float = math.inf, zero: bool = True) -> Any:
    """Return a finite `value` in [0, `most`]; a scalar as a float, so that all compile alike."""
    if is_traced(value):
        is_whole = isinstance(value, jax.Array) and jnp.issubdtype(value.dtype, jnp.integer)
        return value.astype(float) if is_whole else value
    array = np.asarray(value)
    if array.dtype.kind not in "iuf":
        raise BadArgument(name, f"must be a number, got {value!r}")
    if not np.all(np.isfinite(array) & (array <= most) & ((array >= 0) if zero else (array > 0))):
        rule = "not negative" if zero else "positive"
        rule = f"finite and {rule}" if most == math.inf else f"between 0 and {most:g}"
        raise BadArgument(name, f"must be {rule}, got {value}")
    if np.any(array > _LARGEST_PARAMETER):
        raise BadArgument(name, f"must be at most {_LARGEST_PARAMETER:g}, got {value}")
    return float(array) if array.ndim == 0 else jnp.asarray(array, float_type(array))


def check_count(name: str, value: Any, most: int, *, least: int = 1) -> int:
    """Return `value` as a whole number from `least` to `most`."""
    try:
        count = operator.index(value)
    except TypeError:
        raise BadArgument(name, f"must be a whole number, got {value!r}") from None
    if not least <= count <= most:
        raise BadArgument(name, f"must be from {least:,} to {most:,}, got {count:,}")
    return count


def count_cores() -> int:
    """The CPU cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
