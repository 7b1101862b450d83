"""The searches that the checks for a GPU share."""

import copy

import numpy as np

import compsearch_jax as cs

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


def ideal_point(utility: str) -> cs.IdealPointSearch:
    """At the size of the foods of Canal et al. (2019)."""
    return cs.IdealPointSearch(2 * uniform(12_624, 4) - 1, LOGISTIC, utility=utility)
