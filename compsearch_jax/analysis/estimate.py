"""A figure with its interval."""

from typing import NamedTuple


class Estimate(NamedTuple):
    """A `value`, and the ends of its 95% interval."""

    value: float
    low: float
    high: float


def with_interval(estimate: Estimate, form: str) -> str:
    return "{} (95% interval {} to {})".format(*(format(value, form) for value in estimate))
