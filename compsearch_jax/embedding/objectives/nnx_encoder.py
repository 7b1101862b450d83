"""Encoders as flax `nnx` modules: a user's own, and the built-in one in that form.

Only this file imports flax, and it is imported only for these two, since `nnx` does not always
work with the newest JAX.
"""

from collections.abc import Callable
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, ArrayLike, PyTree

from compsearch_jax.numerics.pytree import Pytree, static


class FittedEncoder(nnx.Module):
    """Maps features, (..., features), to points of the embedding, (..., dim)."""

    def __init__(self, weights: PyTree, encode: Callable[[PyTree, ArrayLike], Array]) -> None:
        self._layers = nnx.data(jax.tree.map(nnx.Param, weights))
        self._encode = encode

    def __call__(self, features: ArrayLike) -> Array:
        return self._encode(self.weights(), features)

    def weights(self) -> PyTree:
        return {
            layer: {name: parameter.get_value() for name, parameter in parameters.items()}
            for layer, parameters in self._layers.items()
        }


class OwnEncoding(Pytree):
    """The module's inputs and fixed state, as an objective needs them."""

    features: Array
    fixed: nnx.State
    prior_std: Array
    structure: nnx.GraphDef = static()

    PACE: ClassVar[float] = 0.1

    def place(self, weights: nnx.State) -> tuple[Array, None]:
        module = nnx.merge(self.structure, weights, self.fixed, copy=True)
        return module(self.features).astype(self.prior_std.dtype) / self.prior_std, None

    def penalty(self, weights: nnx.State) -> float:
        return 0.0


class OwnInputs:
    """A copy of `module` in evaluation mode, so that the items' places depend on nothing else."""

    def __init__(
        self, module: nnx.Module, features: ArrayLike, prior_std: float, dtype: np.dtype
    ) -> None:
        if not isinstance(module, nnx.Module) or not callable(module):
            raise ValueError(f"encoder must be a flax nnx module, got {type(module).__name__}")
        module = nnx.clone(module)
        module.eval()
        structure, *states = nnx.split(module, nnx.Param, ...)
        self._weights, fixed = states
        if not jax.tree.leaves(self._weights):
            raise ValueError("the encoder has no nnx.Param to fit")
        features = jnp.asarray(features)
        if not jnp.isfinite(features).all():
            raise ValueError("features must be finite")
        try:
            points = nnx.eval_shape(lambda module: module(features), module)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"the encoder fails on its input, {features.dtype} of the shape {features.shape}. "
                f"That is features=, or without those the items' positions. It says: {error}"
            ) from error
        shape: tuple[int, ...] = getattr(points, "shape", ())
        if len(shape) != 2 or shape[0] != len(features):
            wanted = f"({len(features)}, dim)"
            raise ValueError(f"the encoder must give points of the shape {wanted}, got {points}")
        self.dim: int = shape[1]
        self._encoding = OwnEncoding(features, fixed, jnp.asarray(prior_std, dtype), structure)

    def encoding(self, dim: int) -> OwnEncoding:
        return self._encoding

    def first_weights(self, rng: np.random.Generator, dim: int) -> nnx.State:
        return self._weights

    def encoder(self, weights: nnx.State, scale: float) -> nnx.Module:
        weights = jax.device_put(weights)
        return nnx.merge(self._encoding.structure, weights, self._encoding.fixed, copy=True)
