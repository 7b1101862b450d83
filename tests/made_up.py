"""A fit to preferences that no fitting has made."""

import numpy as np

import compsearch_jax as cs
from compsearch_jax.embedding.preferences.people import IdealPoints


def preferences(points, mean, cov, people=20, **fields):
    """Its people are drawn from the crowd, and the first looks random."""
    ideal = np.random.default_rng(0).multivariate_normal(mean, cov, people).astype(np.float32)
    guessing = np.where(np.arange(people) == 0, 10.0, -10.0)
    return cs.Preferences(
        ids=np.arange(len(points)),
        points=points,
        std=np.zeros_like(points),
        model=cs.STE(),
        method="variational",
        crowd=cs.Gaussian.from_moments(np.float32(mean), np.float32(cov)),
        people=IdealPoints(np.arange(people), ideal, 0 * ideal, np.full(people, 30), guessing),
        **fields,
    )
