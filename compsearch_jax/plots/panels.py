"""Lay out a figure whose panels were added one by one."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogFormatter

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
            axes.legend(fontsize="small", framealpha=0.85, edgecolor="none")
        low, high = axes.get_ylim()
        if axes.get_yscale() == "log" and 1 <= low < high < 1e4:  # Plain numbers read better.
            axes.yaxis.set_major_formatter(LogFormatter())
            axes.yaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
