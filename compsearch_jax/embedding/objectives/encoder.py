"""Place items by their features, so that those which nobody has judged have a place too."""

from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, ArrayLike, Float

from compsearch_jax.numerics.pytree import Pytree, static

_HIDDEN = 64
_FIRST_LOG_STD = -2.0

Weights = dict[str, dict[str, Array | np.ndarray]]


class _Network(nnx.Module):
    """A linear map plus one hidden layer. Inputs are scaled so that weights of size 1 suit all."""

    def __init__(self, features: int, dim: int, rngs: nnx.Rngs) -> None:
        def layer(inputs: int, outputs: int) -> nnx.Linear:
            return nnx.Linear(inputs, outputs, precision=jax.lax.Precision.HIGHEST, rngs=rngs)

        self.direct, self.hidden = layer(features, dim), layer(features, _HIDDEN)
        self.mean, self.log_std = layer(_HIDDEN, dim), layer(_HIDDEN, dim)

    def __call__(self, features: Array) -> tuple[Array, Array]:
        features = features * features.shape[-1] ** -0.5
        hidden = nnx.gelu(self.hidden(features)) * _HIDDEN**-0.5
        return self.direct(features) + self.mean(hidden), _FIRST_LOG_STD + self.log_std(hidden)


class Encoder(nnx.Module):
    """Maps features, (..., features), to points of the embedding, (..., dim)."""

    def __init__(
        self, weights: Weights, centre: np.ndarray, gain: np.ndarray, scale: float
    ) -> None:
        self._network = nnx.merge(_structure(*weights["direct"]["kernel"].shape)[0], weights)
        # Plain numbers, which no transformation rounds to float32.
        self._centre, self._gain = tuple(centre.tolist()), tuple(gain.tolist())
        self._scale, self._dtype = float(scale), weights["direct"]["kernel"].dtype

    def __call__(self, features: ArrayLike) -> Float[Array, "... dim"]:
        values = features if isinstance(features, jax.Array) else np.asarray(features)
        centre, gain = np.array(self._centre), np.array(self._gain)
        if values.shape[-1:] != centre.shape:
            raise ValueError(f"the encoder takes {len(centre)} features, got {values.shape}")
        return self._scale * self._network(jnp.asarray((values - centre) * gain, self._dtype))[0]

    def _arguments(self) -> dict[str, Any]:
        """What builds this encoder again."""
        weights = jax.device_get(nnx.to_pure_dict(nnx.state(self._network)))
        names = ("centre", "gain", "scale")
        return {"weights": weights} | {n: np.array(getattr(self, f"_{n}")) for n in names}


class Encoding(Pytree):
    """The network and its inputs, as an objective needs them."""

    standardised: Float[Array, "items features"]
    structure: nnx.GraphDef = static()

    PACE: ClassVar[float] = 0.5
    """The weights' learning rate, relative to that of free points."""

    def place(self, weights: Weights) -> tuple[Array, Array]:
        return nnx.merge(self.structure, weights)(self.standardised)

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
            self._centre, self._gain = (earlier._arguments()[n] for n in ("centre", "gain"))
            if len(self._centre) != values.shape[1]:
                counts = f"{len(self._centre)} features, and these are {values.shape[1]}"
                raise ValueError(f"the start's encoder takes {counts}")
        self._standardised = ((values - self._centre) * self._gain).astype(dtype)

    def encoding(self, dim: int) -> Encoding:
        structure, _ = _structure(len(self._centre), dim)
        return Encoding(jax.device_put(self._standardised), structure)

    def first_weights(self, rng: np.random.Generator, dim: int) -> Weights:
        if self._earlier is not None:
            return self._earlier._arguments()["weights"]

        def draw(path: jax.tree_util.KeyPath, leaf: jax.ShapeDtypeStruct) -> np.ndarray:
            size = 1.0 if path[0].key == "hidden" else 0.1
            return rng.normal(0, size, leaf.shape).astype(self._standardised.dtype)

        return jax.tree.map_with_path(draw, _structure(len(self._centre), dim)[1])

    def encoder(self, weights: Weights, scale: float) -> Encoder:
        return Encoder(weights, self._centre, self._gain, scale)


def _structure(features: int, dim: int) -> tuple[nnx.GraphDef, Weights]:
    structure, state = nnx.split(nnx.eval_shape(lambda: _Network(features, dim, nnx.Rngs(0))))
    return structure, nnx.to_pure_dict(state)
