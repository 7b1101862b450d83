import numpy as np
import pytest
from scipy import spatial, stats

import compsearch_jax as cs

RNG = np.random.default_rng(0)
POINTS = RNG.normal(size=(40, 3))


def test_procrustes_undoes_a_rigid_motion_of_each_draw():
    moved = POINTS @ stats.ortho_group.rvs(3, size=5, random_state=0) + RNG.normal(size=(5, 1, 3))
    np.testing.assert_allclose(cs.procrustes(moved, POINTS), [POINTS] * 5, atol=1e-12)


def test_with_scale_it_leaves_the_disparity_that_scipy_does():
    other = 7 * POINTS[:, ::-1] + RNG.normal(size=POINTS.shape)
    left = np.sum((cs.procrustes(other, POINTS, scale=True) - POINTS) ** 2) / (
        40 * POINTS.var(0).sum()
    )
    assert left == pytest.approx(spatial.procrustes(POINTS, other)[2])


@pytest.mark.parametrize(
    ("share", "squared", "dim"),
    [(0.6, False, 1), (0.61, False, 2), (0.99, False, 3), (1, False, 3), (0.95, True, 2)],
)
def test_the_energy_is_counted_from_the_largest_value(share, squared, dim):
    axes = np.diag([1.0, 6, 0, 3])
    assert cs.energy_dim(np.vstack([axes, -axes]) + 50, share=share, squared=squared) == dim
