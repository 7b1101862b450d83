"""Search for a person who does not see the items as the features do."""

from __future__ import annotations

import dataclasses
import functools
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from compsearch_jax.beliefs import discrete, joint
from compsearch_jax.beliefs.joint import Offsets, no_offsets
from compsearch_jax.beliefs.principal import LEADING, Principal, Table, principal
from compsearch_jax.beliefs.views import VIEWS, Views, views_of
from compsearch_jax.models.choice import Model
from compsearch_jax.numerics.batching import lane_by_lane
from compsearch_jax.numerics.reductions import highest
from compsearch_jax.numerics.safe import matmul, refuse_gradient
from compsearch_jax.numerics.sampling import draw_evenly
from compsearch_jax.search import robust_screen
from compsearch_jax.search.catalogue import check_room_for_items
from compsearch_jax.search.exact import ExactSearch
from compsearch_jax.search.strategy import Query

# The shortlist holds the likeliest item of each of so many groups, and so many draws.
_LEADERS, _LISTED_DRAWS = 64, 64
# The people on whom a screen is tried, and the targets that the offset's filter is fitted to.
_DRAWS = 128
# The prior probability that the person follows the `model` given.
_MODEL_PRIOR = 0.25
# No view is ruled out for good.
_LEAST_SHARE = 1e-12


class State(NamedTuple):
    log_mass: Float[Array, "items"]
    """Summed over the views. The highest is 0, and an item that is ruled out has −∞."""
    allowed: Bool[Array, "items"]
    """Whether each item may be shown."""
    shares: Float[Array, "views items"]
    """The probability of each view if this item is the target. A `model` has a last row."""
    offsets: Offsets


class RobustSearch(ExactSearch):
    """Keep a posterior over the items and, jointly, over how this person sees them.

    The person may be noisy, and may place every item somewhat away from its features. The answers
    tell how much of each, so there is no σ to give, and the features' scale does not matter. The
    target's wrong place is the same in every answer, so similar answers do not count many times
    over. Each option of a screen is the one that adds most to its information and to its chance of
    showing the target.

    Args:
        items: The features, (items, dim).
        model: A choice model, or its SPEC, that the person may well follow on these features. It
            becomes one more hypothesis, and the default oracle of a simulation.
        options: From 2 to 16.
        prior: A weight for each item, such as its popularity.
        repeat: Whether an item may be shown again in a later query.
        rule_out_shown: Whether an item that has been shown loses its mass.

    >>> import compsearch_jax as cs
    >>> features, offsets = jax.random.normal(jax.random.key(0), (2, 1000, 5))
    >>> search = cs.RobustSearch(features)
    >>> seen = features + 0.5 * offsets  # The simulated person answers from these.
    >>> person = {"oracle": "probit:0.2", "items": seen}
    >>> result = cs.simulate(jax.random.key(1), search, searches=50, **person)
    >>> result.mean_queries < 20
    True
    """

    _principal: Principal = dataclasses.field(repr=False)
    _views: Views = dataclasses.field(repr=False)

    _work: ClassVar[str] = "shortlist"
    _KEEPS_HALF: ClassVar = True

    def __init__(
        self,
        items: npt.ArrayLike,
        model: Model | str | None = None,
        *,
        options: int = 4,
        prior: ArrayLike | None = None,
        repeat: bool = False,
        rule_out_shown: bool = True,
    ) -> None:
        shown = {"options": options, "repeat": repeat, "rule_out_shown": rule_out_shown}
        self._configure(items=items, model=model, prior=prior, **shown)

    def _check(self) -> None:
        if self.model is not None:
            super()._check()

    def _start(self, centred: Table) -> None:
        count, dim = centred.shape
        # The leading axes, and a few tables with a row for each view.
        check_room_for_items(count, min(dim, LEADING) + 4 * len(VIEWS), 4)
        super()._start(centred)
        items = principal(centred)
        self._set(_principal=items, _views=views_of(items))

    @property
    def _scene(self) -> joint.Scene:
        return joint.Scene(self._catalogue.table, self._principal, self._views, self._doubts)

    # This state extends that of `ExactSearch`, which a named tuple cannot declare.
    def init(self, key: PRNGKeyArray, *, budget: int | None = None) -> State:  # type: ignore[override]
        """Start from the prior. The state holds no history."""
        log_mass, allowed = super().init(key)
        prior = self._views.prior
        if self.model is not None:
            prior = jnp.append((1 - _MODEL_PRIOR) * prior, _MODEL_PRIOR)
        shares = jnp.broadcast_to(prior[:, None], (len(prior), len(allowed)))
        return State(log_mass, allowed, shares, no_offsets(self._views))

    @lane_by_lane
    def _choose(self, key: PRNGKeyArray, state: State) -> Int[Array, "k"]:  # type: ignore[override]
        list_key, target_key, view_key = jax.random.split(key, 3)
        hope = self._views.hope
        if self.model is not None:
            hope = jnp.append(hope, 1)
        mass = discrete.masses(state.log_mass) * matmul(hope, state.shares)
        mass /= mass.sum()
        shortlist = self._shortlist(list_key, state.allowed, mass)
        targets = draw_evenly(target_key, mass, _DRAWS)
        # The nearest views stand in for a `model`.
        ends = (hope[:, None] * state.shares[:, targets])[: len(self._views.prior)].cumsum(0)
        drawn = ends[-1] * jax.random.uniform(view_key, (_DRAWS,), mass.dtype)
        whose = (ends[:-1] < drawn[None]).sum(0)
        people = robust_screen.imagine(
            self._scene, state.offsets, shortlist.ids, targets, whose, hits_end=self.rule_out_shown
        )
        return robust_screen.fill(people, shortlist, self.options)

    def _shortlist(
        self, key: PRNGKeyArray, allowed: Bool[Array, "items"], mass: Float[Array, "items"]
    ) -> robust_screen.Shortlist:
        """The likeliest item first, then the likeliest of each group, and then draws."""
        if len(mass) <= _LEADERS + _LISTED_DRAWS:
            ids = jnp.arange(len(mass), dtype=jnp.int32)
        else:
            mass = jnp.where(allowed, mass, 0)
            table = jnp.pad(mass, (0, -len(mass) % _LEADERS)).reshape(-1, _LEADERS)
            leaders = highest(table) * _LEADERS + np.arange(_LEADERS, dtype=np.int32)
            leaders = jnp.minimum(leaders, len(mass) - 1)
            ids = jnp.append(leaders, draw_evenly(key, mass, _LISTED_DRAWS))
        ids = jnp.roll(ids, -jnp.where(allowed[ids], mass[ids], -1).argmax())
        valid = allowed[ids] & ~jnp.tril(ids[:, None] == ids[None], -1).any(1)
        return robust_screen.Shortlist(ids, valid, mass[ids] * float(self.rule_out_shown))

    def tell(self, key: PRNGKeyArray, state: State, query: Query, choice: ArrayLike) -> State:
        """Take in that the option at position `choice` is the closest, or −1 for "can't tell"."""
        self, state = refuse_gradient(self, state)
        return ExactSearch.tell(self, key, state, query, choice)

    @lane_by_lane
    def _tell(self, state: State, ids: Array, choice: Array) -> State:  # type: ignore[override]
        offered = ids >= 0
        shown = jnp.where(offered, ids, len(state.allowed))
        if self.rule_out_shown:
            state = state._replace(log_mass=state.log_mass.at[shown].set(-jnp.inf, mode="drop"))
        if not self.repeat:
            state = state._replace(allowed=state.allowed.at[shown].set(False, mode="drop"))
        answered = (choice >= 0) & (choice < len(ids)) & offered[choice] & (offered.sum() > 1)
        # Under `vmap`, a `cond` would give every lane its own copy of the features.
        observed = self._observe(state, ids, jnp.where(answered, choice, 0))
        state = jax.tree.map(functools.partial(jnp.where, answered), observed, state)
        return state._replace(log_mass=discrete.level(state.log_mass))

    def _observe(self, state: State, ids: Array, choice: Array) -> State:
        """Bayes' rule over the views and the items, and a step of the offset's filter."""
        turned = jnp.roll(ids, -choice)
        answer = joint.duels(self._scene, state.offsets, turned, turned >= 0)
        likelihood = joint.likelihood(self._scene, answer)
        if self.model is not None:
            log_probs = discrete.observe(
                jnp.zeros_like(state.log_mass), lambda at: self._answers(ids[at]), ids >= 0, choice
            )
            likelihood = jnp.vstack([likelihood, jnp.exp(log_probs)])
        shares = state.shares * likelihood
        evidence = sum(shares[1:], shares[0])
        shares = jnp.maximum(shares / evidence[None], _LEAST_SHARE)
        log_mass = state.log_mass + jnp.log(evidence)

        # A fixed key, so that the belief depends on the answers alone.
        drawn = draw_evenly(jax.random.key(0), discrete.masses(discrete.level(log_mass)), _DRAWS)
        weights = shares[: len(self._views.prior), drawn]
        offsets = joint.learn_offsets(self._scene, state.offsets, answer, drawn, weights)
        return State(log_mass, state.allowed, shares, offsets)

    @jax.jit
    def _centred_estimate(self, state: State) -> Float[Array, "dim"]:
        mass, table = discrete.masses(state.log_mass), self._catalogue.table
        if table.dtype == mass.dtype:
            return matmul(mass, table)
        # A matrix product would first copy a float16 table whole.
        return (mass[:, None] * table.astype(mass.dtype)).sum(0)
