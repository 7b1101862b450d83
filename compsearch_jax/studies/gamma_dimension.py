"""The γ that keeps answers as sure as they are in two dimensions (thesis Figure 2.4)."""

import numpy as np
from scipy import optimize

import compsearch_jax as cs


def error_rate(gamma: float, triplets: np.ndarray) -> float:
    anchor, one, other = triplets
    first = np.exp(cs.GammaCKL(gamma).log_prob(anchor, one, other))
    return float(np.minimum(first, 1 - first).mean())


def matching_gamma(rate: float, triplets: np.ndarray) -> float:
    return optimize.brentq(lambda gamma: error_rate(gamma, triplets) - rate, 0.1, 1e4, xtol=1e-3)


def run(study: cs.Study) -> None:
    dims = study.setting("dims", [2, 5, 10, 20, 30, 40, 50], quick=[2, 10, 30])
    shape = study.setting("repeats", 10, quick=3), 3, study.setting("triplets", 10_000)
    places = {"Target at the centre of a ball": 0, "Target anywhere in the ball": 1}
    for title, reach in places.items():
        sets = []
        for dim in dims:
            points = study.rng.normal(size=(*shape, dim))
            points /= np.linalg.norm(points, axis=-1, keepdims=True)
            points *= study.rng.random((*shape, 1)) ** (1 / dim)
            points[:, 0] *= reach
            sets.append(points.astype(np.float32))
        panel = study.panel(title, "dimension d", "γ for the same error rate")
        for first in study.setting("gammas", [2, 5, 10]):
            rates = [error_rate(first, triplets) for triplets in sets[0]]
            found = np.array([[*map(matching_gamma, rates, repeats)] for repeats in sets])
            error = found.std(1, ddof=1) / shape[0] ** 0.5
            panel.line(f"γ = {first} at d = 2", dims, found.mean(1), error)
