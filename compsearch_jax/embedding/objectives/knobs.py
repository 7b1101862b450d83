"""A model with the knobs that a fit may turn: the prior's scale, and the model's parameters."""

import math

import jax
import jax.numpy as jnp
import numpy as np

from compsearch_jax.models.choice import Model, any_log_prob, is_built_in
from compsearch_jax.models.distance import CKL, TSTE, GammaCKL
from compsearch_jax.models.hyperplane import Probit
from compsearch_jax.numerics.pytree import Partition, Pytree, static

Knobs = np.ndarray | jax.Array
"""The logarithms of the scale and of a built-in model's parameter, then any of a user's model."""

USUAL_ALPHA, _LOG_ALPHA_STD = 16.0, 1.0
_MOST_OWN_PARAMETERS = 1024


class Family(Pytree):
    """Points are fitted under the prior N(0, I), and reach the model times a scale.

    That is the prior N(0, scale² I), or an L2 penalty of 1/(2 scale²), in units where one learning
    rate suits every model.
    """

    model: Partition
    fits_scale: bool = static()
    fits_parameter: bool = static()
    scale_free: bool = static()
    own_parameters: int = static(default=0)
    """How many numbers of a user's model are fitted."""

    @classmethod
    def of(cls, model: Model, dim: int, fit_noise: bool, fit_prior: bool) -> "Family":
        if not callable(getattr(model, "log_prob", None)) or isinstance(model, type):
            raise ValueError(f"model must be an object with log_prob, such as STE(); got {model!r}")
        if not is_built_in(model):
            parts, scale_free = Partition.of(model), _ignores_scale(model, dim)
            count = len(_flatten(parts)) if fit_noise else 0
            if fit_noise and not 0 < count <= _MOST_OWN_PARAMETERS:
                raise ValueError(
                    f"fit_noise needs a model that is a pytree of 1 to {_MOST_OWN_PARAMETERS:,} "
                    f"floats, such as a NamedTuple of arrays; this one has {count:,}"
                )
            return cls(parts, fit_prior and not scale_free, False, scale_free, count)
        if any(np.ndim(value) for value in jax.tree.leaves(model)):
            raise ValueError("an embedding has one model, so its parameters must be single numbers")
        if model._parameter and getattr(model, model._parameter) == 0:
            raise ValueError(f"at {model._parameter} = 0 the likelihood has no slope to follow")
        scale_free = isinstance(model, CKL | GammaCKL)
        fits_parameter = fit_noise and model._parameter is not None
        # In most models the parameter is only a unit of length, which makes the scale redundant.
        both_matter = isinstance(model, TSTE) or getattr(model, "scheme", "") == "decaying"
        fits_scale = fit_prior and not scale_free and (both_matter or not fits_parameter)
        return cls(Partition.of(model), fits_scale, fits_parameter, scale_free)

    @property
    def free(self) -> np.ndarray:
        return np.array([self.fits_scale, self.fits_parameter, *[True] * self.own_parameters])

    @property
    def tunes_noise(self) -> bool:
        return self.fits_scale or self.fits_parameter

    @property
    def sharper(self) -> np.ndarray:
        """The change in the first two knobs that makes answers e times as sure, more or less."""
        if self.fits_scale and self.fits_parameter:
            return np.array([0.5, 1] if isinstance(self.model.join(), TSTE) else [0, 1])
        if self.fits_parameter:
            return np.array([0, -1 if isinstance(self.model.join(), Probit) else 1])
        return np.array([0.7, 0])

    def negative_log_prior(self, knobs: Knobs) -> jax.Array:
        """Of `knobs`. It counts beside the held-out rows.

        A few hundred rows cannot tell one α of t-STE from another, and would pick it at random.
        """
        if not (self.fits_parameter and isinstance(self.model.join(), TSTE)):
            return jnp.zeros((), knobs.dtype)
        return jnp.square((knobs[1] - math.log(USUAL_ALPHA)) / _LOG_ALPHA_STD) / 2

    def knobs(self, scale: float) -> np.ndarray:
        """The knobs at `scale` and the model's own parameter."""
        model = self.model.join()
        value = getattr(model, model._parameter) if self.fits_parameter else 1
        own = _flatten(self.model) if self.own_parameters else np.zeros(0)
        return np.array([math.log(scale), math.log(value), *own])

    def model_and_scale(self, knobs: Knobs) -> tuple[Model, jax.Array | float]:
        """At `knobs`, which may be traced."""
        logs = knobs[:2]
        scale, value = np.exp(logs.astype(float)) if type(logs) is np.ndarray else jnp.exp(logs)
        model = (_refill(self.model, knobs[2:]) if self.own_parameters else self.model).join()
        return model.replace(**{model._parameter: value}) if self.fits_parameter else model, scale


def _is_float(leaf: Knobs | float) -> bool:
    return jnp.issubdtype(jnp.result_type(leaf), jnp.floating)


def _flatten(model: Partition) -> np.ndarray:
    return np.concatenate([np.zeros(0), *(np.ravel(x) for x in model.arrays if _is_float(x))])


def _refill(model: Partition, values: Knobs) -> Partition:
    arrays, start = list(model.arrays), 0
    for index, leaf in enumerate(model.arrays):
        if _is_float(leaf):
            arrays[index] = values[start : start + np.size(leaf)].reshape(np.shape(leaf))
            start += np.size(leaf)
    return model.replace(arrays=arrays)


def _ignores_scale(model: Model, dim: int) -> bool:
    """Probe a user's model at several sizes. One that is merely saturated ignores them too."""
    triplets = np.random.default_rng(0).normal(size=(3, 1, 32, dim))
    sizes = np.array([0.03, 1, 30])[:, None, None]
    try:
        log_probs = np.asarray(any_log_prob(model, *jnp.asarray(triplets * sizes)))
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"the model's log_prob fails on points of {dim} dimensions; if it is made for another "
            f"number, set dim. It says: {error}"
        ) from error
    if np.isnan(log_probs[1]).any():
        raise ValueError("the model's log_prob is NaN or above 0 on ordinary points")
    return np.allclose(np.exp(log_probs), np.exp(log_probs[1]), atol=1e-3)
