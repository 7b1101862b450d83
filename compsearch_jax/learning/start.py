"""The learner that begins from given features, and how those become the prior of its refits."""

import dataclasses

import numpy as np
from jaxtyping import ArrayLike

from compsearch_jax.embedding.finishing import widest_axes
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.learning.adapt import MOVED_AXES, READ_AXES, adapt, axis_spreads
from compsearch_jax.learning.learner import Learner, first_model
from compsearch_jax.models.choice import Model, is_built_in
from compsearch_jax.numerics.alignment import with_dim
from compsearch_jax.numerics.checks import check_items, float_type

# Embeddings of people's triplets get about this share of held-out answers wrong.
_FLIP_RATE = 0.15
# Where a given embedding has no deviations, they are this share of the spread on each axis.
_GIVEN_STD = 0.2


@dataclasses.dataclass(frozen=True)
class Adapter:
    """What `Learner` is to a run from nothing. Each refit begins from `given`."""

    given: Embedding
    dim: int

    @classmethod
    def of(cls, features: np.ndarray, learner: Learner) -> "Adapter":
        """`learner` holds the settings."""
        if learner.method != "variational":
            raise ValueError(f"a run from start features is variational, not {learner.method}")
        if learner.dim is None:
            raise ValueError("a run from start features keeps their axes, so dim cannot be auto")
        if not is_built_in(learner.model):
            raise ValueError("a run from start features needs a built-in model")
        model = None if learner.fit_noise else learner.model
        given = Embedding(ids=np.arange(len(features)), points=features, model=model)
        return cls(as_prior(given, learner.dim, learner.model), learner.dim)

    def first_fit(self, rng: np.random.Generator) -> Embedding:
        return first_axes(self.given, self.dim)

    def refit(
        self, rng: np.random.Generator, fit: Embedding, judgments: Judgments, new: int, last: bool
    ) -> Embedding:
        if not len(judgments):
            return fit
        return adapt(rng, self.given, np.ones(len(fit.ids), bool), judgments, self.dim)

    def for_searches(self, fit: Embedding) -> Embedding:
        return fit


def check_start(start: ArrayLike, items: int) -> np.ndarray:
    try:
        features = check_items(start)
    except ValueError as error:
        raise ValueError(f"start: {error}") from None
    if len(features) != items:
        raise ValueError(f"start has {len(features):,} rows for {items:,} items")
    return features


def as_prior(given: Embedding, dim: int, model: Model) -> Embedding:
    """Centre `given`, and supply what it lacks for `adapt` to fit `dim` axes.

    If it has no model, it gets `model` at the noise that people usually show.
    """
    if (given.points == given.points[0]).all():
        raise ValueError("the features given put all items at one point")
    points, std = given.points - given.points.mean(0, dtype=float), given.std
    if given.model is None:
        peak = np.abs(points).max()  # So that the squares stay in range.
        unit = peak * (points / peak).std(0).max()
        points, std = points / unit, None if std is None else std / unit
    prior = Embedding(ids=given.ids, points=points, std=std)
    if points.shape[1] > min(dim, MOVED_AXES):
        prior = widest_axes(prior, max(dim, READ_AXES))
    points = with_dim(prior.points, max(dim, prior.points.shape[1])).astype(float_type())
    std = _GIVEN_STD * axis_spreads(points) if prior.std is None else prior.std
    return Embedding(
        ids=given.ids,
        points=points,
        std=np.broadcast_to(std, points.shape).astype(points.dtype),
        model=given.model or first_model(model, points[:, :dim], _FLIP_RATE),
        method="variational",
    )


def first_axes(embedding: Embedding, dim: int) -> Embedding:
    assert embedding.std is not None
    points, std = embedding.points[:, :dim], embedding.std[:, :dim]
    return dataclasses.replace(embedding, points=points, std=std)
