"""A belief about one person's taste: their ideal point, and their quirks about the items shown.

A person at w gives item i the utility −‖xᵢ − w‖² + qᵢ. The quirk qᵢ is whatever they feel about
that item alone. A difference of two utilities is linear in w and the quirks, so one Gaussian over
both takes each answer by `ep_update`. Without quirks, a search would keep asking about the same
extreme items, and take one odd liking for many pieces of evidence.
"""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from compsearch_jax.beliefs.gaussian import Gaussian, observe
from compsearch_jax.numerics.pytree import Pytree
from compsearch_jax.numerics.safe import matmul
from compsearch_jax.numerics.tails import log_sigmoid

LOGISTIC_VARIANCE = 8 / math.pi
"""That of the normal noise whose probabilities have the slope of a sigmoid at ½."""
MOST_QUIRKS = 64
"""The quirks of any further items that are shown count as noise."""


class Taste(NamedTuple):
    belief: Gaussian
    """Over the ideal point, and then the quirks of `shown`, each in units of its prior."""
    shown: Int[Array, "quirks"]
    """The first items that were shown, padded with −1."""


class Utilities(NamedTuple):
    """Those of some items under a belief: `mean + root @ ε` plus independent parts of `rest`."""

    mean: Float[Array, "items"]
    root: Float[Array, "items rank"]
    rest: Float[Array, "items"]
    """A variance."""


class Population(Pytree):
    """What is known of a person before their first answer."""

    points: Float[Array, "items dim"]
    blur: Float[Array, "items"]
    """The expected squared distance of each item from its point."""
    quirks: Float[Array, "items"]
    """Their standard deviations."""
    crowd: Gaussian
    noise: Any
    """The standard deviation of the normal noise on a difference of two utilities."""

    def newcomer(self) -> Taste:
        mean, root = self.crowd.mean, self.crowd._root
        room = min(len(self.points), MOST_QUIRKS)
        own = jnp.pad(jnp.eye(room, dtype=root.dtype), ((len(mean), 0), (root.shape[1], 0)))
        belief = Gaussian(jnp.pad(mean, (0, room)), _root=jnp.pad(root, (0, room)) + own)
        return Taste(belief, jnp.full(room, -1, jnp.int32))

    def expected(self, taste: Taste) -> Float[Array, "items"]:
        """The expected utility of every item, up to a constant."""
        ideal, quirks = jnp.split(taste.belief.mean, [self.points.shape[1]])
        shared = (self.points * (2 * ideal[None] - self.points)).sum(1) - self.blur
        own = jnp.where(taste.shown >= 0, quirks * self.quirks[taste.shown], 0)
        return shared.at[taste.shown].add(own)

    def utilities(self, taste: Taste, ids: Int[Array, "k"]) -> Utilities:
        rows, offsets, rest = self._as_linear(taste, ids)
        mean = (rows * taste.belief.mean[None]).sum(1) + offsets
        return Utilities(mean, matmul(rows, taste.belief._root), rest)

    def log_prob(self, taste: Taste, pair: Int[Array, "2"]) -> Float[Array, ""]:
        """That the person prefers the first item to the second."""
        mean, root, rest = self.utilities(taste, pair)
        variance = jnp.square(root[0] - root[1]).sum() + rest.sum() + self.noise**2
        return log_prob_of_margin(mean[0] - mean[1], variance)

    def updated(self, taste: Taste, pair: Int[Array, "2"]) -> Taste:
        """After the person preferred the first item to the second."""
        taste = taste._replace(shown=_noted(_noted(taste.shown, pair[0]), pair[1]))
        rows, offsets, rest = self._as_linear(taste, pair)
        normal = rows[0] - rows[1]
        margin = (normal * taste.belief.mean).sum() + offsets[0] - offsets[1]
        sigma = jnp.sqrt(self.noise**2 + rest.sum())
        return taste._replace(belief=observe(taste.belief, normal, margin, sigma, None))

    def _as_linear(self, taste: Taste, ids: Int[Array, "k"]) -> tuple[Array, Array, Array]:
        """Each utility as a row times the belief's vector, plus an offset and a free variance."""
        points, quirks = self.points[ids], self.quirks[ids]
        is_held = ids[:, None] == taste.shown[None]
        rows = jnp.hstack([2 * points, jnp.where(is_held, quirks[:, None], 0)])
        offsets = -jnp.square(points).sum(1) - self.blur[ids]
        return rows, offsets, jnp.where(is_held.any(1), 0, jnp.square(quirks))


def log_prob_of_margin(mean: Array, variance: Array) -> Array:
    """Nearly log P(a normal margin > 0), where `variance` includes the noise (MacKay 1992).

    It is exactly log sigmoid(mean) at `LOGISTIC_VARIANCE`, and keeps that curve's heavy tails.
    """
    return log_sigmoid(mean * jnp.sqrt(LOGISTIC_VARIANCE / variance))


def _noted(shown: Int[Array, "quirks"], item: Array) -> Int[Array, "quirks"]:
    is_next = jnp.arange(len(shown), dtype=jnp.int32) == (shown >= 0).sum(dtype=jnp.int32)
    return jnp.where(is_next & (shown != item).all(), item.astype(shown.dtype), shown)
