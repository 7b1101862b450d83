"""One panel of a study's figure. What is drawn is also kept as numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from compsearch_jax.numerics.intervals import NORMAL_FACTOR
from compsearch_jax.plots.colours import colour_of, pattern

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from compsearch_jax.simulation.runs import Runs


class Panel:
    """What `Study.panel` returns. A series that starts with a strategy's name gets its colour.

    Further keywords of each method go to Matplotlib.

    Attributes:
        axes: Matplotlib's, for whatever has no numbers behind it.
    """

    def __init__(self, axes: Axes, on_series: Callable[[str], object]) -> None:
        self.axes, self._on_series = axes, on_series
        self._rows: list[tuple[Any, ...]] = []
        self._image: tuple[Any, str] | None = None

    def line(
        self, series: str, x: ArrayLike, y: ArrayLike, stderr: ArrayLike | None = None, **style: Any
    ) -> None:
        """A curve, with a 95% band if there is a `stderr`.

        Each has its own marker, so that it shows in grey. Those of one colour differ in dashes.
        """
        from matplotlib.cbook import normalize_kwargs
        from matplotlib.lines import Line2D

        x, y, error = self._keep(series, x, y, stderr)[:3]
        style = {"color": colour_of(series)} | normalize_kwargs(style, Line2D)
        others = [one for one in self.axes.lines if not str(one.get_label()).startswith("_")]
        alike = sum(one.get_color() == style["color"] for one in others)
        marker = pattern(len(others))["marker"] if len(x) < 20 or "linestyle" not in style else ""
        usual = {"linestyle": pattern(alike)["linestyle"], "marker": marker, "markersize": 4}
        style = usual | {"markevery": 1 if len(x) < 20 else 0.15} | style
        (drawn,) = self.axes.plot(x, y, label=series, **style)
        if stderr is not None:
            low, high = y - NORMAL_FACTOR * error, y + NORMAL_FACTOR * error
            low = np.maximum(low, y / 10) if self.axes.get_yscale() == "log" else low
            self.axes.fill_between(x, low, high, color=drawn.get_color(), alpha=0.2, lw=0)

    def points(self, series: str, x: ArrayLike, y: ArrayLike, **style: Any) -> None:
        """A scatter plot."""
        x, y = self._keep(series, x, y)[:2]
        style = {"color": colour_of(series), "s": 12} | style
        self.axes.scatter(x, y, label=series, **style)

    def bar(self, series: str, y: float, stderr: float | None = None, **style: Any) -> None:
        """One more bar, with its 95% interval."""
        self._keep(series, len(self.axes.patches), y, stderr)
        style = {"color": colour_of(series), "capsize": 4} | style
        self.axes.bar(series, y, yerr=stderr and NORMAL_FACTOR * stderr, **style)

    def image(self, series: str, x: ArrayLike, y: ArrayLike, z: ArrayLike, **style: Any) -> None:
        """A heat map of `z`, (len(y), len(x)). The colour bar is called `series`."""
        grid = np.meshgrid(np.asarray(x), np.asarray(y))
        self._keep(series, *grid, None, z)
        self._image = self.axes.pcolormesh(*grid, np.asarray(z), **style), series
        self.axes.set_aspect("equal")

    def _keep(self, series: str, *values: Any) -> list[Any]:
        """Note x, y, the standard error and z, of which the last two may be absent."""
        values = (*values, None, None)[:4]
        arrays = [np.asarray(np.nan if v is None else v, float) for v in values]
        try:
            columns = [np.ravel(array) for array in np.broadcast_arrays(*arrays)]
        except ValueError:
            shapes = ", ".join(str(np.shape(v)) for v in values if v is not None)
            raise ValueError(f"the values of {series!r} have unlike shapes: {shapes}") from None
        self._rows += [(series, *row) for row in np.transpose(columns).tolist()]
        self._on_series(series)
        return columns


def draw_sweep(new_panel: Callable[..., Panel], runs: Runs) -> None:
    """Each run's curve; or else the means, along the items or the dimension if those differ."""

    def label(settings: dict[str, Any], names: list[str]) -> str:
        others = [f"{name} {settings[name]}" for name in names if name != "strategy"]
        return ", ".join([settings["strategy"], *others])

    varied = runs._varied()
    if runs[0].curves is not None:
        panel = new_panel("queries", "mean squared error", log="y")
        for run in runs:
            curves: Any = run.curves
            errors = curves.mean_squared_error, curves.stderr_squared_error
            panel.line(label(run.settings, varied), curves.queries, *errors)
        return
    measure = "squared_error" if runs[0].stop == "budget" else "queries"
    y = f"mean {measure.replace('_', ' ')}"
    if along := next((name for name in varied if name in ("items", "dim")), None):
        panel = new_panel(along, y, log="x" if along == "items" else "")
        for shared, series in runs._series(along):
            means, errors = zip(*(run._mean(measure) for run in series), strict=True)
            x = [run.settings[along] for run in series]
            panel.line(label(shared, list(shared)), x, means, errors)
        return
    panel = new_panel("", y)
    for run in runs:
        panel.bar(label(run.settings, varied), *run._mean(measure))
    panel.axes.tick_params("x", labelrotation=20)
