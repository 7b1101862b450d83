"""The figures of a run, as plain values for JSON."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from compsearch_jax.cli.settings import CONTINUOUS, Setting
from compsearch_jax.search.strategy import Status
from compsearch_jax.simulation.curves import CURVE_FIELDS, resolution
from compsearch_jax.simulation.result import Result

_QUANTILES = (0.5, 0.9, 0.99)
# Within so many steps between floats of its target, a search is held back by rounding.
_FLOOR_IN_STEPS = 32


def measure(
    result: Result,
    within: Sequence[int],
    baseline: Result | None,
    setting: Setting,
    *,
    curves: bool,
) -> dict[str, Any]:
    """The figures of `result`, as plain values with None for NaN and infinity."""
    counts = np.bincount(result.status, minlength=len(Status)).tolist()
    figures: dict[str, Any] = {"searches": result.done}
    figures |= {status.name.lower(): counts[status] for status in Status if status}
    names = ["mean_queries", "stderr_queries"]
    if result.squared_error is not None:
        names += ["mean_squared_error", "stderr_squared_error", "median_log10_distance"]
    if result.kendall_tau is not None:
        names += ["mean_kendall_tau", "stderr_kendall_tau"]
    figures |= {name: _plain(getattr(result, name)) for name in names}
    if result.squared_error is not None and result.targets.ndim == 2:
        floor = _FLOOR_IN_STEPS * resolution(result.targets, result.squared_error.dtype)
        figures["at_precision_floor"] = int((result.squared_error < floor**2).sum())
    difference = None
    if baseline is not None:
        by_logs = setting is CONTINUOUS and result.stop == "budget"
        paired = result.compare(baseline, measure="log10_distance" if by_logs else None)
        difference = {"baseline": baseline.settings["strategy"], "measure": paired.measure}
        difference |= {k: _plain(v) for k, v in vars(paired).items() if k != "measure"}
    if curves:
        columns = {name: getattr(result.curves, name) for name in CURVE_FIELDS}
        figures["curves"] = {
            k: [*map(_plain, v.tolist())] for k, v in columns.items() if v is not None
        }
    quantiles = zip(map(str, _QUANTILES), map(_plain, result.quantile(_QUANTILES)), strict=True)
    return {
        **figures,
        "mean_is_lower_bound": figures["found"] < result.done,
        "quantiles": dict(quantiles),
        "share_within": {str(m): float(result.share_within(m)) for m in within},
        "difference": difference,
        "searches_per_s": _plain(result.searches_per_s),
        "compile_s": result.compile_s,
    }


def _plain(value: float) -> float | None:
    return (value if isinstance(value, int) else float(value)) if math.isfinite(value) else None
