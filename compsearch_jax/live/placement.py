"""The server's embedding: where it starts, how pictures join it, and how searches use it.

Its ids are the pictures' numbers in the database, and it always has deviations and a model.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from compsearch_jax.embedding.finishing import widest_axes
from compsearch_jax.embedding.limits import DEFAULT_DIM
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.judgments.labels import locate
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.learning.adapt import adapt
from compsearch_jax.learning.learner import Learner, as_probit, with_flip_rate
from compsearch_jax.live.limits import MOST_DIM
from compsearch_jax.models.hyperplane import Probit
from compsearch_jax.numerics.checks import float_type
from compsearch_jax.search.exact import ExactSearch
from compsearch_jax.search.gauss import GaussSearch
from compsearch_jax.search.strategy import Strategy

# Embeddings of people's triplets get about this share of held-out answers wrong.
_FLIP_RATE = 0.15
# Where a given embedding has no deviations, they are this share of the spread on each axis.
_GIVEN_STD = 0.2
_JITTER = 0.05


def from_nothing(rng: np.random.Generator, ids: np.ndarray) -> Embedding:
    return dataclasses.replace(_learner(len(ids)).first_fit(rng), ids=ids)


def from_given(given: Embedding) -> Embedding:
    """Centre `given`, and supply what it lacks."""
    points, std, model = given.points - given.points.mean(0, dtype=float), given.std, given.model
    if not points.any():
        raise ValueError("the embedding puts all pictures at one point")
    if model is None:
        unit = np.abs(points).max()
        points, std = points / unit, None if std is None else std / unit
    given = Embedding(ids=given.ids, points=points, std=std)
    if points.shape[1] > MOST_DIM:
        given = widest_axes(given, MOST_DIM)
    points = given.points.astype(float_type())
    std = _GIVEN_STD * points.std(0) if given.std is None else given.std
    return Embedding(
        ids=given.ids,
        points=points,
        std=np.broadcast_to(std, points.shape).astype(points.dtype),
        model=with_flip_rate(Probit(1.0), points, _FLIP_RATE) if model is None else model,
    )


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


def refit(
    rng: np.random.Generator, last: Embedding, given: Embedding | None, judgments: Judgments
) -> Embedding:
    """Take in all `judgments`, which are over the items of `last`."""
    if not len(judgments):
        return last
    if given is None:
        fit = _learner(len(last.ids)).refit(rng, last, judgments, 0, False)
        # The fit puts unjudged items on one point, from which they would be shown in their order.
        return with_items(rng, subset(fit, judgments._judged()), last.ids)
    return adapt(rng, with_items(rng, given, last.ids), np.isin(last.ids, given.ids), judgments)


def search_on(fit: Embedding, kind: Callable[..., Strategy], **arguments: Any) -> Strategy:
    """A strategy of the class `kind` that allows for the deviations of `fit`."""
    assert fit.std is not None
    probit = as_probit(fit)
    if kind is GaussSearch:
        return GaussSearch(fit.points, probit, item_std=fit.std, **arguments)
    search = kind(fit.points, fit.model, **arguments)
    assert isinstance(search, ExactSearch)
    # Questions cut across the wide axes, so the deviations along those count most.
    shares = np.square(spread := _spread(fit)) / np.square(spread).sum()
    return search._with_doubts(np.square(fit.std / probit.sigma) @ shares)


def try_out(kind: Callable[..., Strategy], **arguments: Any) -> None:
    """Refuse the arguments that the strategy would."""
    kind(np.eye(2), Probit(1.0), **arguments)


def _spread(fit: Embedding) -> np.ndarray:
    assert fit.std is not None
    return np.sqrt(fit.points.var(0) + np.square(fit.std).mean(0))


def _learner(items: int) -> Learner:
    return Learner.of(items, DEFAULT_DIM, None, "variational", None)
