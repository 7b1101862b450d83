"""Set a model's noise by its flip rate: how often it names the farther of two random options."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, PRNGKeyArray

from compsearch_jax.numerics.checks import check_number, is_traced
from compsearch_jax.numerics.items import centre, check_items

Triplets = tuple[Array, Array, Array]

# A flip probability lies in [0, ½], so this many triplets give a standard error below 0.0005.
_TRIPLETS = 2**18
_MOST_COORDINATES = 2**24
_FEW_TRIPLETS = 2**13
_LOG_RANGE, _NEAR = 80.0, 0.1
_WIDER = (0, 1, 2, 4, 8, 16, 32)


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
    anchor, one, other = points.take(rows, 0)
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


def solve(model: Any, triplets: Triplets, rate: float) -> Any:
    """Return `model` with the noise at which it flips at `rate`, which is monotonic in it."""
    rate = check_number("the flip rate", rate, most=0.5)
    few: Any = tuple(np.asarray(points)[:_FEW_TRIPLETS] for points in triplets)

    def with_noise(value: float) -> Any:
        return model.replace(**{model._noise: value})

    @functools.cache
    def excess(log_noise: float, rough: bool) -> float:
        return flip_rate(with_noise(math.exp(log_noise)), few if rough else triplets) - rate

    def root(low: float, high: float, rough: bool = False) -> float | None:
        from scipy.optimize import brentq  # Slow to import, and most runs need none of it.

        if excess(low, rough) * excess(high, rough) >= 0:
            return None
        return float(brentq(excess, low, high, (rough,), xtol=1e-5))

    if rate == 0 and flip_rate(with_noise(0.0), triplets) == 0:
        return with_noise(0.0)
    found = None
    if 0 < rate < 0.5:  # A few triplets narrow the range at little cost.
        if (near := root(-_LOG_RANGE, _LOG_RANGE, True)) is not None:
            found = root(max(near - _NEAR, -_LOG_RANGE), min(near + _NEAR, _LOG_RANGE))
        found = root(-_LOG_RANGE, _LOG_RANGE) if found is None else found
    if found is None:
        least, most = sorted(rate + excess(end, False) for end in (-_LOG_RANGE, _LOG_RANGE))
        raise ValueError(
            f"no noise level gives a flip rate of {rate:g}: on these items the model "
            f"flips more than {least:.3g} and less than {most:.3g} of the answers"
        )
    return with_noise(math.exp(found))


def solve_for_any(
    make: Callable[[float], Any], measure: Callable[[Any], float], rate: float
) -> float:
    """The positive number from which `make` makes what flips at `rate`, by `measure`.

    The range doubles outwards from 1, since a user's model may not bear extreme numbers.
    """
    from scipy.optimize import brentq

    @functools.cache
    def excess(log_noise: float) -> float:
        return measure(make(math.exp(log_noise))) - rate

    for inner, outer in itertools.pairwise(_WIDER):
        for low, high in (-outer, -inner), (inner, outer):
            if rate > 0 and excess(low) * excess(high) <= 0:
                return math.exp(brentq(excess, low, high, xtol=1e-5))
    raise ValueError(f"no value from 1e-14 to 1e14 gives a flip rate of {rate:g} on these items")
