"""Which row of a given embedding is which picture."""

import collections
from collections.abc import Callable, Sequence

import numpy as np

from compsearch_jax.files.cells import quoted
from compsearch_jax.live.pictures import MEDIA_TYPES, Picture


def match(pictures: Sequence[Picture], ids: np.ndarray) -> np.ndarray:
    """The position of each of `pictures` among `ids`, or −1.

    An id goes to the picture that it spells most fully, and is refused if two fit equally well.
    """
    free = {str(label): row for row, label in enumerate(ids.tolist())}
    rows = np.full(len(pictures), -1)
    for spell in _SPELLINGS:
        claims = collections.defaultdict(list)
        for place in np.flatnonzero(rows < 0).tolist():
            if (label := spell(pictures[place])) in free:
                claims[label].append(place)
        for label, places in claims.items():
            if len(places) > 1:
                first, second = (quoted(pictures[place].id) for place in places[:2])
                raise ValueError(
                    f"the embedding's id {quoted(label)} could be the picture {first} or "
                    f"{second}; write that id in full, or remove one of the pictures"
                )
            rows[places[0]] = free.pop(label)
    return rows


def _without_suffix(label: str) -> str:
    stem, dot, suffix = label.rpartition(".")
    return stem if dot + suffix.lower() in MEDIA_TYPES else label


def _without_folders(label: str) -> str:
    return label.replace("\\", "/").rpartition("/")[2]


def _without_zeros(label: str) -> str:
    """A spreadsheet saves the id 007 as 7."""
    return (label.lstrip("0") or "0") if label.isdecimal() else label


_SPELLINGS: tuple[Callable[[Picture], str], ...] = (
    lambda picture: picture.id,
    lambda picture: _without_suffix(picture.id),
    lambda picture: picture.id + picture.path.suffix,
    lambda picture: _without_folders(picture.id),
    lambda picture: _without_suffix(_without_folders(picture.id)),
    lambda picture: _without_zeros(_without_suffix(_without_folders(picture.id))),
)
