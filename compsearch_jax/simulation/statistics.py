"""Means over searches, and paired differences between two runs."""

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True, kw_only=True)
class Difference:
    """One run's mean less a baseline's, on the same targets.

    Attributes:
        measure: What was compared.
        mean: The difference.
        stderr: Its standard error, from the differences within each search or set of items.
        low: The lower end of Student's 95% interval.
        high: The upper end.
        ratio: The run's mean over the baseline's. For `log10_distance` it is the ratio of the
            geometric means of the distance.
    """

    measure: str
    mean: float
    stderr: float
    low: float
    high: float
    ratio: float


def mean_and_error(values: np.ndarray, sets: np.ndarray | None) -> tuple[float, float, int]:
    """The mean, its standard error, and how many independent units that rests on."""
    units = values if sets is None else np.bincount(sets, values) / np.bincount(sets)
    mean = values.mean(dtype=float) if len(values) else np.nan
    error = units.std(ddof=1, dtype=float) / len(units) ** 0.5 if len(units) > 1 else np.nan
    return float(mean), float(error), len(units)


def paired_difference(
    measure: str, values: np.ndarray, baseline: np.ndarray, sets: np.ndarray | None
) -> Difference:
    from scipy.special import stdtrit  # Slow to import, and most runs need none of it.

    mean, error, units = mean_and_error(values.astype(float) - baseline, sets)
    reach = float(stdtrit(units - 1, 0.975)) * error
    base = baseline.mean(dtype=float)
    ratio = 10**mean if measure == "log10_distance" else 1 + mean / base if base else np.nan
    ends = {"low": mean - reach, "high": mean + reach}
    return Difference(measure=measure, mean=mean, stderr=error, ratio=float(ratio), **ends)
