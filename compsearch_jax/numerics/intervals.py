"""Figures with their 95% intervals."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

_TAIL = 0.025
NORMAL_FACTOR = 1.96
"""`student_factor` among very many units. The bands of figures reach so far."""


class Estimate(NamedTuple):
    """A `value`, and the ends of its 95% interval."""

    value: float
    low: float
    high: float


def student_factor(freedom: float, comparisons: int = 1) -> float:
    """How many standard errors a 95% interval reaches to each side.

    For several `comparisons` it is Bonferroni's, so that all hold together.
    """
    from scipy.special import stdtrit  # Slow to import, and most runs need none of it.

    return float(stdtrit(freedom, 1 - _TAIL / comparisons))


def exact_bounds(hits: ArrayLike, trials: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The interval of Clopper and Pearson (1934) for a share. The counts need not be whole."""
    from scipy.stats import beta

    hits, trials = np.asarray(hits, float), np.asarray(trials, float)
    misses = trials - hits
    low = np.where(hits > 0, beta.ppf(_TAIL, np.where(hits > 0, hits, 1), misses + 1), 0)
    high = np.where(misses > 0, beta.isf(_TAIL, hits + 1, np.where(misses > 0, misses, 1)), 1)
    return low, high


def student_interval(mean: float, error: float, freedom: float) -> Estimate:
    """Student's interval around a `mean` with this standard `error`."""
    reach = student_factor(freedom) * error
    return Estimate(float(mean), float(mean - reach), float(mean + reach))


def interval_of_mean(values: np.ndarray) -> Estimate:
    """Of independent `values`."""
    count = len(values)
    return student_interval(values.mean(), values.std(ddof=1) / math.sqrt(count), count - 1)


def jackknife_variance(without: Sequence[float] | np.ndarray) -> float:
    """Of a figure, from what it comes to without each unit in turn."""
    return float((len(without) - 1) * np.var(without))


def with_interval(estimate: Estimate, form: str) -> str:
    return "{} (95% interval {} to {})".format(*(format(value, form) for value in estimate))
