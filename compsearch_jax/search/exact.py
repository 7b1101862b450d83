"""What the strategies on the exact posterior over the items share: all but the next query."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from compsearch_jax.beliefs import cloud, discrete
from compsearch_jax.models.anchors import Answers
from compsearch_jax.models.choice import is_built_in
from compsearch_jax.models.screens import FEW_DIMENSIONS, kind_of_answers
from compsearch_jax.numerics.batching import in_any_lane
from compsearch_jax.numerics.checks import as_floats
from compsearch_jax.search.catalogue import ANY_OPTIONS, ItemSearch
from compsearch_jax.search.strategy import Query, Status


class State(NamedTuple):
    log_mass: Float[Array, "items"]
    """The highest is 0, and an item that is ruled out has −∞."""
    allowed: Bool[Array, "items"]
    """Whether each item may be shown."""


class ExactSearch(ItemSearch):
    """Bayes' rule over all items, under any choice model. A subclass supplies `_choose`."""

    _columns: Float[Array, "dim items"] | None = dataclasses.field(repr=False)
    """The centred items, transposed. In many dimensions their rows serve better, and it is None."""
    _doubts: Any = dataclasses.field(repr=False)
    """None, or how unsure each item's place is: see `Answers`."""

    _OPTIONS: ClassVar[Sequence[int]] = ANY_OPTIONS

    def _start(self, centred: Any) -> None:
        super()._start(centred)
        columns = None if centred.shape[1] > FEW_DIMENSIONS else jnp.asarray(centred.T)
        self._set(_columns=columns, _doubts=None)

    def _with_doubts(self, doubts: Float[ArrayLike, "items"]) -> Self:
        search = copy.copy(self)
        search._set(_doubts=jnp.asarray(doubts, self._catalogue.origin.dtype))
        return search

    def init(self, key: PRNGKeyArray, *, budget: int | None = None) -> State:
        """Start from the prior. The state holds no history."""
        log_mass = jnp.zeros(len(self.items), self._catalogue.origin.dtype)
        if self.prior is not None:
            log_mass = discrete.level(discrete.log_prior(self.prior))
        return State(log_mass, jnp.ones(len(log_mass), bool))

    @jax.jit
    def ask(self, key: PRNGKeyArray, state: State) -> Query:
        """Return the next query. Its ids are −1 where no unseen item is left."""
        search, state = lax.stop_gradient((self, state))
        first = state
        if search._unlikely is not None:
            likely = state.allowed & ~search._unlikely
            some_left = (likely & (state.log_mass > -jnp.inf)).any()
            first = state._replace(allowed=jnp.where(some_left, likely, state.allowed))
        ids = search._choose(key, first).astype(jnp.int32)
        valid = first.allowed[ids] & ~jnp.tril(ids[:, None] == ids[None], -1).any(1)
        ids = lax.cond(in_any_lane(~valid.all()), _mend, lambda ids, *_: ids, ids, valid, state)
        return self._catalogue.query(ids)

    def _choose(self, key: PRNGKeyArray, state: State) -> Int[Array, "k"]:
        """The options. One that repeats or is not allowed is replaced afterwards."""
        raise NotImplementedError

    def _as_columns(self, ids: Any = slice(None)) -> Float[Array, "dim n"]:
        """The centred items, or some of them."""
        return self._catalogue.rows(ids).T if self._columns is None else self._columns[:, ids]

    def _answers(self, options: Any, anchors: Any = slice(None)) -> Answers:
        """How the items `anchors`, as targets, answer questions made of the items `options`."""
        kind = kind_of_answers(self.options, self.items.shape[1])
        return kind(self.model, *self._places(options, anchors))

    def _places(self, options: Any, anchors: Any = slice(None)) -> tuple[Array, Array, Any]:
        """The anchors, the options and their doubts, as `Answers` takes them."""
        if not is_built_in(self.model):  # A user's model may depend on the origin.
            columns, points = as_floats(self.items[anchors].T, self.items[options])
            return columns, points, None
        doubts = None if self._doubts is None else (self._doubts[anchors], self._doubts[options])
        return self._as_columns(anchors), self._catalogue.rows(options), doubts

    @jax.jit
    def _tell(self, state: State, ids: Array, choice: Array) -> State:
        offered = ids >= 0
        log_mass = discrete.observe(
            state.log_mass, lambda places: self._answers(ids[places]), offered, choice
        )
        allowed = state.allowed
        shown = jnp.where(offered, ids, len(allowed))
        if self.rule_out_shown:
            log_mass = log_mass.at[shown].set(-jnp.inf, mode="drop")
        if not self.repeat:
            allowed = allowed.at[shown].set(False, mode="drop")
        return State(discrete.level(log_mass), allowed)

    def _restrict(self, state: State, allowed: Bool[Array, "items"]) -> State:
        log_mass = jnp.where(allowed, state.log_mass, -jnp.inf)
        return state._replace(log_mass=discrete.level(log_mass), allowed=state.allowed & allowed)

    def log_scores(self, state: State) -> Float[Array, "items"]:
        """Each item's log posterior mass, up to a constant."""
        return state.log_mass

    def status(self, state: State) -> Int[Array, ""]:
        """`Status.RUNNING`, or the reason that the search cannot go on."""
        best = jnp.where(state.allowed, state.log_mass, -jnp.inf).max()
        status = jnp.where(jnp.isneginf(best), Status.OUT_OF_ITEMS, Status.RUNNING)
        return jnp.where(jnp.isnan(best), Status.BROKEN_DOWN, status).astype(jnp.int32)

    @jax.jit
    def _centred_estimate(self, state: State) -> Float[Array, "dim"]:
        return cloud.mean(self._as_columns(), discrete.masses(state.log_mass))


def _mend(ids: Int[Array, "k"], valid: Bool[Array, "k"], state: State) -> Int[Array, "k"]:
    """Give each position that is not `valid` to the likeliest item left, or move it last."""
    lowest = jnp.finfo(state.log_mass.dtype).min
    scores = jnp.where(state.allowed, jnp.maximum(state.log_mass, lowest), -jnp.inf)

    def fill(place: Array, ids: Array) -> Array:
        taken = (jnp.arange(len(scores), dtype=ids.dtype)[None] == ids[:, None]).any(0)
        left = jnp.where(taken, -jnp.inf, scores)
        spare = jnp.where(jnp.isneginf(left.max()), -1, left.argmax().astype(jnp.int32))
        return ids.at[place].set(jnp.where(valid[place], ids[place], spare))

    ids = lax.fori_loop(0, len(ids), fill, jnp.where(valid, ids, -1))
    return ids[jnp.argsort(ids < 0, stable=True)]
