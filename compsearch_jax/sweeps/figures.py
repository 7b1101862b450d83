"""The figures of a run, as plain values for JSON."""

from collections.abc import Sequence
from typing import Any

from compsearch_jax.simulation.curves import CURVE_FIELDS
from compsearch_jax.simulation.limits import CLAIMED_ITEMS, FIRST_JUDGED, LAST_JUDGED
from compsearch_jax.simulation.result import Result
from compsearch_jax.simulation.runs import for_json, main_figures
from compsearch_jax.simulation.statistics import Statistics
from compsearch_jax.simulation.summary import Summary
from compsearch_jax.sweeps.settings import CONTINUOUS, ITEMS, PREFERENCE, Setting

_QUANTILES = (0.5, 0.9, 0.99)
_COMPARED = {CONTINUOUS: "log10_distance", PREFERENCE: "kendall_tau"}


def measure(
    result: Result | Summary,
    within: Sequence[int],
    baseline: Result | Summary | None,
    setting: Setting,
    *,
    curves: bool,
) -> dict[str, Any]:
    """The figures of a `Result` or a `Summary`, as plain values with None for NaN and infinity."""
    figures: dict[str, Any] = main_figures(result)
    if result._measures and setting is not ITEMS:
        figures["at_precision_floor"] = result._count_at_floor()
    difference = None
    if baseline is not None:
        compared = _COMPARED.get(setting) if result.stop == "budget" else None
        paired = Statistics.compare(result, baseline, measure=compared)
        difference = {"baseline": baseline.settings["strategy"], "measure": paired.measure}
        difference |= {k: for_json(v) for k, v in vars(paired).items() if k != "measure"}
    if curves:
        columns = {name: getattr(result.curves, name) for name in CURVE_FIELDS}
        figures["curves"] = {
            k: [*map(for_json, v.tolist())] for k, v in columns.items() if v is not None
        }
    if result.claims is not None:
        figures["claims"] = {"best": CLAIMED_ITEMS, "first": FIRST_JUDGED, "last": LAST_JUDGED}
        figures["claims"] |= {k: for_json(v) for k, v in result.claims.over().items()}
    quantiles = zip(map(str, _QUANTILES), map(for_json, result.quantile(_QUANTILES)), strict=True)
    return {
        **figures,
        "mean_is_lower_bound": figures["found"] < result.done,
        "quantiles": dict(quantiles),
        "share_within": {str(m): float(result.share_within(m)) for m in within},
        "difference": difference,
        "searches_per_s": for_json(result.searches_per_s),
        "compile_s": result.compile_s,
    }
