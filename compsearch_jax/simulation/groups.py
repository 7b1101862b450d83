"""Intervals for whole curves and for slopes, from sums over independent groups of searches.

A curve's points come from the same searches, and so err together. Leaving out or redrawing whole
groups keeps that, in memory that does not grow with the searches.
"""

from collections.abc import Callable

import numpy as np
from jaxtyping import Float

from compsearch_jax.numerics.intervals import (
    Estimate,
    jackknife_variance,
    student_factor,
    student_interval,
)

CURVE_GROUPS = 128
"""A search belongs to the group of its number, modulo this."""
_DRAWS, _FEWEST_TO_REDRAW = 2000, 20

Sums = Float[np.ndarray, "groups points"]
Sizes = Float[np.ndarray, "groups"]


def slope(
    x: np.ndarray, sums: Sums, sizes: Sums, scale: Callable[[np.ndarray], np.ndarray]
) -> Estimate:
    """Of the least-squares line through `scale` of each point's mean, with a jackknife's interval.

    `sizes` may have one column for all points.
    """
    sums, sizes = sums[sizes.any(1)], sizes[sizes.any(1)]
    weights = (x - x.mean()) / np.square(x - x.mean()).sum()
    value = float(scale(sums.sum(0) / sizes.sum(0)) @ weights)
    if len(sizes) < 2:
        return Estimate(value, np.nan, np.nan)
    slopes = scale(_without_each(sums) / _without_each(sizes)) @ weights
    return student_interval(value, jackknife_variance(slopes) ** 0.5, len(sizes) - 1)


def _without_each(sums: Sums) -> Sums:
    """Where one group holds nearly all of a total, taking it away would leave only rounding."""
    padded = np.pad(sums, [(1, 1), (0, 0)])
    return padded.cumsum(0)[:-2] + padded[::-1].cumsum(0)[::-1][2:]


def band(sums: Sums, sizes: Sizes) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each point's mean and standard error, and how far a 95% band for all of them reaches.

    The reach is the standard error times a quantile of the largest studentised deviation along the
    curve, over redrawn groups. Few groups get Bonferroni's factor.
    """
    sums, sizes = sums[sizes > 0], sizes[sizes > 0]
    count = len(sizes)
    mean = sums.sum(0) / sizes.sum()
    if count < 2:
        return mean, np.full_like(mean, np.nan), np.full_like(mean, np.nan)
    residuals = (sums - sizes[:, None] * mean) / sizes.mean()
    error = residuals.std(0, ddof=1) / count**0.5
    varying = residuals[:, error > 0] / error[error > 0]
    factor = student_factor(count - 1, comparisons=max(varying.shape[1], 1))
    if count >= _FEWEST_TO_REDRAW and varying.size:
        factor = max(_largest_deviation(varying), student_factor(count - 1))
    with np.errstate(invalid="ignore"):
        return mean, error, np.where(error == 0, 0, factor * error)


def _largest_deviation(residuals: Sums) -> float:
    count = len(residuals)
    shares = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), _DRAWS) / count
    means = shares @ residuals
    variances = np.maximum(shares @ residuals**2 - means**2, 0) / (count - 1)
    # Where only a few groups differ from the rest, a draw without them has no spread of its own.
    deviations = np.abs(means) / np.sqrt(np.where(variances > 1e-12, variances, 1))
    return float(np.quantile(deviations.max(1), 0.95))
