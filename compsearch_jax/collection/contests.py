"""Every kind of question as a few triplets, each with a logit that is linear near the fit.

An answer picks one of several outcomes, and any two of them meet in a *contest*: a triplet of an
anchor and two options. The Fisher information of a softmax is exactly a sum over these contests.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from compsearch_jax.embedding.objectives.distances import gather
from compsearch_jax.models.choice import any_log_prob, is_built_in
from compsearch_jax.numerics.device_tuning import device_tuning
from compsearch_jax.numerics.pytree import Partition

Triplets = Int[Array | np.ndarray, "triplets 3"]
Total = TypeVar("Total")


class Guess(NamedTuple):
    """Where the items are thought to lie."""

    model: Partition
    points: Float[Array | np.ndarray, "items dim"]
    blur: Float[Array | np.ndarray, "items"]
    """What each item adds to a squared distance, for the doubt about its place.

    Without it, two items that the fit happens to put together would promise endless information.
    """
    sharpness: float = 1.0
    """A factor on the model's logits."""


class Linear(NamedTuple):
    logit: Float[Array, "triplets"]
    """Of the first option."""
    slopes: Float[Array, "triplets 3 dim"]
    """Its gradient in the three points."""


class Contests(NamedTuple):
    """Those of one question."""

    places: Int[np.ndarray, "contests 3"]
    """Of each triplet's items in the question."""
    outcomes: Int[np.ndarray, "contests 2"]
    """The outcome that gains if the first option is nearer, and the one that gains otherwise."""


def contests_of(form: str, width: int) -> Contests:
    """For a question of `width` items. Without an anchor, outcome i singles out item i."""
    if form == "pick":
        pairs = np.transpose(np.triu_indices(width - 1, 1))
        return Contests(np.pad(pairs + 1, [(0, 0), (1, 0)]), pairs)
    places = np.array([[0, 1, 2], [1, 2, 0], [2, 0, 1]])
    return Contests(places, places[:, [2, 1] if form == "odd-one-out" else [1, 2]])


def linearise(guess: Guess, triplets: Triplets) -> Linear:
    model, blur = guess.model.join(), gather(jnp.asarray(guess.blur), triplets)

    def logits(points: Array) -> Array:
        anchor, near, far = jnp.unstack(points, axis=1)
        if not is_built_in(model):
            return any_log_prob(model, anchor, near, far) - any_log_prob(model, anchor, far, near)

        def square(one: int, other: int) -> Array:
            apart = points[:, one] - points[:, other]
            return (apart * apart).sum(-1) + blur[:, one] + blur[:, other]

        # Probit's own logit bends. This is the straight one with the same slope at a tie.
        steepness = 2 * guess.sharpness * jax.grad(model._log_link)(jnp.zeros((), points.dtype))
        return steepness * model._score_from_squares(square(0, 1), square(0, 2), square(1, 2))

    logit, pull_back = jax.vjp(logits, gather(jnp.asarray(guess.points), triplets))
    (slopes,) = pull_back(jnp.ones_like(logit))
    is_finite = jnp.isfinite(logit) & jnp.isfinite(slopes).all((1, 2))
    return Linear(jnp.where(is_finite, logit, 0), jnp.where(is_finite[:, None, None], slopes, 0))


def implied_triplets(decisions: np.ndarray, form: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The contests that each answer won, the decision of each, and its share of the information.

    The share is the chance that a decision comes down to two given outcomes, were all equal.
    """
    if form != "pick":
        order = [[0, 1, 2], [1, 0, 2]] if form == "odd-one-out" else [[1, 0, 2], [2, 0, 1]]
        source = np.repeat(np.arange(len(decisions)), 2)
        return decisions[:, order].reshape(-1, 3), source, np.full(len(source), 2 / 3)
    source, rival = np.nonzero(decisions[:, 2:] >= 0)
    triplets = np.column_stack([decisions[source, :2], decisions[source, 2 + rival]])
    return triplets, source, 2 / (decisions[:, 1:] >= 0).sum(1)[source]


def triplets_a_piece(dim: int) -> int:
    return max(device_tuning().question_block // max(dim * dim // 4, 32), 64)


def add_all(
    add: Callable[[Total, Guess, np.ndarray, np.ndarray], Total],
    total: Total,
    guess: Guess,
    triplets: np.ndarray,
    weights: np.ndarray | float,
) -> Total:
    """`add` takes the total so far, and some triplets with their weights, which may be 0."""
    size, weights = triplets_a_piece(guess.points.shape[1]), np.broadcast_to(weights, len(triplets))
    total = jax.device_put(total)
    for start in range(0, len(triplets), size):
        rows = np.arange(start, start + size)
        own = np.where(rows < len(triplets), weights.take(rows, mode="clip"), 0)
        ids = triplets.take(rows, 0, mode="clip").astype(np.int32)
        total = add(total, guess, ids, own.astype(guess.points.dtype))
    return total
