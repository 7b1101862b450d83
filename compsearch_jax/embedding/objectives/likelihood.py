"""The likelihood of each kind of answer, under any model.

A model with a log kernel s gives a softmax over the outcomes. Any other gives each outcome the
product of the triplets that it implies, normalised over the outcomes.
"""

import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from compsearch_jax.embedding.objectives.distances import (
    Rows,
    Squares,
    gather,
    negated_products,
    squares_between,
)
from compsearch_jax.judgments.answers import Answers
from compsearch_jax.models.choice import ChoiceModel, Model, any_log_prob, is_built_in, with_lapse
from compsearch_jax.models.hyperplane import STE, DotProduct
from compsearch_jax.numerics.checks import same_rank

_SCORING_BLUR = 1e-14

# Among three items, outcome i singles out the item at _SINGLED[form][i].
_SINGLED = {"odd-one-out": np.array([2, 0, 1]), "most-central": np.array([0, 1, 2])}


class Habits(NamedTuple):
    """Those of the person who gave each answer."""

    stretch: Float[Array, "... dim"]
    """The factor on each axis."""
    lapse: Float[Array, "..."]


def log_likelihood(
    model: Model,
    points: Float[Array, "items dim"],
    answers: Answers,
    table: bool = False,
    blur: float | Array = _SCORING_BLUR,
    habits: Habits | None = None,
) -> Float[Array, "answers"]:
    """The log-probability of each answer. With `table`, distances come from one of all pairs."""
    if answers.are_triplets:
        terms = _Terms(model, points, answers, table, blur, habits)
        return terms.lapsed(terms.triplet(anchor=0, near=1, far=2), outcomes=2)
    return outcome_log_probs(model, points, answers, table, blur, habits)[0]


def outcome_log_probs(
    model: Model,
    points: Float[Array, "items dim"],
    answers: Answers,
    table: bool = False,
    blur: float | Array = _SCORING_BLUR,
    habits: Habits | None = None,
    scale: float | Array = 1.0,
) -> Float[Array, "outcomes answers"]:
    """The log-probability of every outcome of each question, the observed one first.

    The items lie at `scale * points`. The factor is applied after they are looked up, so a gradient
    in it alone need not pass through all the items.
    """
    terms = _Terms(model, points, answers, table, blur, habits, scale)
    offered = jnp.asarray(answers.offered)
    weights = terms.picks(offered) if answers.form == "pick" else terms.threes(answers.form)
    log_probs = jnp.where(offered, jax.nn.log_softmax(weights, axis=0, where=offered), 0)
    return jnp.where(offered, terms.lapsed(log_probs, offered.sum(0)), -jnp.inf)


def implied_log_probs(
    model: Model, points: Float[Array, "items dim"], answers: Answers, habits: Habits | None = None
) -> Float[Array, "2 rivals answers"]:
    """The log-probabilities of the option picked and of each rival, were those two alone."""
    terms = _Terms(model, points, answers, False, _SCORING_BLUR, habits)
    both = terms.both_ways(slice(0, 1), slice(1, 2), slice(2, None))
    return terms.lapsed(jnp.stack(both), outcomes=2)


class _Terms:
    """A model's terms for items that are named by their rows in `answers.ids`."""

    def __init__(
        self,
        model: Model,
        points: Array,
        answers: Answers,
        table: bool,
        blur: float | Array,
        habits: Habits | None,
        scale: float | Array = 1.0,
    ) -> None:
        by_products = isinstance(model, DotProduct)  # Which is STE, with −x·y for a square.
        model = STE() if by_products else model
        self.built_in, self.habits, self.table = is_built_in(model), habits, table
        self.has_kernel = is_built_in(model) and model._has_kernel
        stretch = None if habits is None else habits.stretch
        if is_built_in(model):
            self.model: ChoiceModel = jax.tree.map(lambda x: jnp.asarray(x, points.dtype), model)
            if by_products:
                unscaled = negated_products(points, answers.ids, table)
            else:
                unscaled = squares_between(points, answers.ids, table, blur, stretch)
            self.squares: Squares = lambda first, second: scale**2 * unscaled(first, second)
        else:
            self.own_log_prob = functools.partial(any_log_prob, model)
            placed = scale * gather(points, jnp.maximum(answers.ids, 0))
            self.placed = placed if stretch is None else jnp.multiply(*same_rank(placed, stretch))

    def lapsed(self, log_probs: Array, outcomes: Array | int) -> Array:
        """A user's `log_prob` has any lapse of its own inside it."""
        if self.built_in and self.model.lapse is not None:
            log_probs = with_lapse(log_probs, self.model.lapse, outcomes)
        if self.habits is not None:
            log_probs = with_lapse(log_probs, self.habits.lapse, outcomes)
        return log_probs

    def score(self, anchor: Rows, near: Rows, far: Rows) -> Array:
        squares = self.squares(anchor, near), self.squares(anchor, far), self.squares(near, far)
        return self._model_for(squares[0])._score_from_squares(*squares)

    def log_kernel(self, squares: Array) -> Array:
        return self._model_for(squares)._log_kernel(squares)

    def _model_for(self, squares: Array) -> ChoiceModel:
        """Its parameters may have an entry for each answer, which is the last axis of `squares`."""
        return jax.tree.map(lambda value: same_rank(value, squares)[0], self.model)

    def triplet(self, anchor: Rows, near: Rows, far: Rows) -> Array:
        if self.built_in:
            return self.model._log_link(self.score(anchor, near, far))
        return self.own_log_prob(self.placed[anchor], self.placed[near], self.placed[far])

    def both_ways(
        self, anchor: Rows, first: Rows, second: Rows, met: Array | bool = True
    ) -> tuple[Array, Array]:
        if not self.built_in:  # Padding coincides, where a user's model may have a NaN gradient.
            points = (self.placed[rows] for rows in (anchor, first, second))
            keep = jnp.expand_dims(met, -1)
            top, one, other = (jnp.where(keep, x, jax.lax.stop_gradient(x)) for x in points)
            return self.own_log_prob(top, one, other), self.own_log_prob(top, other, one)
        score = self.score(anchor, first, second)
        return self.model._log_link(score), self.model._log_link(-score)

    def picks(self, offered: Array) -> Array:
        if self.has_kernel:
            return self.log_kernel(self.squares(slice(0, 1), slice(1, None)))
        first, second = np.triu_indices(len(offered), 1)
        met = offered[first] & offered[second]
        wins, losses = self.both_ways(slice(0, 1), first + 1, second + 1, met)
        wins, losses = (jnp.where(met, terms, 0) for terms in (wins, losses))
        return jnp.zeros(offered.shape, wins.dtype).at[first].add(wins).at[second].add(losses)

    def threes(self, form: str) -> Array:
        singled = _SINGLED[form].tolist()
        others = [((item + 1) % 3, (item + 2) % 3) for item in range(3)]
        if self.has_kernel:
            pairs = [others[item] for item in singled]
            if self.table:  # One look-up has one table for a gradient, and three would have three.
                squares = self.squares(*np.transpose(pairs))
            else:
                squares = jnp.stack([self.squares(*pair) for pair in pairs])
            kernels = self.log_kernel(squares)
            return kernels if form == "odd-one-out" else -kernels
        # Each of the other two finds the odd item the farther, or the central item the nearer.
        terms = {}
        for anchor, (first, second) in enumerate(others):
            order = (second, first) if form == "odd-one-out" else (first, second)
            terms[anchor, first], terms[anchor, second] = self.both_ways(anchor, *order)
        return jnp.stack([terms[others[i][0], i] + terms[others[i][1], i] for i in singled])
