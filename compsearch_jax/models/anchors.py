"""A model's answers at many anchors at once, which is what a belief over items or particles needs.

Anchors come as columns, (dim, n), so that the long axis is the one that vector instructions run
along. The values are those of `log_prob` and `choice_log_probs`, several times faster, except that
a log-probability near 0 or a probability near 0 has a small absolute error, and no relative one.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from compsearch_jax.models.choice import (
    ChoiceModel,
    Model,
    any_log_prob,
    choice_log_probs,
    is_built_in,
    with_lapse,
)
from compsearch_jax.models.distance import CKL, SMALLEST_RATIO, GammaCKL
from compsearch_jax.models.hyperplane import PlaneModel
from compsearch_jax.numerics.checks import same_rank
from compsearch_jax.numerics.safe import matmul, polar, rescale, saturate

_MOST_UNROLLED = 16

_Leads = list[tuple[Array, Array]]
"""For one option: whether each rival is offered, and the score against it."""


class Answers:
    """How the people at `anchors` answer questions made of `options`.

    The methods take positions in `options`, and give a row for each pair and a column for each
    anchor.

    `doubts`, for the anchors and for the options, are the variances of their places, in units of
    the model's noise. Those of a triplet add to that noise. They need a built-in model.
    """

    def __init__(
        self,
        model: Model,
        anchors: Float[Array, "dim n"],
        options: Float[Array, "k dim"],
        doubts: tuple[Float[Array, "n"], Float[Array, "k"]] | None = None,
    ) -> None:
        self._model, self._anchors, self._options, self._doubts = model, anchors, options, doubts
        self._lapse = None
        if is_built_in(model):
            model = self._model = jax.tree.map(lambda x: jnp.asarray(x, anchors.dtype), model)
            self._lapse = model.lapse
            self._prepare(model)

    def log_prob(self, near: Any, far: Any) -> Float[Array, "pairs n"]:
        """The log-probability that `near` is chosen over `far`."""
        return self._with_lapse(self._log_meant(near, far), 2)

    def prob(self, near: Any, far: Any) -> Float[Array, "pairs n"]:
        """The probability itself, which costs less."""
        prob = self._meant(near, far)
        return prob if self._lapse is None else prob + self._lapse * (0.5 - prob)

    def choice_log_probs(self, query: Any, offered: Bool[Array, "k"]) -> Float[Array, "k n"]:
        """The log-probability of each option of one query. One that is not `offered` gets −∞."""
        model = self._model
        if not is_built_in(model):
            log_probs = choice_log_probs(model, self._anchors.T, self._options[query], offered)
            return jnp.where(offered[:, None], _floored(log_probs.T, self._anchors), -jnp.inf)
        weights = [
            jnp.where(is_offered, _log_weight(model, own), -jnp.inf)
            for is_offered, own in zip(offered, self._leads(model, query, offered), strict=True)
        ]
        top, rest = _log_sum(weights)
        log_probs = jnp.stack([weight - top - rest for weight in weights])
        if model.lapse is None:
            return log_probs
        mixed = with_lapse(jnp.where(offered[:, None], log_probs, 0), model.lapse, offered.sum())
        return jnp.where(offered[:, None], mixed, -jnp.inf)

    def first_log_prob(self, query: Any, offered: Bool[Array, "k"]) -> Float[Array, "n"]:
        """The first row of `choice_log_probs`, for less. The first option counts as offered."""
        model, offered = self._model, offered.at[0].set(True)
        if not is_built_in(model) or model._has_kernel:
            return self.choice_log_probs(query, offered)[0]
        leads = self._leads(model, query, offered)
        # The nearest option wins every pair, so the total is large enough to need no logarithms.
        total = sum(
            is_offered * math.prod(jnp.where(counts, model._link(lead), 1) for counts, lead in own)
            for is_offered, own in zip(offered.astype(self._anchors.dtype), leads, strict=True)
        )
        log_prob = _log_weight(model, leads[0]) - jnp.log(jnp.maximum(total, 0.5 ** len(query)))
        return self._with_lapse(log_prob, offered.sum())

    def _prepare(self, model: ChoiceModel) -> None:
        """Compute what all pairs share."""
        if not isinstance(model, PlaneModel):
            self._kernels = log_kernels(model, self._anchors, self._options, squared_distances)

    def _log_meant(self, near: Any, far: Any) -> Array:
        """`log_prob` before a lapse."""
        model = self._model
        if is_built_in(model):
            return model._quick_log_link(self._scores(model, near, far))
        pair = self._options[near][..., None, :], self._options[far][..., None, :]
        return _floored(any_log_prob(model, self._anchors.T, *pair), self._anchors)

    def _meant(self, near: Any, far: Any) -> Array:
        """`prob` before a lapse."""
        model = self._model
        if is_built_in(model):
            return model._link(self._scores(model, near, far))
        return jnp.exp(self._log_meant(near, far))

    def _with_lapse(self, log_probs: Array, options: Any) -> Array:
        return log_probs if self._lapse is None else with_lapse(log_probs, self._lapse, options)

    def _leads(self, model: ChoiceModel, query: Any, offered: Array) -> list[_Leads]:
        # Written out over the few options, this takes a quarter of the time of XLA's reductions.
        near, far = np.triu_indices(len(query), 1)
        leads: list[_Leads] = [[] for _ in range(len(query))]
        scores = self._scores(model, query[near], query[far])
        for one, other, score in zip(near, far, scores, strict=True):
            leads[one].append((offered[other], score))
            leads[other].append((offered[one], -score))
        return leads

    def _scores(self, model: ChoiceModel, near: Any, far: Any) -> Array:
        if isinstance(model, PlaneModel):
            scores = self._plane_scores(model, near, far)
        else:
            scores = jnp.subtract(*same_rank(self._kernels[near], self._kernels[far]))
        if self._doubts is not None:
            anchors, options = self._doubts
            pairs = jnp.add(*same_rank(options[near], options[far]))[..., None]
            scores *= lax.rsqrt(jnp.add(*same_rank(1 + anchors, pairs)))
        return jnp.clip(scores, -model._SUREST, model._SUREST)

    def _plane_scores(self, model: PlaneModel, near: Any, far: Any) -> Array:
        near, far = self._options[near], self._options[far]
        normal, half_gap = polar(near / 2 - far / 2)
        margins = heights(self._anchors, normal, near / 2 + far / 2)
        return margins * model._steepness(half_gap)[:, None]


def slope(
    model: Model,
    near: Float[Array, "pairs dim"],
    far: Float[Array, "pairs dim"],
    half_gap: Float[Array, "pairs"],
) -> Array:
    """How fast the logit of the answer grows across the bisector, midway between the options.

    `half_gap` is half their distance. For the logistic model this is k_pq ‖a_pq‖ of Canal et al.
    (2019).
    """
    if is_built_in(model) and isinstance(model, PlaneModel):
        model = jax.tree.map(lambda x: jnp.asarray(x, near.dtype), model)
        link = jax.grad(model._log_link)(jnp.zeros((), near.dtype))
        return saturate(
            2
            * link
            * (1 - (0 if model.lapse is None else model.lapse))
            * model._steepness(half_gap)
        )
    middle, normal = near / 2 + far / 2, polar(near / 2 - far / 2)[0]
    return 2 * jax.jvp(lambda at: any_log_prob(model, at, near, far), (middle,), (normal,))[1]


def squared_distances(
    anchors: Float[Array, "dim n"], points: Float[Array, "k dim"], zoom: Any = 1
) -> Float[Array, "k n"]:
    """From differences, which do not cancel, each multiplied by `zoom`."""
    return saturate(_over_axes(lambda row, x: jnp.square((row - x) * zoom), anchors, points))


def _log_weight(model: ChoiceModel, leads: _Leads) -> Array:
    if not model._has_kernel:
        terms = [jnp.where(counts, model._quick_log_link(lead), 0) for counts, lead in leads]
        return functools.reduce(jnp.add, terms)
    against = [jnp.where(counts, -lead, -jnp.inf) for counts, lead in leads]
    return -jnp.add(*_log_sum([jnp.zeros_like(against[0]), *against]))


def _log_sum(terms: list[Array]) -> tuple[Array, Array]:
    """log Σ exp(terms), as the largest term and the rest, which would round away beside it."""
    top = lax.stop_gradient(functools.reduce(jnp.maximum, terms))
    return top, jnp.log(functools.reduce(jnp.add, [jnp.exp(term - top) for term in terms]))


def heights(
    anchors: Float[Array, "dim n"], normals: Float[Array, "k dim"], bases: Float[Array, "k dim"]
) -> Float[Array, "k n"]:
    """normal·(anchor − base), for each of the planes through `bases`."""
    if len(anchors) > _MOST_UNROLLED and len(normals) > 1:
        return matmul(normals, anchors) - (normals * bases).sum(1, keepdims=True)
    return _over_axes(lambda row, w, x: w * (row - x), anchors, normals, bases)


def log_kernels(
    model: ChoiceModel, anchors: Array, options: Array, measure: Callable[..., Array]
) -> Float[Array, "k n"]:
    """Each option's log weight. `measure` is `squared_distances`, or its like."""
    if not isinstance(model, GammaCKL | CKL):
        return saturate(model._log_kernel(measure(anchors, options)))
    # These are free of scale, so the options' own scale keeps the squares in range.
    unit = rescale(lax.stop_gradient(options - options[:1]).ravel())[1]
    squares = measure(anchors, options, 1 / unit)
    apart = squares >= jnp.finfo(squares.dtype).tiny
    on_top = 2 * model._log_kernel(jnp.asarray(SMALLEST_RATIO, squares.dtype))
    return jnp.where(apart, model._log_kernel(jnp.where(apart, squares, 1)), on_top)


def _over_axes(term: Callable[..., Array], anchors: Array, *points: Array) -> Float[Array, "k n"]:
    """Sum `term` over the coordinates. Written out, a short sum fuses with what follows it."""
    columns = [point.T[:, :, None] for point in points]
    if len(anchors) > _MOST_UNROLLED:
        return term(anchors[:, None], *columns).sum(0)
    first, *rest = (term(*axis) for axis in zip(anchors[:, None], *columns, strict=True))
    return sum(rest, first)


def _floored(log_probs: Array, like: Array) -> Array:
    """An answer that a user's model holds impossible must not leave a belief with no mass."""
    return jnp.maximum(log_probs, -ChoiceModel._SUREST).astype(like.dtype)
