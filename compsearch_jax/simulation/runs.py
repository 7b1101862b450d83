"""Several runs together, as `sweep` and `load` return them."""

import collections
import math
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from compsearch_jax.numerics.errors import BadArgument, name_of
from compsearch_jax.numerics.intervals import Estimate
from compsearch_jax.search.strategy import Status
from compsearch_jax.simulation.groups import slope
from compsearch_jax.simulation.limits import GROWTH_LAWS
from compsearch_jax.simulation.result import Result
from compsearch_jax.simulation.summary import Summary

if TYPE_CHECKING:
    import pandas as pd

_GRID = ("items", "dim", "model", "oracle", "flip_rate", "strategy", "stop", "epsilon", "prior")
_NESTED = ("quantiles", "share_within", "difference", "claims")


class Runs(tuple[Result | Summary, ...]):
    """What `sweep` and `load` return: a tuple with a run for each line that the command prints."""

    def to_frame(self) -> "pd.DataFrame":
        """A pandas DataFrame with a row for each run, and the command's JSON keys as columns.

        The entries of `quantiles`, `share_within`, `difference` and `claims` also have a column
        each, such as `quantiles_0.9` and `difference_low`.
        """
        import pandas as pd

        # A run that no sweep made, or one from a .csv, has no figures in its settings.
        lines = [run.settings | main_figures(run) for run in self]
        entries = [{name: line.get(name) or {} for name in _NESTED} for line in lines]
        return pd.DataFrame(lines).join(pd.json_normalize(entries, sep="_"))

    def growth(self, along: str = "items", *, law: str = "power") -> "pd.DataFrame":
        """Fit how the mean number of queries grows with a sweep's `items` or its `dim`.

        The DataFrame has a row for each series of runs that differ only in that. It gives the
        settings that tell the series apart, and the slope b as `value`, with the ends of its 95%
        interval as `low` and `high`. Under `stop="budget"` the mean squared error is fitted.

        Args:
            along: `items` or `dim`, which is x below.
            law: `power` for a cost of C xᵇ, `log` for C + b log₂ x, or `linear` for C + b x.
        """
        import pandas as pd

        if along not in ("items", "dim"):
            raise BadArgument("along", f"must be items or dim; got {along!r}")
        if law not in GROWTH_LAWS:
            raise BadArgument("law", f"must be one of {', '.join(GROWTH_LAWS)}; got {law!r}")
        if len({run.settings.get(along) for run in self}) < 2:
            raise ValueError(f"growth needs a sweep over several values of {name_of(along)}")
        rows = [
            shared | _growth_of(runs, along, law)._asdict() for shared, runs in self._series(along)
        ]
        return pd.DataFrame(rows)

    def _series(self, along: str) -> list[tuple[dict[str, Any], list[Result | Summary]]]:
        """The runs that differ only in the setting `along`.

        A calibrated model has other parameters in each dimension, so such runs are matched by their
        flip rate, their kind of oracle and their order.
        """
        series: dict[tuple[Any, int], list[Result | Summary]] = {}
        places: collections.Counter[tuple[Any, Any]] = collections.Counter()
        for run in self:
            shared = {name: run.settings.get(name) for name in _GRID if name != along}
            if along == "dim" or shared["flip_rate"] is not None:
                shared |= {"model": None, "oracle": str(shared["oracle"]).partition(":")[0]}
            kind = tuple(shared.values())
            places[run.settings[along], kind] += 1
            series.setdefault((kind, places[run.settings[along], kind]), []).append(run)
        steady = [
            name
            for name in _GRID
            if all(len({run.settings.get(name) for run in runs}) == 1 for runs in series.values())
        ]
        telling = {"strategy", *self._varied()}
        names = [name for name in steady if name in telling]
        return [
            ({name: runs[0].settings[name] for name in names}, runs) for runs in series.values()
        ]

    def _varied(self) -> list[str]:
        """The settings of the grid that differ between the runs."""
        varied = [name for name in _GRID if len({run.settings.get(name) for run in self}) > 1]
        if all(run.settings.get("model") == run.settings.get("oracle") for run in self):
            return [name for name in varied if name != "model"]
        return varied


def _growth_of(runs: list[Result | Summary], along: str, law: str) -> Estimate:
    """Search i of each run has one key, so a group of searches is left out of all runs at once."""
    if len(runs) < 2:
        alone = f"{runs[0].settings['strategy']} at {along} {runs[0].settings[along]:,}"
        raise ValueError(f"growth needs each series at several sizes, and {alone} has no other")
    measure = "squared_error" if runs[0].stop == "budget" else "queries"
    if not all(run._has(measure) or measure == "queries" for run in runs):
        raise ValueError("under stop='budget' these runs have no cost and no error to fit")
    if measure == "queries" and any(run.endings[Status.FOUND] < run.done for run in runs):
        warnings.warn(
            "some searches did not find their target, so the growth is too low", stacklevel=3
        )
    x = np.array([run.settings[along] for run in runs], float)
    sums, sizes = (
        np.transpose(part) for part in zip(*(run._by_group(measure) for run in runs), strict=True)
    )
    x = {"power": np.log(x), "log": np.log2(x), "linear": x}[law]
    return slope(x, sums, sizes, np.log if law == "power" else np.asarray)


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
