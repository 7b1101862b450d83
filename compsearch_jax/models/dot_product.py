"""The model of a sparse embedding."""

from jaxtyping import Array, ArrayLike, Float

from compsearch_jax.numerics.checks import as_floats, same_rank
from compsearch_jax.numerics.logistic import log_sigmoid
from compsearch_jax.numerics.pytree import Pytree


class DotProduct(Pytree):
    """A pair of items is chosen in proportion to exp(x·y) (Hebart et al. 2020).

    It is no `ChoiceModel`, since those depend on distances alone and so ignore the origin.
    """

    def log_prob(self, anchor: ArrayLike, near: ArrayLike, far: ArrayLike) -> Float[Array, "..."]:
        """Log-probability that `near` is chosen over `far`. Points are (..., dim) and broadcast."""
        anchor, near, far = same_rank(*as_floats(anchor, near, far))
        return log_sigmoid((anchor * (near - far)).sum(-1))
