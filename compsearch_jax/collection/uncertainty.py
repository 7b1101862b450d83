"""What the answers so far leave in doubt about the items' places, and how much of that matters.

The doubt is the Gauss-Newton covariance of the coordinates. A matrix over all coordinates is held
as a (dim, dim) block for each pair of items. Among many items there is only each item's own block,
which takes the others' places as known.
"""

from collections.abc import Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import jax.scipy.linalg
import numpy as np
from jaxtyping import Array, Float

from compsearch_jax.collection.contests import Guess, Triplets, add_all, implied_triplets, linearise
from compsearch_jax.collection.noise_shape import fitness_of, likely_models
from compsearch_jax.collection.random import random_questions
from compsearch_jax.embedding.objectives.distances import gather
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.numerics.pytree import Partition
from compsearch_jax.numerics.safe import matmul

MOST_JOINT_COORDINATES = 1024
_TIE_WIDTH = 0.1
_ISOTROPIC_TRIPLETS = 2
_RIDGE = 1e-5

OwnBlocks = Float[Array, "items dim dim"]
Blocks = OwnBlocks | Float[Array, "items items dim dim"]
_ANSWERS_TO_HALVE = 2.5
"""For each of an item's axes, in the first guess at its variance."""
_BLUR, _BLUR_IN_COMPARING = 2.0, 0.5
"""As multiples of an item's total variance."""
_RELEVANCE_AN_ITEM, _MOST_RELEVANCE = 160, 2**20


class Doubt(NamedTuple):
    covariance: Blocks
    """S."""
    leverage: Blocks
    """S M S, where xᵀ M x is the harm that an error x does."""
    harm: Float[Array, "items"]
    """Each item's part of the expected harm, tr M S."""


def no_information(items: int, dim: int, dtype: jnp.dtype) -> Blocks:
    is_joint = items * dim <= MOST_JOINT_COORDINATES
    return jnp.zeros((items, items, dim, dim) if is_joint else (items, dim, dim), dtype)


def _add_outer(blocks: Blocks, triplets: Triplets, slopes: Array, weights: Array) -> Blocks:
    """Add w g gᵀ for each triplet."""
    weighted = slopes * weights[:, None, None]
    if blocks.ndim == 3:
        return blocks.at[triplets].add(weighted[..., None] * slopes[..., None, :])
    products = weighted[:, :, None, :, None] * slopes[:, None, :, None, :]
    return blocks.at[triplets[:, :, None], triplets[:, None, :]].add(products)


def quadratic(blocks: Blocks, triplets: Triplets, slopes: Array) -> Float[Array, "triplets"]:
    """gᵀ B g for each triplet."""
    if blocks.ndim == 3:
        chosen, left, right = gather(blocks, triplets), slopes, slopes
    else:  # B is symmetric, so a block above the diagonal stands for its mirror image too.
        one, other = np.triu_indices(3)
        flat = blocks.reshape(-1, *blocks.shape[-2:])
        chosen = gather(flat, triplets[:, one] * len(blocks) + triplets[:, other])
        left = slopes[:, one] * np.where(one == other, 1, 2).astype(slopes.dtype)[:, None]
        right = slopes[:, other]
    # On a CPU a product of matrices is three times as fast here as a sum over the same terms.
    return (left * matmul(chosen, right[..., None])[..., 0]).sum((1, 2))


@jax.jit(donate_argnums=0)
def add_information(total: Blocks, guess: Guess, triplets: Triplets, weights: Array) -> Blocks:
    """Add the Fisher information of answers to `triplets`. It does not depend on what they are."""
    logit, slopes = linearise(guess, triplets)
    fisher = weights * jax.nn.sigmoid(logit) * jax.nn.sigmoid(-logit)
    return _add_outer(total, triplets, slopes, fisher)


@jax.jit(donate_argnums=0)
def add_relevance(total: OwnBlocks, guess: Guess, triplets: Triplets, weights: Array) -> Array:
    """Add the directions in which a small error would turn one of these random triplets round.

    Only a near tie can be turned. So it matters little how far out an outlier lies.
    """
    points = jnp.asarray(guess.points)
    anchor, near, far = jnp.unstack(gather(points, triplets), axis=1)
    slopes = jnp.stack([near - far, anchor - near, far - anchor], 1)
    lead = ((near - far) * (2 * anchor - near - far)).sum(-1) / 2
    size = (slopes * slopes).sum((1, 2)) + jnp.finfo(points.dtype).tiny
    closeness = jnp.exp(-(lead**2) / size / (2 * _TIE_WIDTH**2 * points.var(0).mean()))
    return _add_outer(total, triplets, slopes, weights * jnp.nan_to_num(closeness) / size)


@jax.jit
def doubt_of(information: Blocks, relevance: OwnBlocks, points: Array, variance: float) -> Doubt:
    """Under a prior with this `variance` on each coordinate."""
    items, dim = points.shape
    eye = jnp.eye(dim, dtype=points.dtype)
    relevance = relevance + _ISOTROPIC_TRIPLETS / (3 * dim) * eye
    if information.ndim == 3:
        own = _inverse(information, variance)
        harm = matmul(relevance, own)
        return Doubt(own, matmul(own, harm), jnp.trace(harm, axis1=1, axis2=2))

    def as_blocks(matrix: Array) -> Array:
        return matrix.reshape(items, dim, items, dim).swapaxes(1, 2)

    joint = information.swapaxes(1, 2).reshape(items * dim, -1)
    # The overall size changes no order, so no question should be spent on it.
    growth = (points - points.mean(0)).ravel()
    growth /= jnp.linalg.norm(growth) + jnp.finfo(points.dtype).tiny
    covariance = _inverse(joint + jnp.diag(joint).max() * jnp.outer(growth, growth), variance)
    harm = matmul(relevance, covariance.reshape(items, dim, -1)).reshape(joint.shape)
    leverage = as_blocks(matmul(covariance, harm))
    # The joint covariance includes rigid motions, which harm nobody.
    own = _inverse(information[jnp.arange(items), jnp.arange(items)], variance)
    return Doubt(as_blocks(covariance), leverage, (relevance * own).sum((1, 2)))


def _inverse(information: Array, variance: float) -> Array:
    """The ridge keeps the factorisation from failing in float32, where answers are very sure."""
    eye = jnp.eye(information.shape[-1], dtype=information.dtype)
    factor = jnp.linalg.cholesky(information * (1 + _RIDGE * eye) + eye / variance)
    return jax.scipy.linalg.cho_solve((factor, True), jnp.broadcast_to(eye, factor.shape))


class Knowledge(NamedTuple):
    guess: Guess
    information: Blocks
    relevance: OwnBlocks
    variance: float
    """Of the prior, on each coordinate."""

    def doubt(self) -> Doubt:
        return doubt_of(self.information, self.relevance, self.guess.points, self.variance)

    def after(self, triplets: np.ndarray, weights: np.ndarray | float) -> "Knowledge":
        """Once `triplets` are answered too. It takes over the buffer of `information`."""
        more = add_all(add_information, self.information, self.guess, triplets, weights)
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
    relevance = add_all(add_relevance, jnp.zeros((items, dim, dim), dtype), guess, sample, 1)
    for likely, share in likely_models(rng, guess, triplets, weights, variance):
        likely = blurred(likely, dim / (1 / variance + precision / _BLUR))
        nothing = Knowledge(likely, no_information(items, dim, dtype), relevance, variance)
        yield nothing.after(triplets, weights), share
