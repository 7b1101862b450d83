"""The figure of a plan: the error against the number of answers."""

from matplotlib.figure import Figure

from compsearch_jax.collection.forecast import Forecast
from compsearch_jax.plots.colours import colour_of
from compsearch_jax.plots.panels import label_plainly


def draw(forecast: Forecast, accuracy: float | None, title: str) -> Figure:
    figure = Figure(figsize=(7, 4.5), dpi=150, layout="constrained")
    figure.suptitle(title, fontsize="medium", wrap=True)
    axes = figure.subplots()
    for name, curve in forecast.to_frame().groupby("sampling", sort=False):
        mean, low, high = (100 * curve[column] for column in ("error", "low", "high"))
        colour = colour_of(name)
        axes.plot(curve.answers, mean, "o-", ms=3, color=colour, label=f"{name} questions")
        axes.fill_between(curve.answers, low.clip(mean / 2), high, color=colour, alpha=0.25, lw=0)
    if accuracy is not None:
        axes.axhline(100 * (1 - accuracy), color="0.15", ls="--", label=f"accuracy {accuracy:g}")
    axes.set(xscale="log", yscale="log", xlabel="answers")
    axes.set_ylabel("% of triplets ordered wrongly (95% interval)")
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="best", fontsize="small", frameon=False)
    label_plainly(axes)
    return figure
