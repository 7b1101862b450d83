"""The figures of a run, as plain values for JSON."""

import math
from collections.abc import Sequence
from typing import Any

from compsearch_jax.cli.settings import CONTINUOUS, ITEMS, Setting
from compsearch_jax.simulation.curves import CURVE_FIELDS

_QUANTILES = (0.5, 0.9, 0.99)


def measure(
    result: Any,
    within: Sequence[int],
    baseline: Any,
    setting: Setting,
    *,
    curves: bool,
) -> dict[str, Any]:
    """The figures of a `Result` or a `Summary`, as plain values with None for NaN and infinity."""
    figures: dict[str, Any] = {"searches": result.done}
    figures |= {status.name.lower(): count for status, count in result.endings.items()}
    names = ["mean_queries", "stderr_queries"]
    if result._measures:
        names += ["mean_squared_error", "stderr_squared_error", "median_log10_distance"]
    if "kendall_tau" in result._measures:
        names += ["mean_kendall_tau", "stderr_kendall_tau"]
    figures |= {name: _plain(getattr(result, name)) for name in names}
    if result._measures and setting is not ITEMS:
        figures["at_precision_floor"] = result._count_at_floor()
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
