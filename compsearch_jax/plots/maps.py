"""What the figure and the page of an embedding share: colours, names and people."""

import collections
import re
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

from compsearch_jax.analysis.reliability import some_items
from compsearch_jax.embedding.preferences.result import Preferences
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.numerics.alignment import principal_axes, with_dim

_PLAIN, _GREY = "#1f77b4", "#b0b0b0"
_TAB20 = [to_hex(colormaps["tab20"](index)) for index in (*range(0, 20, 2), *range(1, 20, 2))]
_PALETTE = [colour for colour in _TAB20 if colour not in ("#7f7f7f", "#c7c7c7")]
_HEX_COLOUR = re.compile(r"#[0-9a-fA-F]{6}")
_LONGEST_NAME, _MOST_TRIED = 28, 3000
_MOST_PEOPLE = 1000
_REACH = 1.4
"""Of a map with people, as a multiple of the farthest item's distance from the middle."""


class Colouring(NamedTuple):
    of_item: list[str]
    legend: dict[str, str]


def colour_groups(groups: list[str]) -> Colouring:
    """The largest groups get a colour each. Groups that are all like #ff8800 are their colours."""
    sizes = collections.Counter(group for group in groups if group)
    if not sizes:
        return Colouring([_PLAIN] * len(groups), {})
    if all(map(_HEX_COLOUR.fullmatch, sizes)):
        return Colouring([group or _GREY for group in groups], {})
    largest = sorted(group for group, _ in sizes.most_common(len(_PALETTE)))
    legend = dict(zip(largest, _PALETTE, strict=False))
    of_item = [legend.get(group, _GREY) for group in groups]
    if _GREY in of_item:
        legend["(others)" if len(sizes) > len(legend) else "(none)"] = _GREY
    return Colouring(of_item, legend)


def shortened(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def with_room(corners: np.ndarray, widths: np.ndarray, height: float) -> list[int]:
    """Boxes that do not overlap, from the outside of the map inwards. Empty ones are skipped."""
    candidates = np.flatnonzero(widths > 0)
    candidates = candidates[:: -(-len(candidates) // _MOST_TRIED) or 1]
    distances = np.linalg.norm(corners[candidates] - corners.mean(0), axis=1)
    kept: list[int] = []
    for item in candidates[np.argsort(-distances)].tolist():
        across, up = (corners[kept] - corners[item]).T
        if not ((np.abs(up) < height) & (across < widths[item]) & (-across < widths[kept])).any():
            kept.append(item)
    return kept


def map_axes(fit: Embedding) -> tuple[np.ndarray, np.ndarray]:
    """The two directions that a map shows, (dim, 2), and their shares of the items' variance.

    They are the widest. For preferences they are the first, which matter most to people.
    """
    points = np.asarray(fit.points, float)
    axes, spreads = principal_axes(points)
    if isinstance(fit, Preferences):
        axes, spreads = np.eye(points.shape[1]), points.std(0)
    return with_dim(axes, 2), with_dim(spreads**2, 2) / (spreads @ spreads or 1)


class CrowdMap(NamedTuple):
    """People among the items, on the `map_axes` and relative to the items' mean."""

    ids: np.ndarray
    places: np.ndarray
    is_beyond: np.ndarray
    """Who lies beyond the map's edge, and has been put on it."""
    outline: np.ndarray
    """The crowd's ellipse, which follows the edge where it would pass that."""
    caption: str


def map_crowd(fit: Preferences) -> CrowdMap:
    """People may lie so far out that the items would shrink to a dot, so the map has an edge."""
    axes, middle = map_axes(fit)[0], fit.points.mean(0, float)
    reach = _REACH * np.linalg.norm((fit.points - middle) @ axes, axis=1).max() or np.inf

    def within_reach(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        excess = np.maximum(np.linalg.norm(places, axis=1) / reach, 1)
        return places / excess[:, None], excess > 1

    shown = some_items(np.arange(len(fit.people)), _MOST_PEOPLE)
    places, is_beyond = within_reach((fit.people.points[shown] - middle) @ axes)
    variances, turns = np.linalg.eigh(axes.T @ np.asarray(fit.crowd.cov, float) @ axes)
    angles = np.linspace(0, 2 * np.pi, 361)
    ring = 2 * np.c_[np.cos(angles), np.sin(angles)] * np.sqrt(np.maximum(variances, 0))
    outline, is_cut = within_reach((np.asarray(fit.crowd.mean) - middle) @ axes + ring @ turns.T)

    caption = "Crosses are people. A person prefers the items nearer to them"
    caption += ", counting the axes that are not shown. " if len(middle) > 2 else ". "
    caption += "The dashed ellipse is the crowd, to two standard deviations"
    caption += ", and it follows the map's edge where it would pass it." if is_cut.any() else "."
    if is_beyond.any():
        caption += (
            f" Rings are people who lie farther out ({is_beyond.sum():,} of {len(shown):,}), put "
            "at the edge in their direction."
        )
    if len(shown) < len(fit.people):
        caption += f" A random {len(shown):,} of the people are shown."
    return CrowdMap(fit.people.ids[shown], places, is_beyond, outline, caption)
