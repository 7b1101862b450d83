"""The figure of a sweep: the cost or the error in each run, and how its mean moves."""

import functools
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from compsearch_jax.numerics.intervals import NORMAL_FACTOR
from compsearch_jax.plots.colours import colour_of, pattern
from compsearch_jax.search.strategy import Status
from compsearch_jax.simulation.result import Result
from compsearch_jax.simulation.summary import Summary

_SETTINGS = ("items", "dim", "oracle", "model", "strategy")
_AXIS_NAMES = {"items": "items", "dim": "dimension", "oracle": "simulated oracle"}
_AXIS_NAMES |= {"flip_rate": "share of answers flipped"}
_MEASURE_NAMES = {
    "queries": "mean queries (95% interval)",
    "squared_error": "mean squared error (95% interval)",
    "kendall_tau": "mean Kendall's tau distance (95% interval)",
    "log10_distance": "median log₁₀ distance",
}
_MOST_IN_LEGEND = 20
_FEWEST_CLAIMS = 20
"""Where fewer searches are left, the share that held is mostly noise."""


def draw(results: Sequence[Result | Summary]) -> Figure:
    """Draw runs of `compsearch simulate`, which share their stopping rule. They may be streamed."""
    lines = [result.settings for result in results]
    matched = all(line["model"] == line["oracle"] for line in lines)
    names = [name for name in _SETTINGS if not (matched and name == "model")]
    varied = [name for name in names if any(line[name] != lines[0][name] for line in lines)]
    if "strategy" in varied and len({line["oracle"] for line in lines}) == 1:
        varied = [
            name for name in varied if name != "model" or not _follows(results, name, "strategy")
        ]
    shared = [
        name
        for name in (*names, "searches", "stop")
        if all(line[name] == lines[0][name] for line in lines)
    ]
    painters: list[Any] = [_draw_distributions]
    if (curves := results[0].curves) is not None:
        measures = [
            "log10_distance" if lines[0].get("setting") == "continuous" else "squared_error"
        ]
        if curves.mean_kendall_tau is not None:
            measures = [*([] if _is_of_people(results) else measures), "kendall_tau"]
        painters = [functools.partial(_draw_curves, measure) for measure in measures]
    if varied and (lines[0].get("setting"), lines[0]["stop"]) != ("continuous", "budget"):
        painters.append(_draw_means)  # Across many decades, a mean shows only the worst search.
    if results[0].claims is not None:
        if results[0].stop == "budget" and not results[0]._measures:
            painters = []  # No search ends early, and none has an error.
        painters.append(_draw_claims)
    figure = Figure(figsize=(3 + 4 * len(painters), 4.5), dpi=150, layout="constrained")
    figure.suptitle(f"Simulated searches: {_label(lines[0], shared)}", fontsize="medium", wrap=True)
    panels = figure.subplots(1, len(painters), squeeze=False)[0]
    for paint, panel in zip(painters, panels, strict=True):
        paint(panel, results, varied)
    for panel in panels:
        panel.grid(alpha=0.3)
        panel.spines[["top", "right"]].set_visible(False)
        if 1 < len(panel.get_legend_handles_labels()[1]) <= _MOST_IN_LEGEND:
            panel.legend(loc="best", fontsize="small", frameon=False)
    return figure


def _draw_curves(
    measure: str, panel: Axes, results: Sequence[Result | Summary], varied: list[str]
) -> None:
    for place, (result, colour) in enumerate(zip(results, _run_colours(results), strict=True)):
        curves: Any = result.curves
        if measure == "log10_distance":
            middle = curves.median_log10_distance
        else:
            middle, error = (getattr(curves, f"{kind}_{measure}") for kind in ("mean", "stderr"))
            band = NORMAL_FACTOR * error
            low, high = np.maximum(middle - band, middle / 10), middle + band
            panel.fill_between(curves.queries, low, high, color=colour, alpha=0.2, lw=0)
        label = _label(result.settings, varied)
        panel.plot(curves.queries, middle, color=colour, label=label, **_line(place))
    budgets = [result.budget for result in results]
    panel.set(xlabel="queries", ylabel=_MEASURE_NAMES[measure])
    panel.set_xscale("log" if max(budgets) > 100 * min(budgets) else "linear")
    if measure == "squared_error" and all(result.mean_squared_error > 0 for result in results):
        panel.set_yscale("log")


def _draw_distributions(
    panel: Axes, results: Sequence[Result | Summary], varied: list[str]
) -> None:
    for place, (result, colour) in enumerate(zip(results, _run_colours(results), strict=True)):
        style: dict[str, Any] = {"color": colour, "label": _label(result.settings, varied)}
        if isinstance(result, Summary) or not result._measures:
            x = np.arange(result._most_queries() + 1)
            share = result.share_within(x)
        else:
            share = np.linspace(0, 1, 201)
            x = np.quantile(np.asarray(result.squared_error), share)
        band = NORMAL_FACTOR * np.sqrt(share * (1 - share) / result.done)
        panel.step(x, share, where="post", **style, **_line(place))
        panel.fill_between(
            x, share - band, share + band, step="post", color=colour, alpha=0.2, lw=0
        )
    panel.set_ylim(0, 1.02)
    if not results[0]._measures:
        panel.set(xlabel="queries", ylabel="share of targets found", xlim=(0, None))
    else:
        panel.set(xlabel="squared error at the end", ylabel="share of searches below it")
        panel.set_xscale(
            "log" if any(result.mean_squared_error for result in results) else "linear"
        )


def _draw_claims(panel: Axes, results: Sequence[Result | Summary], varied: list[str]) -> None:
    for place, (result, colour) in enumerate(zip(results, _run_colours(results), strict=True)):
        assert result.claims is not None
        frame = result.claims.to_frame()
        frame = frame[frame["count"] >= min(_FEWEST_CLAIMS, frame["count"].max())]
        style: dict[str, Any] = _line(place) | {"color": colour, "linestyle": "-"}
        panel.plot(frame.index, frame["held"], label=_label(result.settings, varied), **style)
        style |= {"linestyle": "--", "markerfacecolor": "none"}
        panel.plot(frame.index, frame["claimed"], **style)
        band = NORMAL_FACTOR * frame["stderr_held"]
        low, high = frame["held"] - band, frame["held"] + band
        panel.fill_between(frame.index, low, high, color=colour, alpha=0.2, lw=0)
    panel.set(xlabel="queries", ylabel="ten best items: claimed (dashed) and held", ylim=(0, 1.02))


def _draw_means(panel: Axes, results: Sequence[Result | Summary], varied: list[str]) -> None:
    along, rates = varied[0], {result.settings["flip_rate"] for result in results}
    if along == "oracle" and None not in rates and _follows(results, along, "flip_rate"):
        along = "flip_rate"
    others = [name for name in varied[1:] if not _follows(results, name, along)]
    if along == "dim" and len(rates) > 1:  # Each dimension calibrates the rates to other models.
        others = ["flip_rate", *(name for name in others if name == "strategy")]
    series: dict[str, list[Result | Summary]] = {}
    for result in results:
        series.setdefault(_label(result.settings, others), []).append(result)
    by_error = results[0]._measures and results[0].stop != "volume"
    measure = "squared_error" if by_error else "queries"
    measure = "kendall_tau" if _is_of_people(results) else measure
    colours = ["0.15"] if len(series) == 1 else _colours(len(series), "Dark2")
    if others == ["strategy"]:
        colours = _run_colours([runs[0] for runs in series.values()])
    counted = along in ("items", "dim", "flip_rate")
    for number, ((label, runs), colour) in enumerate(zip(series.items(), colours, strict=True)):
        if counted:
            runs.sort(key=lambda run: run.settings[along])
        x = [run.settings[along] for run in runs]
        means = [getattr(run, f"mean_{measure}") for run in runs]
        errors = [NORMAL_FACTOR * getattr(run, f"stderr_{measure}") for run in runs]
        panel.errorbar(
            x,
            means,
            errors,
            marker=pattern(number)["marker"],
            linestyle=pattern(number)["linestyle"] if counted else "none",
            ms=4,
            capsize=3,
            color=colour,
            label=label,
        )
        for place, mean, run in zip(x, means, runs, strict=True):
            if not by_error and run.endings[Status.FOUND] < run.done:
                panel.annotate("≥", (place, mean), xytext=(-14, 2), textcoords="offset points")
    if along == "items":
        panel.set_xscale("log")
    elif not counted:
        panel.tick_params("x", labelrotation=20)
        panel.margins(x=0.15)
    panel.set_xlabel(_AXIS_NAMES.get(along, along))
    panel.set(ylabel=_MEASURE_NAMES[measure], ylim=(0, None))


def _is_of_people(results: Sequence[Result | Summary]) -> bool:
    """Whether the targets came from a crowd. Such searches are judged by their ranking alone."""
    return results[0].settings.get("setting") == "preference"


def _line(place: int) -> dict[str, Any]:
    return pattern(place) | {"markevery": 0.15, "ms": 4}


def _follows(results: Sequence[Result | Summary], name: str, leader: str) -> bool:
    """Whether each value of the setting `leader` comes with one value of `name`."""
    pairs = {(result.settings[leader], result.settings[name]) for result in results}
    return len(pairs) == len(dict(pairs))


def _run_colours(results: Sequence[Result | Summary]) -> list[Any]:
    """Each strategy's own, where those tell the runs apart."""
    own = [colour_of(result.settings["strategy"]) for result in results]
    return own if len(set(own) - {None}) == len(own) else _colours(len(own))


def _colours(count: int, palette: str = "tab10") -> list[Any]:
    distinct = matplotlib.colormaps[palette]
    if count <= distinct.N:
        return list(distinct(range(count)))
    return list(matplotlib.colormaps["viridis"](np.linspace(0, 0.9, count)))


def _label(settings: dict[str, Any], names: Sequence[str]) -> str:
    values = ((name, settings[name]) for name in names if settings[name] is not None)
    label = ", ".join(f"{k} {v:,}" if isinstance(v, int) else f"{k} {v}" for k, v in values)
    return label.replace("$", r"\$")  # Matplotlib would take a user's name for a formula.
