"""A model's answers at many anchors, to questions of many options or in many dimensions.

`Answers` writes out every pair of a question, and passes over the anchors' coordinates for each.
Here there is one pass for each option, and the pairs are a loop. So the program does not grow with
the options, and the largest table has a row for each option and none for each pair.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from compsearch_jax.models.anchors import Answers, heights, log_kernels, squared_distances
from compsearch_jax.models.choice import ChoiceModel, is_built_in
from compsearch_jax.models.hyperplane import PlaneModel
from compsearch_jax.numerics.checks import same_rank
from compsearch_jax.numerics.safe import polar, rescale, saturate

FEW_OPTIONS, FEW_DIMENSIONS = 4, 32
"""Up to these, `Answers` is the faster."""
_ROWS_OF_GAPS = 32


def kind_of_answers(options: int, dim: int) -> type[Answers]:
    """The class that suits questions of so many `options`."""
    return Answers if options <= FEW_OPTIONS and dim <= FEW_DIMENSIONS else ScreenAnswers


class ScreenAnswers(Answers):
    """The same values as `Answers`. Positions may be arrays of any shapes that broadcast.

    With uᵢ = xᵢ − x₀ and the height hᵢ = uᵢ·(t − (xᵢ + x₀)/2), an anchor t lies
    (hᵢ − hⱼ)/‖uᵢ − uⱼ‖ from the bisector of two options. Pairs with the first option, which is the
    one chosen when a belief is updated, lose no digits this way.
    """

    def _prepare(self, model: ChoiceModel) -> None:
        anchors, options = self._anchors, self._options
        if not isinstance(model, PlaneModel):
            self._kernels = log_kernels(model, anchors, options, quick_squared_distances)
            return
        offsets, unit = rescale((options / 2 - options[:1] / 2).ravel())
        offsets = offsets.reshape(options.shape)
        self._heights = heights(anchors, offsets, options / 2 + options[:1] / 2)
        gaps = lax.map(lambda one: polar(one[None] - offsets)[1], offsets, batch_size=_ROWS_OF_GAPS)
        self._per_gap = jnp.where(gaps > 0, 1 / jnp.where(gaps > 0, gaps, 1), 0)
        self._steepness = model._steepness(gaps * unit)

    def _plane_scores(self, model: PlaneModel, near: Any, far: Any) -> Array:
        near, far = same_rank(*(jnp.arange(len(self._options))[places] for places in (near, far)))
        margins = (self._heights[near] - self._heights[far]) * self._per_gap[near, far, None]
        return margins * self._steepness[near, far, None]

    def choice_log_probs(self, query: Any, offered: Bool[Array, "k"]) -> Float[Array, "k n"]:
        model = self._model

        def meet(weights: Array, rivals: Array, counts: Array) -> Array:
            if not (is_built_in(model) and model._has_kernel):
                return weights + jnp.where(counts[:, None], self._log_meant(query, rivals), 0)
            against = jnp.where(counts[:, None], -self._scores(model, query, rivals), -jnp.inf)
            return -jnp.logaddexp(-weights, against)

        weights = self._over_rivals(meet, 0, query, offered)
        log_probs = jax.nn.log_softmax(weights, 0, where=offered[:, None])
        log_probs = self._with_lapse(jnp.where(offered[:, None], log_probs, 0), offered.sum())
        return jnp.where(offered[:, None], log_probs, -jnp.inf)

    def first_log_prob(self, query: Any, offered: Bool[Array, "k"]) -> Float[Array, "n"]:
        model, offered = self._model, offered.at[0].set(True)
        if not is_built_in(model) or (model._has_kernel and self._doubts is not None):
            return self.choice_log_probs(query, offered)[0]
        leads = self._scores(model, query[:1], query)
        if model._has_kernel:
            log_prob = -jax.nn.logsumexp(-leads, 0, where=offered[:, None])
        else:
            # The nearest option wins every pair, so the total needs no logarithms.
            total = functools.reduce(jnp.add, self._weights(query, offered))
            terms = jnp.where(offered[1:, None], model._quick_log_link(leads[1:]), 0)
            log_prob = terms.sum(0) - jnp.log(jnp.maximum(total, 0.5 ** len(query)))
        return self._with_lapse(log_prob, offered.sum())

    def with_one_more(
        self, query: Int[Array, "k"], offered: Bool[Array, "k"]
    ) -> Callable[[Int[Array, "extras"]], Float[Array, "k+1 extras n"]]:
        """A function that gives each option's probability, with each of some extras put last."""
        before = self._weights(query, offered)

        def probs(extras: Int[Array, "extras"]) -> Float[Array, "k+1 extras n"]:
            wins = jnp.where(offered[:, None, None], self._meant(query[:, None], extras), 0)
            last = functools.reduce(self._combine, 1 - wins)
            weights = jnp.concatenate([self._combine(before[:, None], wins), last[None]])
            total = functools.reduce(jnp.add, weights)
            shares = weights * (1 / jnp.maximum(total, jnp.finfo(total.dtype).tiny))[None]
            if self._lapse is None:
                return shares
            shown = jnp.append(offered, True).astype(shares.dtype)
            return shares + self._lapse * (shown[:, None, None] / shown.sum() - shares)

        return probs

    def _weights(self, query: Array, offered: Bool[Array, "k"]) -> Float[Array, "k n"]:
        """Each option's probability before a lapse, up to a factor for each anchor."""

        def meet(weights: Array, rivals: Array, counts: Array) -> Array:
            return self._combine(weights, jnp.where(counts[:, None], self._meant(query, rivals), 1))

        return self._over_rivals(meet, offered[:, None], query, offered)

    def _combine(self, one: Array, other: Array) -> Array:
        """An option's weight against two sets of rivals, from its weight against each."""
        both = one * other
        if not (is_built_in(self._model) and self._model._has_kernel):
            return both
        # Under a softmax, the odds against an option add up.
        return both / jnp.maximum(one + other - both, jnp.finfo(both.dtype).tiny)

    def _over_rivals(
        self, meet: Callable[[Array, Array, Array], Array], start: Any, query: Array, offered: Array
    ) -> Float[Array, "k n"]:
        """Fold `meet(weights, rivals, counts)` over k − 1 rounds, in which all pairs meet."""
        count = len(query)

        def play(shift: Array, weights: Array) -> Array:
            turned = (jnp.arange(count) + shift) % count
            return meet(weights, jnp.asarray(query)[turned], offered[turned])

        weights = jnp.full((count, self._anchors.shape[1]), start, self._anchors.dtype)
        return lax.fori_loop(1, count, play, weights)


def quick_squared_distances(
    anchors: Float[Array, "dim n"], points: Float[Array, "k dim"], zoom: Any = 1
) -> Float[Array, "k n"]:
    """`squared_distances`, in many dimensions by a matrix product.

    The first point's are then exact, and the others' have the absolute error of those.
    """
    if len(anchors) <= FEW_DIMENSIONS:
        return squared_distances(anchors, points, zoom)
    first = saturate(jnp.square((anchors.T - points[:1]) * zoom).sum(1))[None]
    leads = heights(anchors, (points - points[:1]) * zoom, points / 2 + points[:1] / 2) * zoom
    return saturate(jnp.maximum(first - 2 * leads, jnp.finfo(first.dtype).eps * first))
