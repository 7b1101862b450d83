"""The likelihoods as a NumPyro distribution."""

from __future__ import annotations

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, PRNGKeyArray
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import validate_sample

from compsearch_jax.embedding.objectives.likelihood import outcome_log_probs
from compsearch_jax.judgments.answers import Answers
from compsearch_jax.models.choice import Model, is_built_in
from compsearch_jax.numerics.checks import as_floats, check_count, is_traced
from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.numerics.pytree import Partition

_KINDS = ("triplet", "choice", "ranking", "odd-one-out", "most-central")


class AnswerDistribution(Distribution):
    """A person's answer to a question, as a position.

    Args:
        model: a built-in one's parameters may be sampled, and broadcast against the batch.
        points: (..., shown, dim). For `triplet`, `choice` and `ranking` they are the anchor and
            then the options, and the answer is a position among the options. For `odd-one-out`
            and `most-central` they are three items, and the answer is a position among those.
        ranked: for `ranking`, how many positions an answer has, best first.
        where: (..., options), false for padding.
        validate_args: as in NumPyro. Points that are not finite are then refused, and an answer
            that is no position gives a warning.

    A choice of several is one `choice` for each option chosen, against all those rejected. Every
    kind but `ranking` can be enumerated. Answers are discrete, so there is no `rsample`.

    >>> import compsearch_jax as cs
    >>> question = cs.AnswerDistribution(cs.GammaCKL(3), jnp.array([[0.0], [1.0], [2.0]]))
    >>> round(float(jnp.exp(question.log_prob(0))), 4)
    0.8889
    """

    pytree_data_fields = ("_model", "_points", "_offered")
    pytree_aux_fields = ("_kind",)

    def __init__(
        self,
        model: Model,
        points: ArrayLike,
        *,
        kind: str = "triplet",
        ranked: int = 1,
        where: ArrayLike | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (shown,) = as_floats(points)
        if kind not in _KINDS:
            raise ValueError(f"kind must be one of {', '.join(_KINDS)}; got {kind!r}")
        many = kind in ("choice", "ranking")
        if shown.ndim < 2 or shown.shape[-2] < 3 or (shown.shape[-2] > 3 and not many):
            wanted = "3 or more" if many else 3
            raise ValueError(f"points must have the shape (..., {wanted}, dim), got {shown.shape}")
        if where is not None and not many:
            raise ValueError(f"where applies to the kinds choice and ranking, not to {kind}")
        outcomes = shown.shape[-2] - 1 if many or kind == "triplet" else 3
        check_count("ranked", ranked, outcomes if kind == "ranking" else 1)
        offered = jnp.asarray(True if where is None else where, bool)
        offered = jnp.broadcast_to(offered, (*offered.shape[:-1], outcomes))
        parameters = jax.tree.leaves(model) if is_built_in(model) else []
        batch = jnp.broadcast_shapes(
            shown.shape[:-2], offered.shape[:-1], *map(jnp.shape, parameters)
        )
        self._model, self._points, self._offered = Partition.of(model), shown, offered
        self._kind = kind
        super().__init__(batch, (ranked,) if kind == "ranking" else (), validate_args=validate_args)

    def validate_args(self, strict: bool = True) -> None:
        """Refuse points that are not finite, but for padding. A model checks itself."""
        if is_traced(self._points, self._offered):
            if strict:
                raise RuntimeError("traced points cannot be validated")
            return
        finite, offered = np.isfinite(np.asarray(self._points)).all(-1), np.asarray(self._offered)
        if not (finite[..., 0].all() and (finite[..., -offered.shape[-1] :] | ~offered).all()):
            raise BadArgument("points", "must be finite")

    @property
    def has_rsample(self) -> bool:
        return False

    @property
    def has_enumerate_support(self) -> bool:
        """NumPyro enumerates only values that are one number."""
        return not self.event_shape

    def enumerate_support(self, expand: bool = True) -> Array:
        """Every position, along a new first axis. Padding has the probability 0."""
        if not self.has_enumerate_support:
            raise NotImplementedError("rankings cannot be enumerated")
        positions = jnp.arange(self._offered.shape[-1]).reshape(-1, *[1] * len(self.batch_shape))
        return (
            jnp.broadcast_to(positions, (len(positions), *self.batch_shape))
            if expand
            else positions
        )

    @constraints.dependent_property(is_discrete=True)
    def support(self) -> constraints.Constraint:
        positions = constraints.integer_interval(0, self._offered.shape[-1] - 1)
        return constraints.independent(positions, 1) if self.event_shape else positions

    @validate_sample
    def log_prob(self, value: ArrayLike, intermediates: object = None) -> Array:
        places = jnp.asarray(value) if self.event_shape else jnp.asarray(value)[..., None]
        if places.shape[-1:] != (self.event_shape or (1,)):
            raise ValueError(f"an answer has the shape {self.event_shape}, got {places.shape}")
        offered, total = self._offered, jnp.zeros((), self._points.dtype)
        for place in jnp.moveaxis(places, -1, 0):
            picked = self._is_at(place)
            total += jnp.where(picked, self._log_probs(offered), -jnp.inf).max(-1)
            offered = jnp.where(picked, False, offered)
        return total

    def sample(self, key: PRNGKeyArray, sample_shape: tuple[int, ...] = ()) -> Array:
        offered, places = self._offered, []
        for rank in range(math.prod(self.event_shape)):
            shape, log_probs = sample_shape + self.batch_shape, self._log_probs(offered)
            places.append(
                jax.random.categorical(jax.random.fold_in(key, rank), log_probs, shape=shape)
            )
            offered = jnp.where(self._is_at(places[-1]), False, offered)
        return jnp.stack(places, -1) if self.event_shape else places[0]

    def _is_at(self, place: Array) -> Array:
        """(..., positions), true at `place`, which a user may have given as a float or a bool."""
        positions = jnp.arange(self._offered.shape[-1], dtype=float)
        return place.astype(float)[..., None] == jnp.expand_dims(positions, range(place.ndim))

    def _log_probs(self, offered: Array) -> Array:
        """Of each position, if only those `offered` are left."""
        shape = jnp.broadcast_shapes(self.batch_shape, offered.shape[:-1])
        width, dim = self._points.shape[-2:]
        points = jnp.broadcast_to(self._points, (*shape, width, dim)).reshape(-1, dim)
        ids, model = jnp.arange(len(points)).reshape(-1, width).T, self._model.join()
        if is_built_in(model):
            model = jax.tree.map(lambda value: jnp.broadcast_to(value, shape).ravel(), model)
        if self._kind in ("odd-one-out", "most-central"):
            log_probs = outcome_log_probs(model, points, Answers(ids, self._kind))
            if self._kind == "odd-one-out":  # There the first outcome singles out the last item.
                log_probs = jnp.roll(log_probs, -1, 0)
        else:
            there = jnp.broadcast_to(offered, (*shape, width - 1)).reshape(-1, width - 1).T
            answers = Answers(ids.at[1:].set(jnp.where(there, ids[1:], -1)))
            log_probs = outcome_log_probs(model, points, answers)
        return log_probs.T.reshape(*shape, -1)
