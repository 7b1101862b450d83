"""The directions in which a distribution is widest."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from compsearch_jax.numerics.batching import for_one_lane
from compsearch_jax.numerics.safe import polar, rescale

_ROUNDS = 8
_LARGEST_SMALL_MATRIX = 12


def widest_directions(root: Float[Array, "dim rank"], count: int) -> Float[Array, "count dim"]:
    """Return unit vectors along the `count` widest axes of the covariance `root @ root.T`.

    The axes come from the 256th power of the matrix, which costs far less than a batched `eigh`.
    Where two are nearly as wide, the result is a mix of them that has over 99% of the variance.
    A covariance with too few axes repeats its last one. The result has no gradient.
    """
    root = rescale(lax.stop_gradient(root).ravel())[0].reshape(root.shape)
    directions = [_widest(None, root)]
    for _ in range(1, count):
        last = directions[-1]
        rest = root - last[:, None] * (last[:, None] * root).sum(0)
        remains = (rest * rest).sum() > jnp.finfo(root.dtype).eps
        directions.append(jnp.where(remains, _widest(None, rest), last))
        root = rest
    return jnp.stack(directions)


def _widest_of_many(_: None, roots: Float[Array, "lanes dim rank"]) -> Float[Array, "lanes dim"]:
    rank = roots.shape[-1]
    if rank <= _LARGEST_SMALL_MATRIX:
        # With the lane last, each scalar product of a small matrix is one vector instruction.
        power = _gram_power(roots.transpose(1, 2, 0), lanes_last=True).transpose(2, 0, 1)
    else:
        power = _gram_power(roots, lanes_last=False)
    # Every row of the power lies along the leading eigenvector; the longest does so most exactly.
    longest = jnp.diagonal(power, axis1=1, axis2=2).argmax(1)
    leading = jnp.take_along_axis(power, longest[:, None, None], 1, mode="promise_in_bounds")
    return polar((roots * leading).sum(2))[0]


def _gram_power(matrices: Array, *, lanes_last: bool) -> Array:
    """Apply M ← MᵀM / trace(MᵀM): once to form the Gram matrix, then to square it."""

    def gram(m: Array) -> Array:
        tiny = jnp.finfo(m.dtype).tiny
        if lanes_last:
            trace = (m * m).sum((0, 1))
            return (m[:, :, None] * m[:, None]).sum(0) / (trace + tiny)
        trace = (m * m).sum((1, 2), keepdims=True)
        return jnp.matmul(m.mT, m, precision=lax.Precision.HIGHEST) / (trace + tiny)

    return lax.fori_loop(0, _ROUNDS, lambda _, m: gram(m), gram(matrices))


_widest = for_one_lane(_widest_of_many)
