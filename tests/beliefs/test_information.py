import itertools

import jax
import numpy as np
import pytest
from scipy import special, stats

from compsearch_jax.beliefs.information import probit_information


def by_quadrature(one, other, root, sigma):
    normal = (one - other) / np.linalg.norm(one - other)
    deviations = stats.norm.ppf((np.arange(20_000) + 0.5) / 20_000)
    margins = np.linalg.norm(normal @ root) * deviations - normal @ (one + other) / 2
    probs = special.ndtr(margins / sigma) if sigma else 1.0 * (margins > 0)
    return stats.bernoulli.entropy(probs.mean()) - stats.bernoulli.entropy(probs).mean()


@pytest.mark.parametrize("rank", [2, 40])
def test_the_closed_form_is_within_three_thousandths_of_a_nat_at_any_scale(rank):
    rng = np.random.default_rng(0)
    points, root = rng.normal(size=(7, 3)), rng.normal(size=(3, rank)) / rank**0.5
    points[6] = points[0]
    for sigma in 0, 0.05, 0.5, 5:
        expected = np.zeros((7, 7))
        for i, j in set(itertools.combinations(range(7), 2)) - {(0, 6)}:
            expected[i, j] = expected[j, i] = by_quadrature(points[i], points[j], root, sigma)
        for scale in 1, 1e-25, 1e25:
            found = jax.jit(probit_information)(scale * points, scale * root, scale * sigma)
            np.testing.assert_allclose(found, expected, atol=3e-3)
