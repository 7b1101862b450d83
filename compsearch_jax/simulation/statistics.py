"""Means over searches, and paired differences between two runs."""

import dataclasses
from typing import Any

import numpy as np

from compsearch_jax.search.strategy import Status
from compsearch_jax.simulation.curves import MEASURES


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


def choose_measure(measure: str | None, stop: str) -> str:
    """What two runs are compared by."""
    if measure is None:
        return "squared_error" if stop == "budget" else "queries"
    if measure not in (known := ("queries", *MEASURES, "log10_distance")):
        raise ValueError(f"measure must be one of {', '.join(known)}; got {measure!r}")
    return measure


def difference(measure: str, mean: float, error: float, units: int, base: float) -> Difference:
    """From the mean difference, its standard error over `units`, and the baseline's mean."""
    from scipy.special import stdtrit  # Slow to import, and most runs need none of it.

    mean, error = float(mean), float(error)
    reach = float(stdtrit(units - 1, 0.975)) * error
    ratio = 10**mean if measure == "log10_distance" else 1 + mean / base if base else np.nan
    ends = {"low": mean - reach, "high": mean + reach}
    return Difference(measure=measure, mean=mean, stderr=error, ratio=float(ratio), **ends)


def describe(run: Any) -> str:
    """The `repr` of a `Result` or a `Summary`."""
    if run.stop == "budget" and run._measures:
        figures = f"mean_squared_error={run.mean_squared_error:.4g} "
        figures += f"± {run.stderr_squared_error:.2g}"
    else:
        figures = f"found={run.endings[Status.FOUND]}, "
        figures += f"mean_queries={run.mean_queries:.4g} ± {run.stderr_queries:.2g}"
    return f"{type(run).__name__}(searches={run.done}, {figures})"
