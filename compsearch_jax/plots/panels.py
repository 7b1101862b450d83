"""Lay out a figure whose panels were added one by one."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

_MOST_COLUMNS = 3


def arrange(figure: Figure, title: str, panels: Sequence[tuple[Axes, Any]]) -> None:
    """Each panel comes with its heat map and that one's name, or with None."""
    rows = -(-len(panels) // _MOST_COLUMNS)
    columns = -(-len(panels) // rows)
    figure.set_size_inches(max(4.8 * columns, 7), 0.4 + 3.9 * rows)
    figure.suptitle(title, fontsize="medium", wrap=True)
    grid = figure.add_gridspec(rows, columns)
    for place, (axes, _) in enumerate(panels):
        axes.set_subplotspec(grid[place])
    for axes, image in panels:
        if image is None:
            axes.grid(alpha=0.3)
            axes.set_axisbelow(True)
            axes.spines[["top", "right"]].set_visible(False)
        elif image[0].colorbar is None:
            figure.colorbar(image[0], ax=axes, label=image[1], shrink=0.8)
        if axes.get_legend_handles_labels()[1] and axes.get_legend() is None:
            # Unless the place is named, Matplotlib warns when a busy machine is slow to find it.
            axes.legend(loc="best", fontsize="small", framealpha=0.85, edgecolor="none")
        label_plainly(axes)


def label_plainly(axes: Axes) -> None:
    """On a logarithmic axis of few decades, write 20 and 0.05, and not powers of ten."""
    for axis in axes.xaxis, axes.yaxis:
        low, high = sorted(axis.get_view_interval())
        if axis.get_scale() == "log" and low > 1e-4 and high < 1e5:
            within = [2, 3, 4, 5, 7] if high < 10 * low else [2, 5] if high < 300 * low else []
            axis.set_major_locator(LogLocator(subs=[1, *within]))
            axis.set_major_formatter("{x:,g}")
            axis.set_minor_formatter("")
