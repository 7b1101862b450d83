"""Place items by their features, so that those which nobody has judged have a place too."""

import dataclasses
from collections.abc import Callable
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, ArrayLike, Float

from compsearch_jax.numerics.pytree import Pytree

_HIDDEN = 64
_FIRST_LOG_STD = -2.0

Weights = dict[str, dict[str, Array | np.ndarray]]
"""The `kernel` and the `bias` of each layer."""


def _network(weights: Weights, features: Float[Array, "... features"]) -> tuple[Array, Array]:
    """The mean and the log deviation of each point, by a linear map plus one hidden layer.

    Inputs are scaled so that weights of size 1 suit all.
    """

    def layer(name: str, inputs: Array) -> Array:
        outputs = jnp.matmul(inputs, weights[name]["kernel"], precision=lax.Precision.HIGHEST)
        return outputs + jnp.expand_dims(weights[name]["bias"], range(outputs.ndim - 1))

    features = features * features.shape[-1] ** -0.5
    hidden = jax.nn.gelu(layer("hidden", features)) * _HIDDEN**-0.5
    mean = layer("direct", features) + layer("mean", hidden)
    return mean, _FIRST_LOG_STD + layer("log_std", hidden)


@dataclasses.dataclass(frozen=True)
class _Encode:
    """The network between the features' units and the model's.

    It holds plain numbers, which no transformation rounds to float32.
    """

    centre: tuple[float, ...]
    gain: tuple[float, ...]
    scale: float
    dtype: np.dtype

    def __call__(self, weights: Weights, features: ArrayLike) -> Float[Array, "... dim"]:
        values = features if isinstance(features, jax.Array) else np.asarray(features)
        if values.shape[-1:] != (len(self.centre),):
            raise ValueError(f"the encoder takes {len(self.centre)} features, got {values.shape}")
        centre, gain = (np.array(row, ndmin=values.ndim) for row in (self.centre, self.gain))
        standardised = (values.astype(float) - centre) * gain
        return self.scale * _network(weights, jnp.asarray(standardised, self.dtype))[0]


@jax.tree_util.register_pytree_node_class
class Encoder:
    """Maps features, (..., features), to points of the embedding, (..., dim)."""

    _module: Any = None

    def __init__(
        self, weights: Weights, centre: np.ndarray, gain: np.ndarray, scale: float
    ) -> None:
        units = tuple(centre.tolist()), tuple(gain.tolist()), float(scale)
        self._weights, self._encode = weights, _Encode(*units, weights["direct"]["kernel"].dtype)

    @property
    def weights(self) -> Weights:
        """Those of the module, once a user has it and may have trained it further."""
        return self._weights if self._module is None else self._module.weights()

    def __call__(self, features: ArrayLike) -> Float[Array, "... dim"]:
        return self._encode(self.weights, features)

    def as_module(self) -> Callable[[ArrayLike], Array]:
        """The same as a flax `nnx` module. Where that cannot be imported, this plain pytree."""
        try:
            from compsearch_jax.embedding.objectives.nnx_encoder import FittedEncoder
        except ImportError:
            return self
        if self._module is None:
            self._module = FittedEncoder(self._weights, self._encode)
        return self._module

    def arguments(self) -> dict[str, Any]:
        """What builds this encoder again."""
        units = {
            name: np.array(getattr(self._encode, name)) for name in ("centre", "gain", "scale")
        }
        return {"weights": jax.device_get(self.weights)} | units

    def tree_flatten(self) -> tuple[tuple[Weights], _Encode]:
        return (self.weights,), self._encode

    @classmethod
    def tree_unflatten(cls, encode: _Encode, children: tuple[Weights]) -> Self:
        encoder = object.__new__(cls)
        (encoder._weights,), encoder._encode = children, encode
        return encoder


class Encoding(Pytree):
    """The network's inputs, as an objective needs them."""

    standardised: Float[Array, "items features"]

    PACE: ClassVar[float] = 0.5
    """The weights' learning rate, relative to that of free points."""

    def place(self, weights: Weights) -> tuple[Array, Array]:
        return _network(weights, self.standardised)

    def penalty(self, weights: Weights) -> Array:
        """The prior N(0, 1) on each weight."""
        return jnp.stack([(leaf * leaf).sum() for leaf in jax.tree.leaves(weights)]).sum() / 2


class Inputs:
    """Features, and how they are standardised: afresh, or as an `earlier` encoder did."""

    def __init__(self, features: np.ndarray, dtype: np.dtype, earlier: Encoder | None) -> None:
        values, self._earlier = np.asarray(features, float), earlier
        if earlier is None:
            self._centre, spread = values.mean(0), values.std(0)
            varies = np.ptp(values, 0) > 0
            self._gain = varies / np.where(varies, spread, 1)
        else:
            self._centre, self._gain = (earlier.arguments()[n] for n in ("centre", "gain"))
            if len(self._centre) != values.shape[1]:
                counts = f"{len(self._centre)} features, and these are {values.shape[1]}"
                raise ValueError(f"the start's encoder takes {counts}")
        self.standardised = ((values - self._centre) * self._gain).astype(dtype)

    def encoding(self, dim: int) -> Encoding:
        return Encoding(jax.device_put(self.standardised))

    def first_weights(self, rng: np.random.Generator, dim: int) -> Weights:
        if self._earlier is not None:
            return self._earlier.arguments()["weights"]
        features, dtype = len(self._centre), self.standardised.dtype

        def layer(inputs: int, outputs: int, size: float) -> dict[str, Array | np.ndarray]:
            shapes = {"bias": (outputs,), "kernel": (inputs, outputs)}
            return {
                name: rng.normal(0, size, shape).astype(dtype) for name, shape in shapes.items()
            }

        return {
            "direct": layer(features, dim, 0.1),
            "hidden": layer(features, _HIDDEN, 1.0),
            "log_std": layer(_HIDDEN, dim, 0.1),
            "mean": layer(_HIDDEN, dim, 0.1),
        }

    def encoder(self, weights: Weights, scale: float) -> Encoder:
        return Encoder(weights, self._centre, self._gain, scale)

    def linear_encoder(self, kernel: Float[np.ndarray, "features dim"]) -> Encoder:
        """The network with only its direct layer."""
        layers = self.first_weights(np.random.default_rng(0), kernel.shape[1])
        weights = jax.tree.map(np.zeros_like, layers)
        weights["direct"]["kernel"] = kernel
        return self.encoder(weights, 1.0)
