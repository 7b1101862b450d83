"""The probabilities of preferences, averaged over what a fit is unsure of."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from compsearch_jax.beliefs.taste import LOGISTIC_VARIANCE, log_prob_of_margin
from compsearch_jax.judgments.answers import Answers

_DRAWS = 64


class Liking(NamedTuple):
    """Gaussians over the people's ideal points. A last row stands for a new person."""

    mean: Float[Array | np.ndarray, "people dim"]
    std: Float[Array | np.ndarray, "people dim"]
    noise: Float[Array | np.ndarray, "people"]
    """The variance of a margin that neither the person's point nor the items' explain."""

    def predict(self, points: Array, std: Array, answers: Answers) -> tuple[Array, Array]:
        """The fields of a `Prediction`, for items at `points` with the deviations `std`."""
        ids = jnp.maximum(answers.ids, 0)
        assert answers.people is not None
        people = jnp.minimum(answers.people, len(self.mean) - 1)
        ideal, unsure, noise = (jnp.asarray(table)[people][None] for table in self)
        points, blur = points[ids], jnp.square(std[ids])
        utilities = (points * (2 * ideal - points) - blur).sum(2)
        doubts = utility_variance(points, blur, ideal, jnp.square(unsure))
        margins = utilities[:1] - utilities[1:]
        variance = 4 * jnp.square((points[:1] - points[1:]) * unsure).sum(2)
        variance += doubts[:1] + doubts[1:] + noise
        contests = jnp.stack([log_prob_of_margin(x, variance) for x in (margins, -margins)])
        if len(ids) == 2:
            return contests[0, 0], contests

        offered = jnp.asarray(answers.offered)
        sharpness = jnp.sqrt(LOGISTIC_VARIANCE / (noise + 2 * doubts.mean(0, where=offered)[None]))

        def at(draw: Array) -> Array:
            moved = sharpness * (utilities + 2 * (points * unsure * draw[None, None]).sum(2))
            return moved[0] - jax.nn.logsumexp(moved, 0, where=offered)

        draws = jax.random.normal(jax.random.key(0), (_DRAWS // 2, points.shape[2]), points.dtype)
        return jax.nn.logmeanexp(lax.map(at, jnp.vstack([draws, -draws])), 0), contests


def utility_variance(points: Any, blur: Any, ideal: Any, unsure: Any) -> Any:
    """What doubt about an item's place adds to the variance of its utility.

    `blur` and `unsure` are the variances of the item's point and of the `ideal` one, by axis.
    """
    return (4 * blur * ((ideal - points) ** 2 + unsure + blur / 2)).sum(-1)
