"""The learner that begins from given features, and learns how people's view differs from them.

People see the item i, whose features are f, at

    gains · f  +  reach · (f W)  +  width · zᵢ

with a gain, a reach and a width for each axis. Every entry of W and z has the prior N(0, 1), and a
Gaussian of its own in the variational posterior. The sizes of the three terms maximise the evidence
bound. So the map and the offsets shrink away where the features are right, and grow only as far as
the answers support them.
"""

import dataclasses
import functools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, PRNGKeyArray

from compsearch_jax.embedding.finishing import widest_axes
from compsearch_jax.embedding.objectives.loss import Minibatch, Objective, Parameters, lower_bound
from compsearch_jax.embedding.refit import refit_objective
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.learning.learner import Learner, first_model
from compsearch_jax.models.choice import Model, is_built_in
from compsearch_jax.numerics.alignment import with_dim
from compsearch_jax.numerics.checks import float_type
from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.numerics.items import check_items
from compsearch_jax.numerics.pytree import Pytree
from compsearch_jax.numerics.safe import matmul

# Embeddings of people's triplets get about this share of held-out answers wrong.
_FLIP_RATE = 0.15
# Where a given embedding has no deviations, they are this share of the spread on each axis.
_GIVEN_STD = 0.2
MOVED_AXES, READ_AXES = 32, 256
"""The map and the offsets move items along so many leading axes, and the map reads so many."""
_RATE, _STEPS = 0.1, 600
_FIRST_REACH, _FIRST_GAIN_STD = 0.2, 0.1
# Offsets that begin narrow or noisy seldom find an axis that the features lack.
_FIRST_LOG_WIDTH, _FIRST_LOG_STD = 1.5, -2.0


@dataclasses.dataclass(frozen=True)
class Adapter:
    """What `Learner` is to a run from nothing. Each refit begins from `given`."""

    given: Embedding
    dim: int

    @classmethod
    def of(cls, features: np.ndarray, learner: Learner) -> "Adapter":
        """`learner` holds the settings."""
        if learner.method != "variational":
            raise BadArgument(
                "method", f"is variational in a run from start features, not {learner.method}"
            )
        if learner.dim is None:
            raise BadArgument(
                "dim", "cannot be auto, since a run from start features keeps their axes"
            )
        if not is_built_in(learner.model):
            raise BadArgument("model", "must be a built-in model in a run from start features")
        model = None if learner.fit_noise else learner.model
        given = Embedding(ids=np.arange(len(features)), points=features, model=model)
        return cls(as_prior(given, learner.dim, learner.model), learner.dim)

    def first_fit(self, rng: np.random.Generator) -> Embedding:
        return first_axes(self.given, self.dim)

    def refit(
        self, rng: np.random.Generator, fit: Embedding, judgments: Judgments, new: int, last: bool
    ) -> Embedding:
        if not len(judgments):
            return fit
        return adapt(rng, self.given, np.ones(len(fit.ids), bool), judgments, self.dim)

    def for_searches(self, fit: Embedding) -> Embedding:
        return fit


def check_start(start: ArrayLike, items: int) -> np.ndarray:
    try:
        features = check_items(start)
    except ValueError as error:
        raise BadArgument("start", f"is no table of features: {error}") from None
    if len(features) != items:
        raise BadArgument("start", f"has {len(features):,} rows for {items:,} items")
    return features


def as_prior(given: Embedding, dim: int, model: Model) -> Embedding:
    """Centre `given`, and supply what it lacks for `adapt` to fit `dim` axes.

    If it has no model, it gets `model` at the noise that people usually show.
    """
    if (given.points == given.points[0]).all():
        raise ValueError("the features given put all items at one point")
    points, std = given.points - given.points.mean(0, dtype=float), given.std
    if given.model is None:
        peak = np.abs(points).max()  # So that the squares stay in range.
        unit = peak * (points / peak).std(0).max()
        points, std = points / unit, None if std is None else std / unit
    prior = Embedding(ids=given.ids, points=points, std=std)
    if points.shape[1] > min(dim, MOVED_AXES):
        prior = widest_axes(prior, max(dim, READ_AXES))
    points = with_dim(prior.points, max(dim, prior.points.shape[1])).astype(float_type())
    std = _GIVEN_STD * axis_spreads(points) if prior.std is None else prior.std
    return Embedding(
        ids=given.ids,
        points=points,
        std=np.broadcast_to(std, points.shape).astype(points.dtype),
        model=given.model or first_model(model, points[:, :dim], _FLIP_RATE),
        method="variational",
    )


def first_axes(embedding: Embedding, dim: int) -> Embedding:
    assert embedding.std is not None
    points, std = embedding.points[:, :dim], embedding.std[:, :dim]
    return dataclasses.replace(embedding, points=points, std=std)


class _Sizes(NamedTuple):
    """The logarithms of the sizes, relative to those before any answer."""

    scale: Float[Array, ""]
    """Of the whole embedding, which sets the noise."""
    gain: Float[Array, ""]
    tilt: Float[Array, ""]
    """How much more the wide axes gain than the narrow ones."""
    gain_std: Float[Array, ""]
    reach: Float[Array, ""]
    width: Float[Array, ""]
    axes: Float[Array, "moved"]
    """Each axis's factor on the reach and the width."""


_PRIOR_STD = {
    "scale": 1,
    "gain": 0.5,
    "tilt": 0.2,
    "gain_std": 1,
    "reach": 1,
    "width": 1,
    "axes": 0.5,
}


class _View(NamedTuple):
    """The rows of `mean` and `log_std` are those of z, then those of W, then one for the gains."""

    mean: Float[Array, "items+read+1 moved"]
    log_std: Float[Array, "items+read+1 moved"]
    sizes: _Sizes


class _Features(Pytree):
    """What is given, and where a view puts it."""

    points: Float[Array, "items moved"]
    std: Float[Array, "items moved"]
    inputs: Float[Array, "items read"]
    """Scaled to a mean squared length of 1."""
    spread: Float[Array, "moved"]
    known: Bool[Array, "items 1"]

    @classmethod
    def of(cls, given: Embedding, known: np.ndarray, moved: int) -> "_Features":
        assert given.std is not None
        inputs = (given.points - given.points[known].mean(0))[:, :READ_AXES] * known[:, None]
        inputs /= np.sqrt(np.square(inputs[known]).sum(1).mean()) or 1
        spread = axis_spreads(given.points[known, :moved])
        parts = given.points[:, :moved], given.std[:, :moved], inputs, spread, known[:, None]
        return cls(*jax.device_put(parts))

    def split(self, rows: Array) -> list[Array]:
        """Into the parts for the offsets, the map and the gains."""
        return jnp.split(rows, [len(self.points), len(rows) - 1])

    def trend(self, sizes: _Sizes) -> Float[Array, "moved"]:
        """The gains, without what is peculiar to each axis."""
        wideness = jnp.log(self.spread / self.spread.max())
        return jnp.exp(sizes.scale + sizes.gain + sizes.tilt * wideness)

    def reach(self, sizes: _Sizes) -> Float[Array, "moved"]:
        return _FIRST_REACH * self.spread * jnp.exp(sizes.scale + sizes.reach + sizes.axes)

    def width(self, sizes: _Sizes, centres: Array) -> Float[Array, "items moved"]:
        """An item without features could be anywhere among the others."""
        own = self.std * jnp.exp(sizes.scale + sizes.width + sizes.axes)
        variance = centres.var(0, where=self.known) + jnp.square(own).mean(0, where=self.known)
        return jnp.where(self.known, own, jnp.sqrt(variance + jnp.finfo(own.dtype).tiny))

    def centres(self, sizes: _Sizes, rows: Array) -> Float[Array, "items moved"]:
        """Where the features alone put the items."""
        _, weights, gains = self.split(rows)
        gains = self.trend(sizes) * jnp.exp(_FIRST_GAIN_STD * jnp.exp(sizes.gain_std) * gains)
        return gains * self.points + self.reach(sizes) * matmul(self.inputs, weights)

    def place(self, sizes: _Sizes, rows: Array) -> Float[Array, "items moved"]:
        centres = self.centres(sizes, rows)
        return centres + self.width(sizes, centres) * self.split(rows)[0]


class _Departure(Objective):
    """The negative ELBO of a view."""

    features: _Features | None = None

    def loss(self, key: PRNGKeyArray, parameters: Parameters, batch: Minibatch) -> Array:
        view, batches, features = parameters.placement, batch.task.training, self.features
        assert features is not None

        def likelihood(rows: Array) -> Array:
            points = features.place(view.sizes, rows)
            fit = self.log_likelihood(points, parameters.knobs, batches, batch.number)
            return batches.count * fit

        sizes = view.sizes._asdict()
        surprise = sum(jnp.square(sizes[name] / _PRIOR_STD[name]).sum() for name in sizes) / 2
        return surprise - lower_bound(key, view.mean, view.log_std, likelihood)


def adapt(
    rng: np.random.Generator, given: Embedding, known: np.ndarray, judgments: Judgments, dim: int
) -> Embedding:
    """Fit the first `dim` axes of `given` to `judgments`, which are over its items.

    `given` has deviations, and its widest axes first unless all of them move. Its items that are
    not `known` are mere guesses.
    """
    assert given.std is not None
    moved = min(dim, MOVED_AXES)
    leading = Embedding(ids=given.ids, points=given.points[:, :moved], model=given.model)
    features = _Features.of(given, known, moved)

    rows = jnp.zeros((sum(features.inputs.shape) + 1, moved), float)
    sizes = _Sizes._make([rows[0, 0]] * (len(_Sizes._fields) - 1) + [rows[0]])
    sizes = sizes._replace(width=sizes.width + _FIRST_LOG_WIDTH)
    first = _View(rows, rows + _FIRST_LOG_STD, sizes)
    objective = functools.partial(_Departure, variational=True, features=features)
    view = refit_objective(rng, judgments, leading, objective, first, rate=_RATE, steps=_STEPS)

    points, std, gain = jax.device_get(_moments(features, view))
    return dataclasses.replace(
        given,
        points=np.hstack([points, gain * given.points[:, moved:dim]]),
        std=np.hstack([std, gain * given.std[:, moved:dim]]),
        method="variational",
    )


def axis_spreads(points: Float[np.ndarray, "items dim"]) -> Float[np.ndarray, "dim"]:
    """Each axis's deviation, but at least the typical one, so that a narrow axis can grow."""
    variances = points.var(0)
    return np.sqrt(np.maximum(variances, variances.mean()))


@jax.jit
def _moments(features: _Features, view: _View) -> tuple[Array, Array, Array]:
    """The items' means and deviations, and the gain that the axes past the last moved one share."""
    sizes = view.sizes
    offsets, weights, _ = features.split(jnp.exp(2 * view.log_std))
    width = features.width(sizes, features.centres(sizes, view.mean))
    variance = jnp.square(width) * offsets
    variance += jnp.square(features.reach(sizes)) * matmul(jnp.square(features.inputs), weights)
    # The fit has not seen the further axes, so they fade as fast as the others prove wrong.
    trend = features.trend(sizes)
    kept = (trend * features.points).var(0, where=features.known).sum()
    added = (
        jnp.square(features.reach(sizes)) + jnp.square(width).mean(0, where=features.known)
    ).sum()
    gain = trend[-1] * jnp.square(kept / (kept + added))
    return features.place(sizes, view.mean), jnp.sqrt(variance), gain
