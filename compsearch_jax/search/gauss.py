"""GaussSearch: Algorithms 2 to 4 of Chumbalov (2023)."""

import copy
import dataclasses
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from compsearch_jax.beliefs.density import Density
from compsearch_jax.beliefs.gaussian import Gaussian, fit_gaussian, observe
from compsearch_jax.models.hyperplane import Probit, bisect
from compsearch_jax.numerics.checks import is_traced
from compsearch_jax.numerics.directions import widest_directions
from compsearch_jax.numerics.nearest.index import Seen
from compsearch_jax.numerics.pytree import static
from compsearch_jax.search.catalogue import Catalogue, ItemSearch
from compsearch_jax.search.strategy import Query, Status


class _State(NamedTuple):
    belief: Gaussian
    seen: Seen
    unseen: Int[Array, ""]


class GaussSearch(ItemSearch):
    """Keep a Gaussian belief, and ask for the items nearest to a sample and its mirror image.

    Args:
        items: The features, (items, dim). Concrete ones are checked and indexed; traced ones are
            scanned.
        model: The `Probit` model that the search assumes.
        options: 2, or 4 for a pair on each of the two widest axes.
        repeat: Whether an item may be shown again in a later query.
        rule_out_shown: Whether `log_scores` gives no mass to an item that has been shown.

    >>> import compsearch_jax as cs
    >>> search = cs.GaussSearch(jnp.arange(10.0)[:, None], cs.Probit(sigma=0.1))
    >>> key, ask_key, tell_key = jax.random.split(jax.random.key(0), 3)
    >>> state = search.init(key)
    >>> query = search.ask(ask_key, state)
    >>> state = search.tell(tell_key, state, query, query.ids.argmax())  # "The higher one."
    >>> bool(search.estimate(state)[0] > 4.5)
    True
    """

    model: Probit
    _prior: Gaussian = dataclasses.field(repr=False)
    _density: Density = dataclasses.field(repr=False)
    options: int = static()
    repeat: bool = static()
    rule_out_shown: bool = static()

    def __init__(
        self,
        items: ArrayLike,
        model: Probit,
        *,
        options: int = 2,
        repeat: bool = False,
        rule_out_shown: bool = True,
    ) -> None:
        self._configure(model=model, options=options, repeat=repeat, rule_out_shown=rule_out_shown)
        self._index(items)

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some arguments changed. Only new `items` are indexed anew."""
        search = copy.copy(self)
        if "items" in changes:
            search._index(changes.pop("items"))
        kept = ("model", "options", "repeat", "rule_out_shown")
        for name in changes.keys() - kept:
            raise ValueError(f"replace takes items, {', '.join(kept)}; got {name}")
        search._configure(**{name: getattr(self, name) for name in kept} | changes)
        return search

    def _configure(
        self, *, model: Probit, options: int, repeat: bool, rule_out_shown: bool
    ) -> None:
        if not isinstance(model, Probit):
            raise ValueError(
                f"GaussSearch assumes a Probit model, got {type(model).__name__}; "
                "to have another model answer, pass it as oracle="
            )
        if options not in (2, 4):
            raise ValueError(f"GaussSearch shows 2 or 4 options, got {options!r}")
        self._set(model=model, options=int(options))
        self._set(repeat=bool(repeat), rule_out_shown=bool(rule_out_shown))

    def _index(self, items: ArrayLike) -> None:
        catalogue, centred = Catalogue.build(items)
        prior = fit_gaussian(centred)
        self._set(_catalogue=catalogue, _prior=prior, _density=Density.around(prior))

    def init(self, key: PRNGKeyArray, *, budget: int | None = None) -> _State:
        """Start from the mean and covariance of the items. The state holds no history."""
        return _State(self._prior, self._catalogue.index.blank, jnp.int32(len(self.items)))

    @jax.jit
    def ask(self, key: PRNGKeyArray, state: _State) -> Query:
        """Return the next query. Its ids are −1 where no unseen item is left."""
        index, points = self._catalogue.index, self._catalogue.centred
        probes = _mirrored_samples(key, state.belief, self.options // 2)
        ids = index.nearest(probes, state.seen)
        if self.repeat and self.rule_out_shown:
            # A shown item yields only to an unseen copy, which would otherwise lose every tie.
            unseen, ids = ids, index.nearest(probes, index.blank)
            is_copy = (unseen >= 0) & (points[unseen] == points[ids]).all(1)
            ids = jnp.where(is_copy & ~jnp.isin(unseen, ids), unseen, ids)
        return self._catalogue.query(ids)

    def tell(self, key: PRNGKeyArray, state: _State, query: Query, choice: ArrayLike) -> _State:
        """Take in that the option at position `choice` is the closest, or −1 for "can't tell"."""
        if not is_traced(choice) and choice not in range(-1, self.options):
            raise ValueError(f"choice must be a position from 0 to {self.options - 1}, or -1")
        ids = jnp.asarray(query.ids, jnp.int32)
        if not is_traced(ids) and np.asarray(ids).max() >= len(self.items):
            raise ValueError(
                f"the query has the ids {ids}, but there are {len(self.items):,} items"
            )
        return self._tell(state, ids, jnp.asarray(choice, jnp.int32))

    @jax.jit
    def _tell(self, state: _State, ids: Array, choice: Array) -> _State:
        points, index = self._catalogue.centred[ids], self._catalogue.index
        answered = (choice >= 0) & (choice < len(ids)) & (ids[choice] >= 0)

        def prefer_to(belief: Gaussian, shift: Array) -> tuple[Gaussian, None]:
            rival = (choice + shift) % len(ids)
            normal, margin = bisect(belief.mean, points[choice], points[rival])
            normal = jnp.where(answered & (ids[rival] >= 0), normal, 0)  # Zero changes nothing.
            return observe(belief, normal, margin, self.model.sigma, self.model.lapse), None

        belief, _ = lax.scan(prefer_to, state.belief, jnp.arange(1, len(ids), dtype=jnp.int32))
        if self.repeat and not self.rule_out_shown:
            return state._replace(belief=belief)
        return _State(
            belief, index.mark(state.seen, ids), state.unseen - (ids >= 0).sum(dtype=jnp.int32)
        )

    @jax.jit
    def log_scores(self, state: _State) -> Float[Array, "items"]:
        """Each item's log posterior mass, up to a constant."""
        catalogue = self._catalogue
        scores = self._density.log_scores(state.belief, catalogue.centred)
        if not self.rule_out_shown:
            return scores
        return jnp.where(catalogue.index.has(state.seen, jnp.arange(len(scores))), -jnp.inf, scores)

    def status(self, state: _State) -> Int[Array, ""]:
        """`Status.RUNNING`, or the reason that the search cannot go on."""
        sound = jnp.isfinite(state.belief.mean).all()
        spent = (state.unseen <= 0) & (not self.repeat)
        status = jnp.where(spent, Status.OUT_OF_ITEMS, Status.RUNNING)
        return jnp.where(sound, status, Status.BROKEN_DOWN).astype(jnp.int32)

    def _centred_estimate(self, state: _State) -> Float[Array, "dim"]:
        return state.belief.mean


def _mirrored_samples(key: PRNGKeyArray, belief: Gaussian, pairs: int) -> Float[Array, "k dim"]:
    """Draw a point for each of the `pairs` widest axes, and reflect it along that axis.

    The most informative plane passes through the mean, normal to the direction of greatest
    variance (Theorem 2). It bisects the first pair.
    """
    normals = widest_directions(belief._root, pairs)
    samples = belief.sample(key, shape=(pairs,))
    images = samples - 2 * ((samples - belief.mean) * normals).sum(1, keepdims=True) * normals
    return jnp.stack([samples, images], 1).reshape(2 * pairs, -1)
