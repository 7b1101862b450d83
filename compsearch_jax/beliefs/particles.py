"""A posterior over a region, by sequential Monte Carlo.

An answer reweights the particles. Once few carry the weight, they are resampled and moved by
Metropolis steps against all answers so far. An answer that would leave very few is taken in by
stages, each with a share of its log-likelihood.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from compsearch_jax.beliefs import cloud
from compsearch_jax.beliefs.region import Region
from compsearch_jax.models.anchors import Answers
from compsearch_jax.models.choice import Model
from compsearch_jax.numerics.batching import while_needed
from compsearch_jax.numerics.device_tuning import device_tuning
from compsearch_jax.numerics.directions import orthonormalise
from compsearch_jax.numerics.safe import matmul
from compsearch_jax.numerics.sampling import draw_evenly

# Effective shares of the particles: below the first they are renewed, and no stage goes below the
# second.
_TIRED, _FEWEST = 0.5, 0.2
_MOST_STAGES = 12
_STAGE_SHARES = 4.0 ** -np.arange(16)


class Particles(NamedTuple):
    points: Float[Array, "dim n"]
    log_weights: Float[Array, "n"]
    log_likelihoods: Float[Array, "n"]
    """Of all answers so far."""
    history: Float[Array, "room 2 dim"]
    """The option chosen and the other, for each answer."""
    length: Int[Array, ""]
    coordinates: Float[Array, "rank n"] | None = None
    """Of the points in their `Region`, unless they are their own."""

    @property
    def weights(self) -> Float[Array, "n"]:
        return jax.nn.softmax(self.log_weights)

    @property
    def mean(self) -> Float[Array, "dim"]:
        return cloud.mean(self.points, self.weights)

    @property
    def moments(self) -> tuple[Float[Array, "dim"], Float[Array, "dim n"]]:
        return cloud.moments(self.points, self.weights)


class _Stage(NamedTuple):
    """Particles for the earlier answers, and a share of the newest."""

    coordinates: Float[Array, "rank n"]
    log_weights: Float[Array, "n"]
    earlier: Float[Array, "n"]
    newest: Float[Array, "n"]
    rest: Float[Array, ""]
    """The share of the newest answer that is still to be taken in."""
    number: Int[Array, ""]


class _News(NamedTuple):
    """The newest answer, and those before it."""

    key: PRNGKeyArray
    pair: Float[Array, "2 dim"]
    answered: Bool[Array, ""]
    history: Float[Array, "room 2 dim"]
    length: Int[Array, ""]


def scatter(key: PRNGKeyArray, region: Region, count: int, room: int) -> Particles:
    """The prior, with room for so many answers."""
    drawn = region.draw(key, count)
    points, held = region.place(drawn), None if region.gaussian is None else drawn
    zeros, history = jnp.zeros(count, points.dtype), jnp.zeros((room, 2, len(points)), points.dtype)
    return Particles(points, zeros, zeros, history, jnp.int32(0), held)


def observe(
    key: PRNGKeyArray,
    belief: Particles,
    model: Model,
    region: Region,
    pair: Float[Array, "2 dim"],
    answered: Bool[Array, ""],
    moves: int,
) -> Particles:
    """Take in that the first of `pair` was chosen, if it was `answered` and there is room."""
    answered &= belief.length < len(belief.history)
    news = _News(key, pair, answered, belief.history, belief.length)
    newest = _newest(model, belief.points, news)
    start = belief.points if belief.coordinates is None else belief.coordinates
    first = _Stage(start, *belief[1:3], newest, jnp.ones((), start.dtype), jnp.int32(0))
    last = while_needed(_tired, functools.partial(_renew, moves), (model, region), news, first)
    log_weights = last.log_weights + last.rest * last.newest
    place = jnp.where(answered, belief.length, len(belief.history))
    return Particles(
        region.place(last.coordinates),
        log_weights - log_weights.max(),
        last.earlier + last.newest,
        belief.history.at[place].set(pair, mode="drop"),
        belief.length + answered.astype(belief.length.dtype),
        None if belief.coordinates is None else last.coordinates,
    )


def _newest(model: Model, points: Float[Array, "dim n"], news: _News) -> Float[Array, "n"]:
    log_probs = Answers(model, points, news.pair).log_prob(np.s_[:1], np.s_[1:])[0]
    return jnp.where(news.answered, log_probs, 0)


def _tired(news: _News, stage: _Stage) -> Bool[Array, ""]:
    share = _effective_share(stage.log_weights + stage.rest * stage.newest)
    return news.answered & (share < _TIRED) & (stage.number < _MOST_STAGES)


def _renew(moves: int, world: tuple[Model, Region], news: _News, stage: _Stage) -> _Stage:
    """Take in as much of the newest answer as the particles bear, then resample and move them."""
    model, region = world
    draw_key, move_key = jax.random.split(jax.random.fold_in(news.key, stage.number))
    steps = stage.rest * jnp.asarray(_STAGE_SHARES, stage.rest.dtype)
    tempered = stage.log_weights[None] + steps[:, None] * stage.newest[None]
    enough = _effective_share(tempered) >= _FEWEST
    step = steps[(enough.at[-1].set(True) | (stage.number == _MOST_STAGES - 1)).argmax()]
    weights = jax.nn.softmax(stage.log_weights + step * stage.newest)
    kept, rest = draw_evenly(draw_key, weights, len(weights)), stage.rest - step
    start = stage.coordinates[:, kept], jnp.stack([stage.earlier, stage.newest])[:, kept]

    def terms(coordinates: Array) -> Array:
        points = region.place(coordinates)
        return jnp.stack([_log_likelihood(model, points, news), _newest(model, points, news)])

    moved, (earlier, latest) = _move(move_key, *start, terms, 1 - rest, region, moves)
    return _Stage(moved, jnp.zeros_like(weights), earlier, latest, rest, stage.number + 1)


def _effective_share(log_weights: Float[Array, "... n"]) -> Float[Array, "..."]:
    weights = jnp.exp(log_weights - log_weights.max(-1, keepdims=True))
    return jnp.square(weights.mean(-1)) / jnp.square(weights).mean(-1)


def _log_likelihood(model: Model, points: Float[Array, "dim n"], news: _News) -> Array:
    """Of the history, in blocks, so that the cost follows the answers and not the room."""
    size = min(device_tuning().answers_a_block, len(news.history))

    def add_block(block: Array, total: Array) -> Array:
        rows = block * size + jnp.arange(size, dtype=jnp.int32)
        pairs = news.history[jnp.minimum(rows, news.length - 1)]
        answers = Answers(model, points, jnp.concatenate([pairs[:, 0], pairs[:, 1]]))
        log_probs = answers.log_prob(np.s_[:size], np.s_[size:])
        return total + matmul((rows < news.length).astype(total.dtype), log_probs)

    return lax.fori_loop(0, -(-news.length // size), add_block, jnp.zeros_like(points[0]))


def _move(
    key: PRNGKeyArray,
    points: Float[Array, "dim n"],
    terms: Float[Array, "2 n"],
    terms_at: Callable[[Array], Array],
    share: Array,
    region: Region,
    moves: int,
) -> tuple[Array, Array]:
    """Metropolis steps among coordinates, for the log-likelihood `terms[0] + share · terms[1]`.

    The proposal is preconditioned Crank–Nicolson: a turn towards a fresh draw from the Gaussian
    that fits the particles. Each takes its own angle. A right angle forgets the old point, which
    is quick where the fit is good, and a small one is a random walk, which is safe where it is not.
    """
    (dim, count), dtype = points.shape, points.dtype
    root, white = orthonormalise(cloud.moments(points, jnp.full(count, 1 / count, dtype))[1])

    def move(carry: Any, key: PRNGKeyArray) -> tuple[Any, None]:
        points, white, terms = carry
        noise_key, rest_key = jax.random.split(key)
        sine, chance = jax.random.uniform(rest_key, (2, count), dtype)
        noise = jax.random.normal(noise_key, (dim, count), dtype)
        new_white = jnp.sqrt(1 - sine * sine)[None] * white + sine[None] * noise
        new_points = points + matmul(root, new_white - white)
        new_terms = terms_at(new_points)
        gain = new_terms - terms
        odds = gain[0] + share * gain[1] + (new_white * new_white - white * white).sum(0) / 2
        odds += region.log_density(new_points) - region.log_density(points)
        taken = (jnp.log(chance) < odds) & region.holds(new_points)
        pairs = zip((new_points, new_white, new_terms), carry, strict=True)
        return tuple(jnp.where(taken, new, old) for new, old in pairs), None

    start: Any = points, white * count**0.5, terms
    (points, _, terms), _ = lax.scan(move, start, jax.random.split(key, moves))
    return points, terms
