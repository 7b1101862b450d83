import numpy as np
import pytest
from scipy import stats

import compsearch_jax as cs
from compsearch_jax.simulation.result import combine_item_sets


def result_of(queries, status=None, **fields):
    status = np.array(status or [cs.Status.FOUND] * len(queries), np.int8)
    return cs.Result(
        queries=np.array(queries), status=status, targets=status, stop="shown", budget=9, **fields
    )


def test_statistics_of_a_small_run():
    result = result_of([4, 1, 9, 2, 9], [1, 1, 1, 1, cs.Status.OUT_OF_BUDGET])
    assert result.mean_queries == 5
    assert result.stderr_queries == pytest.approx(stats.sem([4, 1, 9, 2, 9]))
    assert result.quantile([0.2, 0.5, 0.8, 0.9]).tolist() == [1, 4, 9, np.inf]
    assert result.share_within([0, 2, 3, 100]).tolist() == [0, 0.4, 0.4, 0.8]


def test_searches_under_way_do_not_count():
    result = result_of([3, 0, 5], [1, cs.Status.RUNNING, 1])
    assert (result.done, result.mean_queries, result.share_within(3)) == (2, 4, 0.5)


def test_a_run_in_which_nothing_has_ended_has_no_statistics():
    result = result_of([0], [cs.Status.RUNNING])
    assert np.isnan([result.mean_queries, result.quantile(0.5), result.share_within(3)]).all()


def test_one_search_has_no_standard_error():
    assert np.isnan(result_of([3]).stderr_queries)


def test_the_error_of_several_item_sets_is_taken_between_them():
    sets = [result_of(queries, searches_per_s=rate) for queries, rate in [([1, 3], 1), ([6, 8], 2)]]
    result = combine_item_sets(sets)
    assert (result.mean_queries, result.stderr_queries) == (4.5, pytest.approx(stats.sem([2, 7])))
    assert result.searches_per_s == pytest.approx(4 / 3)
