import dataclasses

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from reference import uniform_items

import compsearch_jax as cs
from compsearch_jax.simulation.statistics import reach_precision
from compsearch_jax.simulation.targets import search_keys
from compsearch_jax.simulation.tickets import Ranges, in_halves

KEY = jax.random.key(3)
SEARCH = cs.GaussSearch(uniform_items(200, 3), cs.Probit(0.11))
FREE = cs.FreeGaussSearch(2, cs.Probit(0.3))
NUMBERS = st.sets(st.integers(0, 40))


def ranges(numbers):
    return Ranges.of(np.array([*numbers], int))


@given(NUMBERS, NUMBERS, st.integers(0, 45), st.integers(1, 5))
def test_ranges_act_as_sets(one, other, count, shares):
    assert len(ranges(one)) == len(one)
    assert (ranges(one) ^ ranges(other)).numbers().tolist() == sorted(one ^ other)
    assert ranges(one).first(count).numbers().tolist() == sorted(one)[:count]
    pieces = [ranges(one).share(index, shares).numbers().tolist() for index in range(shares)]
    assert [number for piece in pieces for number in piece] == sorted(one)
    assert max(map(len, pieces)) - min(map(len, pieces)) <= 1


def test_a_summary_has_the_statistics_of_the_same_searches(either_tuning):
    how = {"searches": 9000, "budget": 12}
    summary, result = cs.stream(KEY, SEARCH, **how), cs.simulate(KEY, SEARCH, **how)
    assert summary.endings == result.endings
    assert 0 < summary.endings[cs.Status.OUT_OF_BUDGET] < 4000
    assert summary.mean_queries == pytest.approx(result.queries.mean(), rel=1e-12)
    assert summary.stderr_queries == pytest.approx(result.stderr_queries, rel=1e-9)
    shares = [0, 0.3, 0.5, 1]
    np.testing.assert_array_equal(summary.quantile(shares), result.quantile(shares))
    np.testing.assert_array_equal(summary.share_within(range(14)), result.share_within(range(14)))

    how["oracle"] = cs.Probit(0.2)
    grouped = cs.stream(KEY, SEARCH, **how).compare(summary)
    paired = cs.simulate(KEY, SEARCH, **how).compare(result)
    assert (grouped.mean, grouped.ratio) == pytest.approx((paired.mean, paired.ratio))
    # An error from 4,096 groups has itself a relative error of 1/√8,190.
    assert grouped.stderr == pytest.approx(paired.stderr, rel=4 / 8190**0.5)
    with pytest.raises(ValueError, match="same targets"):
        cs.stream(jax.random.key(4), SEARCH, **how).compare(summary)


@pytest.mark.slow
def test_errors_and_curves_are_those_of_the_same_searches(either_tuning):
    how = {"searches": 3000, "budget": 20, "record": [5, 20]}
    summary, result = cs.stream(KEY, FREE, **how), cs.simulate(KEY, FREE, **how)
    for name in "mean_squared_error", "stderr_squared_error":
        assert getattr(summary, name) == pytest.approx(getattr(result, name), rel=1e-6)
        np.testing.assert_allclose(getattr(summary.curves, name), getattr(result.curves, name))
    assert summary.median_log10_distance == pytest.approx(result.median_log10_distance, abs=0.02)
    assert np.isnan(summary.mean_kendall_tau)


def test_a_stream_resumes_from_any_chunk_and_its_memory_does_not_grow():
    seen = []
    whole = cs.stream(KEY, SEARCH, searches=40_000, budget=12, on_chunk=seen.append)
    assert 0 < seen[len(seen) // 2].done < 40_000
    resumed = cs.stream(KEY, SEARCH, searches=40_000, budget=12, resume=seen[len(seen) // 2])
    assert (resumed.endings, resumed.mean_queries) == (whole.endings, whole.mean_queries)
    assert max(np.size(part) for one in seen for part in one._totals.bundle().values()) <= 4096
    with pytest.raises(ValueError, match=r"oracle\.sigma was"):
        cs.stream(KEY, SEARCH, searches=40_000, budget=12, oracle=cs.Probit(0.9), resume=whole)
    with pytest.raises(ValueError, match="key was"):
        cs.stream(jax.random.key(4), SEARCH, searches=40_000, budget=12, resume=whole)


def test_no_count_overflows_and_no_key_returns_past_32_bits():
    def after(start):
        """The next 1,000 searches, as if `start` had all taken one query."""
        none = cs.stream(KEY, SEARCH, searches=1000, budget=12)
        fields = {"endings": np.array([8 + cs.Status.FOUND]), "counts": np.array([start])}
        totals = dataclasses.replace(none._totals, ended=Ranges.below(start), **fields)
        earlier = dataclasses.replace(none, _totals=totals)
        summary = cs.stream(KEY, SEARCH, searches=start + 1000, budget=12, resume=earlier)
        assert summary.done == start + 1000
        return round((summary.mean_queries - 1) * summary.done) + 1000

    first = cs.simulate(KEY, SEARCH, searches=1000, budget=12)
    totals = [first.queries.sum(), *map(after, (2**31 - 500, 2**31, 2**32, 10**12))]
    assert len(set(totals)) == 5
    assert np.ptp(totals) < 7 * 1000 * first.stderr_queries
    numbers = np.array([0, 1, 2**31 - 1, 2**31, 2**31 + 1, 2**32 - 1, 2**32, 2**32 + 1, 10**14])
    keys = jax.random.key_data(search_keys(KEY, in_halves(numbers, 9)))
    assert len(np.unique(keys, axis=0)) == 9
    np.testing.assert_array_equal(keys[2], jax.random.key_data(jax.random.fold_in(KEY, 2**31 - 1)))


def test_precision_is_reached_without_waste_and_survives_a_restart():
    seen = []
    summary = cs.stream(KEY, SEARCH, precision=0.015, budget=12, on_chunk=seen.append)
    assert 0.8 * 0.015 < summary.stderr_queries < 0.015
    assert len({one._planned for one in seen}) > 2
    for earlier in seen[0], seen[len(seen) // 2]:
        resumed = cs.stream(KEY, SEARCH, precision=0.015, budget=12, resume=earlier)
        assert (resumed.done, resumed.mean_queries) == (summary.done, summary.mean_queries)
    with pytest.raises(ValueError, match="would take about"):
        reach_precision(lambda _: [summary], [], 1e-300, 10**14)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"searches": 10, "precision": 1}, "not both"),
        ({"precision": 0}, "precision"),
        ({"precision": np.nan}, "precision"),
        ({"searches": 10**15}, "searches"),
        ({"record": True}, "no traces"),
        ({"resume": 3}, "must be a Summary"),
        ({"box": [[1, 1, 1], [0, 0, 0]]}, "lower and an upper corner"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        cs.stream(KEY, SEARCH, **arguments)
