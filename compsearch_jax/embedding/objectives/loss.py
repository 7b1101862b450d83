"""What a fit minimises, and what it is judged by."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, PyTree

from compsearch_jax.embedding.objectives.encoder import Encoding
from compsearch_jax.embedding.objectives.knobs import Family, Knobs
from compsearch_jax.embedding.objectives.likelihood import log_likelihood, outcome_log_probs
from compsearch_jax.judgments.answers import Answers
from compsearch_jax.judgments.minibatches import Batches
from compsearch_jax.numerics.pytree import Pytree, static

if TYPE_CHECKING:
    from compsearch_jax.embedding.objectives.nnx_encoder import OwnEncoding

_HELD_OUT_DRAWS = 64
_PRIOR_ITEMS = 4


class Parameters(NamedTuple):
    placement: PyTree
    """The means and the log deviations or None, or else the weights of an encoder."""
    knobs: Knobs


class Task(NamedTuple):
    """The data of one lane."""

    training: Batches
    validation: Batches | None
    axes: Bool[Array | np.ndarray, "dim"]
    """The axes in use, so that lanes of several dimensions share one shape."""
    judged: Bool[Array, "items"]
    seed: Array

    def on_axes(self, points: Float[Array, "items dim"]) -> Float[Array, "items dim"]:
        """`points`, at zero on the axes that are not in use."""
        return points * self.axes[None].astype(points.dtype)


class Minibatch(NamedTuple):
    """Which of a task's batches a step reads. They repeat in a cycle."""

    task: Task
    number: Int[Array, ""]


class Objective(Pytree):
    """The penalised negative log-likelihood, or if `variational` the negative ELBO."""

    family: Family
    encoding: "Encoding | OwnEncoding | None" = None
    """If the points are a function of features."""
    variational: bool = static(default=False)
    learns_axes: bool = static(default=False)
    """Whether each axis of a variational prior takes the variance that suits the items."""
    blur: float | Array = 1e-6
    """What is added to every squared distance, as a share of the items' variance."""

    @property
    def pace(self) -> float:
        """The learning rate, relative to that of free points."""
        return 1.0 if self.encoding is None else self.encoding.PACE

    def during(self, done: Array, rate: Array) -> Self:
        """What a step descends when the share `done` of a round at `rate` has passed.

        Under γ-CKL the loss is infinite where two items coincide, so they could not pass each
        other. Early steps therefore add about their own length to every distance.
        """
        return self.replace(blur=self.blur + (rate * (1 - done) ** 2) ** 2)

    def constrain(self, placement: PyTree) -> PyTree:
        """The nearest placement that is allowed."""
        return placement

    def place(self, placement: PyTree, task: Task) -> tuple[Array, Array | None]:
        """The items' means and log deviations, in units of the prior."""
        mean, log_std = placement if self.encoding is None else self.encoding.place(placement)
        return task.on_axes(mean), log_std if self.variational else None

    def loss(self, key: PRNGKeyArray, parameters: Parameters, batch: Minibatch) -> Array:
        """An unbiased estimate from one minibatch."""
        task, step = batch
        mean, log_std = self.place(parameters.placement, task)

        def likelihood(points: Array) -> Array:
            batches = task.training  # One of them stands for all `count`.
            return batches.count * self.log_likelihood(points, parameters.knobs, batches, step)

        penalty: float | Array = 0
        if self.encoding is not None:  # The prior must not teach it where unjudged items lie.
            judged = task.judged[:, None].astype(mean.dtype)
            mean, log_std = jax.tree.map(lambda x: x * judged, (mean, log_std))
            penalty = self.encoding.penalty(parameters.placement)
        if log_std is not None:
            variances = _axis_variances(mean, log_std) if self.learns_axes else 1.0
            return penalty - lower_bound(key, mean, log_std, likelihood, variances)
        return penalty + self._shrinkage(mean, task) - likelihood(mean)

    def log_likelihood(
        self, points: Array, knobs: Knobs, batches: Batches, step: Array | int
    ) -> Array:
        """Of one minibatch. `points` are in units of the prior, and `knobs` give its scale."""
        model, scale = self.family.model_and_scale(knobs)

        def terms(answers: Answers) -> Array:
            return log_likelihood(model, scale * points, answers, batches.table, self.blur)

        return batches.weighted_sum(step, terms)

    def total_log_likelihood(
        self, points: Array, knobs: Knobs, batches: Batches
    ) -> Float[Array, ""]:
        """The log-likelihood of all minibatches. Its gradient holds one at a time in memory."""
        if batches.count == 1:
            return self.log_likelihood(points, knobs, batches, 0)
        one = jax.checkpoint(lambda step: self.log_likelihood(points, knobs, batches, step))
        return lax.map(one, jnp.arange(batches.count)).sum()

    def mean_loss(self, parameters: Parameters, task: Task) -> Float[Array, ""]:
        """For each unit of weight: that of the validation rows, or else the objective itself."""
        if task.validation is not None:
            prior = self.family.negative_log_prior(parameters.knobs)
            total = prior - self._held_out_log_likelihood(parameters, task)
            return total / task.validation.weights.sum().astype(total.dtype)
        count = task.training.count
        passes = -(-32 // count) if self.variational else 1

        def loss(step: Array) -> Array:  # The same draws at every call, so that calls compare.
            key = jax.random.fold_in(jax.random.key(0), step)
            return self.loss(key, parameters, Minibatch(task, step))

        total = lax.map(loss, jnp.arange(count * passes)).mean()
        return total / task.training.weights.sum().astype(total.dtype)

    def held_out_slope(self, parameters: Parameters, batch: Minibatch) -> Knobs:
        """The gradient in the knobs of the loss on a minibatch of the validation rows."""
        held = batch.task.validation
        if held is None or self.variational or not self.family.free.any():
            return jnp.zeros_like(parameters.knobs)
        points, _ = self.place(parameters.placement, batch.task)
        doubt = 2 / (held.weights.shape[0] + 2)  # Laplace's rule of succession.

        def loss(knobs: Knobs) -> Array:
            fit = self.doubtful_log_likelihood(points, knobs, held, batch.number, doubt)
            return self.family.negative_log_prior(knobs) / held.count - fit

        return jax.grad(loss)(parameters.knobs)

    def _held_out_log_likelihood(self, parameters: Parameters, task: Task) -> Float[Array, ""]:
        """The log-likelihood of the validation rows, with each probability averaged over q."""
        (mean, log_std), batches = self.place(parameters.placement, task), task.validation
        assert batches is not None
        if log_std is None:
            return self.total_log_likelihood(mean, parameters.knobs, batches)
        model, scale = self.family.model_and_scale(parameters.knobs)

        def one(key: PRNGKeyArray) -> Array:
            points = mean + jnp.exp(log_std) * jax.random.normal(key, mean.shape, mean.dtype)
            return log_likelihood(model, scale * points, batches.answers, table=batches.table)

        terms = lax.map(one, jax.random.split(jax.random.key(0), _HELD_OUT_DRAWS))
        return (batches.weights.astype(terms.dtype) * jax.nn.logmeanexp(terms, 0)).sum()

    def doubtful_log_likelihood(
        self, points: Array, knobs: Knobs, batches: Batches, step: Array | int, doubt: float
    ) -> Float[Array, ""]:
        """`log_likelihood`, as if a share `doubt` of the answers were spread over all outcomes.

        Answers that are all predicted rightly would otherwise ask for no noise at all.
        """
        model, scale = self.family.model_and_scale(knobs)

        def doubted(answers: Answers) -> Array:
            terms = outcome_log_probs(model, points, answers, batches.table, self.blur, scale=scale)
            return (1 - doubt) * terms[0] + doubt * terms.mean(0, where=answers.offered)

        return batches.weighted_sum(step, doubted)

    def _shrinkage(self, mean: Array, task: Task) -> Array:
        squares = (mean * mean).sum(-1)
        if not self.family.scale_free:
            return squares.sum() / 2
        # A penalty would shrink the points to nothing and change no probability. This one is
        # least at a variance of 1, and only holds the scale.
        count = (task.judged.sum() * task.axes.sum()).astype(squares.dtype)
        return (squares.sum() - count * jnp.log(squares.sum(where=task.judged) / count) - count) / 2


def lower_bound(
    key: PRNGKeyArray,
    mean: Float[Array, "items dim"],
    log_std: Float[Array, "items dim"],
    log_likelihood: Callable[[Array], Array],
    variances: float | Array = 1.0,
) -> Float[Array, ""]:
    """The ELBO from one draw, under a centred prior with these `variances` on the axes."""
    std = jnp.exp(log_std)
    squares = (mean * mean + std * std) / variances
    divergence = ((squares + jnp.log(variances) - 1) / 2 - log_std).sum()
    return log_likelihood(mean + std * jax.random.normal(key, mean.shape, mean.dtype)) - divergence


def _axis_variances(mean: Array, log_std: Array) -> Float[Array, "1 dim"]:
    """The prior's variances that maximise the bound, as if a few more items had a variance of 1.

    An axis that the answers do not need shrinks, and those few items let it grow back.
    """
    squares = lax.stop_gradient(mean * mean + jnp.exp(2 * log_std)).sum(0, keepdims=True)
    return (squares + _PRIOR_ITEMS) / (len(mean) + _PRIOR_ITEMS)
