import numpy as np
import pytest
from reference import uniform_items

import compsearch_jax as cs
from compsearch_jax.beliefs.density import Density
from compsearch_jax.beliefs.gaussian import fit_gaussian

ITEMS = uniform_items(40, 5) - 0.5
SETS = {
    "plain": ITEMS,
    "mixed units": ITEMS * np.logspace(-15, 15, 5, dtype=np.float32),
    "a constant column": np.c_[ITEMS, 0 * ITEMS[:, 0]],
    "collinear columns": np.c_[ITEMS, ITEMS[:, :2] / 3],
    "more dimensions than items": uniform_items(12, 200) - 0.5,
}


@pytest.mark.parametrize("name", SETS)
def test_scores_are_the_mahalanobis_distance_within_the_beliefs_span(name):
    points = SETS[name]
    belief = prior = fit_gaussian(points)
    unit = np.where(points.any(0), np.abs(points).max(0), 1)
    for point in points[:6]:
        belief = cs.ep_update(belief, point / unit / unit, 0, 0.1)
    root = np.asarray(belief._root, float) / unit[:, None]
    white = np.linalg.pinv(root, 1e-5) @ ((points - np.asarray(belief.mean)) / unit).T
    scores = Density.around(prior).log_scores(belief, points)
    np.testing.assert_allclose(scores, -np.square(white).sum(0) / 2, atol=0.01)
