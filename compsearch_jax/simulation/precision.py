"""How many searches a given standard error takes."""

import math
import warnings
from collections.abc import Sequence

from compsearch_jax.simulation.statistics import Statistics

FIRST_ROUND = 1000
_MARGIN, _MOST_GROWTH = 1.05, 16


def searches_needed(runs: Sequence[Statistics], precision: float, most: int) -> int | None:
    """The size of the next round for `runs`, or None if all are precise enough.

    It depends on whole rounds alone, so that the speed of a machine, or a restart, cannot move it.
    """
    by_error = runs[0].stop == "budget" and runs[0]._measures
    errors = [run.stderr_squared_error if by_error else run.stderr_queries for run in runs]
    if not all(map(math.isfinite, errors)):
        warnings.warn("searches broke down, so there is no standard error to lower", stacklevel=3)
        return None
    if max(errors) < precision:
        return None
    done, growth = runs[0].done, _MARGIN * min(max(errors) / precision, 1e100) ** 2
    if done * growth > most:
        raise ValueError(
            f"a standard error of {precision:g} would take about {done * growth:.1e} searches, "
            f"and the most is {most:,}"
        )
    wanted = done * min(growth, _MOST_GROWTH)
    unit = 10 ** max(int(math.log10(wanted)) - 1, 0)
    return min(math.ceil(wanted / unit) * unit, most)
