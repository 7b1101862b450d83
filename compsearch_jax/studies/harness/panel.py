"""One panel of a study's figure. What is drawn is also kept as numbers."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from compsearch_jax.numerics.intervals import NORMAL_FACTOR
from compsearch_jax.plots.colours import colour_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
        """A curve, with a 95% band if there is a `stderr`."""
        x, y, error = self._keep(series, x, y, stderr)[:3]
        marker = "o" if len(x) < 20 else ""
        style = {"color": colour_of(series), "marker": marker, "ms": 4} | style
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
