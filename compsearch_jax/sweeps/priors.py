"""How likely each item is to be the target, for any number of items."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from compsearch_jax.beliefs.discrete import check_prior
from compsearch_jax.models.spec import parse_number
from compsearch_jax.sweeps.specs import parse_argument


class Prior(NamedTuple):
    name: str
    """As the output gives it."""
    weights: Callable[[int], np.ndarray]
    """For so many items."""


def as_prior(given: Prior | str | ArrayLike) -> Prior:
    """From zipf[:S], or from a weight for each item."""
    if isinstance(given, Prior):
        return given
    if isinstance(given, str):
        return parse_argument("prior", given, zipf)
    return Prior("weights", lambda count: check_prior(given, count))


def zipf(text: str) -> Prior:
    name, _, number = text.partition(":")
    if name.lower() != "zipf":
        raise ValueError("give zipf[:S], or a weight for each item")
    power = parse_number(number or "1")
    if not 0 <= power < np.inf:
        raise ValueError("the power must be finite and not negative")
    return Prior(text, lambda count: np.arange(1.0, count + 1) ** -power)
