"""The embeddings that searches run on: where they start, how they are refitted and stored.

Their ids are the pictures' numbers in the database, and they always have deviations and a model. A
search keeps the one on which it began.
"""

import collections
import dataclasses
import sqlite3
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from compsearch_jax.embedding.limits import DEFAULT_DIM
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.files.cells import quoted
from compsearch_jax.files.embeddings import from_bytes, to_bytes
from compsearch_jax.host.archives import decoding
from compsearch_jax.judgments.labels import locate
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.learning.from_features import adapt, as_prior, first_axes
from compsearch_jax.learning.learner import Learner
from compsearch_jax.learning.result import as_judgments
from compsearch_jax.live.items import MEDIA_TYPES, Picture
from compsearch_jax.live.limits import MOST_DIM
from compsearch_jax.live.search import record
from compsearch_jax.models.hyperplane import Probit
from compsearch_jax.models.spec import describe_model
from compsearch_jax.numerics.bundle import digest

_SHARE, _MOST_NEW = 10, 50
_JITTER = 0.05


class Fit(NamedTuple):
    """A row of the table, without its arrays."""

    number: int
    given: int | None
    """The number of the embedding that is its prior."""
    searches: int
    """How many had found their target when it was fitted."""


def is_due(found: int, learnt: int) -> bool:
    """After a tenth more searches, but at least 1 and at most 50."""
    return found - learnt >= min(max(learnt // _SHARE, 1), _MOST_NEW)


def newest(db: sqlite3.Connection) -> Fit | None:
    query = "SELECT number, given, searches FROM embeddings ORDER BY number DESC LIMIT 1"
    return next((Fit(*row) for row in db.execute(query).fetchall()), None)


def load(db: sqlite3.Connection, number: int) -> Embedding:
    (npz,) = db.execute("SELECT npz FROM embeddings WHERE number = ?", (number,)).fetchone()
    with decoding("an embedding"):
        return from_bytes(npz)


def add(db: sqlite3.Connection, npz: bytes, given: int | None, searches: int) -> Fit:
    """Store an embedding as the newest."""
    row = given, searches, npz
    number = db.execute("INSERT INTO embeddings VALUES (NULL, ?, ?, ?)", row).lastrowid
    assert number is not None
    return Fit(number, given, searches)


def drop_unused(db: sqlite3.Connection, current: int) -> None:
    """Of those before `current`, keep what the refits or some search may still need."""
    db.execute(
        "DELETE FROM embeddings WHERE number < ? "
        "AND number NOT IN (SELECT given FROM embeddings WHERE given IS NOT NULL) "
        "AND number NOT IN (SELECT embedding FROM searches WHERE touched IS NOT NULL)",
        (current,),
    )


def prepare(
    db: sqlite3.Connection, pictures: Mapping[int, Picture], given: Embedding | None, seed: int
) -> Fit:
    """The embedding to serve `pictures` with. A `given` one with news starts afresh."""
    rng, numbers = np.random.default_rng([seed, 0]), np.array(sorted(pictures))
    fit = newest(db)
    last = None if fit is None else load(db, fit.number)
    if last is not None and not np.isin(last.ids, numbers).all():
        db.execute("UPDATE searches SET touched = NULL")  # They would show pictures that are gone.
    if given is not None:
        source = {"source": _fingerprint(given)}
        given, old = _by_numbers(given, pictures), fit and fit.given and load(db, fit.given)
        if not (old and old.settings == source and np.isin(given.ids, old.ids).all()):
            if fit is not None and fit.searches:
                warnings.warn("the embedding given takes the place of the one learnt", stacklevel=1)
            given = from_given(given)
            prior = add(db, to_bytes(dataclasses.replace(given, settings=source)), None, 0).number
            return add(db, to_bytes(before_answers(rng, given, numbers)), prior, 0)
    if fit is None or last is None:
        return add(db, to_bytes(from_nothing(rng, numbers)), None, 0)
    if np.array_equal(last.ids, numbers):
        return fit
    return add(db, to_bytes(with_items(rng, last, numbers)), fit.given, fit.searches)


def refit(db: sqlite3.Connection, seed: int) -> tuple[bytes, int]:
    """Fit the newest embedding to all answers, and return it with the searches found."""
    fit, found = newest(db), record.count_found(db)
    assert fit is not None
    last, given = load(db, fit.number), None if fit.given is None else load(db, fit.given)
    numbers = record.pick_table(db)
    rows = locate(numbers, last.ids)
    rows = rows[((rows >= 0) | (numbers < 0)).all(1)]
    rng = np.random.default_rng([seed, 1, found])
    return to_bytes(fitted_to(rng, last, given, as_judgments(rows, None, last.ids))), found


def _by_numbers(given: Embedding, pictures: Mapping[int, Picture]) -> Embedding:
    """The part of `given` that has pictures, with their numbers for ids."""
    numbers = np.array(sorted(pictures))
    listed = [pictures[number] for number in numbers]
    rows = match(listed, given.ids)
    if (known := rows >= 0).sum() < 3:
        raise ValueError(
            f"the embedding has {known.sum()} of the pictures: its ids look like "
            f"{quoted(str(given.ids[0]))}, and theirs like {quoted(listed[0].id)}"
        )
    if not known.all():
        warnings.warn(
            f"the embedding lacks {(~known).sum():,} of the pictures, such as "
            f"{quoted(listed[known.argmin()].id)}; their places will be learnt",
            stacklevel=1,
        )
    return dataclasses.replace(subset(given, rows[known]), ids=numbers[known])


def _fingerprint(given: Embedding) -> str:
    return digest(given.ids, given.points, given.std, given.model and describe_model(given.model))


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


def from_nothing(rng: np.random.Generator, ids: np.ndarray) -> Embedding:
    return dataclasses.replace(_learner(len(ids)).first_fit(rng), ids=ids)


def from_given(given: Embedding) -> Embedding:
    """The prior of the refits. It may have more axes than searches get, for the map to read."""
    return as_prior(given, min(given.points.shape[1], MOST_DIM), Probit(1.0))


def before_answers(rng: np.random.Generator, given: Embedding, ids: np.ndarray) -> Embedding:
    """What searches get from the prior `given`."""
    return with_items(rng, first_axes(given, MOST_DIM), ids)


def with_items(rng: np.random.Generator, fit: Embedding, ids: np.ndarray) -> Embedding:
    """The same over `ids`. A new item could be anywhere among the others."""
    assert fit.std is not None
    rows, spread = locate(ids, fit.ids), _spread(fit)
    guesses = rng.normal(fit.points.mean(0), _JITTER * spread, (len(ids), len(spread)))
    known, dtype = (rows >= 0)[:, None], fit.points.dtype
    points = np.where(known, fit.points[rows], guesses).astype(dtype)
    std = np.where(known, fit.std[rows], spread).astype(dtype)
    return dataclasses.replace(fit, ids=ids, points=points, std=std)


def subset(fit: Embedding, rows: np.ndarray) -> Embedding:
    std = None if fit.std is None else fit.std[rows]
    return dataclasses.replace(fit, ids=fit.ids[rows], points=fit.points[rows], std=std)


def fitted_to(
    rng: np.random.Generator, last: Embedding, given: Embedding | None, judgments: Judgments
) -> Embedding:
    """Take in all `judgments`, which are over the items of `last`."""
    if not len(judgments):
        return last
    if given is None:
        fit = _learner(len(last.ids)).refit(rng, last, judgments, 0, False)
        # The fit puts unjudged items on one point, from which they would be shown in their order.
        return with_items(rng, subset(fit, judgments._judged()), last.ids)
    known, dim = np.isin(last.ids, given.ids), last.points.shape[1]
    return adapt(rng, with_items(rng, given, last.ids), known, judgments, dim)


def _spread(fit: Embedding) -> np.ndarray:
    assert fit.std is not None
    return np.sqrt(fit.points.var(0) + np.square(fit.std).mean(0))


def _learner(items: int) -> Learner:
    return Learner.of(items, DEFAULT_DIM, None, "variational", None)
