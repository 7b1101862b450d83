"""The items as a page shows them: on a map, and beside their nearest neighbours."""

import base64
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
from compsearch_jax.plots.maps import (
    CrowdMap,
    colour_groups,
    map_axes,
    map_crowd,
    shortened,
    with_room,
)

_WIDTH, _MOST_HEIGHT, _MARGIN = 1000, 720, 30
_LETTER, _LINE = 6.4, 13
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


class Mark(NamedTuple):
    item: Item
    x: float
    y: float
    text: str
    """Its name, if there is room."""
    leftwards: bool
    is_picture: bool
    """Whether it has a picture, and room for that. Otherwise it is a dot."""
    neighbours: list[Item]


class Layout(NamedTuple):
    width: int
    height: int
    side: float
    """Of a picture on the map."""
    shares: list[float]
    """Of the variance, on the two axes."""
    marks: list[Mark]
    legend: dict[str, str]
    top_items: list[list[Item]]
    """Of each sparse dimension."""
    pictured: list[Item]
    crowd: CrowdMap | None
    """In the page's coordinates."""


def lay_out(fit: Embedding, labels: ItemLabels) -> Layout:
    points, is_sparse = np.asarray(fit.points, float), fit.method == "sparse"
    shown = some_items(np.arange(len(points)), _MOST_SHOWN)
    shown = shown[np.argsort([not labels.names[number] for number in shown], kind="stable")]
    nearest = _nearest(_directions(points) if is_sparse else points, shown)
    tops = locate(fit.top_items(), fit.ids).tolist() if is_sparse else []
    colouring = colour_groups(labels.groups)
    pictures = _pictures({i: labels.pictures[i] for row in [shown.tolist(), *tops] for i in row})

    def item(number: int) -> Item:
        name = labels.names[number] or str(fit.ids[number])
        group, colour = labels.groups[number], colouring.of_item[number]
        return Item(number, name, group, colour, pictures.get(number))

    axes, shares = map_axes(fit)
    places, crowd = (points[shown] - points.mean(0)) @ axes, None
    if isinstance(fit, Preferences):
        crowd = map_crowd(fit)
        (places, people, outline), height = _on_the_page(places, crowd.places, crowd.outline)
        crowd = crowd._replace(places=people.round(1), outline=outline.round(1))
    else:
        (places,), height = _on_the_page(places)
    names = ["" if number in pictures else shortened(labels.names[number]) for number in shown]
    widths = _LETTER * np.array([len(name) and len(name) + 1 for name in names])
    leftwards = places[:, 0] + widths > _WIDTH - _LETTER
    named = set(with_room(places - np.outer(widths * leftwards, [1, 0]), widths, _LINE))
    side = round(float(np.clip(600 / len(shown) ** 0.5, 24, 56)))
    with_picture = set(with_room(places, side * np.isin(shown, [*pictures]), side))
    marks = [
        Mark(
            item(number),
            x=round(float(places[index, 0]), 1),
            y=round(float(places[index, 1]), 1),
            text=names[index] if index in named else "",
            leftwards=bool(leftwards[index]),
            is_picture=index in with_picture,
            neighbours=[*map(item, nearest[index].tolist())],
        )
        for index, number in enumerate(shown.tolist())
    ]
    return Layout(
        width=_WIDTH,
        height=height,
        side=side,
        shares=shares.tolist(),
        marks=marks,
        legend=colouring.legend,
        top_items=[[*map(item, row)] for row in tops],
        pictured=[*map(item, pictures)],
        crowd=crowd,
    )


def _on_the_page(*sets: np.ndarray) -> tuple[list[np.ndarray], int]:
    """Sets of places at one scale on both axes, and the height that this takes."""
    places = np.vstack(sets)
    extent, room = np.ptp(places, 0), np.array([_WIDTH, _MOST_HEIGHT]) - 2 * _MARGIN
    scale = 1 / ((extent / room).max() or 1)
    height = round(extent[1] * scale + 2 * _MARGIN)
    centred = [(one - places.min(0) - extent / 2) * scale for one in sets]
    return [one * [1, -1] + [_WIDTH / 2, height / 2] for one in centred], height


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
            f"{len(failures):,} of the pictures are shown as dots, such as {failures[0]}",
            stacklevel=2,
        )
    return found
