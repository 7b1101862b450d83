"""What the baselines that solve linear programs share. Their solver runs on the host."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

_BYTES_A_PIECE = 96 * 1024


def on_host(function: Callable[..., Any], like: Any, *arrays: Any) -> Any:
    """Call `function` on NumPy arrays, for one lane after another. It returns a tree `like` this.

    The arrays travel as bytes. The thread that runs a callback may not share its caller's
    `jax.enable_x64`, and would round them to float32.
    """
    arrays = lax.stop_gradient(tuple(map(jnp.asarray, arrays)))
    results, structure = jax.tree.flatten(like)
    given = [(array.shape, array.dtype) for array in arrays]
    wanted = [(result.shape, result.dtype) for result in results]

    def call(*raw: list[jax.Array]) -> list[np.ndarray]:
        values = (
            np.concatenate(pieces).view(dtype).reshape(shape)
            for pieces, (shape, dtype) in zip(raw, given, strict=True)
        )
        pairs = zip(jax.tree.leaves(function(*values)), wanted, strict=True)
        return [np.array(x, dtype).ravel().view(np.uint8) for x, (_, dtype) in pairs]

    shapes = [jax.ShapeDtypeStruct((x.size * x.dtype.itemsize,), np.uint8) for x in results]
    back = jax.pure_callback(call, shapes, *map(_in_pieces, arrays), vmap_method="sequential")
    return jax.tree.unflatten(
        structure,
        (x.view(dtype).reshape(shape) for x, (shape, dtype) in zip(back, wanted, strict=True)),
    )


def _in_pieces(array: jax.Array) -> list[jax.Array]:
    """The array's bytes, in pieces that XLA copies at once.

    It may leave the copying of 100 KiB or more to a thread of its pool. A call that was queued
    behind other work occupies such a thread itself, so on one core it would wait for ever.
    """
    raw = array.ravel().view(jnp.uint8)
    return jnp.split(raw, np.arange(_BYTES_A_PIECE, len(raw), _BYTES_A_PIECE))


def bisectors(near: np.ndarray, far: np.ndarray) -> np.ndarray:
    """Rows (n, −n·midpoint), so that row · (x, 1) is how far x is on the side of `near`.

    Options that coincide give zeros.
    """
    near, far = np.asarray(near, float), np.asarray(far, float)
    length = np.linalg.norm(near - far, axis=-1, keepdims=True)
    normal = (near - far) / np.where(length > 0, length, 1)
    return np.concatenate([normal, -(normal * (near + far)).sum(-1, keepdims=True) / 2], -1)


def minimise(
    costs: np.ndarray, rows: Any, least: Any, low: Any, high: Any, most: Any = np.inf
) -> np.ndarray | None:
    """The x between `low` and `high` with least ≤ rows·x ≤ most and the lowest cost, if any."""
    from scipy import optimize  # Slow to import, and most runs need none of it.

    # With no integers this is HiGHS as in `linprog`, behind a much thinner wrapper.
    constraints = optimize.LinearConstraint(rows, least, most)
    return optimize.milp(costs, constraints=constraints, bounds=optimize.Bounds(low, high)).x
