"""Search for a person who does not see the items as the features do."""

import dataclasses
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from compsearch_jax.beliefs import discrete, views
from compsearch_jax.beliefs.principal import Principal, principal
from compsearch_jax.models.choice import Model
from compsearch_jax.numerics.batching import lane_by_lane
from compsearch_jax.numerics.highest import highest
from compsearch_jax.numerics.sampling import _locate, draw_evenly
from compsearch_jax.search import robust_screen
from compsearch_jax.search.exact import ExactSearch

_LEADERS, _LISTED, _DRAWS = 32, 16, 128


class State(NamedTuple):
    log_mass: Float[Array, "items"]
    allowed: Bool[Array, "items"]
    shares: Float[Array, "views items"]
    offsets: views.Offsets


class RobustSearch(ExactSearch):
    """A posterior over the items and, jointly, over how this person departs from the features."""

    _items: Principal = dataclasses.field(repr=False)
    _views: views.Views = dataclasses.field(repr=False)

    _work: ClassVar[str] = "shortlist"
    _OPTIONS: ClassVar = tuple(range(2, 17))

    def __init__(
        self,
        items: ArrayLike,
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

    def _start(self, centred: Any) -> None:
        super()._start(centred)
        items = principal(centred)
        self._set(_items=items, _views=views.make_views(items.variances))

    def init(self, key: PRNGKeyArray, *, budget: int | None = None) -> State:
        """Start from the prior. The state holds no history."""
        log_mass, allowed = super().init(key)
        shares = self._views.prior[:, None] * jnp.ones_like(log_mass)
        return State(log_mass, allowed, shares, views.start(self._views))

    @lane_by_lane
    def _choose(self, key: PRNGKeyArray, state: State) -> Int[Array, "k"]:
        mass = discrete.masses(state.log_mass)
        list_key, draw_key, view_key = jax.random.split(key, 3)
        open_mass = jnp.where(state.allowed, mass, 0)
        table = jnp.pad(open_mass, (0, -len(mass) % _LEADERS)).reshape(-1, _LEADERS)
        leaders = jnp.minimum(highest(table) * _LEADERS + np.arange(_LEADERS), len(mass) - 1)
        listed = jnp.append(leaders, draw_evenly(list_key, open_mass, _LISTED))
        valid = state.allowed[listed] & ~jnp.tril(listed[:, None] == listed, -1).any(1)
        targets = draw_evenly(draw_key, mass, _DRAWS)
        ends = state.shares[:, targets].cumsum(0)
        whose = (ends[:-1] < jax.random.uniform(view_key, (_DRAWS,)) * ends[-1]).sum(0)
        return robust_screen.build(
            self._items,
            self._views,
            state.offsets,
            listed,
            valid,
            mass[listed],
            targets,
            whose,
            self.options,
        )

    @lane_by_lane
    def _tell(self, state: State, ids: Array, choice: Array) -> State:
        offered = ids >= 0
        answered = (choice >= 0) & (choice < len(ids)) & offered[choice] & (offered.sum() > 1)
        turned = (jnp.arange(len(ids)) + choice) % len(ids)
        log_mass, allowed = state.log_mass, state.allowed
        shown = jnp.where(offered, ids, len(allowed))
        if self.rule_out_shown:
            log_mass = log_mass.at[shown].set(-jnp.inf, mode="drop")
        if not self.repeat:
            allowed = allowed.at[shown].set(False, mode="drop")

        def draw(weights: Array) -> Array:
            places = (jnp.arange(_DRAWS) + 0.5) / _DRAWS * weights.sum()
            return jnp.minimum(_locate(weights, places, _DRAWS)[0], len(weights) - 1)

        after = views.observe(
            self._items,
            self._views,
            state.offsets,
            state.shares,
            jnp.exp(log_mass),
            ids[turned],
            offered[turned],
            draw,
        )
        before = jnp.zeros_like(log_mass), state.shares, state.offsets
        evidence, shares, offsets = jax.tree.map(
            lambda new, old: jnp.where(answered, new, old), after, before
        )
        return State(discrete.level(log_mass + evidence), allowed, shares, offsets)
