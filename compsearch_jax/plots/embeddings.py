"""The figure of an embedding: its two widest axes, and its spectrum."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from compsearch_jax.embedding.result import Embedding
from compsearch_jax.numerics.alignment import energy_dim, principal_axes, with_dim

_MOST_ELLIPSES = 2000
_LABEL_CELLS, _LABEL_LENGTH = (12, 40), 24


def draw(embedding: Embedding, title: str) -> Figure:
    figure = Figure(figsize=(12, 7), dpi=150, layout="constrained")
    figure.suptitle(title, fontsize="medium", parse_math=False)
    plane, spectrum = figure.subplots(1, 2, width_ratios=(2.2, 1))
    axes, spreads = principal_axes(embedding.points)
    _draw_plane(
        plane, embedding, with_dim(axes, 2), with_dim(spreads**2, 2) / (spreads @ spreads or 1)
    )
    _draw_spectrum(spectrum, spreads, energy_dim(embedding.points))
    for panel in (plane, spectrum):
        panel.spines[["top", "right"]].set_visible(False)
    return figure


def _draw_plane(panel: Axes, embedding: Embedding, axes: np.ndarray, shares: np.ndarray) -> None:
    places = (embedding.points - embedding.points.mean(0)) @ axes
    size = np.clip(3000 / len(places), 0.3, 16)
    panel.scatter(
        places[:, 0],
        places[:, 1],
        s=size,
        color="C0",
        lw=0,
        zorder=2,
        rasterized=len(places) > 5000,
    )
    if embedding.std is not None:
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
    for item in _room_for_labels(places, embedding.ids):
        label = str(embedding.ids[item])
        label = label if len(label) <= _LABEL_LENGTH else label[: _LABEL_LENGTH - 1] + "…"
        panel.annotate(
            label, places[item], xytext=(3, 2), textcoords="offset points", size=7, parse_math=False
        )
    panel.set_xlabel(f"first principal axis ({shares[0]:.0%} of the variance)")
    panel.set_ylabel(f"second principal axis ({shares[1]:.0%})")
    panel.set_aspect("equal", adjustable="datalim")


def _covariances(embedding: Embedding, axes: np.ndarray, shown: slice) -> np.ndarray:
    if embedding.draws is None:
        return np.einsum("id,da,db->iab", np.asarray(embedding.std)[shown] ** 2, axes, axes)
    offsets = (embedding.draws[:, shown] - embedding.points[shown]) @ axes
    return np.einsum("sia,sib->iab", offsets, offsets) / len(offsets)


def _room_for_labels(places: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """One item from each cell of a grid that is about as coarse as a label is large."""
    length = np.mean([min(len(str(label)), _LABEL_LENGTH) for label in ids[:1000]])
    cells = np.array([_LABEL_CELLS[0] * 10 / (length + 1), _LABEL_CELLS[1]])
    if len(places) > _MOST_ELLIPSES:
        cells /= 3
    grid = np.floor(places / (np.ptp(places, 0).max() or 1) * cells)
    return np.unique(grid, axis=0, return_index=True)[1]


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
