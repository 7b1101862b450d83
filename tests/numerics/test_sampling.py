import jax
import numpy as np
import pytest
from scipy import stats

from compsearch_jax.numerics.directions import mean_variance, orthonormalise
from compsearch_jax.numerics.reductions import highest
from compsearch_jax.numerics.sampling import draw_distinct, draw_evenly, draw_pairs

KEY = jax.random.key(0)


@pytest.mark.parametrize(("size", "count"), [(50, 200), (3001, 100), (100_003, 7)])
def test_even_draws_are_those_of_a_float64_running_sum(size, count, either_tuning):
    rng = np.random.default_rng(0)
    weights = (rng.random(size) ** 8 * (rng.random(size) < 0.3)).astype(np.float32)
    drawn = np.asarray(jax.jit(draw_evenly, static_argnums=2)(KEY, weights, count))
    places = (np.arange(count) + float(jax.random.uniform(KEY))) / count
    ends = weights.cumsum(dtype=float) / weights.sum(dtype=float)
    assert (weights[drawn] > 0).all()
    assert (places < ends[drawn] + 1e-6).all()
    assert (places > np.append(0, ends)[drawn] - 1e-6).all()


def test_subsets_and_pairs_are_uniform():
    subsets = jax.vmap(lambda key: draw_distinct(key, 6, 3))(jax.random.split(KEY, 10_000))
    for draws, kinds in (np.sort(subsets), 20), (draw_pairs(KEY, 5, 10_000).T, 20):
        distinct, counts = np.unique(draws, axis=0, return_counts=True)
        assert len(distinct) == kinds
        assert (distinct[:, 0] != distinct[:, 1]).all()
        assert stats.chisquare(counts).pvalue > 1e-4


def test_highest_is_argmax_with_ties_and_infinities(either_tuning):
    table = np.random.default_rng(0).integers(4, size=(30, 8)).astype(np.float32)
    table[:, 0], table[-1, 1] = -np.inf, np.inf
    np.testing.assert_array_equal(highest(table), table.argmax(0))


def test_gram_schmidt_factors_the_rows():
    rows = np.random.default_rng(0).normal(size=(3, 20)) * [[1e-12], [1], [1e9]]
    lower, basis = map(np.asarray, orthonormalise(rows.astype(np.float32)))
    np.testing.assert_allclose(basis @ basis.T, np.eye(3), atol=1e-6)
    np.testing.assert_allclose(lower, np.linalg.cholesky(rows @ rows.T), rtol=1e-4)
    expected = np.linalg.det(rows @ rows.T) ** (1 / 3)
    assert mean_variance(rows.astype(np.float32)) == pytest.approx(expected, rel=1e-4)
