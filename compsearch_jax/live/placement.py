"""The server's embedding: where it starts, how pictures join it, and how searches use it.

Its ids are the pictures' numbers in the database, and it always has deviations and a model.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from compsearch_jax.embedding.limits import DEFAULT_DIM
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.judgments.labels import locate
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.learning.from_features import adapt, as_prior, first_axes
from compsearch_jax.learning.learner import Learner
from compsearch_jax.learning.searching import search_on as search_on
from compsearch_jax.live.limits import MOST_DIM
from compsearch_jax.models.hyperplane import Probit
from compsearch_jax.search.strategy import Strategy

_JITTER = 0.05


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
    known, dim = np.isin(last.ids, given.ids), last.points.shape[1]
    return adapt(rng, with_items(rng, given, last.ids), known, judgments, dim)


def try_out(kind: Callable[..., Strategy], **arguments: Any) -> None:
    """Refuse the arguments that the strategy would."""
    kind(np.eye(2), Probit(1.0), **arguments)


def _spread(fit: Embedding) -> np.ndarray:
    assert fit.std is not None
    return np.sqrt(fit.points.var(0) + np.square(fit.std).mean(0))


def _learner(items: int) -> Learner:
    return Learner.of(items, DEFAULT_DIM, None, "variational", None)
