"""Probabilities of answers under a fitted embedding, averaged over what it is unsure of."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import lax
from jaxtyping import Array, Float

from compsearch_jax.embedding.objectives.likelihood import (
    implied_log_probs,
    log_likelihood,
    outcome_log_probs,
)
from compsearch_jax.embedding.objectives.participants import Traits
from compsearch_jax.embedding.preferences.prediction import Liking
from compsearch_jax.judgments.answers import Answers
from compsearch_jax.judgments.frames import in_order
from compsearch_jax.judgments.labels import as_labels, locate, locate_traced
from compsearch_jax.judgments.minibatches import padded
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.numerics.checks import is_traced
from compsearch_jax.numerics.pytree import Partition

_GAUSSIAN_DRAWS, _PEOPLE_DRAWS = 128, 64
_NUMBERS_A_CHUNK = 2**23

Output = TypeVar("Output")


class Component(NamedTuple):
    """A part of a mixture: equally likely `draws`, or with `std`, a Gaussian around the one."""

    model: Partition
    draws: Float[Array | np.ndarray, "draws items dim"]
    std: Float[Array | np.ndarray, "items dim"] | None = None
    traits: Traits | None = None
    """In a fit by participant. Answers that name no people are those of a new person."""
    liking: Liking | None = None
    """In a fit to preferences."""


class Prediction(NamedTuple):
    """Log-probabilities, with the decisions on the last axis."""

    own: Float[Array | np.ndarray, "decisions"]
    """Of each decision, under the likelihood of its kind."""
    contests: Float[Array | np.ndarray, "outcomes contests decisions"]
    """What accuracy counts. The outcome observed comes first."""


def predict(mixture: Sequence[tuple[float, Component]], answers: Answers) -> Prediction:
    """Predict `answers`, which are on the host, under components with their weights."""
    parts = [
        jax.tree.map(
            functools.partial(np.add, np.float32(np.log(weight))), _by_chunk(_mean, part, answers)
        )
        for weight, part in mixture
        if weight > 0
    ]
    return functools.reduce(functools.partial(jax.tree.map, np.logaddexp), parts)


def traced_log_prob(mixture: Sequence[tuple[float, Component]], answers: Answers) -> Array:
    """As `predict(...).own`, for answers or components that may be traced."""
    terms = [math.log(weight) + _mean(part, answers).own for weight, part in mixture if weight > 0]
    return functools.reduce(jnp.logaddexp, terms)


def quantiles(component: Component, answers: Answers, shares: Sequence[float]) -> np.ndarray:
    """Quantiles over the draws of each decision's probability."""
    function = functools.partial(_quantiles, shares=np.asarray(shares))
    if is_traced(component, answers):
        return function(component, answers)
    return _by_chunk(function, component, answers)


def as_answers(judgments: Judgments) -> tuple[Answers, np.ndarray]:
    """The decisions in `judgments`, on the host, and the row of each."""
    ids, rows = judgments._decisions()
    rows = np.arange(len(ids)) if rows is None else rows
    people = None if judgments._people is None else judgments._people[rows]
    return Answers(ids.T, judgments._form, people), rows


def locate_triplets(triplets: npt.ArrayLike, ids: np.ndarray) -> tuple[Answers, tuple[int, ...]]:
    """Triplets of `ids` as positions among them, and the shape that their results take."""
    traced = is_traced(triplets)
    labels = jnp.asarray(triplets) if traced else as_labels(in_order(triplets), "triplets")
    if labels.shape[-1:] != (3,):
        raise ValueError(f"triplets must have the shape (..., 3), got {labels.shape}")
    if not isinstance(labels, np.ndarray):
        return Answers(locate_traced(labels, ids).reshape(-1, 3).T), labels.shape[:-1]
    positions = locate(labels, ids)
    if (positions < 0).any():
        raise ValueError(f"the embedding has no item with the id {labels[positions < 0][0]}")
    return Answers(positions.reshape(-1, 3).T), labels.shape[:-1]


def where_known(answers: Answers, values: Array | np.ndarray) -> Array:
    return jnp.where((answers.ids >= 0).all(0), values, jnp.nan)


def _by_chunk(
    function: Callable[[Component, Answers], Output], component: Component, answers: Answers
) -> Output:
    width, dim = len(answers.ids), component.draws.shape[-1]
    size = min(padded(answers.count), max(_NUMBERS_A_CHUNK // (width * max(width, 8) * dim), 64))
    component, parts = jax.device_put(component), []
    for start in range(0, answers.count, size):
        columns = np.arange(start, start + size)
        take = functools.partial(np.take, indices=columns, axis=-1, mode="clip")
        parts.append(jax.device_get(function(component, jax.tree.map(take, answers))))
    return jax.tree.map(lambda *xs: np.concatenate(xs, -1)[..., : answers.count], *parts)


def _draws(component: Component) -> tuple[int, Callable[[Array | int], Array]]:
    draws, std = jnp.asarray(component.draws), component.std
    if component.traits is not None:
        return _PEOPLE_DRAWS, lambda index: draws[0]
    if std is None:
        return len(draws), lambda index: draws[index]

    def draw(index: Array | int) -> Array:  # In mirrored pairs, and the same at every call.
        key = jax.random.fold_in(jax.random.key(0), index // 2)
        noise = std * jax.random.normal(key, std.shape, std.dtype)
        return draws[0] + jnp.where(index % 2, noise, -noise)

    return _GAUSSIAN_DRAWS, draw


@jax.jit
def _mean(component: Component, answers: Answers) -> Prediction:
    if component.liking is not None:
        points, std = jnp.asarray(component.draws[0]), jnp.asarray(component.std)
        return Prediction(*component.liking.predict(points, std, answers))
    model, (count, draw) = component.model.join(), _draws(component)

    def one(index: Array | int) -> Prediction:
        points, traits = draw(index), component.traits
        habits = None if traits is None else traits.draw(answers, index)
        if answers.form != "pick":
            outcomes = outcome_log_probs(model, points, answers, habits=habits)
            return Prediction(outcomes[0], outcomes[:, None])
        contests = implied_log_probs(model, points, answers, habits)
        if answers.are_triplets:
            return Prediction(contests[0, 0], contests)
        return Prediction(log_likelihood(model, points, answers, habits=habits), contests)

    if count == 1:
        return one(0)
    nothing = jax.tree.map(lambda x: jnp.full_like(x, -jnp.inf), jax.eval_shape(one, 0))
    total = lax.fori_loop(
        0, count, lambda i, sums: jax.tree.map(jnp.logaddexp, sums, one(i)), nothing
    )
    return jax.tree.map(lambda x: jnp.minimum(x - float(np.log(count)), 0), total)


@jax.jit
def _quantiles(component: Component, answers: Answers, shares: Array) -> Array:
    model, (count, draw) = component.model.join(), _draws(component)
    each = lax.map(lambda i: log_likelihood(model, draw(i), answers), jnp.arange(count))
    return jnp.quantile(jnp.exp(each), shares, axis=0)
