"""Fill a screen one option at a time, by its information and its chance of being the target."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from compsearch_jax.beliefs.information import entropy
from compsearch_jax.beliefs.joint import Scene
from compsearch_jax.beliefs.offsets import Offsets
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
    variance: Float[Array, "views listed listed"]
    blur: Blur


class _Screen(NamedTuple):
    places: Int[Array, "k"]
    """In the shortlist."""
    free: Bool[Array, "listed"]
    probs: Float[Array, "k draws"]
    doubt: Float[Array, "draws"]
    """The entropy of `probs`."""
    favourite: Int[Array, "draws"]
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
    pull, origin, rest_origin = views.pull[whose, None], options[0], rests[0]
    options, places, seen = options - origin, places - origin, seen - pull * origin
    rests, target_rests = rests - rest_origin, target_rests - pull * rest_origin

    normals = views.weights[:, None] * options
    products = matmul(normals, options.T)
    products += views.rest_weight[:, None, None] * matmul(rests, rests.T)
    utility = matmul(seen * views.weights[whose], options.T)
    utility += views.rest_weight[whose, None] * matmul(target_rests, rests.T)
    utility -= pull * jnp.diagonal(products, axis1=1, axis2=2)[whose] / 2

    noise = views.noise[:, None, None] * _between(products)
    if scene.doubts is not None:
        doubts = scene.doubts[listed]
        noise *= 1 + scene.doubts[targets].mean() + doubts + doubts[:, None]
    spread = matmul(matmul(normals, offsets.covariance(views)), normals.mT)
    lengths = jnp.square(places).sum(1, keepdims=True) + jnp.square(options).sum(1)
    return People(
        views=whose,
        utility=utility,
        squares=jnp.maximum(lengths - 2 * matmul(places, options.T), 0),
        hidden=(targets[:, None] != listed) | (not hits_end),
        variance=noise + _between(spread),
        blur=jax.tree.map(lambda part: part[whose], views.blur),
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
            favourite=jnp.full(draws, first),
            hidden=people.hidden[:, first],
            miss=1 - shortlist.hits[first],
        )

    def grow(at: Array, screen: _Screen) -> _Screen:
        screen = _add(people, shortlist, screen, at)
        # The partner, at position 0, starts the screen anew.
        anew = only(screen.places[0])
        return jax.tree.map(lambda new, old: jnp.where(at == 0, new, old), anew, screen)

    return shortlist.ids[lax.fori_loop(0, size, grow, only(jnp.int32(0))).places]


def _add(people: People, shortlist: Shortlist, screen: _Screen, at: Array) -> _Screen:
    """Put the best option at the position `at`.

    A new option meets each person's favourite so far, and takes the same share from all the others.
    So its worth costs the same however many there are.
    """
    favourite = screen.favourite[:, None]
    margin = people.utility - jnp.take_along_axis(people.utility, favourite, 1)
    squares = people.squares + jnp.take_along_axis(people.squares, favourite, 1)
    steepness = people.blur.steepness(people.variance[people.views, screen.favourite], squares)
    new_odds = screen.probs.max(0)[:, None] * odds(margin * steepness)
    stays = 1 / (1 + new_odds)
    doubts = stays * screen.doubt[:, None] + entropy([stays, 1 - stays])

    hidden = (screen.hidden[:, None] & people.hidden).astype(stays.dtype)
    weights = hidden / jnp.maximum(hidden.sum(0), 1)
    answers = matmul(screen.probs, stays * weights)
    information = entropy([answers]).sum(0) + entropy([((1 - stays) * weights).sum(0)])
    information -= (doubts * weights).sum(0)
    misses = jnp.maximum(screen.miss - shortlist.hits, 0)
    worth = misses * information + entropy([shortlist.hits, misses]) + _HIT_WORTH * shortlist.hits

    best = jnp.where(screen.free, worth, -jnp.inf).argmax().astype(jnp.int32)
    return _Screen(
        places=screen.places.at[at].set(best),
        free=screen.free.at[best].set(False),
        probs=(screen.probs * stays[:, best]).at[at].set(1 - stays[:, best]),
        doubt=doubts[:, best],
        favourite=jnp.where(margin[:, best] > 0, best, screen.favourite),
        hidden=screen.hidden & people.hidden[:, best],
        miss=misses[best],
    )


def _between(products: Float[Array, "views n n"]) -> Float[Array, "views n n"]:
    """Squared distances, from inner products."""
    own = jnp.diagonal(products, axis1=1, axis2=2)
    return jnp.maximum(own[:, :, None] + own[:, None] - 2 * products, 0)
