"""Find room on a map for names and pictures, each as near to its dot as the others allow."""

import functools
import unicodedata

import numpy as np
from matplotlib import font_manager
from PIL import ImageFont

NAME_PIXELS, NAME_HEIGHT = 13, 20
"""The size of a name's letters, as in page.css, and the height of its box."""
_CELL, _DOT = 4, 12
_PADDING = 6
_MOST_TRIED = 400


def name_width(name: str) -> float:
    """In pixels, by a font that is wider than most. It lacks the square letters of East Asia."""
    square = sum(unicodedata.east_asian_width(letter) in "WF" for letter in name)
    return _font().getlength(name) + square * NAME_PIXELS * 0.6 + _PADDING


@functools.cache
def _font() -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(font_manager.findfont("DejaVu Sans"), NAME_PIXELS)


def place_boxes(
    dots: np.ndarray, sizes: np.ndarray, may_cover: np.ndarray, page: tuple[int, int], reach: float
) -> np.ndarray:
    """The centre of each box, or NaN where there is no room within `reach` of its dot.

    No two overlap. Only those that `may_cover` lie on dots. Large ones choose first, and among
    equals those at the outside of the map, which leaves the rest the least far to go.
    """
    is_taken = np.zeros((page[0] // _CELL, page[1] // _CELL), bool)
    has_dot = np.zeros_like(is_taken)
    for left, top in np.maximum((dots - _DOT / 2) / _CELL, 0).round().astype(int):
        has_dot[left : left + _DOT // _CELL, top : top + _DOT // _CELL] = True
    centres = np.full(dots.shape, np.nan)
    outwards = np.linalg.norm(dots - dots.mean(0), axis=1)
    order = np.lexsort((-outwards, -sizes[:, 1]))
    order = order[sizes[order, 0] > 0]
    for item in order[:: -(-len(order) // _MOST_TRIED) or 1]:
        cells = np.ceil(sizes[item] / _CELL).astype(int)
        corners = _free_corners(is_taken if may_cover[item] else is_taken | has_dot, *cells)
        if not len(corners):
            continue
        offsets = np.abs((corners + cells / 2) * _CELL - dots[item])
        gaps = np.linalg.norm(np.maximum(offsets - sizes[item] / 2, 0), axis=1)
        # Of the places that touch the dot, a picture takes the middle, and a name the dot's line.
        off_centre = offsets.sum(1) if may_cover[item] else offsets[:, 1]
        best = np.argmin(gaps + 0.3 * off_centre)
        if gaps[best] <= reach:
            (left, top), (right, bottom) = corners[best], corners[best] + cells
            is_taken[left:right, top:bottom] = True
            centres[item] = (corners[best] + cells / 2) * _CELL
    return centres


def _free_corners(is_taken: np.ndarray, across: int, down: int) -> np.ndarray:
    """Where a box of so many cells would cover none that is taken."""
    sums = np.pad(is_taken, ((1, 0), (1, 0))).cumsum(0, np.int32).cumsum(1, np.int32)
    strips = sums[across:] - sums[:-across]
    return np.argwhere(strips[:, down:] == strips[:, :-down])
