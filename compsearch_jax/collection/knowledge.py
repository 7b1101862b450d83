"""What the answers so far say about the items' places."""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from compsearch_jax.collection import doubt
from compsearch_jax.collection.contests import Guess, implied_triplets
from compsearch_jax.collection.noise import fitness_of, likely_models
from compsearch_jax.collection.pieces import add_all
from compsearch_jax.collection.random import random_questions
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.numerics.pytree import Partition

_ANSWERS_TO_HALVE = 2.5
"""For each of an item's axes, in the first guess at its variance."""
_BLUR, _BLUR_IN_COMPARING = 2.0, 0.5
"""As multiples of an item's total variance."""
_RELEVANCE_AN_ITEM, _MOST_RELEVANCE = 160, 2**20


class Knowledge(NamedTuple):
    guess: Guess
    information: doubt.Blocks
    relevance: doubt.OwnBlocks
    variance: float
    """Of the prior, on each coordinate."""

    def doubt(self) -> doubt.Doubt:
        return doubt.doubt_of(self.information, self.relevance, self.guess.points, self.variance)

    def after(self, triplets: np.ndarray, weights: np.ndarray | float) -> "Knowledge":
        """Once `triplets` are answered too. It takes over the buffer of `information`."""
        more = add_all(doubt.add_information, self.information, self.guess, triplets, weights)
        return self._replace(information=more)


def knowledge_of(
    rng: np.random.Generator, model: Partition, points: np.ndarray, judgments: Judgments
) -> Iterator[tuple[Knowledge, float]]:
    """Under one or two likely models, each with its share of the questions.

    `points` are in the order of the judgments' ids.
    """
    (items, dim), dtype = points.shape, points.dtype
    variance = float(np.linalg.eigvalsh(np.atleast_2d(np.cov(points.T)))[-1]) or 1.0
    decisions, rows = judgments._decisions()
    triplets, source, weights = implied_triplets(decisions, judgments._form)
    if judgments.weights is not None:
        weights = weights * judgments.weights[source if rows is None else rows[source]]

    def blurred(guess: Guess, blur: np.ndarray) -> Guess:
        return guess._replace(blur=jnp.asarray(blur.astype(dtype)))

    answers = sum(np.bincount(column, weights, items) for column in triplets.T)
    guess = Guess(model, jax.device_put(points), np.zeros(0))
    guess = blurred(guess, dim * variance / (1 + answers / (_ANSWERS_TO_HALVE * dim)))
    precision = fitness_of(guess, triplets, weights).precision
    guess = blurred(guess, dim / (1 / variance + precision / _BLUR_IN_COMPARING))
    sample = random_questions(rng, items, min(_RELEVANCE_AN_ITEM * items, _MOST_RELEVANCE), 3)
    relevance = add_all(doubt.add_relevance, jnp.zeros((items, dim, dim), dtype), guess, sample, 1)
    for likely, share in likely_models(rng, guess, triplets, weights, variance):
        likely = blurred(likely, dim / (1 / variance + precision / _BLUR))
        nothing = Knowledge(likely, doubt.no_information(items, dim, dtype), relevance, variance)
        yield nothing.after(triplets, weights), share
