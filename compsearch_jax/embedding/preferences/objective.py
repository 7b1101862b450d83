"""The objective of a fit to preferences.

Person p gives item i the utility Σₖ (vₚₖ yᵢₖ − cₖ yᵢₖ²), where vₚ = m + s zₚ, and y and z have the
prior N(0, I). Up to a constant that is −‖xᵢ − wₚ‖², with x = √c y and w = v / (2√c). This form
stays well conditioned where people lie far from the items, and c is small. An axis with a small s
is one on which nobody differs, and gives each item a popularity.

With features φ, y = Aφ + ρ r: a shared metric (Canal, Mason, Vinayak and Nowak 2022), and what the
features miss of each item. Everything but m, s, c and ρ is integrated out under a Gaussian q. So
those need no held-out rows, and an axis that the answers do not need shrinks away.
"""

import math
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray, PyTree

from compsearch_jax.embedding.objectives.distances import gather
from compsearch_jax.embedding.objectives.encoder import Encoding
from compsearch_jax.embedding.objectives.loss import Minibatch, Objective, Parameters
from compsearch_jax.judgments.answers import Answers
from compsearch_jax.numerics.safe import matmul
from compsearch_jax.numerics.tails import log_sigmoid

# The mean and the standard deviation of the priors on m, log s, log c and log ρ.
_CENTRE, _LOG_SPREAD = (0.0, 3.0), (math.log(0.5), 1.5)
_LOG_CURVATURE, _LOG_RESIDUAL = (math.log(0.2), 1.0), (math.log(0.3), 1.5)
_FIRST_LOG_STD, _FIRST_LOG_PRECISION = -1.5, 3.0

Values = Array | np.ndarray


class Factor(NamedTuple):
    """A Gaussian q over a table whose prior is N(0, I)."""

    mean: Float[Values, "rows dim"]
    log_std: Float[Values, "rows dim"]

    @classmethod
    def around(cls, mean: np.ndarray) -> Self:
        return cls(mean, np.full(mean.shape, _FIRST_LOG_STD))

    @property
    def variance(self) -> Array:
        return jnp.exp(2 * self.log_std)

    def divergence(self) -> Float[Array, "rows"]:
        return ((jnp.square(self.mean) + self.variance - 1) / 2 - self.log_std).sum(1)


class Persons(NamedTuple):
    """A Gaussian q over each z. Its precision is 1 + a·b·s², with an a for each person and a b for
    each axis. A deviation for each person on each axis would make a step half as fast."""

    mean: Float[Values, "people dim"]
    log_own: Float[Values, "people"]
    log_shared: Float[Values, "1 dim"]


class Layout(NamedTuple):
    items: Factor
    people: Persons
    centre: Float[Values, "1 dim"]
    log_spread: Float[Values, "1 dim"]
    log_curvature: Float[Values, "1 dim"]
    log_residual: Float[Values, ""]
    encoder: PyTree
    """The `Factor` of A, or the weights of a user's module, or None."""

    @classmethod
    def around(cls, items: np.ndarray, people: np.ndarray, encoder: PyTree) -> Self:
        """With these means, and all else at the middle of its prior."""
        row = np.zeros((1, items.shape[1]))
        persons = Persons(people, np.full(len(people), _FIRST_LOG_PRECISION), row)
        shared = row, row + _LOG_SPREAD[0], row + _LOG_CURVATURE[0], np.array(_LOG_RESIDUAL[0])
        return cls(Factor.around(items), persons, *shared, encoder)

    def precision(self, own: Float[Array, "n"]) -> Float[Array, "n dim"]:
        """Of the z of people with these a."""
        return 1 + own[:, None] * jnp.exp(self.people.log_shared + 2 * self.log_spread)

    def tastes(self) -> tuple[Array, Array]:
        """The mean and the variance of each person's v."""
        spread, precision = jnp.exp(self.log_spread), self.precision(jnp.exp(self.people.log_own))
        return spread * self.people.mean + self.centre, jnp.square(spread) / precision

    def divergence_of_people(self) -> Float[Array, "people"]:
        precision = self.precision(jnp.exp(self.people.log_own))
        return (jnp.square(self.people.mean) + 1 / precision - 1 + jnp.log(precision)).sum(1) / 2

    def penalty(self) -> Array:
        """The divergence of q from the prior, and the negative log prior of the rest."""
        shared = self.centre, self.log_spread, self.log_curvature, self.log_residual
        priors = _CENTRE, _LOG_SPREAD, _LOG_CURVATURE, _LOG_RESIDUAL
        total = self.items.divergence().sum() + self.divergence_of_people().sum()
        for value, (mean, std) in zip(shared, priors, strict=True):
            total += jnp.square((value - mean) / std).sum() / 2
        return total + (self.encoder.divergence().sum() if isinstance(self.encoder, Factor) else 0)


class PreferenceObjective(Objective):
    """The negative ELBO. Its placement is a `Layout`, and it has no knobs."""

    held_share: float | Array = 0.0
    """For this share of a round s and c stay as they are, so that the axes can take shape."""
    guests: Bool[Array, "people"] | None = None
    """People who are placed, but whose answers do not move the items."""

    @property
    def has_own_encoder(self) -> bool:
        return self.encoding is not None and not isinstance(self.encoding, Encoding)

    @property
    def pace(self) -> float:
        return super().pace if self.has_own_encoder else 1.0

    def curvature(self, layout: Layout) -> Float[Array, "1 dim"]:
        """A user's encoder gives points in the model's units as they stand."""
        curvature = jnp.exp(layout.log_curvature)
        return jnp.ones_like(curvature) if self.has_own_encoder else curvature

    def during(self, done: Array, rate: Array) -> Self:
        return self.replace(held_share=jnp.where(done < self.held_share, 1.0, 0.0))

    def place_items(self, layout: Layout) -> tuple[Array, Array]:
        """The mean and the variance of each item's y."""
        mean, variance = jnp.asarray(layout.items.mean), layout.items.variance
        if self.encoding is None:
            return mean, variance
        residual = jnp.exp(layout.log_residual)
        mean, variance = residual * mean, jnp.square(residual) * variance
        if not isinstance(self.encoding, Encoding):
            return mean + self.encoding.place(layout.encoder)[0], variance
        features = self.encoding.standardised * self.encoding.standardised.shape[1] ** -0.5
        mean += matmul(features, layout.encoder.mean)
        return mean, variance + matmul(jnp.square(features), layout.encoder.variance)

    def loss(self, key: PRNGKeyArray, parameters: Parameters, batch: Minibatch) -> Array:
        layout, batches = parameters.placement, batch.task.training
        spread, curvature = (
            jnp.where(self.held_share == 1, lax.stop_gradient(value), value)
            for value in (layout.log_spread, layout.log_curvature)
        )
        layout = layout._replace(log_spread=spread, log_curvature=curvature)
        fit = batches.weighted_sum(batch.number, lambda answers: self.terms(key, layout, answers))
        return layout.penalty() - batches.count * fit

    def terms(self, key: PRNGKeyArray, layout: Layout, answers: Answers) -> Float[Array, "answers"]:
        """The log-probability of each answer at one draw from q."""
        assert answers.people is not None
        item_key, person_key = jax.random.split(key)
        mean, variance = self.place_items(layout)
        noise = jax.random.normal(item_key, mean.shape, mean.dtype)
        points = mean + jnp.sqrt(variance) * noise
        # What all people share is worked out once for each item.
        offsets = (points * (layout.centre - self.curvature(layout) * points)).sum(1)
        ids = jnp.maximum(answers.ids, 0)
        points, offsets = gather(points * jnp.exp(layout.log_spread), ids), gather(offsets, ids)
        if self.guests is not None:
            is_guest = gather(self.guests, answers.people)[None]
            points = jnp.where(is_guest[..., None], lax.stop_gradient(points), points)
            offsets = jnp.where(is_guest, lax.stop_gradient(offsets), offsets)
        people = gather(jnp.asarray(layout.people.mean), answers.people)
        precision = layout.precision(gather(jnp.exp(layout.people.log_own), answers.people))
        if len(ids) == 2:
            # The margin is linear in the person, so one draw of it stands for a draw on each axis.
            gap = points[0] - points[1]
            spread = jnp.sqrt((jnp.square(gap) / precision).sum(1) + jnp.finfo(gap.dtype).eps)
            noise = jax.random.normal(person_key, spread.shape, spread.dtype)
            margin = (gap * people).sum(1) + offsets[0] - offsets[1]
            return log_sigmoid(margin + spread * noise)
        noise = jax.random.normal(person_key, people.shape, people.dtype)
        people += noise / jnp.sqrt(precision)
        utilities = (points * people[None]).sum(2) + offsets
        return utilities[0] - jax.nn.logsumexp(utilities, 0, where=answers.offered)
