import numpy as np
import pytest
from scipy import stats

from compsearch_jax.numerics.intervals import interval_of_mean, jackknife_variance

VALUES = np.array([4.0, 8, 7, 1, 2.5])


def test_the_interval_of_a_mean_is_scipys():
    ends = stats.ttest_1samp(VALUES, 0).confidence_interval()
    assert interval_of_mean(VALUES) == pytest.approx((4.5, *ends))


def test_the_jackknife_of_a_mean_gives_its_standard_error():
    without = [np.delete(VALUES, one).mean() for one in range(len(VALUES))]
    assert jackknife_variance(without) == pytest.approx(stats.sem(VALUES) ** 2)
