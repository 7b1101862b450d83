"""How sure a search may be about a new person, from replaying people whom a fit has not seen.

Each of their answers is predicted from those before it, as `PreferenceSearch` would. Three numbers
are chosen to make these predictions best: the size of people's quirks, that of their noise, and how
much of the crowd's spread is a mirage. A fit to few people spends its spare axes on their quirks,
which no newcomer shares.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int
from scipy import optimize

from compsearch_jax.beliefs.gaussian import Gaussian
from compsearch_jax.beliefs.taste import LOGISTIC_VARIANCE, Population, Taste
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.numerics.device_tuning import device_tuning

_REPLAYS, _ANSWERS = 128, 32
"""For each fit, and in each replay."""
# The means and deviations of the priors on the logarithms of those three. Where nobody saw an item
# twice, quirks look like noise, and these decide.
_LOG_MEANS, _LOG_STDS = np.log([0.4, LOGISTIC_VARIANCE**0.5, 0.15]), np.array([1.0, 0.5, 1.0])
_LOG_RANGE = math.log(30)
_LEAST_KEPT = 0.1


class Replays(NamedTuple):
    population: Population
    """With no quirks but those that come from doubt about the items."""
    pairs: Int[np.ndarray, "replays answers 2"]
    weights: Float[np.ndarray, "replays answers"]
    """Padding has 0. An answer that is replayed several times counts once in all."""


def draw_replays(rng: np.random.Generator, population: Population, held: Judgments) -> Replays:
    """Each has some of one person's answers, in a random order.

    Of several rivals one is drawn, and by Luce's axiom that pair is as good as one that was asked.
    """
    picks, rows = held._decisions()
    assert held._people is not None
    people = held._people if rows is None else held._people[rows]
    rival = 1 + rng.integers((picks[:, 1:] >= 0).sum(1))
    answers = np.column_stack([picks[:, 0], picks[np.arange(len(picks)), rival]])
    counts = np.ones(len(held)) if held.weights is None else held.weights.astype(float)
    counts = counts if rows is None else counts[rows]
    pairs, weights = np.zeros((_REPLAYS, _ANSWERS, 2), np.int32), np.zeros((_REPLAYS, _ANSWERS))
    pairs[..., 1] = 1
    chosen = np.resize(rng.permutation(np.unique(people)), _REPLAYS)
    for replay, person in enumerate(chosen):
        own = np.flatnonzero(people == person)
        # By weight, without replacement (Efraimidis and Spirakis 2006).
        drawn = own[np.argsort(rng.exponential(size=len(own)) / counts[own])[:_ANSWERS]]
        pairs[replay, : len(drawn)] = answers[drawn]
        times = np.count_nonzero(chosen == person) * len(drawn) / len(own)
        weights[replay, : len(drawn)] = 1 / max(times, 1)
    return Replays(population, pairs, weights.astype(population.points.dtype))


@jax.jit
def without_mirage(population: Population, mirage: float | Array) -> Gaussian:
    """The crowd, narrowed most on the axes that add less than `mirage` to a utility's spread."""
    mean, root = population.crowd.mean, population.crowd._root
    variances = 4 * population.points.var(0) * jnp.square(root).sum(1)
    kept = (variances + _LEAST_KEPT * mirage**2) / (variances + mirage**2)
    return Gaussian(mean, _root=root * jnp.sqrt(kept)[:, None])


def calibrate(replays: Sequence[Replays]) -> list[float]:
    """The quirk, the noise and the mirage."""
    dtype = replays[0].weights.dtype

    def loss(logs: np.ndarray) -> float:
        prior = np.square((logs - _LOG_MEANS) / _LOG_STDS).sum() / 2
        return prior + sum(float(_loss(logs.astype(dtype), one)) for one in replays)

    # Differences cost no more than a gradient in three numbers, and compile far faster.
    bounds = [(mean - _LOG_RANGE, mean + _LOG_RANGE) for mean in _LOG_MEANS]
    found = optimize.minimize(loss, _LOG_MEANS, bounds=bounds, options={"ftol": 3e-5, "eps": 0.005})
    return np.exp(found.x).tolist()


@jax.jit
def _loss(logs: Float[Array, "3"], replays: Replays) -> Float[Array, ""]:
    quirk, noise, mirage = jnp.exp(logs)
    quirks = jnp.hypot(replays.population.quirks, quirk)
    crowd = without_mirage(replays.population, mirage)
    population = replays.population.replace(quirks=quirks, noise=noise, crowd=crowd)

    def step(taste: Taste, pair: Array) -> tuple[Taste, Array]:
        return population.updated(taste, pair), population.log_prob(taste, pair)

    def replay(pairs: Array) -> Array:
        return lax.scan(step, population.newcomer(), pairs)[1]

    at_once = None if device_tuning().lanes_in_turn else _REPLAYS
    return -(replays.weights * lax.map(replay, replays.pairs, batch_size=at_once)).sum()
