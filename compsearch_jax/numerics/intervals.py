"""Figures with their 95% intervals."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

NORMAL_FACTOR = 1.96
"""`student_factor` among very many units. The bands of figures reach so far."""


class Estimate(NamedTuple):
    """A `value`, and the ends of its 95% interval."""

    value: float
    low: float
    high: float


def student_factor(freedom: float) -> float:
    """How many standard errors an interval reaches to each side, at these degrees of freedom."""
    from scipy.special import stdtrit  # Slow to import, and most runs need none of it.

    return float(stdtrit(freedom, 0.975))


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
