"""A few hypotheses, or views, of how noisy a person is and how far they depart from the features.

Under each, the person prefers option a to option b with the probability sigmoid(1.7 m / s), where
m = z·W(a − b) − β (a·Wa − b·Wb) / 2. The point z is where they see the target: its features plus
an offset, which `joint.py` keeps. With W = I and β = 1, m is half the difference of the squared
distances. The variance s² holds all that is new in each answer, and what is still unknown of z.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from compsearch_jax.beliefs.principal import Principal

# sigmoid(1.7 x) is within 0.01 of Φ(x).
_LOGIT = 1.7
# The sum of fifteen odds of this size, and its square, are finite.
_SUREST = 30.0


class View(NamedTuple):
    """One hypothesis, in the unit of `Principal`."""

    prior: float
    sigma: float = 0.0
    """Probit's noise."""
    gamma: float = np.inf
    """γ-CKL's sureness, for noise that grows with the distance from the target."""
    departure: float = 0.0
    """The variance of an item's offset, over that of the features."""
    tilt: float = 0.0
    """An axis of this variance counts half in W, and narrower ones count less."""
    pull: float = 1.0
    """β. Below 1, an option near the items' mean is thought poorly described, not close to all."""
    faith: float = 1.0
    """How far the view relies on the features: its prior is multiplied by trust to this power."""


# Real people's judgments fit a network's features best with some tilt and a pull near a half.
# Simulated people with noisy or warped features need neither, so there are views of both sorts.
VIEWS = (
    View(0.6, sigma=0.03),
    View(1.2, sigma=0.12),
    View(1.2, sigma=0.3),
    View(0.6, sigma=0.7),
    View(0.4, sigma=1.6),
    View(0.6, gamma=5),
    View(0.6, sigma=0.2, departure=0.1),
    View(0.5, sigma=0.3, departure=0.3, tilt=0.05, faith=0.5),
    View(1.0, sigma=0.2, departure=0.55, tilt=0.5, pull=0.5, faith=0),
    View(1.0, sigma=0.3, departure=0.8, tilt=0.1, pull=0.75, faith=0),
    View(1.0, sigma=0.2, departure=1.5, tilt=0.2, pull=0.5, faith=0),
)
# The more independent axes the features have, the less likely a person is to weigh them alike.
# Trust starts at the first of these, and has halved at the second's effective number of axes.
_MOST_TRUST, _HALF_TRUST_AXES = 1.5, 25.0
# Screens are chosen with this trust. If the features are right, a bold screen gains much; if they
# are wrong, it loses little, and soon shows it.
_BOLD_TRUST = 8.0
# The target's offset has this share of the departure as its variance, along every axis alike. That
# ranked targets better than variances in proportion to the features' own.
_TARGET_SHARE = 0.6


class Blur(NamedTuple):
    """The part of s² that is a polynomial in the two options' summed squared distances."""

    constant: Float[Array, "views"]
    linear: Float[Array, "views"]
    square: Float[Array, "views"]

    def steepness(
        self, variance: Float[Array, "views n"], squares: Float[Array, "#views n"]
    ) -> Float[Array, "views n"]:
        """1.7 / s, given the other parts of s² as `variance`."""
        constant, linear, square = (part[:, None] for part in self)
        variance += constant + squares * (linear + square * squares)
        return _LOGIT * lax.rsqrt(jnp.maximum(variance, jnp.finfo(variance.dtype).tiny ** 0.75))


class Views(NamedTuple):
    """What the hypotheses come to for one catalogue."""

    prior: Float[Array, "views"]
    hope: Float[Array, "views"]
    """The factor on each view's probability when a screen is chosen."""
    noise: Float[Array, "views"]
    """σ²."""
    weights: Float[Array, "views leading"]
    """The diagonal of W."""
    rest_weight: Float[Array, "views"]
    """W on all other axes."""
    pull: Float[Array, "views"]
    offset_variances: Float[Array, "views leading"]
    """Of the target's offset, before any answer."""
    blur: Blur


def odds(logit: Float[Array, "..."]) -> Float[Array, "..."]:
    return jnp.exp(jnp.clip(logit, -_SUREST, _SUREST))


@jax.jit
def views_of(items: Principal, hypotheses: tuple[View, ...] = VIEWS) -> Views:
    """Fit `hypotheses` to the spread of `items`."""
    leading, tiny = len(items.columns), 1e-12
    variances = items.variances + tiny
    table = jnp.asarray(hypotheses, variances.dtype)
    prior, sigma, gamma, departure, tilt, pull, faith = table.T
    axes = variances.sum() ** 2 / jnp.square(variances).sum()
    trust = _MOST_TRUST / (1 + (axes / _HALF_TRUST_AXES) ** 2)
    prior *= trust**faith
    weights = variances[None] / (variances[None] + tilt[:, None])
    # The variance of z·Wa between two random items, by axis.
    products = jnp.square(weights * variances[None])
    rest = jnp.square(variances[leading:])
    rest_weight = (weights[:, leading:] * rest[None]).sum(1) / jnp.maximum(rest.sum(), tiny**2)
    # The options' own offsets are new in each answer, and so is the target's along the other axes.
    constant = 3 * departure**2 * products.sum(1) + 2 * departure * products[:, leading:].sum(1)
    linear = departure * products.sum(1) / variances[:leading].sum()
    return Views(
        prior=prior / prior.sum(),
        hope=(_BOLD_TRUST / trust) ** faith,
        noise=sigma**2,
        weights=weights[:, :leading],
        rest_weight=rest_weight,
        pull=pull,
        offset_variances=jnp.tile(_TARGET_SHARE * departure[:, None], leading),
        blur=Blur(constant, linear, jnp.square(_LOGIT / (2 * gamma))),
    )
