"""Figures with their 95% intervals."""

from typing import NamedTuple


class Estimate(NamedTuple):
    """A `value`, and the ends of its 95% interval."""

    value: float
    low: float
    high: float


def student_factor(freedom: float) -> float:
    """How many standard errors an interval reaches to each side, at these degrees of freedom."""
    from scipy.special import stdtrit  # Slow to import, and most runs need none of it.

    return float(stdtrit(freedom, 0.975))


def with_interval(estimate: Estimate, form: str) -> str:
    return "{} (95% interval {} to {})".format(*(format(value, form) for value in estimate))
