"""What a Gaussian belief about the items needs beside the steps in `gauss.py`.

That is its start, the scores that it gives the items, and what simulations, sessions and filters
ask of it.
"""

from __future__ import annotations

import copy
import dataclasses
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from compsearch_jax.beliefs.density import Density, Tally
from compsearch_jax.beliefs.discrete import level, log_prior, weigh
from compsearch_jax.beliefs.gaussian import Gaussian, fit_gaussian
from compsearch_jax.models.hyperplane import Probit
from compsearch_jax.numerics.directions import mean_variance
from compsearch_jax.numerics.items import relative_to
from compsearch_jax.numerics.nearest.seen import Bits, Seen
from compsearch_jax.numerics.pytree import static
from compsearch_jax.search.arguments import take_model
from compsearch_jax.search.catalogue import ItemSearch
from compsearch_jax.search.strategy import Status

# Above this, `log_scores` and `spread` are kept up to date, since computing them costs dim³.
_MOST_DIM_WITHOUT_TALLY = 64
# A person waits for the fit to a filter, so it is made on a sample.
_MOST_ITEMS_FITTED = 2048

_Seen = TypeVar("_Seen", bound=Seen)


class State(NamedTuple):
    belief: Gaussian
    seen: Seen
    unseen: Int[Array, ""]
    tally: Tally | None = None
    barred: Bits | None = None
    """The items that a filter excludes, once there has been one."""


class GaussianItemSearch(ItemSearch):
    """A Gaussian belief over indexed items. A subclass supplies `ask` and `_tell`."""

    item_std: Any = dataclasses.field(repr=False)
    far_pairs: bool | None = static()
    _first: Gaussian = dataclasses.field(repr=False)
    _density: Density = dataclasses.field(repr=False)
    _first_tally: Tally | None = dataclasses.field(repr=False)
    _held_back: Bits | None = dataclasses.field(repr=False)
    """The items of prior 0, as the index marks them."""
    _most_marks: int | None = static(default=None, repr=False)
    """How many items a search shows at most, if a simulation has promised that."""

    _INDEXED: ClassVar = True

    def _check(self) -> None:
        self._set(model=take_model(self.model, type(self).__name__, Probit))
        self._set(far_pairs=None if self.far_pairs is None else bool(self.far_pairs))

    def _start(self, centred: Any) -> None:
        if self.item_std is not None:
            self._set(item_std=jnp.asarray(self.item_std, centred.dtype))
        if not isinstance(self.prior, Gaussian):
            super()._start(centred)
            first = fit_gaussian(centred, self.prior)
        elif self.prior.mean.shape == centred.shape[1:]:
            mean = jnp.asarray(relative_to(self._catalogue.origin, self.prior.mean))
            first = Gaussian(mean, _root=self.prior._root.astype(mean.dtype))
            self._set(_unlikely=None)
        else:
            raise ValueError(
                f"the prior has the shape {self.prior.mean.shape}, an item {centred.shape[1:]}"
            )
        index, unlikely = self._catalogue.index, self._unlikely
        self._set(_first=first, _density=Density.around(first), _first_tally=None)
        if centred.shape[1] > _MOST_DIM_WITHOUT_TALLY:
            self._set(_first_tally=self._density.tally(first, self._catalogue.centred))
        self._set(_held_back=None if unlikely is None else index.mark_where(unlikely))

    def init(self, key: PRNGKeyArray, *, budget: int | None = None) -> State:
        """Start from the mean and covariance of the items. The state holds no history."""
        seen = self._catalogue.index.blank(self._most_marks)
        return State(self._first, seen, jnp.int32(len(self.items)), self._first_tally)

    @jax.jit
    def log_scores(self, state: State) -> Float[Array, "items"]:
        """Each item's log mass under the Gaussian belief, up to a constant.

        This ranks the items. For probabilities that hold, use `Session.best`.
        """
        catalogue = self._catalogue
        if state.tally is None:
            scores = self._density.log_scores(state.belief, catalogue.centred)
        else:
            scores = state.tally.log_scores
        if isinstance(self.prior, jax.Array):
            scores += log_prior(self.prior)
        out = or_barred(state.seen, state.barred) if self.rule_out_shown else state.barred
        return scores if out is None else jnp.where(catalogue.index.marked(out), -jnp.inf, scores)

    @jax.jit
    def spread(self, state: State) -> Float[Array, ""]:
        """The belief's det(Σ)^(1/dim)."""
        return mean_variance(state.belief._root) if state.tally is None else state.tally.spread

    def status(self, state: State) -> Int[Array, ""]:
        """`Status.RUNNING`, or the reason that the search cannot go on."""
        sound = jnp.isfinite(state.belief.mean).all()
        spent = (state.unseen <= 0) & (not self.repeat)
        if state.barred is not None:
            closed = state.barred if self.repeat else or_barred(state.seen, state.barred)
            assert isinstance(closed, Bits)
            spent = ((closed.words | self._catalogue.index.leaves.empty) == -1).all()
        status = jnp.where(spent, Status.OUT_OF_ITEMS, Status.RUNNING)
        return jnp.where(sound, status, Status.BROKEN_DOWN).astype(jnp.int32)

    def _centred_estimate(self, state: State) -> Float[Array, "dim"]:
        return state.belief.mean

    def _for_points(self) -> Self:
        return self.replace(far_pairs=True) if self.far_pairs is None else self

    def _within(self, budget: int) -> Self:
        if not type(self).__module__.startswith(f"{__package__}."):
            return self  # A user's subclass may mark more.
        # A simulation rules out what is shown only if it stops there, and so needs no scores.
        search = self._without_tally() if self.rule_out_shown else copy.copy(self)
        # An item that repeats would be marked twice, and those held back are joined bit by bit.
        if not (self.repeat and self.rule_out_shown) and self._held_back is None:
            search._set(_most_marks=0 if self.repeat else budget * self.options)
        return search

    def _without_tally(self) -> Self:
        """The same strategy for a caller that will not ask for scores or spread at every step."""
        search = copy.copy(self)
        search._set(_first_tally=None)
        return search

    def _fitted_to(self, allowed: Bool[np.ndarray, "items"]) -> Self:
        """The same strategy with the same shapes, whose first belief covers only these items.

        A belief about all items would spend questions on where a filter has nothing to show.
        """
        if isinstance(self.prior, Gaussian):
            return self
        weights = allowed * (1.0 if self.prior is None else np.asarray(self.prior, float))
        rows = np.flatnonzero(weights)
        if len(rows) < 2:
            return self
        rows = rows[:: -(-len(rows) // _MOST_ITEMS_FITTED)]
        points = np.asarray(self._catalogue.centred)[rows]
        first = fit_gaussian(points, weights[rows] / weights[rows].sum())
        root = np.zeros(self._first._root.shape, points.dtype)
        root[:, : first._root.shape[1]] = np.asarray(first._root)
        search = self._without_tally()
        search._set(_first=Gaussian(first.mean, _root=jax.device_put(root)))
        return search

    def _restrict(self, state: State, allowed: Bool[Array, "items"]) -> State:
        index, seen = self._catalogue.index, state.seen
        if not isinstance(seen, Bits):
            seen = index.mark_where(index.marked(seen))
        return state._replace(seen=seen, barred=or_barred(index.mark_where(~allowed), state.barred))

    def _first_log_mass(self) -> Float[Array, "items"]:
        """The exact posterior over the items before any answer, for `_weigh`."""
        points = self._catalogue.centred
        if isinstance(self.prior, Gaussian):
            return level(self._density.log_scores(self._first, points))
        return jnp.zeros_like(points[:, 0]) if self.prior is None else level(log_prior(self.prior))

    def _weigh(
        self, log_mass: Float[Array, "items"], ids: Int[Array, "k"], choice: Int[Array, ""]
    ) -> Float[Array, "items"]:
        """The exact posterior after one more answer. The Gaussian is surer than it should be."""
        log_mass = weigh(log_mass, self.model, self._catalogue.centred, self.item_std, ids, choice)
        if self.rule_out_shown:
            shown = jnp.where(ids >= 0, ids, len(log_mass))
            log_mass = log_mass.at[shown].set(-jnp.inf, mode="drop")
        return level(log_mass)


def or_barred(seen: _Seen, barred: Bits | None) -> _Seen | Bits:
    if barred is None:
        return seen
    assert isinstance(seen, Bits)
    return Bits(seen.words | barred.words)
