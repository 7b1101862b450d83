"""What all choice models share: k options, lapses and sampling, built on one score for a pair."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Protocol, Self, TypeGuard

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from compsearch_jax.models import calibration
from compsearch_jax.numerics.checks import as_floats, check_number, is_traced, same_rank
from compsearch_jax.numerics.pytree import Pytree
from compsearch_jax.numerics.safe import with_finite_gradient
from compsearch_jax.numerics.tails import log_sigmoid

NO_VALID_ANSWER = -2
"""In place of a position, as where probabilities are NaN. It ends a search as broken down."""
_LOG_STEEPEST = 60.0


class Model(Protocol):
    """A choice model: any object with `log_prob`. Yours need not inherit from this.

    If it is a pytree, such as a `NamedTuple`, its floats can be traced and fitted. `check_model`
    tests what the library relies on.
    """

    def log_prob(self, anchor: Any, near: Any, far: Any) -> Array:
        """Log-probability that `near` is chosen over `far`. Each is one point, (dim,)."""


class ChoiceModel(Pytree):
    """A model of which option a person finds closest to an anchor.

    With probability `lapse` the person misclicks, and picks among the options uniformly.
    """

    lapse: Any = dataclasses.field(default=None, kw_only=True)

    _noise: ClassVar[str | None] = None
    """The parameter that `calibrate` sets."""
    _parameter: ClassVar[str | None] = None
    """The one parameter that the model has, besides `lapse`."""
    _has_kernel: ClassVar[bool] = False
    """Whether the score is a difference of log kernels, so that k options give a softmax."""
    _SUREST: ClassVar[float] = 1e8
    """Scores are cut off here, which gives an impossible answer a finite log-probability."""

    def __post_init__(self) -> None:
        if self.lapse is not None:
            self._set(lapse=check_number("lapse", self.lapse, most=1))

    def _score(self, anchor: Array, near: Array, far: Array) -> Array:
        """The evidence for `near`, which changes sign when the options swap. Never NaN."""
        raise NotImplementedError

    def _log_kernel(self, square: Array) -> Array:
        """The log weight of an option at a positive squared distance, if `_has_kernel`."""
        raise NotImplementedError

    def _score_from_squares(self, near: Array, far: Array, between: Array) -> Array:
        """`_score` from positive squared distances: anchor to each option, and between the two.

        Fitting uses this form, which is many times faster, on points of a moderate scale.
        """
        return self._log_kernel(near) - self._log_kernel(far)

    def _log_link(self, score: Array) -> Array:
        return log_sigmoid(score)

    def _quick_log_link(self, score: Array) -> Array:
        """`_log_link` for a belief's many points, where a small absolute error does no harm."""
        below = score < 0
        return jnp.where(below, score, 0) - jnp.log(1 + jnp.exp(jnp.where(below, score, -score)))

    def _link(self, score: Array) -> Array:
        return 0.5 + 0.5 * jnp.tanh(score / 2)

    def log_prob(self, anchor: ArrayLike, near: ArrayLike, far: ArrayLike) -> Float[Array, "..."]:
        """Log-probability that `near` is chosen over `far`. Points are (..., dim) and broadcast."""
        return _log_prob(self, *_as_points(anchor, near, far))

    def choice_log_probs(
        self, anchor: ArrayLike, options: ArrayLike, *, where: ArrayLike | None = None
    ) -> Float[Array, "... k"]:
        """Log-probability of each of `options`, (..., k, dim), for an `anchor`, (..., dim).

        An option for which `where`, (..., k), is false is not on offer, and gets −∞.
        """
        return _jitted_choice_log_probs(self, *_as_query(anchor, options, where))

    def sample(
        self,
        key: PRNGKeyArray,
        anchor: ArrayLike,
        options: ArrayLike,
        *,
        where: ArrayLike | None = None,
    ) -> Int[Array, "..."]:
        """Draw the position of the option chosen. The arguments are those of `choice_log_probs`."""
        return sample_choice(self, key, *_as_query(anchor, options, where))

    def init(self, key: PRNGKeyArray, target: ArrayLike) -> Float[Array, "dim"]:
        """As an `Oracle`, a model keeps nothing but its target."""
        return jnp.asarray(target)

    def answer(self, key: PRNGKeyArray, state: Array, query: Any) -> tuple[Int[Array, ""], Array]:
        """As an `Oracle`, draw a position in `query` for the target `state`, and keep that."""
        return answer_of_model(self, key, state, query), state

    def flip_rate(self, key: PRNGKeyArray, items: ArrayLike) -> float:
        """The share of answers that name the farther option, on random triplets of `items`."""
        return calibration.flip_rate(self, calibration.draw_triplets(key, items))

    def calibrate(self, key: PRNGKeyArray, items: ArrayLike, flip_rate: float) -> Self:
        """Return this model with the noise at which it has `flip_rate` on `items`."""
        if self._noise is None:
            raise ValueError(f"{type(self).__name__} has no noise parameter to calibrate")
        return calibration.solve(self, calibration.draw_triplets(key, items), flip_rate)


def choice_log_probs(
    model: Model, anchor: Array, options: Array, where: Bool[Array, "... k"]
) -> Float[Array, "... k"]:
    """The form for k options of any model, a user's included.

    A model with a kernel gives its softmax. Any other gives the product over the k − 1 pairs that
    a choice implies, normalised over the options.
    """
    triplets = jnp.broadcast_arrays(
        anchor[..., None, None, :], options[..., :, None, :], options[..., None, :, :]
    )
    rivals = where[..., None, :]
    lapse = None
    if is_built_in(model):
        lapse = model.lapse
        scores = _scores(jax.tree.map(lambda x: jnp.expand_dims(x, (-1, -2)), model), *triplets)
        if model._has_kernel:
            weights = -jax.nn.logsumexp(-scores, -1, where=rivals)
        else:
            weights = _product_of_pairs(model._log_link(scores), rivals)
    else:
        # The diagonal is not used. A user's model may have no gradient for two equal options, so
        # there each option meets its neighbour.
        anchors, near, far = triplets
        diagonal = jnp.eye(options.shape[-2], dtype=bool)[..., None]
        far = jnp.where(diagonal, jnp.roll(far, 1, -2), far)
        weights = _product_of_pairs(any_log_prob(model, anchors, near, far), rivals)
    log_probs = jax.nn.log_softmax(weights, where=where)
    if lapse is None:
        return log_probs
    lapse, offered = jnp.expand_dims(lapse, -1), where.sum(-1, keepdims=True)
    return jnp.where(where, with_lapse(jnp.where(where, log_probs, 0), lapse, offered), -jnp.inf)


def sample_choice(
    model: Model, key: PRNGKeyArray, anchor: Array, options: Array, where: Bool[Array, "... k"]
) -> Int[Array, "..."]:
    """Draw a position from any model, or give −1 where its probabilities are NaN."""
    if options.shape[-2] == 2:  # The common case needs one pair, not four.
        first = jnp.exp(any_log_prob(model, anchor, options[..., 0, :], options[..., 1, :]))
        first = jnp.where(where.all(-1), first, where[..., 0].astype(first.dtype))
        bounds = first[..., None]
    else:
        totals = jnp.exp(choice_log_probs(model, anchor, options, where)).cumsum(-1)
        bounds = totals[..., :-1] / totals[..., -1:]
    uniform = jax.random.uniform(key, bounds.shape[:-1], bounds.dtype)
    choice = (uniform[..., None] >= bounds).sum(-1, dtype=jnp.int32)
    return jnp.where(jnp.isnan(bounds).any(-1), -1, choice)


def sample_counts(
    model: Model, key: PRNGKeyArray, anchor: Array, options: Array, where: Array, repeats: Array
) -> Int[Array, "k"]:
    """How often each option of one query is chosen in `repeats` answers; −1 for a NaN."""
    probs = jnp.exp(choice_log_probs(model, anchor, options, where))
    valid = ~jnp.isnan(probs).any()
    probs, repeats = jnp.where(valid, probs, 0.5), jnp.asarray(repeats, probs.dtype)
    if len(probs) == 2:
        first = jax.random.binomial(key, repeats, probs[0], dtype=probs.dtype)
        counts = jnp.stack([first, repeats - first])
    else:
        counts = jax.random.multinomial(key, repeats, probs, dtype=probs.dtype)
    return jnp.where(valid, counts, -1).astype(jnp.int32)


def answer_of_model(model: Model, key: PRNGKeyArray, target: Array, query: Any) -> Int[Array, ""]:
    """A position in `query`. A model can always tell."""
    choice = sample_choice(model, key, target, query.points, on_offer(query.ids))
    return jnp.where(choice < 0, NO_VALID_ANSWER, choice)


def on_offer(ids: Int[Array, "k"]) -> Bool[Array, "k"]:
    """Which positions of a query hold an option. Free points have no ids at all."""
    return (ids < 0).all() | (ids >= 0)


def position_in(answer: Any) -> Any:
    """An answer's `choice`, or else its only whole number; None if it has neither."""
    if isinstance(answer, Mapping) and "choice" in answer:
        return answer["choice"]
    if hasattr(answer, "choice"):
        return answer.choice
    if jax.tree_util.all_leaves([answer]):
        is_position = not jnp.ndim(answer) and jnp.asarray(answer).dtype.kind in "biu"
        return answer if is_position else None
    scalars = [leaf for leaf in jax.tree.leaves(answer) if not jnp.ndim(leaf)]
    whole = [leaf for leaf in scalars if jnp.asarray(leaf).dtype.kind in "iu"]
    return whole[0] if len(whole) == 1 else None


def check_choice(choice: Any, options: int) -> Int[Array, ""]:
    """The position in any answer, which a built-in strategy reads no further."""
    is_record = not isinstance(choice, list) and not jax.tree_util.all_leaves([choice])
    if is_record and (choice := position_in(choice)) is None:
        raise ValueError("an answer must hold the position chosen, in a field called choice")
    if is_traced(choice) and jnp.issubdtype(choice.dtype, jnp.floating):
        raise ValueError(f"choice must be a position, which is a whole number; got {choice.dtype}")
    if jnp.ndim(choice) or (not is_traced(choice) and choice not in range(-1, options)):
        raise ValueError(f"choice must be a position from 0 to {options - 1}, or -1")
    return jnp.asarray(choice, jnp.int32)


def is_built_in(model: Model) -> TypeGuard[ChoiceModel]:
    """Whether `model` is one of ours, and not a subclass with a `log_prob` of its own."""
    return getattr(type(model), "log_prob", None) is ChoiceModel.log_prob


def any_log_prob(model: Model, *triplets: Array) -> Array:
    """A user's `log_prob` need not broadcast. A value above 0 cannot be right, and gives NaN."""
    if is_built_in(model):
        return model.log_prob(*triplets)
    log_prob = jnp.vectorize(lambda *one: model.log_prob(*one), signature="(d),(d),(d)->()")(
        *same_rank(*triplets)
    )
    return jnp.where(log_prob > 1e-3, jnp.nan, log_prob)


def _product_of_pairs(log_probs: Float[Array, "... k k"], rivals: Array) -> Float[Array, "... k"]:
    others = jnp.logical_and(*same_rank(rivals, ~jnp.eye(log_probs.shape[-1], dtype=bool)))
    return jnp.where(others, log_probs, 0).sum(-1)


_jitted_choice_log_probs = jax.jit(choice_log_probs)


@jax.jit
def _log_prob(model: ChoiceModel, anchor: Array, near: Array, far: Array) -> Array:
    log_prob = model._log_link(_scores(model, anchor, near, far))
    return log_prob if model.lapse is None else with_lapse(log_prob, model.lapse, 2)


def _scores(model: ChoiceModel, *points: Array) -> Array:
    points = tuple(as_floats(*points))
    dtype, dim = points[0].dtype, points[0].shape[-1]
    shapes = [*(point.shape[:-1] for point in points), *map(jnp.shape, jax.tree.leaves(model))]
    shape = jnp.broadcast_shapes(*shapes)
    model = jax.tree.map(lambda value: jnp.broadcast_to(jnp.asarray(value, dtype), shape), model)
    return _limited_score(model, *(jnp.broadcast_to(point, (*shape, dim)) for point in points))


@with_finite_gradient
def _limited_score(model: ChoiceModel, *points: Array) -> Array:
    return jnp.clip(model._score(*points), -model._SUREST, model._SUREST)


def _as_points(*values: ArrayLike) -> list[Array]:
    points = as_floats(*values)
    if len({point.shape[-1:] for point in points}) > 1 or points[0].ndim == 0:
        shapes = ", ".join(str(point.shape) for point in points)
        raise ValueError(f"points must share their last axis, the dimension; got {shapes}")
    return points


def _as_query(anchor: ArrayLike, options: ArrayLike, where: ArrayLike | None) -> tuple[Array, ...]:
    anchor, options = _as_points(anchor, options)
    if options.ndim < 2:
        raise ValueError(f"options must have the shape (..., k, dim), got {options.shape}")
    offered = jnp.asarray(True if where is None else where, bool)
    return anchor, options, jnp.broadcast_to(offered, (*offered.shape[:-1], options.shape[-2]))


def with_lapse(
    log_prob: Float[Array, "..."], lapse: ArrayLike, options: ArrayLike
) -> Float[Array, "..."]:
    """Return log((1 − lapse) p + lapse/options), with a finite gradient at a lapse of 0 or 1."""
    lapse, options = (jnp.asarray(value, log_prob.dtype) for value in (lapse, options))
    return _mix(*same_rank(log_prob, lapse, -jnp.log(options)))


def share_meant(log_prob: Array, lapse: ArrayLike, log_mixed: Array) -> Array:
    """The probability that an answer was no lapse, given `log_mixed` from `with_lapse`."""
    return (1 - jnp.asarray(lapse, log_prob.dtype)) * _ratio(log_prob, log_mixed)


def _ratio(log_above: Array, log_below: Array) -> Array:
    return jnp.exp(jnp.minimum(log_above - log_below, _LOG_STEEPEST))


@jax.custom_jvp
def _mix(log_prob: Array, lapse: Array, log_chance: Array) -> Array:
    return jnp.logaddexp(jnp.log1p(-lapse) + log_prob, jnp.log(lapse) + log_chance)


@_mix.defjvp
def _mix_jvp(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    log_prob, lapse, log_chance = primals
    mixed = _mix(*primals)
    by_lapse = _ratio(log_chance, mixed) - _ratio(log_prob, mixed)
    return mixed, share_meant(log_prob, lapse, mixed) * tangents[0] + by_lapse * tangents[1]
