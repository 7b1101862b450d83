"""What the figure and the page of an embedding share: colours, and which names find room."""

import collections
import re
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex

_PLAIN, _GREY = "#1f77b4", "#b0b0b0"
_TAB20 = [to_hex(colormaps["tab20"](index)) for index in (*range(0, 20, 2), *range(1, 20, 2))]
_PALETTE = [colour for colour in _TAB20 if colour not in ("#7f7f7f", "#c7c7c7")]
_HEX_COLOUR = re.compile(r"#[0-9a-fA-F]{6}")
_LONGEST_NAME, _MOST_TRIED = 28, 3000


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
