"""The figure of an embedding: its map, and its spectrum."""

import io
import textwrap
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.offsetbox import AnnotationBbox, OffsetImage
from matplotlib.ticker import MaxNLocator, PercentFormatter
from PIL import Image

from compsearch_jax.embedding.preferences.result import Preferences
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.files.item_labels import ItemLabels
from compsearch_jax.files.pictures import is_drawing, thumbnail
from compsearch_jax.numerics.alignment import energy_dim, principal_axes
from compsearch_jax.plots.maps import (
    CrowdMap,
    colour_groups,
    map_axes,
    map_crowd,
    shortened,
    with_room,
)

_MOST_ELLIPSES = 2000
_PANEL_POINTS, _LETTER_POINTS, _LINE_POINTS = (480, 360), 4.2, 9
_PICTURE_POINTS, _PICTURE_PIXELS = 24, 64


def draw(embedding: Embedding, title: str, labels: ItemLabels | None = None) -> Figure:
    figure = Figure(figsize=(12, 7), dpi=150, layout="constrained")
    figure.suptitle(title, fontsize="medium", parse_math=False)
    plane, spectrum = figure.subplots(1, 2, width_ratios=(2.2, 1))
    labels = labels or ItemLabels.of_ids(embedding.ids)
    _draw_plane(plane, embedding, labels)
    _draw_spectrum(spectrum, principal_axes(embedding.points)[1], energy_dim(embedding.points))
    for panel in (plane, spectrum):
        panel.spines[["top", "right"]].set_visible(False)
    return figure


def _draw_plane(panel: Axes, embedding: Embedding, labels: ItemLabels) -> None:
    axes, shares = map_axes(embedding)
    places = (embedding.points - embedding.points.mean(0)) @ axes
    size, colouring = np.clip(3000 / len(places), 0.3, 16), colour_groups(labels.groups)
    panel.scatter(
        places[:, 0],
        places[:, 1],
        s=size,
        color=colouring.of_item if any(labels.groups) else "C0",
        lw=0,
        zorder=2,
        rasterized=len(places) > 5000,
    )
    everything = places
    if isinstance(embedding, Preferences):
        _draw_crowd(panel, crowd := map_crowd(embedding))
        everything = np.vstack([places, crowd.places, crowd.outline])
    elif embedding.std is not None:
        shown = slice(None, None, -(-len(places) // _MOST_ELLIPSES))
        variances, turns = np.linalg.eigh(_covariances(embedding, axes, shown))
        minor, major = 2 * np.sqrt(np.maximum(variances, 0)).T
        angles = np.degrees(np.arctan2(turns[:, 1, 1], turns[:, 0, 1]))
        ellipses = EllipseCollection(
            major,
            minor,
            angles,
            units="xy",
            offsets=places[shown],
            offset_transform=panel.transData,
        )
        ellipses.set(facecolor="C0", edgecolor="none", alpha=np.clip(15 / len(major), 0.03, 0.2))
        panel.add_collection(ellipses)
        panel.set_title("Ellipses reach one standard deviation", fontsize="small", loc="left")
    _draw_labels(panel, places, np.ptp(everything, 0), labels)
    if colouring.legend:
        dots = [
            Line2D([], [], color=colour, marker="o", ls="") for colour in colouring.legend.values()
        ]
        legend = panel.legend(
            dots,
            [*map(shortened, colouring.legend)],
            fontsize="x-small",
            frameon=False,
            ncols=5,
            loc="upper center",
            bbox_to_anchor=(0.5, -0.08),
        )
        for text in legend.get_texts():
            text.set_parse_math(False)
    panel.set_xlabel(f"first principal axis ({shares[0]:.0%} of the variance)")
    panel.set_ylabel(f"second principal axis ({shares[1]:.0%})")
    if isinstance(embedding, Preferences):
        panel.set(xlabel="the axis that matters most", ylabel="the second axis")
    panel.set_aspect("equal", adjustable="datalim")


def _draw_crowd(panel: Axes, crowd: CrowdMap) -> None:
    panel.plot(*crowd.outline.T, color="0.45", ls="--", lw=1, zorder=1)
    style: dict[str, Any] = {"color": "0.15", "ls": "", "ms": 5, "mew": 0.8, "zorder": 1}
    panel.plot(*crowd.places[~crowd.is_beyond].T, marker="x", **style)
    panel.plot(*crowd.places[crowd.is_beyond].T, marker="o", fillstyle="none", **style)
    panel.set_title(textwrap.fill(crowd.caption, 125), fontsize="small", loc="left")


def _covariances(embedding: Embedding, axes: np.ndarray, shown: slice) -> np.ndarray:
    if embedding.draws is None:
        return np.einsum("id,da,db->iab", np.asarray(embedding.std)[shown] ** 2, axes, axes)
    offsets = (embedding.draws[:, shown] - embedding.points[shown]) @ axes
    return np.einsum("sia,sib->iab", offsets, offsets) / len(offsets)


def _draw_labels(panel: Axes, places: np.ndarray, extent: np.ndarray, labels: ItemLabels) -> None:
    """Pictures, or else names, for as many items as have room on a map of this `extent`."""
    unit = max(extent / _PANEL_POINTS) or 1
    pictured = np.array([path is not None and not is_drawing(path) for path in labels.pictures])
    names = [shortened(name) for name in labels.names]
    for item in with_room(places / unit, _PICTURE_POINTS * pictured, _PICTURE_POINTS):
        if (pixels := _pixels(labels.pictures[item])) is not None:
            image = OffsetImage(pixels, zoom=_PICTURE_POINTS / _PICTURE_PIXELS)
            panel.add_artist(AnnotationBbox(image, places[item], frameon=False))
    if panel.artists:
        return
    widths = _LETTER_POINTS * np.array([len(name) and len(name) + 2 for name in names])
    spacing = 3 if len(places) > _MOST_ELLIPSES else 1
    for item in with_room(places / unit / spacing, widths, _LINE_POINTS):
        panel.annotate(
            names[item],
            places[item],
            xytext=(3, 2),
            textcoords="offset points",
            size=7,
            parse_math=False,
        )


def _pixels(path: Path | None) -> np.ndarray | None:
    assert path is not None
    try:
        return np.asarray(Image.open(io.BytesIO(thumbnail(path, _PICTURE_PIXELS).content)))
    except (OSError, ValueError):
        warnings.warn("a picture that cannot be read is drawn as a dot", stacklevel=1)
        return None


def _draw_spectrum(panel: Axes, spreads: np.ndarray, enough: int) -> None:
    numbers, shares = np.arange(1, len(spreads) + 1), spreads / (spreads.sum() or 1)
    panel.bar(numbers, shares, color="C0", label="each axis")
    panel.plot(numbers, shares.cumsum(), ".-", color="0.15", label="cumulative")
    panel.axvline(enough, color="C3", ls="--", lw=1, label=f"99% in {enough}")
    panel.set(xlabel="principal axis", ylabel="share of the singular values", ylim=(0, 1.02))
    panel.xaxis.set_major_locator(MaxNLocator(integer=True))
    panel.yaxis.set_major_formatter(PercentFormatter(1))
    panel.legend(
        fontsize="small", frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1)
    )
