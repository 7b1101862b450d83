"""The setting `preference`, in which a fit gives the items, the people and how they answer."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from compsearch_jax.embedding.preferences.result import Preferences
from compsearch_jax.files import embeddings
from compsearch_jax.files.read_items import embedding_header
from compsearch_jax.host.archives import decoding
from compsearch_jax.numerics.errors import BadArgument, named_errors, option
from compsearch_jax.sweeps.settings import NEEDS_A_FIT

_SAMPLED_PAIRS, _PAIRS_A_BLOCK = 2**18, 2**13
_NO_TARGET_ITEM = "their targets are people drawn from the crowd, and not items"
_WHY_NOT = {
    "model": "the strategies assume that of the fit; to change who answers, give {oracle}",
    "flip_rate": "the fit has learnt how noisy the answers are",
    "prior": _NO_TARGET_ITEM,
    "claims": _NO_TARGET_ITEM,
    "oracle_items": "the crowd has no place among other features",
    "normalize": "it would move the items away from the crowd",
    "precision": "it bounds the squared error, and not the ranking's; give {searches}",
}


def preference_fit(items: Any) -> Preferences | None:
    """The fit, if `items` is a fit to preferences or the path of one."""
    if not isinstance(items, str | os.PathLike):
        return items if isinstance(items, Preferences) else None
    with named_errors(path := Path(items)):
        if (header := embedding_header(path)) is None or "crowd" not in header:
            return None
        with decoding("an embedding"):
            return preference_fit(embeddings.load_npz(path, header))


def check_arguments(fit: Preferences | None, **given: Any) -> None:
    """Refuse those that were `given`, of the arguments that this setting has no use for."""
    if fit is None:
        raise BadArgument("setting", f"preference {NEEDS_A_FIT}")
    for name, value in given.items():
        if value is not None and value is not False:
            why = _WHY_NOT[name].format(oracle=option("oracle"), searches=option("searches"))
            raise BadArgument(name, f"does not apply to searches for preferences: {why}")


def error_of_the_crowd(fit: Preferences) -> float:
    """Kendall's tau distance before any question, when each person is taken for the average one.

    It comes from a fixed sample of people and pairs, and has a standard error below 0.001.
    """
    rng, points = np.random.default_rng(0), np.asarray(fit.points, float)
    mean, root = np.asarray(fit.crowd.mean, float), np.asarray(fit.crowd._root, float)
    wrong = 0
    for _ in range(_SAMPLED_PAIRS // _PAIRS_A_BLOCK):
        first = rng.integers(len(points), size=_PAIRS_A_BLOCK)
        second = (first + rng.integers(1, len(points), _PAIRS_A_BLOCK)) % len(points)
        gap, middle = points[first] - points[second], (points[first] + points[second]) / 2
        usual = (gap * (mean - middle)).sum(1)
        own = usual + np.linalg.norm(gap @ root, axis=1) * rng.normal(size=_PAIRS_A_BLOCK)
        wrong += int((usual * own < 0).sum())
    return round(wrong / _SAMPLED_PAIRS, 3)
