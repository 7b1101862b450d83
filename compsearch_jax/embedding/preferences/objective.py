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
from compsearch_jax.embedding.objectives.loss import Minibatch, Objective, Parameters, Task
from compsearch_jax.judgments.answers import Answers
from compsearch_jax.numerics.safe import matmul
from compsearch_jax.numerics.tails import log_sigmoid

# The mean and the standard deviation of the priors on m, log s, log c and log ρ.
_CENTRE, _LOG_SPREAD = (0.0, 3.0), (math.log(0.5), 1.5)
_LOG_CURVATURE, _LOG_RESIDUAL = (math.log(0.2), 1.0), (math.log(0.3), 1.5)
_FIRST_LOG_STD, _FIRST_LOG_PRECISION = -1.5, 3.0
_LOSS_DRAWS, _LOSS_ANSWERS, _FEWEST_BATCHES = 32, 2 * 10**6, 10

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
        # As a matrix product, its gradient makes a CPU's step a fifth faster.
        return 1 + matmul(own[:, None], jnp.exp(self.people.log_shared + 2 * self.log_spread))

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
        fit = batches.weighted_sum(batch.number, PreferenceObjective.terms, self, key, layout)
        return layout.penalty() - batches.count * fit

    def mean_loss(self, parameters: Parameters, task: Task) -> Float[Array, ""]:
        """From the same minibatches and draws at every call, so that calls compare."""
        layout, batches = parameters.placement, task.training
        # Spread over a whole pass, since the people fit best the answers that moved them most.
        count = batches.count * -(-_LOSS_DRAWS // batches.count)
        stride = max(batches.count // max(_LOSS_ANSWERS // batches.size, _FEWEST_BATCHES), 1)

        def fit(step: Array) -> Array:
            key = jax.random.fold_in(jax.random.key(0), step)
            return batches.weighted_sum(step, PreferenceObjective.terms, self, key, layout)

        total = (
            layout.penalty()
            - batches.count * lax.map(fit, jnp.arange(stride // 2, count, stride)).mean()
        )
        return total / batches.weights.sum().astype(total.dtype)

    def terms(self, key: PRNGKeyArray, layout: Layout, answers: Answers) -> Float[Array, "answers"]:
        """The log-probability of each answer at one draw from q."""
        who = answers.people
        assert who is not None
        item_key, person_key = jax.random.split(key)
        mean, variance = self.place_items(layout)
        noise = jax.random.normal(item_key, mean.shape, mean.dtype)
        points = mean + jnp.sqrt(variance) * noise
        # What all people share is worked out once for each item.
        offsets = (points * (layout.centre - self.curvature(layout) * points)).sum(1)
        points, ids = points * jnp.exp(layout.log_spread), jnp.maximum(answers.ids, 0)
        people = gather(jnp.asarray(layout.people.mean), who)
        precision = layout.precision(gather(jnp.exp(layout.people.log_own), who))

        def lead(table: Array, rivals: Array) -> Array:
            """Of the option picked over its rivals."""
            gap = gather(table, ids[0]) - gather(table, rivals)
            if self.guests is None:
                return gap
            is_guest = gather(self.guests, who).reshape(-1, *[1] * (table.ndim - 1))
            return jnp.where(is_guest, lax.stop_gradient(gap), gap)

        ones = jnp.ones(points.shape[1], points.dtype)
        if len(ids) == 2:
            # The margin is linear in the person, so one draw of it stands for a draw on each axis.
            gap = lead(points, ids[1])
            variance = matmul(jnp.square(gap) / precision, ones) + jnp.finfo(gap.dtype).eps
            noise = jax.random.normal(person_key, variance.shape, variance.dtype)
            margin = matmul(gap * people, ones) + lead(offsets, ids[1])
            return log_sigmoid(margin + jnp.sqrt(variance) * noise)
        people += jax.random.normal(person_key, people.shape, people.dtype) / jnp.sqrt(precision)

        def margin_over(rivals: Array) -> Array:
            return matmul(lead(points, rivals) * people, ones) + lead(offsets, rivals)

        return -jax.nn.logsumexp(-jax.vmap(margin_over)(ids), 0, where=answers.offered)
