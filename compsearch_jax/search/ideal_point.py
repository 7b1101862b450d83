"""InfoGain, EPMV and MCMV of Canal et al. (2019), and random pairs, over a particle posterior."""

import dataclasses
from typing import Any, NamedTuple, Self

import chex
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from compsearch_jax.beliefs.gaussian import Gaussian
from compsearch_jax.beliefs.information import (
    mutual_information,
)
from compsearch_jax.beliefs.particles import Particles
from compsearch_jax.beliefs.region import Region, checked_region
from compsearch_jax.models.anchors import Answers, slope
from compsearch_jax.numerics.batching import lane_by_lane
from compsearch_jax.numerics.checks import check_count, check_number
from compsearch_jax.numerics.device_tuning import device_tuning
from compsearch_jax.numerics.nearest.leaves import take
from compsearch_jax.numerics.pytree import static
from compsearch_jax.numerics.reductions import sum_over_axes, weighted_sums
from compsearch_jax.numerics.safe import matmul, polar
from compsearch_jax.numerics.sampling import draw_pairs
from compsearch_jax.search.arguments import cube, plain_items
from compsearch_jax.search.on_particles import OnParticles
from compsearch_jax.search.pairs import best_in_blocks, count_pairs, nth_pair
from compsearch_jax.search.strategy import Query

UTILITIES = ("infogain", "epmv", "mcmv", "random")
_MOST_PAIRS = 2**24
# That of the model with which Canal et al. give MCMV a λ of 1.
_PUBLISHED_SLOPE = 1.5637
_MOST_FUSED_DIM = 10


class IdealPointSearch(OnParticles):
    """Look for a person's ideal point, by asking the best of a fresh sample of pairs of items.

    With p the probability of one answer, n the pair's unit normal, s the slope of the logit along
    it, and μ and Σ the posterior's moments, the utilities are

        infogain    H(mean p) − mean H(p)
        epmv        s √(nᵀΣn) − λ |mean p − ½|
        mcmv        s √(nᵀΣn) − λ |distance from μ to the pair's bisector|

    The first two cost pairs × particles, and the third pairs + particles.

    Args:
        items: The features, (items, dim). Any item may be shown again.
        model: Any choice model, or its SPEC; the authors' is `Logistic`.
        prior: A `Gaussian` over the point, such as the `crowd` of a fit to preferences. It may be
            singular. By default the point is uniform in `box`.
        box: The lowest and the highest corner of the region that holds the point, (2, dim). By
            default it is [−1, 1]^dim, and with a `prior` there is none.
        utility: One of those above, or `random`.
        pairs: How many pairs a query weighs. Where there are no more, it weighs all.
        balance: λ. By default each pair has its own, which holds at any noise: s/1.5637 for
            `mcmv`, and twice the larger of 1 and s √(nᵀΣn) for `epmv`.
        published: Whether the default λ is instead the authors': 1 for `mcmv`, and for `epmv`
            √trace of the items' covariance. Those fail where people are accurate.
        particles: How many points stand for the posterior.
        moves: Metropolis steps, each time that the particles are renewed.

    >>> import jax, compsearch_jax as cs
    >>> items = jax.random.normal(jax.random.key(0), (100, 2))
    >>> search = cs.IdealPointSearch(items, cs.Logistic(k=10), utility="mcmv")
    >>> trace = cs.rollout(jax.random.key(1), search, jnp.array([0.3, -0.5]), budget=60)
    >>> bool(jnp.abs(trace.estimates[-1] - jnp.array([0.3, -0.5])).max() < 0.2)
    True
    """

    items: Any = dataclasses.field(repr=False)
    model: Any
    _: dataclasses.KW_ONLY
    prior: Gaussian | None = dataclasses.field(default=None, repr=False)
    box: Any = dataclasses.field(default=None, repr=False)
    utility: str = static(default="mcmv")
    pairs: int = static(default=4000)
    balance: Any = None
    published: bool = static(default=False)
    particles: int = static(default=1000)
    moves: int = static(default=5)
    in_cube: bool = static(init=False, repr=False)
    """Whether neither a prior nor a box was given."""

    def __post_init__(self) -> None:
        if self.utility not in UTILITIES:
            raise ValueError(f"utility must be one of {', '.join(UTILITIES)}; got {self.utility!r}")
        self._set(
            items=plain_items(self.items), pairs=check_count("pairs", self.pairs, _MOST_PAIRS)
        )
        if self.balance is not None:
            self._set(balance=check_number("balance", self.balance))
        self._set(published=bool(self.published))
        dim, dtype = self.items.shape[1], self.items.dtype
        in_cube = self.prior is None and self.box is None
        box = cube(-1, dim, dtype) if in_cube else self.box
        box, prior = checked_region(box, self.prior, dim, dtype)
        self._set(box=box, prior=prior, in_cube=in_cube)
        super().__post_init__()

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some of the constructor's arguments changed."""
        return super().replace(**{"box": None if self.in_cube else self.box} | changes)

    @property
    def crowd(self) -> Gaussian | None:
        """The `prior`, from which `simulate` draws its people."""
        return self.prior

    @property
    def _region(self) -> Region:
        return Region(self.box, self.prior)

    @lane_by_lane
    def ask(self, key: PRNGKeyArray, state: Particles) -> Query:
        """Return the next query."""
        count = len(self.items)
        if self.utility == "random":
            ids = draw_pairs(key, count, 1)[:, 0]
        elif (total := count_pairs(count)) <= self.pairs:
            every = jnp.stack(nth_pair(jnp.arange(total, dtype=jnp.int32), count))
            ids = self._best(every, state)
        else:
            ids = self._best(draw_pairs(key, count, self.pairs), state)
        return Query(ids, self.items[ids])

    def _best(self, pairs: Int[Array, "2 pairs"], state: Particles) -> Int[Array, "2"]:
        weights, (mean, root) = state.weights, state.moments
        cov, steepest = matmul(root, root.T), jnp.finfo(mean.dtype).max ** 0.5

        def utility(numbers: Array) -> Array:
            ids = pairs if len(numbers) == pairs.shape[1] else pairs[:, numbers]
            near, far = options = self.items[ids]
            half_gap, imbalance, deviation = measure_bisectors(self.items, ids, mean, cov)
            if self.utility != "mcmv":
                answers = Answers(self.model, state.points, lax.collapse(options, 0, 2))
                probs = answers.prob(np.s_[: len(near)], np.s_[len(near) :])
                if self.utility == "infogain":
                    return mutual_information([probs], weights)
                imbalance = weighted_sums([probs], weights)[0] - 0.5
            # Without noise the slope is the largest float, which leaves no room for a product.
            slopes = jnp.minimum(slope(self.model, near, far, half_gap), steepest)
            spread = slopes * deviation
            value = spread - self._balance(slopes, spread) * jnp.abs(imbalance)
            return jnp.where(half_gap > 0, value, -jnp.inf)  # Duplicates have no bisector.

        cost = 4 * len(mean) if self.utility == "mcmv" else self.particles
        return pairs[:, best_in_blocks(utility, pairs.shape[1], cost)]

    def _balance(self, slopes: Float[Array, "pairs"], spread: Float[Array, "pairs"]) -> Any:
        """λ. It must grow as the `spread` does, or a pair that misses the belief would win."""
        if self.balance is not None:
            return self.balance
        if self.utility == "mcmv":
            return 1 if self.published else slopes / _PUBLISHED_SLOPE
        if self.published:
            return jnp.sqrt(self.items.var(0, ddof=1).sum())
        return 2 * jnp.maximum(spread, 1)


class Bisectors(NamedTuple):
    half_gap: Float[Array, "pairs"]
    """Half the distance between the two items."""
    margin: Float[Array, "pairs"]
    """How far the mean lies from the bisector, on the side of the first item."""
    deviation: Float[Array, "pairs"]
    """Of the belief, across the bisector."""


def measure_bisectors(
    items: Float[Array, "items dim"],
    pairs: Int[Array, "2 pairs"],
    mean: Float[Array, "dim"],
    cov: Float[Array, "dim dim"],
) -> Bisectors:
    """All are zero for two items at one point."""
    dim = len(mean)
    chex.assert_shape([items, pairs, cov], [(None, dim), (2, None), (dim, dim)])
    if device_tuning().fuses_sums and dim <= _MOST_FUSED_DIM:
        return _axis_by_axis(items, pairs, mean, cov)
    near, far = items[pairs]
    normal, half_gap = polar(near / 2 - far / 2)
    variance = (matmul(normal, cov) * normal).sum(1)
    margin = (normal * (mean[None] - (near + far) / 2)).sum(1)
    return Bisectors(half_gap, margin, jnp.sqrt(jnp.maximum(variance, 0)))


def _axis_by_axis(items: Array, pairs: Array, mean: Array, cov: Array) -> Bisectors:
    """With no sum over an array's axis, all but `half` fuses into the search for the best pair."""
    dim = len(mean)
    near, far = ([take(items[:, axis], ids) for axis in range(dim)] for ids in pairs)
    half = [near[axis] / 2 - far[axis] / 2 for axis in range(dim)]
    half_gap = jnp.sqrt(sum_over_axes(lambda i: half[i] * half[i], dim))
    margin = sum_over_axes(lambda i: half[i] * (mean[i] - (near[i] + far[i]) / 2), dim)

    def row(i: int) -> Array:
        return half[i] * sum_over_axes(lambda j: cov[i, j] * half[j], dim)

    length = jnp.where(half_gap > 0, half_gap, 1)
    deviation = jnp.sqrt(jnp.maximum(sum_over_axes(row, dim), 0))
    return Bisectors(half_gap, margin / length, deviation / length)
