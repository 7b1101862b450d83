"""Fill a screen one option at a time, by its information and its chance of being the target."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from compsearch_jax.beliefs.information import entropy
from compsearch_jax.beliefs.joint import Offsets, Scene
from compsearch_jax.beliefs.views import Blur, odds
from compsearch_jax.numerics.safe import matmul

# Showing the target is worth its information and this many nats more, since it ends the search.
# From 0 to 8, the mean cost moved by less than its standard error.
_HIT_WORTH = 3.0


class Shortlist(NamedTuple):
    ids: Int[Array, "listed"]
    """The likeliest comes first."""
    valid: Bool[Array, "listed"]
    """Whether each may be shown, and is not listed earlier too."""
    hits: Float[Array, "listed"]
    """The chance that showing each ends the search."""


class People(NamedTuple):
    """Draws of a target and a view, and how each would judge the shortlist."""

    views: Int[Array, "draws"]
    utility: Float[Array, "draws listed"]
    """The margin m of two options is the difference of these."""
    squares: Float[Array, "draws listed"]
    hidden: Bool[Array, "draws listed"]
    """Whether the search goes on after this option is shown."""
    blur: Blur
    options: Float[Array, "listed leading"]
    rests: Float[Array, "listed rest"]
    metric: Float[Array, "views leading leading"]
    rest_metric: Float[Array, "views"]
    """Two options' gap, squared in these, is the variance of their margin before `blur`."""
    lengths: Float[Array, "views listed"]
    """Each option's own square in them."""

    def variance(self, place: Int[Array, ""]) -> Float[Array, "draws listed"]:
        """Of the margin between each option and the one at `place`."""
        products = matmul(matmul(self.metric, self.options[place]), self.options.T)
        products += self.rest_metric[:, None] * matmul(self.rests, self.rests[place])[None]
        squares = self.lengths + self.lengths[:, place, None] - 2 * products
        return jnp.maximum(squares, 0)[self.views]


class _Screen(NamedTuple):
    places: Int[Array, "k"]
    """In the shortlist."""
    free: Bool[Array, "listed"]
    probs: Float[Array, "k draws"]
    doubt: Float[Array, "draws"]
    """The entropy of `probs`."""
    utility: Float[Array, "draws"]
    squares: Float[Array, "draws"]
    variance: Float[Array, "draws listed"]
    """These three belong to each person's favourite so far."""
    hidden: Bool[Array, "draws"]
    miss: Float[Array, ""]


def imagine(
    scene: Scene,
    offsets: Offsets,
    listed: Int[Array, "listed"],
    targets: Int[Array, "draws"],
    whose: Int[Array, "draws"],
    *,
    hits_end: bool,
) -> People:
    """The people who look for `targets`, with the views `whose`."""
    views = scene.views
    options, rests = scene.items.places(scene.table, listed)
    places, target_rests = scene.items.places(scene.table, targets)
    seen = (matmul(offsets.gain, places.T) + offsets.shift[..., None])[
        whose, :, jnp.arange(len(whose))
    ]
    # Measured from one of them, options that lie close together keep their digits.
    pull, origin, rest_origin = views.pull[whose, None], options[:1], rests[:1]
    options, places, seen = options - origin, places - origin, seen - pull * origin
    rests, target_rests = rests - rest_origin, target_rests - pull * rest_origin

    rest_squares = jnp.square(rests).sum(1)[None]
    own = matmul(views.weights, jnp.square(options).T) + views.rest_weight[:, None] * rest_squares
    utility = matmul(seen * views.weights[whose], options.T) - pull * own[whose] / 2
    utility += views.rest_weight[whose, None] * matmul(target_rests, rests.T)

    noise = views.noise
    if scene.doubts is not None:
        noise *= 1 + scene.doubts[targets].mean() + 2 * scene.doubts[listed].mean()
    metric = views.weights[:, :, None] * offsets.covariance(views) * views.weights[:, None]
    metric += jax.vmap(jnp.diag)(noise[:, None] * views.weights)
    rest_metric = noise * views.rest_weight
    lengths = jnp.square(places).sum(1, keepdims=True) + jnp.square(options).sum(1)[None]
    in_metric = (matmul(options, metric) * options[None]).sum(-1)
    return People(
        views=whose,
        utility=utility,
        squares=jnp.maximum(lengths - 2 * matmul(places, options.T), 0),
        hidden=(targets[:, None] != listed[None]) | (not hits_end),
        blur=jax.tree.map(lambda part: part[whose], views.blur),
        options=options,
        rests=rests,
        metric=metric,
        rest_metric=rest_metric,
        lengths=in_metric + rest_metric[:, None] * rest_squares,
    )


def fill(people: People, shortlist: Shortlist, size: int) -> Int[Array, "size"]:
    """The ids of a screen. With too few valid items, some are repeats.

    The likeliest item may be a poor option, so the screen starts from its best partner.
    """
    draws, dtype = len(people.views), people.utility.dtype

    def only(first: Array) -> _Screen:
        return _Screen(
            places=jnp.full(size, first),
            free=shortlist.valid.at[first].set(False),
            probs=jnp.zeros((size, draws), dtype).at[0].set(1),
            doubt=jnp.zeros(draws, dtype),
            utility=people.utility[:, first],
            squares=people.squares[:, first],
            variance=people.variance(first),
            hidden=people.hidden[:, first],
            miss=1 - shortlist.hits[first],
        )

    partner = _add(people, shortlist, only(jnp.int32(0)), jnp.int32(1)).places[1]
    screen = lax.fori_loop(1, size, lambda at, old: _add(people, shortlist, old, at), only(partner))
    return shortlist.ids[screen.places]


def _add(people: People, shortlist: Shortlist, screen: _Screen, at: Array) -> _Screen:
    """Put the best option at the position `at`.

    A new option meets each person's favourite so far, and takes the same share from all the others.
    So its worth costs the same however many there are.
    """
    margin = people.utility - screen.utility[:, None]
    steepness = people.blur.steepness(screen.variance, people.squares + screen.squares[:, None])
    new_odds = screen.probs.max(0)[:, None] * odds(margin * steepness)
    stays = 1 / (1 + new_odds)
    doubts = stays * screen.doubt[:, None] + entropy([stays, 1 - stays])

    hidden = (screen.hidden[:, None] & people.hidden).astype(stays.dtype)
    weights = hidden / jnp.maximum(hidden.sum(0), 1)[None]
    answers = matmul(screen.probs, stays * weights)
    information = entropy([answers]).sum(0) + entropy([((1 - stays) * weights).sum(0)])
    information -= (doubts * weights).sum(0)
    misses = jnp.maximum(screen.miss - shortlist.hits, 0)
    worth = misses * information + entropy([shortlist.hits, misses]) + _HIT_WORTH * shortlist.hits

    best = jnp.where(screen.free, worth, -jnp.inf).argmax().astype(jnp.int32)
    wins = margin[:, best] > 0
    return _Screen(
        places=screen.places.at[at].set(best),
        free=screen.free.at[best].set(False),
        probs=(screen.probs * stays[None, :, best]).at[at].set(1 - stays[:, best]),
        doubt=doubts[:, best],
        utility=jnp.where(wins, people.utility[:, best], screen.utility),
        squares=jnp.where(wins, people.squares[:, best], screen.squares),
        variance=jnp.where(wins[:, None], people.variance(best), screen.variance),
        hidden=screen.hidden & people.hidden[:, best],
        miss=misses[best],
    )
