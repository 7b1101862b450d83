"""The items as a page shows them: on a map, and beside their nearest neighbours."""

import base64
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from compsearch_jax.analysis.reliability import some_items
from compsearch_jax.embedding.preferences.result import Preferences
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.files.item_labels import ItemLabels
from compsearch_jax.files.pictures import thumbnail
from compsearch_jax.judgments.labels import locate
from compsearch_jax.plots.maps import CrowdMap, colour_groups, map_axes, map_crowd, shortened
from compsearch_jax.plots.report.placing import NAME_HEIGHT, name_width, place_boxes

_DOT, _FEW_ITEMS = 14, 500
_FULLEST, _MOST_MOVED = 0.45, 100
"""So many names and pictures, if they cover no more of a map, go as far as they must for room.
With more, those of the middle would end up at the edge, and mislead."""
_REACH = 8
"""Otherwise, how many pixels from its dot each may lie."""
_MOST_SHOWN, _NEIGHBOURS = 2000, 5
_THUMBNAIL_PIXELS = 96
_NUMBERS_A_BLOCK = 2**24


class Item(NamedTuple):
    number: int
    name: str
    group: str
    colour: str
    picture: str | None
    """As a data URI."""


class Sheet(NamedTuple):
    """In pixels. page.css shows no map at less than its `width`."""

    name: str
    width: int
    most_height: int
    margin: int
    sides: tuple[int, int]
    """The least and the most of a picture."""


_SHEETS = Sheet("wide", 960, 720, 36, (32, 56)), Sheet("narrow", 320, 560, 22, (32, 40))


class Mark(NamedTuple):
    item: Item
    shows: str
    """Its `picture` or its `name`, or else only a `dot`."""
    text: str
    dot: list[float]
    centre: list[float]
    size: list[int]
    is_moved: bool
    """Whether it takes a line to see which dot it belongs to."""


class Map(NamedTuple):
    name: str
    width: int
    height: int
    marks: list[Mark]
    crowded_out: int
    """How many have a name or a picture that found no room."""
    crowd: CrowdMap | None


class Layout(NamedTuple):
    maps: list[Map]
    """One for a wide window, and one for a narrow."""
    shares: list[float]
    """Of the variance, on the two axes."""
    entries: list[tuple[Item, list[Item]]]
    """Each item with its neighbours, by name."""
    legend: dict[str, str]
    top_items: list[list[Item]]
    """Of each sparse dimension."""
    pictured: list[Item]


def lay_out(fit: Embedding, labels: ItemLabels) -> Layout:
    points, is_sparse = np.asarray(fit.points, float), fit.method == "sparse"
    shown = some_items(np.arange(len(points)), _MOST_SHOWN)
    nearest = _nearest(_directions(points) if is_sparse else points, shown)
    tops = locate(fit.top_items(), fit.ids).tolist() if is_sparse else []
    colouring = colour_groups(labels.groups)
    pictures = _pictures({i: labels.pictures[i] for row in [shown.tolist(), *tops] for i in row})

    def item(number: int) -> Item:
        name = labels.names[number] or str(fit.ids[number])
        group, colour = labels.groups[number], colouring.of_item[number]
        return Item(number, name, group, colour, pictures.get(number))

    axes, shares = map_axes(fit)
    places, items = (points[shown] - points.mean(0)) @ axes, [*map(item, shown.tolist())]
    crowd = map_crowd(fit) if isinstance(fit, Preferences) else None
    texts = [shortened(labels.names[number]) for number in shown]
    entries = [(one, [*map(item, row)]) for one, row in zip(items, nearest.tolist(), strict=True)]
    return Layout(
        maps=[_map(sheet, items, texts, places, crowd) for sheet in _SHEETS],
        shares=shares.tolist(),
        entries=sorted(entries, key=lambda entry: _in_natural_order(entry[0].name)),
        legend=colouring.legend,
        top_items=[[*map(item, row)] for row in tops],
        pictured=[*map(item, pictures)],
    )


def _map(
    sheet: Sheet, items: list[Item], texts: list[str], places: np.ndarray, crowd: CrowdMap | None
) -> Map:
    is_picture, room = (
        np.array([bool(one.picture) for one in items]),
        sheet.width * sheet.most_height,
    )
    side = 4 * int(np.clip((0.3 * room / len(items)) ** 0.5, *sheet.sides) / 4)
    sizes = np.array([(name_width(text) if text else 0, NAME_HEIGHT) for text in texts])
    sizes = np.ceil(np.where(is_picture[:, None], side, sizes))
    covered = sizes.prod(1).sum()
    least_height = min(covered / sheet.width / (_FULLEST / 2), sheet.most_height)
    sets = [places] if crowd is None else [places, crowd.places, crowd.outline]
    if sheet.most_height > sheet.width:  # The first axis is the longer.
        sets = [one[:, ::-1] for one in sets]
    (dots, *people), height = _on_the_page(sheet, least_height, sets)
    reach = np.inf if covered < _FULLEST * room and len(items) <= _MOST_MOVED else _REACH
    centres = place_boxes(dots, sizes, is_picture, (sheet.width, height), reach)
    marks = []
    for one, text, dot, centre, size in zip(items, texts, dots, centres, sizes, strict=True):
        if np.isnan(centre[0]):
            side = _DOT if len(items) < _FEW_ITEMS else _DOT - 3
            marks.append(Mark(one, "dot", text, dot.tolist(), dot.tolist(), [side, side], False))
            continue
        gap = np.linalg.norm(np.maximum(np.abs(centre - dot) - size / 2, 0))
        shows, is_moved = ("picture", gap > 0) if one.picture else ("name", gap > _REACH + 1)
        box = centre.tolist(), size.astype(int).tolist()
        marks.append(Mark(one, shows, text, dot.tolist(), *box, bool(is_moved)))
    crowded_out = int((np.isnan(centres[:, 0]) & (sizes[:, 0] > 0)).sum())
    crowd = crowd and crowd._replace(places=people[0], outline=people[1])
    return Map(sheet.name, sheet.width, height, marks, crowded_out, crowd)


def _on_the_page(
    sheet: Sheet, least_height: float, sets: list[np.ndarray]
) -> tuple[list[np.ndarray], int]:
    """Sets of places at one scale on both axes, and the height that this takes."""
    places = np.vstack(sets)
    extent = np.ptp(places, 0)
    room = np.array([sheet.width, sheet.most_height]) - 2 * sheet.margin
    scale = 1 / ((extent / room).max() or 1)
    height = round(max(extent[1] * scale + 2 * sheet.margin, least_height))
    centred = [(one - places.min(0) - extent / 2) * scale for one in sets]
    return [(one * [1, -1] + [sheet.width / 2, height / 2]).round(1) for one in centred], height


def _in_natural_order(name: str) -> list[str]:
    """So that item 9 comes before item 10."""
    return [
        part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name.casefold())
    ]


def _directions(points: np.ndarray) -> np.ndarray:
    """By the dot product itself, the same few heavy items would be everyone's neighbours."""
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), np.finfo(float).tiny)


def _nearest(points: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """Among all items, and in all dimensions."""
    count, found = min(_NEIGHBOURS, len(points) - 1), []
    half_squares = np.square(points).sum(1) / 2
    size = max(_NUMBERS_A_BLOCK // len(points), 1)
    for block in np.split(shown, range(size, len(shown), size)):
        far = half_squares - points[block] @ points.T
        far[np.arange(len(block)), block] = np.inf
        best = np.argpartition(far, count - 1)[:, :count]
        found.append(np.take_along_axis(best, np.take_along_axis(far, best, 1).argsort(1), 1))
    return np.vstack(found)


def _pictures(paths: dict[int, Path | None]) -> dict[int, str]:
    found, failures = {}, []
    for number, path in paths.items():
        if path is None:
            continue
        try:
            content, media_type = thumbnail(path, _THUMBNAIL_PIXELS)
        except (OSError, ValueError) as error:
            failures.append(f"{path}: {getattr(error, 'strerror', None) or error}")
        else:
            found[number] = f"data:{media_type};base64,{base64.b64encode(content).decode()}"
    if failures:
        warnings.warn(
            f"{len(failures):,} of the pictures are shown by their names, such as {failures[0]}",
            stacklevel=2,
        )
    return found
