"""The directions in which a distribution is widest, and Gram–Schmidt.

LAPACK's QR would do the latter too, but would confine the engine to one core.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from compsearch_jax.numerics.batching import for_one_lane
from compsearch_jax.numerics.device_tuning import device_tuning
from compsearch_jax.numerics.safe import matmul, polar, rescale

_ROUNDS = 8
_KRYLOV_STEPS = 24
# With none, a search of the red wines asks 3% more queries. With more, it asks no fewer.
_ROUGH_ROUNDS = 2


def widest_directions(root: Float[Array, "dim rank"], count: int) -> Float[Array, "count dim"]:
    """Return unit vectors along the `count` widest axes of the covariance `root @ root.T`.

    The axes come from the 256th power of the matrix, which costs far less than a batched `eigh`.
    Where two are nearly as wide, the result is a mix of them that has over 99% of the variance.
    A large matrix, whose square is costly, is first reduced to a small one.
    A covariance with too few axes repeats its last one. The result has no gradient.
    """
    root = rescale(lax.stop_gradient(root).ravel())[0].reshape(root.shape)
    directions = [_widest(None, root)]
    for _ in range(1, count):
        last = directions[-1]
        rest = root - last[:, None] * (last[:, None] * root).sum(0, keepdims=True)
        remains = (rest * rest).sum() > jnp.finfo(root.dtype).eps
        directions.append(jnp.where(remains, _widest(None, rest), last))
        root = rest
    return jnp.stack(directions)


def rough_axes(root: Float[Array, "dim rank"], count: int) -> Float[Array, "count dim"]:
    """Return `count` wide axes of the covariance `root @ root.T`, each one deviation long.

    The first is the covariance's column of the largest variance, after two steps of the power
    method. Each further one is found likewise in the covariance that the earlier ones leave. That
    costs dim × rank, where `widest_directions` costs rank times as much. The result has no
    gradient.
    """
    scaled, unit = rescale(lax.stop_gradient(root).ravel())
    scaled, axes = scaled.reshape(root.shape), []
    for _ in range(count):
        # In these coordinates the distribution is the standard normal.
        white = scaled[(scaled * scaled).sum(1).argmax()]
        for _ in range(_ROUGH_ROUNDS):
            white = (scaled * (scaled * white[None]).sum(1, keepdims=True)).sum(0)
        white = polar(white)[0]
        axes.append((scaled * white[None]).sum(1))
        scaled -= axes[-1][:, None] * white[None]
    return unit * jnp.stack(axes)


def _widest_of_many(_: None, roots: Float[Array, "lanes dim rank"]) -> Float[Array, "lanes dim"]:
    if roots.shape[2] > device_tuning().most_squared_rank:
        roots = jax.vmap(_krylov_root)(roots)
    power = _gram_power(roots)
    # Every row of the power lies along the leading eigenvector; the longest does so most exactly.
    longest = jnp.diagonal(power, axis1=1, axis2=2).argmax(1)
    leading = jnp.take_along_axis(power, longest[:, None, None], 1, mode="promise_in_bounds")
    return polar((roots * leading).sum(2))[0]


def _gram_power(matrices: Float[Array, "lanes dim rank"]) -> Float[Array, "lanes rank rank"]:
    """Apply M ← MᵀM / trace(MᵀM): once to form the Gram matrix, then to square it."""
    tiny, tuned = jnp.finfo(matrices.dtype).tiny, device_tuning()

    def by_matmul(m: Array) -> Array:
        return matmul(m.mT, m) / ((m * m).sum((1, 2), keepdims=True) + tiny)

    def lanes_last(m: Array, squarings: int = 1) -> Array:
        """With the lane last, each scalar product of a small matrix is one vector instruction."""
        for _ in range(squarings):
            square = sum(row[:, None] * row[None] for row in m)
            m = lax.optimization_barrier(square)  # Computed once.
        return m * (1 / (sum(m[i, i] for i in range(len(m))) + tiny))[None, None]

    _, dim, rank = matrices.shape
    if rank > tuned.most_unrolled_rank:
        return lax.fori_loop(0, _ROUNDS, lambda _, m: by_matmul(m), by_matmul(matrices))
    if dim > tuned.most_unrolled_rank:
        gram = by_matmul(matrices).transpose(1, 2, 0)
    else:
        # Or each row is transposed by a launch of its own.
        gram = lanes_last(lax.optimization_barrier(matrices.transpose(1, 2, 0)))
    each = tuned.squarings_at_once
    power = lax.fori_loop(
        0, _ROUNDS // each, lambda _, m: lanes_last(m, each), gram, unroll=each > 1
    )
    return power.transpose(2, 0, 1)


def _krylov_root(root: Float[Array, "dim rank"]) -> Float[Array, "dim steps"]:
    """A root with few columns and nearly the same widest axis, by Lanczos's method."""
    rank = root.shape[1]
    # The longest row leans towards the answer, and the noise keeps clear of any symmetry.
    noise = jnp.asarray(np.random.default_rng(0).normal(size=rank) / rank**0.5, root.dtype)
    first = polar(polar(root[(root * root).sum(1).argmax()])[0] + noise)[0]

    def extend(carry: tuple[Array, Array], step: Array) -> tuple[tuple[Array, Array], Array]:
        basis, latest = carry
        basis, column = basis.at[step].set(latest), matmul(root, latest)
        once = matmul(column, root)
        once -= matmul(matmul(basis, once), basis)
        twice = once - matmul(matmul(basis, once), basis)
        # If the second pass removes much, the space is exhausted, and what is left is rounding.
        square = (twice * twice).sum()
        new = square > (once * once).sum() / 2
        return (basis, jnp.where(new, twice * lax.rsqrt(square), 0)), column

    start = jnp.zeros((_KRYLOV_STEPS, rank), root.dtype), first
    return lax.scan(extend, start, jnp.arange(_KRYLOV_STEPS))[1].T


_widest = for_one_lane(_widest_of_many)


def orthonormalise(
    rows: Float[Array, "dim n"],
) -> tuple[Float[Array, "dim dim"], Float[Array, "dim n"]]:
    """Return a lower triangle and orthonormal rows, whose product is `rows`.

    A row that has nothing new gives a row of zeros, and a zero on the diagonal.
    """
    order = jnp.arange(len(rows))

    def clear(rows: Array, i: Array) -> tuple[Array, Array]:
        row, length = polar(rows[i])
        overlaps = jnp.where(order > i, matmul(rows, row), 0)
        return (rows - overlaps[:, None] * row[None]).at[i].set(row), overlaps.at[i].set(length)

    rows, columns = lax.scan(clear, rows, order)
    return columns.T, rows


def mean_variance(root: Float[Array, "dim n"]) -> Float[Array, ""]:
    """det(root rootᵀ)^(1/dim): the geometric mean of the variances along the principal axes."""
    return jnp.exp(2 * jnp.log(jnp.diag(orthonormalise(root)[0])).mean())
