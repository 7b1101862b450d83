"""Set a model's noise by its flip rate: how often it names the farther of two random options."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from compsearch_jax.numerics.centring import centre
from compsearch_jax.numerics.checks import check_items, check_number, is_traced

Triplets = tuple[Array, Array, Array]
M = TypeVar("M")

# A flip probability lies in [0, ½], so this many triplets give a standard error below 0.0005.
_TRIPLETS = 2**18
_MOST_COORDINATES = 2**24
_LOG_RANGE = 80.0


def draw_triplets(key: PRNGKeyArray, items: Any, most: int = _TRIPLETS) -> Triplets:
    """Draw (anchor, near, far) from three different rows, and leave out ties.

    Where that leaves nothing, as with two items or one-hot rows, the anchor may be an option.
    """
    if is_traced(key, items):
        raise ValueError("calibration runs on the host; call it outside jit, vmap and grad")
    points = centre(check_items(items))[1]
    count, dim = points.shape
    size = min(most, max(_MOST_COORDINATES // dim, 256))
    rng = np.random.default_rng(np.asarray(jax.random.key_data(key)))
    rows = rng.integers(count, size=(3, size))
    anchor, one, other = points[rows]
    to_one, to_other = (np.square(x - anchor, dtype=float).sum(1) for x in (one, other))
    clear = np.abs(to_one - to_other) > 4 * np.finfo(points.dtype).eps * (to_one + to_other)
    if not clear.any():
        raise ValueError("all items are the same point, so no answer can be called flipped")
    distinct = clear & (rows != np.roll(rows, 1, 0)).all(0)
    kept = distinct if distinct.any() else clear
    near, far = np.where((to_one < to_other)[:, None], (one, other), (other, one))
    return jnp.asarray(anchor[kept]), jnp.asarray(near[kept]), jnp.asarray(far[kept])


def flip_rate(model: Any, triplets: Triplets) -> float:
    """The mean probability of choosing `far`."""
    anchor, near, far = triplets
    return float(np.exp(np.asarray(model.log_prob(anchor, far, near), float)).mean())


def solve(with_noise: Callable[[float], M], triplets: Triplets, rate: float) -> M:
    """Return the model of a family, monotonic in its positive parameter, that flips at `rate`."""
    from scipy.optimize import brentq  # Slow to import, and most runs need none of it.

    rate = check_number("the flip rate", rate, most=0.5)

    def rate_at(log_noise: float) -> float:
        return flip_rate(with_noise(math.exp(log_noise)), triplets)

    if rate == 0 and flip_rate(with_noise(0.0), triplets) == 0:
        return with_noise(0.0)
    least, most = sorted([rate_at(-_LOG_RANGE), rate_at(_LOG_RANGE)])
    if not least < rate < min(most, 0.5):
        raise ValueError(
            f"no noise level gives a flip rate of {rate:g}: on these items the model "
            f"flips more than {least:.3g} and less than {most:.3g} of the answers"
        )
    root = brentq(lambda log_noise: rate_at(log_noise) - rate, -_LOG_RANGE, _LOG_RANGE, xtol=1e-5)
    return with_noise(math.exp(root))
