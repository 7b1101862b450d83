"""GaussSearch: Algorithms 2 to 4 of Chumbalov (2023)."""

from __future__ import annotations

import jax
import jax.numpy as jnp
import numpy.typing as npt
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, PRNGKeyArray

from compsearch_jax.beliefs.density import Cuts, Marginal
from compsearch_jax.beliefs.gaussian import Gaussian, observe
from compsearch_jax.beliefs.information import probit_information
from compsearch_jax.models.hyperplane import Probit, bisect
from compsearch_jax.numerics.batching import in_any_lane
from compsearch_jax.numerics.directions import widest_directions
from compsearch_jax.numerics.nearest.seen import Bits, Seen
from compsearch_jax.numerics.safe import polar
from compsearch_jax.search.on_gaussian import GaussianItemSearch, State, or_barred
from compsearch_jax.search.pairs import best_screen
from compsearch_jax.search.strategy import Query

# Under `far_pairs`, a query weighs so many random items. Twice as many gain little.
_FAR_ITEMS = 14


class GaussSearch(GaussianItemSearch):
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

    @jax.jit
    def ask(self, key: PRNGKeyArray, state: State) -> Query:
        """Return the next query. Its ids are −1 where no unseen item is left."""
        points = self._catalogue.centred
        if self.far_pairs:
            key, far_key = jax.random.split(key)
        probes = self._probes(key, state.belief)
        seen = or_barred(state.seen, state.barred)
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

    @jax.jit
    def _tell(self, state: State, ids: Array, choice: Array) -> State:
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

    def _nothing_seen(self) -> Seen:
        return self._catalogue.index.blank(0 if self._held_back is None else None)

    def _best_cut(
        self, key: PRNGKeyArray, state: State, nearest: Int[Array, "k"]
    ) -> Int[Array, "k"]:
        """The most informative options among the `nearest` and some random items."""
        drawn = jax.random.randint(key, (_FAR_ITEMS,), 0, len(self.items), jnp.int32)
        listed, index = jnp.append(nearest, drawn), self._catalogue.index
        closed = state.barred if self.repeat else or_barred(state.seen, state.barred)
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
