"""Which shape of noise the answers have, since that decides which questions are worth asking.

If people go by the plane between two options, options that lie close together are the most telling.
If they go by the ratio of two distances, such questions are coin flips, and the anchor has to be
near. A fit's points are nearly as good under either model, but questions that are chosen for the
wrong one are no better than random.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from compsearch_jax.collection.contests import Guess, Triplets, add_all, linearise
from compsearch_jax.models.choice import is_built_in
from compsearch_jax.models.distance import GammaCKL
from compsearch_jax.models.hyperplane import Logistic
from compsearch_jax.numerics.pytree import Partition

_SAMPLE = 2**12
_CLEAR_LEAD = 0.1
"""In nats for each coordinate, since what a model can gain by chance grows with those."""
_TYPICAL_LOGITS = np.geomspace(0.1, 30, 64)


class Fitness(NamedTuple):
    """Of a guess to the answers."""

    loss: Float[Array | np.ndarray, "items"]
    """By anchor, so that no sum grows too large for float32."""
    pull: Float[Array | np.ndarray, "items dim"]
    """The gradient of the log-likelihood."""
    precision: Float[Array | np.ndarray, "items"]
    """The Fisher information on each item, as a mean over its axes."""


def fitness_of(guess: Guess, triplets: Triplets, weights: np.ndarray) -> Fitness:
    """In each of `triplets`, the first option won."""
    shapes = len(guess.points), guess.points.shape, len(guess.points)
    nothing = Fitness(*(np.zeros(shape, guess.points.dtype) for shape in shapes))
    total = add_all(_add_fitness, nothing, guess, np.asarray(triplets), weights)
    return Fitness(*(np.asarray(part, float) for part in total))


def likely_models(
    rng: np.random.Generator, guess: Guess, triplets: Triplets, weights: np.ndarray, variance: float
) -> list[tuple[Guess, float]]:
    """Its own model, or one of those two shapes if that explains `triplets` better, with the share
    of the questions that it should get.

    The points were fitted under their own model, which flatters it. So each model is credited with
    what one Newton step would gain, under a prior of this `variance`. Until one shape has a clear
    lead, the other gets some questions too, since only those can show that it is the right one.
    """
    if not is_built_in(guess.model.join()):
        return [(guess, 1.0)]
    sample = np.resize(rng.permutation(len(triplets))[:_SAMPLE], _SAMPLE)
    rivals, losses = [], []
    for model in guess.model, Partition.of(Logistic(1.0)), Partition.of(GammaCKL(1.0)):
        rival = guess._replace(model=model)
        logits = np.asarray(_logits(rival, triplets[sample]))
        factors = _TYPICAL_LOGITS / (np.abs(logits).mean() or 1)
        best = (np.logaddexp(0, -factors[:, None] * logits) @ weights[sample]).argmin()
        rivals.append(rival._replace(sharpness=float(factors[best])))
        loss, pull, precision = fitness_of(rivals[-1], triplets, weights)
        losses.append(loss.sum() - ((pull**2).sum(1) / (precision + 1 / variance)).sum() / 2)
    ranked = [(losses[i], rivals[i] if i else guess) for i in np.argsort(losses)]
    least, best = ranked[0]
    loss, other = next(pair for pair in ranked if _has_kernel(pair[1]) != _has_kernel(best))
    share = 0.5 * (1 - (loss - least) / (_CLEAR_LEAD * guess.points.size))
    return [(best, 1 - share), (other, share)] if share > 0 else [(best, 1.0)]


def _has_kernel(guess: Guess) -> bool:
    return guess.model.join()._has_kernel


@jax.jit
def _logits(guess: Guess, triplets: Triplets) -> Array:
    return linearise(guess, triplets).logit


@jax.jit(donate_argnums=0)
def _add_fitness(total: Fitness, guess: Guess, triplets: Triplets, weights: Array) -> Fitness:
    logit, slopes = linearise(guess, triplets)
    surprise = weights * jax.nn.sigmoid(-logit)
    fisher = (surprise * jax.nn.sigmoid(logit))[:, None] * (slopes * slopes).mean(-1)
    loss, pull, precision = map(jnp.asarray, total)
    return Fitness(
        loss.at[triplets[:, 0]].add(weights * jax.nn.softplus(-logit)),
        pull.at[triplets].add(surprise[:, None, None] * slopes),
        precision.at[triplets].add(fisher),
    )
