"""Where a target that is a point may be, before any answer."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from compsearch_jax.beliefs.gaussian import Gaussian
from compsearch_jax.numerics.checks import is_traced
from compsearch_jax.numerics.errors import BadArgument
from compsearch_jax.numerics.safe import matmul

# A box that holds this share of a Gaussian is missed in all rounds once in 10¹³ draws.
_LEAST_SHARE, _MOST_ROUNDS = 0.03, 1000
_TRIED_DRAWS = 4096
_REACH = 6
"""In standard deviations."""


class Region(NamedTuple):
    """Uniform in `box`, or else `gaussian`, cut off at the walls of any `box`.

    A Gaussian's points are held by their *coordinates* z, as mean + root z. The density of those
    is exact however thin the Gaussian is. In a plain box a point is its own coordinates.
    """

    box: Any = None
    gaussian: Gaussian | None = None

    @property
    def dim(self) -> int:
        return len(self.box[0] if self.gaussian is None else self.gaussian.mean)

    def astype(self, dtype: Any) -> "Region":
        return jax.tree.map(lambda leaf: leaf.astype(dtype), self)

    def corners(self) -> Float[np.ndarray, "2 dim"]:
        """Of a box that holds practically all of it."""
        if self.box is not None:
            return np.asarray(self.box, float)
        assert self.gaussian is not None
        reach = _REACH * np.linalg.norm(np.asarray(self.gaussian._root, float), axis=1)
        return np.asarray(self.gaussian.mean, float) + np.stack([-reach, reach])

    def draw(self, key: PRNGKeyArray, count: int) -> Float[Array, "rank count"]:
        """The coordinates of random points."""
        if self.gaussian is None:
            low, high = self.box[:, :, None]
            return low + (high - low) * jax.random.uniform(key, (len(low), count), low.dtype)
        root = self.gaussian._root

        def fresh(turn: Any) -> Array:
            shape = root.shape[1], count
            return jax.random.normal(jax.random.fold_in(key, turn), shape, root.dtype)

        def some_outside(carry: tuple[Array, Array]) -> Array:
            turn, drawn = carry
            return (turn < _MOST_ROUNDS) & ~self.holds(drawn).all()

        def redraw(carry: tuple[Array, Array]) -> tuple[Array, Array]:
            turn, drawn = carry
            return turn + 1, jnp.where(self.holds(drawn)[None], drawn, fresh(turn))

        if self.box is None:
            return fresh(0)
        return lax.while_loop(some_outside, redraw, (jnp.int32(1), fresh(0)))[1]

    def place(self, coordinates: Float[Array, "rank n"]) -> Float[Array, "dim n"]:
        """The points that have these coordinates."""
        if self.gaussian is None:
            return coordinates
        return self.gaussian.mean[:, None] + matmul(self.gaussian._root, coordinates)

    def holds(self, coordinates: Float[Array, "rank n"]) -> Bool[Array, "n"]:
        if self.box is None:
            return jnp.ones(coordinates.shape[1], bool)
        (low, high), points = self.box[:, :, None], self.place(coordinates)
        return ((low <= points) & (points <= high)).all(0)

    def log_density(self, coordinates: Float[Array, "rank n"]) -> Float[Array, "n"] | float:
        """Of coordinates that it `holds`, up to a constant."""
        return 0.0 if self.gaussian is None else -(coordinates * coordinates).sum(0) / 2


def checked_region(box: Any, prior: Any, dim: int, dtype: Any) -> Region:
    """From a strategy's arguments of these names, of which one may be None."""
    if prior is not None and not isinstance(prior, Gaussian):
        raise BadArgument(
            "prior", f"must be a Gaussian, such as a fit's crowd; got {type(prior).__name__}"
        )
    if prior is not None and prior.mean.shape != (dim,):
        raise BadArgument("prior", f"has a mean of shape {prior.mean.shape}, the items {dim} axes")
    if box is not None:
        box = box if isinstance(box, jax.Array) else jnp.asarray(box, dtype)
        is_shaped = box.shape == (2, dim)
        if not is_shaped or not (is_traced(box) or _has_room(np.asarray(box, dtype))):
            cause = f"must be a lower and an upper corner, finite and of shape (2, {dim})"
            raise BadArgument("box", f"{cause}; got {box}")
    if box is not None and prior is not None and not is_traced(box, prior):
        _check_overlap(np.asarray(box), prior)
    return jax.tree.map(lambda leaf: jnp.asarray(leaf, dtype), Region(box, prior))


def _has_room(box: np.ndarray) -> bool:
    return bool(np.isfinite(box).all() and (box[0] < box[1]).all())


def _check_overlap(box: np.ndarray, prior: Gaussian) -> None:
    noise = np.random.default_rng(0).normal(size=(_TRIED_DRAWS, prior._root.shape[1]))
    points = np.asarray(prior.mean) + noise @ np.asarray(prior._root).T
    if (share := ((box[0] <= points) & (points <= box[1])).all(1).mean()) < _LEAST_SHARE:
        raise BadArgument(
            "box",
            f"holds {share:.1%} of the prior, and must hold {_LEAST_SHARE:.0%}; widen it, or omit "
            "one of the two",
        )
