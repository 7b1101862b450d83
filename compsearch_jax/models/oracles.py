"""Simulated people: a state, and a rule for the answer. A choice model is one with no state."""

from __future__ import annotations

import dataclasses
from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray, PyTree

from compsearch_jax.models.choice import (
    NO_VALID_ANSWER,
    ChoiceModel,
    Model,
    answer_of_model,
    on_offer,
    position_in,
    sample_counts,
)
from compsearch_jax.numerics.checks import check_number, is_traced
from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.numerics.pytree import Pytree


class Oracle(Protocol):
    """A simulated person, as pure functions for one search. A choice model is one already.

    Any pytree with these two methods is an oracle, and yours need not inherit from this.
    `check_oracle` tests what the library relies on.

    A third method is optional: `target(state)` gives the point where the target is now. Errors are
    then measured against that point. Among items, the one nearest to it is the one to find.
    """

    def init(self, key: PRNGKeyArray, target: Float[Array, "dim"]) -> Any:
        """The state before any question: a pytree of arrays. The target is always a point."""

    def answer(self, key: PRNGKeyArray, state: Any, query: Any) -> tuple[Any, Any]:
        """The answer to a `Query`, whose `points` are as this person sees them, and the new state.

        An answer is the position chosen, −1 for "can't tell", or any pytree that the strategy's
        `tell` takes. The position in a pytree is its `choice`, or else its only whole number.
        That is all that a built-in strategy reads of it, and all that a trace's `choices` hold.
        """


class _ModelAsOracle(Pytree):
    """A user's model, which has only `log_prob`."""

    model: Model

    def init(self, key: PRNGKeyArray, target: Array) -> Array:
        return target

    def answer(self, key: PRNGKeyArray, state: Array, query: Any) -> tuple[Array, Array]:
        return answer_of_model(self.model, key, state, query), state


class UnsureOracle(Pytree):
    """A person who says "can't tell" when the two closest options are nearly as close.

    Its SPEC is a model's with `:unsure=MARGIN`, as in "probit:0.1:unsure=0.05".

    Args:
        model: The choice model for all other questions.
        margin: The person can't tell if the nearest option's distance from the target is within
            this share of the second nearest's.

    >>> import compsearch_jax as cs
    >>> person, key = cs.UnsureOracle(cs.Probit(0.1), margin=0.1), jax.random.key(0)
    >>> pair = cs.Query(jnp.array([0, 1]), jnp.array([[-1.0], [1.05]]))
    >>> int(person.answer(key, person.init(key, jnp.zeros(1)), pair)[0])
    -1
    """

    model: Model
    margin: Any

    def __post_init__(self) -> None:
        if not is_model(self.model):
            raise BadArgument("model", f"must be a choice model, such as CKL(); got {self.model!r}")
        self._set(margin=check_number("margin", self.margin, most=1))

    def init(self, key: PRNGKeyArray, target: ArrayLike) -> Array:
        """The state, which is the target."""
        return jnp.asarray(target)

    def answer(self, key: PRNGKeyArray, state: Array, query: Any) -> tuple[Array, Array]:
        """The position chosen or −1, and the same state."""
        choice = answer_of_model(self.model, key, state, query)
        squares = jnp.square(query.points - state[None]).sum(1)
        squares = jnp.where(on_offer(query.ids), squares, jnp.inf)
        others = jnp.arange(len(squares), dtype=jnp.int32) != squares.argmin().astype(jnp.int32)
        second = squares.min(where=others, initial=jnp.inf)
        share = 1 - jnp.asarray(self.margin, squares.dtype)
        is_close = squares.min() > share**2 * second
        return jnp.where(is_close & (choice >= 0), -1, choice), state


class DriftingOracle(Pytree):
    """A person whose target takes a random step after each answer.

    Its SPEC is a model's with `:drift=STEP`, as in "probit:0.1:drift=0.01".

    Args:
        model: The choice model that answers, or an `UnsureOracle`.
        step: The standard deviation of each coordinate's Gaussian step.
        box: Two corners, (2, dim), at whose walls the target is reflected. By default it is the
            strategy's `box`, and without one the target may go anywhere.
    """

    model: Model | UnsureOracle
    step: Any
    box: Any = dataclasses.field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not (is_model(self.model) or isinstance(self.model, UnsureOracle)):
            cause = f"must be a choice model or an UnsureOracle; got {self.model!r}"
            raise BadArgument("model", cause)
        self._set(step=check_number("step", self.step))
        if self.box is not None:
            self._set(box=(box := jnp.asarray(self.box, float)))
            if box.ndim != 2 or len(box) != 2 or not (is_traced(box) or (box[0] < box[1]).all()):
                raise BadArgument("box", f"must be a lower and an upper corner; got {box}")

    def init(self, key: PRNGKeyArray, target: ArrayLike) -> Array:
        """The state, which is the target."""
        return jnp.asarray(target)

    def answer(self, key: PRNGKeyArray, state: Array, query: Any) -> tuple[Array, Array]:
        """The position chosen, and the target after its step."""
        answer_key, step_key = jax.random.split(key)
        choice, _ = as_person(self.model).answer(answer_key, state, query)
        step = jnp.asarray(self.step, state.dtype)
        moved = state + step * jax.random.normal(step_key, state.shape, state.dtype)
        if self.box is None:
            return choice, moved
        low, high = self.box.astype(state.dtype)
        width = high - low
        reflected = high - jnp.abs((moved - low) % (2 * width) - width)
        return choice, jnp.where((low <= moved) & (moved <= high), moved, reflected)

    def target(self, state: Array) -> Array:
        """Where the target is now."""
        return state

    def _within(self, box: ArrayLike) -> DriftingOracle:
        return self.replace(box=box) if self.box is None else self


def _has(value: Any, *methods: str) -> bool:
    return not isinstance(value, type) and all(callable(getattr(value, m, None)) for m in methods)


def is_model(oracle: Any) -> bool:
    """Whether `oracle` answers by its `log_prob` alone, and so has no state."""
    answer = getattr(type(oracle), "answer", None)
    has_own_rule = _has(oracle, "init", "answer") and answer is not ChoiceModel.answer
    return _has(oracle, "log_prob") and not has_own_rule


def is_oracle(oracle: Any) -> bool:
    return is_model(oracle) or _has(oracle, "init", "answer")


def as_person(oracle: Any) -> Any:
    """`oracle` with the methods `init` and `answer`, if it is a model that lacks them."""
    return _ModelAsOracle(oracle) if is_model(oracle) else oracle


def model_of(oracle: Any) -> Any:
    """The choice model that `oracle` is, or holds as its `model`; else None."""
    if oracle is None or _has(oracle, "log_prob"):
        return oracle
    return model_of(getattr(oracle, "model", None))


def moves_its_target(oracle: Any) -> bool:
    return not is_model(oracle) and _has(oracle, "target")


def ask_once(
    oracle: Any, key: PRNGKeyArray, state: PyTree, query: Any
) -> tuple[PyTree, Int[Array, ""], PyTree]:
    """The answer, the position in it, and the new state.

    The position is −1 if the answer has none, and `NO_VALID_ANSWER` if it is out of range or the
    answer holds a NaN.
    """
    if is_model(oracle):
        position, _ = as_person(oracle).answer(key, state, query)
        return position, position, state
    # Where the items ran short, an empty place shows the first option again, and counts as that.
    offered = on_offer(query.ids)
    first = offered.argmax().astype(jnp.int32)
    points = jnp.where(offered[:, None], query.points, query.points[first][None])
    reply = oracle.answer(key, state, query.replace(points=points))
    name = f"{type(oracle).__name__}.answer"
    if not isinstance(reply, tuple) or len(reply) != 2:
        raise ValueError(f"{name} must return two things: the answer, and the new state")
    answer, after = jax.tree.map(jnp.asarray, reply)
    check_same_state(name, state, after)
    found = position_in(answer)
    position = jnp.asarray(-1 if found is None else found, jnp.int32)
    is_valid = (position >= -1) & (position < len(offered))
    position = jnp.where(is_valid & (position >= 0) & ~offered[position], first, position)
    answer = jax.tree.map(lambda x: position.astype(x.dtype) if x is found else x, answer)
    for leaf in jax.tree.leaves(answer):
        if jnp.issubdtype(leaf.dtype, jnp.floating):
            is_valid &= ~jnp.isnan(leaf).any()
    return answer, jnp.where(is_valid, position, NO_VALID_ANSWER), after


def ask_again_and_again(
    oracle: Any, key: PRNGKeyArray, state: PyTree, query: Any, times: Int[Array, ""]
) -> tuple[Int[Array, "k"], PyTree]:
    """How often each option is chosen, or −1 for all if an answer was not valid; and the state."""
    if is_model(oracle):  # Its answers are independent, so millions take one draw.
        return sample_counts(oracle, key, state, query.points, on_offer(query.ids), times), state
    places = jnp.arange(len(query.ids), dtype=jnp.int32)

    def again(time: Array, so_far: tuple[Array, PyTree]) -> tuple[Array, PyTree]:
        counts, state = so_far
        _, position, state = ask_once(oracle, jax.random.fold_in(key, time), state, query)
        failed = (position == NO_VALID_ANSWER) | (counts[0] < 0)
        return jnp.where(failed, -1, counts + (places == position).astype(jnp.int32)), state

    first = jnp.zeros_like(places), state
    return lax.fori_loop(jnp.int32(0), jnp.asarray(times, jnp.int32), again, first)


def check_same_state(method: str, before: PyTree, after: PyTree) -> None:
    """Refuse a `method` whose state could not be carried through a compiled loop."""
    old, new = (
        jax.tree.map(lambda x: f"{jax.typeof(x).dtype}{list(jax.typeof(x).shape)}", state)
        for state in (before, after)
    )
    if jax.tree.flatten(old) != jax.tree.flatten(new):
        raise ValueError(
            f"a state must keep its shapes and types, but {method} turns {old} into {new}; "
            "have init make each array in its final shape and type"
        )
