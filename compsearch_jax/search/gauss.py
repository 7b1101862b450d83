"""GaussSearch: Algorithms 2 to 4 of Chumbalov (2023)."""

import copy
import dataclasses
from typing import Any, ClassVar, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import numpy.typing as npt
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from compsearch_jax.beliefs.density import Cuts, Density, Marginal, Tally
from compsearch_jax.beliefs.discrete import level, log_prior
from compsearch_jax.beliefs.gaussian import Gaussian, fit_gaussian, observe
from compsearch_jax.beliefs.information import probit_information
from compsearch_jax.beliefs.weighing import weigh
from compsearch_jax.models.hyperplane import Probit, bisect
from compsearch_jax.numerics.batching import in_any_lane
from compsearch_jax.numerics.centring import relative_to
from compsearch_jax.numerics.directions import mean_variance, widest_directions
from compsearch_jax.numerics.nearest.seen import Bits, Seen
from compsearch_jax.numerics.pytree import static
from compsearch_jax.numerics.safe import polar
from compsearch_jax.search.arguments import take_model
from compsearch_jax.search.catalogue import ItemSearch
from compsearch_jax.search.pairs import best_screen
from compsearch_jax.search.strategy import Query, Status

# Above this, `log_scores` and `spread` are kept up to date, since computing them costs dim³.
_MOST_DIM_WITHOUT_TALLY = 64
# A person waits for the fit to a filter, so it is made on a sample.
_MOST_ITEMS_FITTED = 2048
# Under `far_pairs`, a query weighs so many random items. Twice as many gain little.
_FAR_ITEMS = 14

_Seen = TypeVar("_Seen", bound=Seen)


class _State(NamedTuple):
    belief: Gaussian
    seen: Seen
    unseen: Int[Array, ""]
    tally: Tally | None = None
    barred: Bits | None = None
    """The items that a filter excludes, once there has been one."""


class GaussSearch(ItemSearch):
    """Keep a Gaussian belief, and ask for the items nearest to a sample and its mirror image.

    Args:
        items: The features, (items, dim). Concrete ones are checked and indexed; traced ones are
            scanned.
        model: The `Probit` model that the search assumes, or its SPEC.
        options: 2, or 4 for a pair on each of the two widest axes.
        item_std: The deviations of an uncertain embedding, (items, dim). The nearest item is then
            by its own Mahalanobis distance, and a pair's noise is σ² + wᵀΣᵢw + wᵀΣⱼw.
        prior: A weight for each item, such as its popularity, or the `Gaussian` to start from.
            Items of weight 0 are shown last.
        repeat: Whether an item may be shown again in a later query.
        rule_out_shown: Whether `log_scores` gives no mass to an item that has been shown.
        far_pairs: Whether any items may take the place of the nearest, if their bisector cuts the
            belief better. That suits a target which is no item, since the belief then gets
            narrower than the gaps between the items. By default a simulation does so for such
            targets alone.

    >>> import compsearch_jax as cs
    >>> search = cs.GaussSearch(jnp.arange(10.0)[:, None], cs.Probit(sigma=0.1))
    >>> key, ask_key, tell_key = jax.random.split(jax.random.key(0), 3)
    >>> state = search.init(key)
    >>> query = search.ask(ask_key, state)
    >>> state = search.tell(tell_key, state, query, query.ids.argmax())  # "The higher one."
    >>> bool(search.estimate(state)[0] > 4.5)
    True
    """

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

    def __init__(
        self,
        items: npt.ArrayLike,
        model: Probit | str,
        *,
        options: int = 2,
        item_std: ArrayLike | None = None,
        prior: ArrayLike | Gaussian | None = None,
        repeat: bool = False,
        rule_out_shown: bool = True,
        far_pairs: bool | None = None,
    ) -> None:
        shown = {"options": options, "repeat": repeat, "rule_out_shown": rule_out_shown}
        self._configure(
            items=items, model=model, item_std=item_std, prior=prior, far_pairs=far_pairs, **shown
        )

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

    def init(self, key: PRNGKeyArray, *, budget: int | None = None) -> _State:
        """Start from the mean and covariance of the items. The state holds no history."""
        seen = self._catalogue.index.blank(self._most_marks)
        return _State(self._first, seen, jnp.int32(len(self.items)), self._first_tally)

    @jax.jit
    def ask(self, key: PRNGKeyArray, state: _State) -> Query:
        """Return the next query. Its ids are −1 where no unseen item is left."""
        points = self._catalogue.centred
        if self.far_pairs:
            key, far_key = jax.random.split(key)
        probes = self._probes(key, state.belief)
        seen = _or_barred(state.seen, state.barred)
        ids = self._nearest(probes, seen, seen)
        if self.repeat and self.rule_out_shown:
            # A shown item yields only to an unseen copy, which would otherwise lose every tie.
            closed = self._nothing_seen() if state.barred is None else state.barred
            unseen, ids = ids, self._nearest(probes, closed, seen)
            is_copy = (unseen >= 0) & (points[unseen] == points[ids]).all(1)
            ids = jnp.where(is_copy & ~jnp.isin(unseen, ids), unseen, ids)
        if self.far_pairs:
            ids = self._best_cut(far_key, state, ids)
        return self._catalogue.query(ids)

    def _probes(self, key: PRNGKeyArray, belief: Gaussian) -> Float[Array, "k dim"]:
        """The points whose nearest items are shown."""
        return mirrored_samples(key, belief, self.options // 2)

    def _best_cut(
        self, key: PRNGKeyArray, state: _State, nearest: Int[Array, "k"]
    ) -> Int[Array, "k"]:
        """The most informative options among the `nearest` and some random items."""
        drawn = jax.random.randint(key, (_FAR_ITEMS,), 0, len(self.items), jnp.int32)
        listed, index = jnp.append(nearest, drawn), self._catalogue.index
        closed = state.barred if self.repeat else _or_barred(state.seen, state.barred)
        usable = listed >= 0
        if closed is not None:
            usable &= ~index.marked(closed, listed)
        if self._unlikely is not None:
            usable &= ~self._unlikely[listed]
        belief, points, sigma = lax.stop_gradient(
            (state.belief, self._catalogue.rows(listed), self.model.sigma)
        )
        gains = probit_information(points - belief.mean[None], belief._root, sigma)
        is_pair = usable[:, None] & usable[None] & (listed[:, None] != listed[None])
        gains = jnp.where(is_pair, gains, -jnp.inf)
        places, worth = best_screen(gains, self.options)
        return jnp.where(worth > 0, listed[places], nearest)

    def _nothing_seen(self) -> Seen:
        return self._catalogue.index.blank(0 if self._held_back is None else None)

    def _nearest(self, probes: Float[Array, "k dim"], closed: Seen, seen: Seen) -> Int[Array, "k"]:
        """The nearest items that are not `closed`. Those of prior 0 wait until the rest is seen."""
        index = self._catalogue.index
        if self._held_back is None:
            return index.nearest(probes, closed)
        assert isinstance(closed, Bits)
        assert isinstance(seen, Bits)
        some_left = ((seen.words | self._held_back.words | index.leaves.empty) != -1).any()
        ids = index.nearest(
            probes, Bits(closed.words | jnp.where(some_left, self._held_back.words, 0))
        )

        def fill_up() -> Array:
            filled = (ids >= 0).sum()
            spare = index.nearest(jnp.roll(probes, -filled, 0), index.mark(closed, ids))
            return jnp.where(ids >= 0, ids, jnp.roll(spare, filled))

        return lax.cond(in_any_lane(ids[-1] < 0), fill_up, lambda: ids)

    @jax.jit
    def _tell(self, state: _State, ids: Array, choice: Array) -> _State:
        points, index = self._catalogue.centred[ids], self._catalogue.index
        std = None if self.item_std is None else self.item_std[ids]
        belief, cuts = _observe_pairs(state.belief, self.model, points, ids >= 0, choice, std)
        state = state._replace(belief=belief)
        if state.tally is not None:
            tally = self._density.update(state.tally, cuts, self._catalogue.centred)
            state = state._replace(tally=tally)
        if self.repeat and not self.rule_out_shown:
            return state
        unseen = state.unseen - (ids >= 0).sum(dtype=jnp.int32)
        return state._replace(seen=index.mark(state.seen, ids), unseen=unseen)

    def _restrict(self, state: _State, allowed: Bool[Array, "items"]) -> _State:
        index, seen = self._catalogue.index, state.seen
        if not isinstance(seen, Bits):
            seen = index.mark_where(index.marked(seen))
        return state._replace(
            seen=seen, barred=_or_barred(index.mark_where(~allowed), state.barred)
        )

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

    @jax.jit
    def log_scores(self, state: _State) -> Float[Array, "items"]:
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
        out = _or_barred(state.seen, state.barred) if self.rule_out_shown else state.barred
        return scores if out is None else jnp.where(catalogue.index.marked(out), -jnp.inf, scores)

    @jax.jit
    def spread(self, state: _State) -> Float[Array, ""]:
        """The belief's det(Σ)^(1/dim)."""
        return mean_variance(state.belief._root) if state.tally is None else state.tally.spread

    def status(self, state: _State) -> Int[Array, ""]:
        """`Status.RUNNING`, or the reason that the search cannot go on."""
        sound = jnp.isfinite(state.belief.mean).all()
        spent = (state.unseen <= 0) & (not self.repeat)
        if state.barred is not None:
            closed = state.barred if self.repeat else _or_barred(state.seen, state.barred)
            assert isinstance(closed, Bits)
            spent = ((closed.words | self._catalogue.index.leaves.empty) == -1).all()
        status = jnp.where(spent, Status.OUT_OF_ITEMS, Status.RUNNING)
        return jnp.where(sound, status, Status.BROKEN_DOWN).astype(jnp.int32)

    def _centred_estimate(self, state: _State) -> Float[Array, "dim"]:
        return state.belief.mean


def _or_barred(seen: _Seen, barred: Bits | None) -> _Seen | Bits:
    if barred is None:
        return seen
    assert isinstance(seen, Bits)
    return Bits(seen.words | barred.words)


def observe_choice(
    belief: Gaussian,
    model: Probit,
    points: Float[Array, "k dim"],
    offered: Array,
    choice: Array,
) -> Gaussian:
    """Update `belief` on each pair that choosing one of `points` implies, in turn."""
    return _observe_pairs(belief, model, points, offered, choice, None)[0]


def _observe_pairs(
    belief: Gaussian,
    model: Probit,
    points: Float[Array, "k dim"],
    offered: Array,
    choice: Array,
    std: Float[Array, "k dim"] | None,
) -> tuple[Gaussian, Cuts]:
    """The points' deviations `std` add their variance across the bisector to the noise."""
    answered = (choice >= 0) & (choice < len(points)) & offered[choice]

    def prefer_to(belief: Gaussian, shift: Array) -> tuple[Gaussian, Cuts]:
        rival = (choice + shift) % len(points)
        normal, margin = bisect(belief.mean, points[choice], points[rival])
        normal = jnp.where(answered & offered[rival], normal, 0)  # Zero changes nothing.
        sigma = model.sigma
        if std is not None:
            across = jnp.stack([std[choice], std[rival]]) * normal[None]
            sigma = polar(jnp.append(across, jnp.asarray(sigma, across.dtype)))[1]
        after = observe(belief, normal, margin, sigma, model.lapse)
        return after, Cuts(normal, Marginal.of(belief, normal), Marginal.of(after, normal))

    return lax.scan(prefer_to, belief, jnp.arange(1, len(points), dtype=jnp.int32))


def mirrored_samples(key: PRNGKeyArray, belief: Gaussian, pairs: int) -> Float[Array, "k dim"]:
    """Draw a point for each of the `pairs` widest axes, and reflect it along that axis.

    The most informative plane passes through the mean, normal to the direction of greatest
    variance (Theorem 2). It bisects the first pair.
    """
    normals = widest_directions(belief._root, pairs)
    samples = belief.sample(key, shape=(pairs,))
    heights = ((samples - belief.mean[None]) * normals).sum(1, keepdims=True)
    images = samples - 2 * heights * normals
    return jnp.stack([samples, images], 1).reshape(2 * pairs, -1)
