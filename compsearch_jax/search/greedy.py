"""GaussSearch with its probes beside the mean, where the target is likeliest."""

from __future__ import annotations

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from compsearch_jax.beliefs.gaussian import Gaussian
from compsearch_jax.numerics.directions import rough_axes
from compsearch_jax.search.gauss import GaussSearch

# In deviations. At 0 the items alone decide the bisector, and at 1 the options are less likely.
_REACH = 0.5


class GreedySearch(GaussSearch):
    """Keep a Gaussian belief, and ask for the items half a deviation to each side of its mean.

    Under Probit only a pair's bisector decides what its answer tells. This pair has about the same
    one as `GaussSearch`'s, and is likelier to hold the target, so a search ends about a quarter
    sooner. Nothing is drawn: the same answers always lead to the same questions.

    The arguments are those of `GaussSearch`. With `repeat=True` it draws its probes as that does,
    since fixed ones would come to show one pair for ever.

    >>> import jax, compsearch_jax as cs
    >>> search = cs.GreedySearch(jnp.arange(101.0)[:, None], cs.Probit(sigma=3))
    >>> key = jax.random.key(0)
    >>> sorted(search.ask(key, search.init(key)).ids.tolist())  # The deviation is 29.3.
    [35, 65]
    """

    def _probes(self, key: PRNGKeyArray, belief: Gaussian) -> Float[Array, "k dim"]:
        if self.repeat:
            return super()._probes(key, belief)
        offsets = _REACH * rough_axes(belief._root, self.options // 2)
        return belief.mean[None] + jnp.stack([offsets, -offsets], 1).reshape(self.options, -1)
