"""What one answer says about the items, the views and the target's offset together.

The offset is where the person sees the target, if it is this item or that. It is the same in every
answer, so answers that it has already explained must not count again. A filter for each item would
hold a mean and a covariance for each. Here the items share the covariance, and the mean is a linear
function of the item's features. That is exact where an answer's log-likelihood is quadratic, and
costs nothing for each item.
"""

from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from compsearch_jax.beliefs.principal import Principal
from compsearch_jax.beliefs.views import Views, odds
from compsearch_jax.numerics.safe import matmul

# One answer takes at most this share of the variance along any direction.
_MOST_LEARNT = 0.8
# The chance of a slip of the hand, under every view.
_LAPSE = 0.004


class Offsets(NamedTuple):
    """Under each view, a target with the features x is seen about `shift` + `gain` x."""

    shift: Float[Array, "views leading"]
    gain: Float[Array, "views leading leading"]

    def covariance(self, views: Views) -> Float[Array, "views leading leading"]:
        """Of the place where it is seen. Each answer shrinks this and `gain` by the same factor."""
        return self.gain * views.offset_variances[:, None, :]


def no_offsets(views: Views) -> Offsets:
    """The belief before any answer."""
    count, leading = views.weights.shape
    identity = jnp.eye(leading, dtype=views.weights.dtype)
    return Offsets(jnp.zeros_like(views.weights), jnp.tile(identity, (count, 1, 1)))


def update(
    offsets: Offsets,
    views: Views,
    normals: Float[Array, "views rivals leading"],
    slope: Float[Array, "views rivals"],
    curvature: Float[Array, "views rivals rivals"],
    centre: Float[Array, "views leading"],
) -> Offsets:
    """A step of assumed-density filtering, for an answer that depends on `normals` · z.

    `slope` and `curvature` are the first derivative of its log-probability, and minus the second,
    by those products. Both are means over the items, whose own mean is `centre`.
    """
    moves = matmul(offsets.covariance(views), normals.mT)
    learnt = matmul(curvature, matmul(normals, moves))
    # This bounds the largest eigenvalue, which must stay below 1 for a positive covariance.
    bound = jnp.sqrt(jnp.abs((learnt * learnt.mT).sum((1, 2))))
    curvature /= jnp.maximum(bound / _MOST_LEARNT, 1)[:, None, None]
    change = matmul(moves, matmul(curvature, matmul(normals, offsets.gain)))
    step = (moves * slope[:, None]).sum(-1) + (change * centre[:, None]).sum(-1)
    return Offsets(offsets.shift + step, offsets.gain - change)


class Scene(NamedTuple):
    """All that stays the same through a search."""

    table: Float[Array, "items dim"]
    items: Principal
    views: Views
    doubts: Float[Array, "items"] | None
    """The variance of each item's place, in units of the person's noise."""


class Targets(NamedTuple):
    """All items, or some, as the target."""

    columns: Float[Array, "leading n"]
    squares: Float[Array, "n"]
    doubts: Float[Array, "n"] | None


class Duel(NamedTuple):
    """The option chosen against one that was not. An answer has a leading axis of these."""

    offered: Bool[Array, ""]
    normal: Float[Array, "views leading"]
    """W(a − b)."""
    slope: Float[Array, "views leading"]
    base: Float[Array, "views"]
    """The margin m is `base` + `slope` · x, and a term for the other axes."""
    rest: Float[Array, "n"] | None
    """That term before it is weighted, for each target."""
    noise: Float[Array, "views"]
    variance: Float[Array, "views"]
    """Of the margin, from the target's offset and the doubts about the options."""
    sum: Float[Array, "leading"]
    squares: Float[Array, ""]
    """Both summed over the two options."""

    def odds_against(
        self, views: Views, targets: Targets
    ) -> tuple[Float[Array, "views n"], Float[Array, "views n"]]:
        """The odds of the other option against the one chosen, and the slope of their logarithm."""
        products = matmul(jnp.vstack([self.slope, self.sum]), targets.columns)
        margin = products[:-1] + self.base[:, None]
        if self.rest is not None:
            margin += views.rest_weight[:, None] * self.rest[None]
        variance = (self.noise + self.variance)[:, None]
        if targets.doubts is not None:
            variance += self.noise[:, None] * targets.doubts[None]
        squares = jnp.maximum(2 * (targets.squares - products[-1]) + self.squares, 0)
        steepness = views.blur.steepness(variance, squares[None])
        return jnp.where(self.offered, odds(-margin * steepness), 0), steepness

    def among(self, ids: Int[Array, "n"]) -> Self:
        """The same for some of the targets."""
        return self if self.rest is None else self._replace(rest=self.rest[..., ids])


def duels(scene: Scene, offsets: Offsets, ids: Int[Array, "k"], offered: Bool[Array, "k"]) -> Duel:
    """The first of the options `ids` against each other one."""
    items, views = scene.items, scene.views
    places, rests = items.places(scene.table, ids)
    gaps, sums = places[:1] - places[1:], places[:1] + places[1:]
    rest_gaps, rest_sums = rests[:1] - rests[1:], rests[:1] + rests[1:]
    normals = gaps[:, None] * views.weights[None]

    def product(leading: Array, rest: Array) -> Float[Array, "rivals views"]:
        others = (rest_gaps * rest).sum(1, keepdims=True)
        return (normals * leading[:, None]).sum(-1) + views.rest_weight[None] * others

    slopes = matmul(normals.swapaxes(0, 1), offsets.gain).swapaxes(0, 1)
    noise = views.noise[None] * product(gaps, rest_gaps)
    variance = jnp.maximum((slopes * views.offset_variances[None] * normals).sum(-1), 0)
    pulled = views.pull[None] * product(sums, rest_sums)
    if scene.doubts is not None:
        variance += noise * (scene.doubts[ids[0]] + scene.doubts[ids[1:], None])
    return Duel(
        offered=offered[1:],
        normal=normals,
        slope=slopes,
        base=(normals * offsets.shift[None]).sum(-1) - pulled / 2,
        rest=items.along(scene.table, rest_gaps) if items.has_rest else None,
        noise=noise,
        variance=variance,
        sum=sums,
        squares=items.squares[ids[0]] + items.squares[ids[1:]],
    )


def likelihood(scene: Scene, answer: Duel) -> Float[Array, "views items"]:
    """The probability of `answer`, after those before it, under each view and for each target."""
    targets = Targets(scene.items.columns, scene.items.squares, scene.doubts)

    # One duel at a time, so that the memory does not grow with the size of the screen.
    def add(total: Array, duel: Duel) -> tuple[Array, None]:
        return total + duel.odds_against(scene.views, targets)[0], None

    own = jnp.ones((len(scene.views.prior), len(targets.squares)), targets.squares.dtype)
    total, _ = lax.scan(add, own, answer)
    return (1 - _LAPSE) / total + _LAPSE / (1 + answer.offered.sum()).astype(total.dtype)


def learn_offsets(
    scene: Scene,
    offsets: Offsets,
    answer: Duel,
    drawn: Int[Array, "n"],
    weights: Float[Array, "views n"],
) -> Offsets:
    """Take in `answer`. With `weights`, the items `drawn` stand for each view's new posterior."""
    doubts = None if scene.doubts is None else scene.doubts[drawn]
    targets = Targets(scene.items.columns[:, drawn], scene.items.squares[drawn], doubts)
    against, steepness = jax.vmap(Duel.odds_against, (0, None, None), 1)(
        answer.among(drawn), scene.views, targets
    )
    weights /= weights.sum(1, keepdims=True)
    # Where nothing is offset, the steepness has no bound and is not needed.
    steepness = jnp.where(answer.variance.T[..., None] > 0, steepness, 0)
    slopes = steepness * against / (1 + against.sum(1, keepdims=True))
    weighted = slopes * weights[:, None]
    identity = jnp.eye(len(answer.offered), dtype=weighted.dtype)
    diagonal = (weighted * steepness).sum(-1)[..., None] * identity[None]
    curvature = diagonal - matmul(weighted, slopes.mT)
    centre = matmul(weights, targets.columns.T)
    normals = answer.normal.swapaxes(0, 1)
    return update(offsets, scene.views, normals, weighted.sum(-1), curvature, centre)
