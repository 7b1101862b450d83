"""Several runs together, as `sweep` and `load` return them."""

import math
from typing import TYPE_CHECKING

from compsearch_jax.simulation.result import Result
from compsearch_jax.simulation.summary import Summary

if TYPE_CHECKING:
    import pandas as pd


class Runs(tuple[Result | Summary, ...]):
    """What `sweep` and `load` return: a tuple with a run for each line that the command prints."""

    def to_frame(self) -> "pd.DataFrame":
        """A pandas DataFrame with a row for each run, and the command's JSON keys as columns."""
        import pandas as pd

        # A run that no sweep made, or one from a .csv, has no figures in its settings.
        lines = [run.settings | main_figures(run) for run in self]
        return pd.DataFrame(lines)


def main_figures(run: Result | Summary) -> dict[str, float | None]:
    """How the searches ended, and their means."""
    counts = {"searches": run.done} | {s.name.lower(): n for s, n in run.endings.items()}
    names = ["mean_queries", "stderr_queries"]
    if run._measures:
        names += ["mean_squared_error", "stderr_squared_error", "median_log10_distance"]
    if "kendall_tau" in run._measures:
        names += ["mean_kendall_tau", "stderr_kendall_tau"]
    return {**counts, **{name: for_json(getattr(run, name)) for name in names}}


def for_json(value: float) -> float | None:
    """A plain number, or None for NaN and infinity."""
    if not math.isfinite(value):
        return None
    return value if isinstance(value, int) else float(value)
