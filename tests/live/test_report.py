import numpy as np
import pytest
import scipy.stats

from compsearch_jax.live.search.trials import Totals, interval


def test_with_one_search_each_the_intervals_are_students():
    first, second = np.random.default_rng(0).normal(size=(2, 9))
    ours, theirs = Totals(first, np.ones(9)), Totals(second, np.ones(9))
    for figures, test in (
        (interval(ours), scipy.stats.ttest_1samp(first, 0)),
        (interval(ours, theirs), scipy.stats.ttest_rel(first, second)),
    ):
        assert (figures["low"], figures["high"]) == pytest.approx(test.confidence_interval())


def test_intervals_cover_where_visitors_differ_in_skill_and_in_zeal():
    rng, runs, hits = np.random.default_rng(0), 2000, np.zeros(2)
    for _ in range(runs):
        counts, skill = rng.geometric(0.2, 24) + rng.integers(-1, 1, (2, 24)), rng.normal(0, 2, 24)
        ours, theirs = (
            Totals(rng.normal(n * (mean + skill), 2 * n**0.5), n)
            for n, mean in zip(counts, (7, 6), strict=True)
        )
        both = (interval(ours), 7), (interval(ours, theirs), 1)
        hits += [figures["low"] < truth < figures["high"] for figures, truth in both]
    assert hits / runs == pytest.approx(0.95, abs=4 * (0.95 * 0.05 / runs) ** 0.5)


def test_too_little_gives_no_interval():
    one, none = Totals(np.array([6.0, 0]), np.array([2, 0])), Totals(np.zeros(2), np.zeros(2))
    assert interval(one) == {"mean": 3, "stderr": None, "low": None, "high": None}
    assert set(interval(one, none).values()) == {None}
