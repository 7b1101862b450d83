"""The searches that the checks for a GPU share."""

import copy

import numpy as np

import compsearch_jax as cs
from compsearch_jax.embedding.preferences.people import IdealPoints

PROBIT, CKL = cs.Probit(0.11), cs.GammaCKL(5)
LOGISTIC = cs.Logistic(1.5637, scheme="normalized")


def uniform(count: int, dim: int = 5) -> np.ndarray:
    """The yardstick draws the same items."""
    return np.random.default_rng(0).random((count, dim), np.float32)


def with_method(search: cs.GaussSearch, method: str) -> cs.GaussSearch:
    """The same search, which on an accelerator finds the nearest item by `method`."""
    index, search = search._catalogue.index.replace(on_accelerator=method), copy.copy(search)
    search._set(_catalogue=search._catalogue.replace(index=index))
    return search


def liked(count: int, dim: int = 10) -> cs.Preferences:
    """A fit to preferences, with a crowd and none of its people."""
    points, nobody = uniform(count, dim), np.zeros(0)
    return cs.Preferences(
        ids=np.arange(count),
        points=points,
        std=points / 10,
        model=cs.STE(),
        crowd=cs.Gaussian.from_moments(np.zeros(dim), np.eye(dim)),
        people=IdealPoints(nobody, points[:0], points[:0], nobody, nobody),
    )


def ideal_point(utility: str) -> cs.IdealPointSearch:
    """At the size of the foods of Canal et al. (2019)."""
    return cs.IdealPointSearch(2 * uniform(12_624, 4) - 1, LOGISTIC, utility=utility)
