"""Targets, errors against the queries, stopping by volume, repeated questions, and pairing."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import uniform_items
from scipy import stats

import compsearch_jax as cs
from compsearch_jax.simulation.result import combine_item_sets

KEY, ITEMS = jax.random.key(0), uniform_items(15, 2)
SEARCH = cs.GaussSearch(ITEMS, cs.Probit(0.1), repeat=True)
TARGETS = uniform_items(300, 2, seed=1)


def to_volume(**changes):
    arguments = {
        "targets": TARGETS,
        "stop": "volume",
        "epsilon": 0.004,
        "budget": 14,
        "record": True,
    }
    return cs.simulate(KEY, SEARCH, lanes=16, **arguments | changes)


def test_the_curves_are_the_statistics_of_the_traces():
    result = to_volume()
    assert 0 < result.found.sum() < 300  # Some end early, and keep their last error.
    estimates, curves = result.traces.estimates.astype(float), result.curves
    errors = np.square(estimates - TARGETS[:, None]).sum(2)
    assert curves.queries.tolist() == list(range(1, 15))
    np.testing.assert_allclose(curves.mean_squared_error, errors.mean(0), rtol=1e-4)
    np.testing.assert_allclose(curves.stderr_squared_error, stats.sem(errors), rtol=1e-4)
    middle = np.sort(np.log10(errors) / 2, 0)[149:151]
    assert (np.abs(curves.median_log10_distance - middle).min(0) <= 0.02).all()
    assert result.median_log10_distance == pytest.approx(middle[:, -1].mean(), abs=1e-4)

    def tau(estimate, target):
        ranks = (np.linalg.norm(ITEMS - point, axis=1) for point in (estimate, target))
        return (1 - stats.kendalltau(*ranks).statistic) / 2

    taus = np.array([[*map(tau, estimates[:, step], TARGETS)] for step in (2, 13)])
    np.testing.assert_allclose(curves.mean_kendall_tau[[2, 13]], taus.mean(1), atol=1e-4)
    np.testing.assert_allclose(result.kendall_tau, taus[1], atol=1e-6)


def test_a_search_ends_when_its_volume_first_falls_below_epsilon():
    result = to_volume()
    for number in np.flatnonzero(result.found)[:3]:
        state, spreads = SEARCH.init(KEY), []
        for ids, choice in zip(
            result.traces.ids[number], result.traces.choices[number], strict=True
        ):
            if choice >= 0:
                state = SEARCH.tell(KEY, state, cs.Query(ids, ITEMS[ids]), choice)
                spreads.append(np.linalg.det(state.belief.cov) ** 0.5)
        assert spreads[-1] < 0.004 <= spreads[-2]


def test_curves_survive_a_resume_and_join_across_item_sets():
    whole, first = to_volume(), to_volume(targets=TARGETS[:100])
    resumed = to_volume(resume=first)
    for name in ("mean_squared_error", "stderr_kendall_tau", "median_log10_distance"):
        np.testing.assert_allclose(getattr(resumed.curves, name), getattr(whole.curves, name))
    joined = combine_item_sets([whole, first])
    assert joined.curves.mean_squared_error[-1] == pytest.approx(joined.mean_squared_error)
    assert joined.curves.stderr_squared_error[-1] == pytest.approx(joined.stderr_squared_error)
    with pytest.raises(ValueError, match=r"epsilon was .*, and is now 0\.1"):
        to_volume(resume=first, epsilon=0.1)


def test_a_difference_is_that_of_a_paired_t_test():
    ours, theirs = to_volume(), to_volume(epsilon=0.01)
    difference, test = ours.compare(theirs), stats.ttest_rel(ours.queries, theirs.queries)
    assert (difference.low, difference.high) == pytest.approx(test.confidence_interval())
    assert difference.ratio == pytest.approx(ours.mean_queries / theirs.mean_queries)
    with pytest.raises(ValueError, match="same targets"):
        ours.compare(to_volume(targets=TARGETS[::-1]))


@pytest.mark.slow
def test_targets_follow_the_prior():
    prior = np.array([0, *range(13), 0])
    result = cs.simulate(KEY, SEARCH.replace(prior=prior), searches=20_000, budget=1)
    counts = np.bincount(result.targets, minlength=15)
    assert not counts[prior == 0].any()
    assert stats.chisquare(counts[prior > 0], 20_000 * prior[prior > 0] / prior.sum()).pvalue > 1e-4


class Tallies(NamedTuple):
    """Asks one question, and estimates how often each option has been chosen."""

    box: np.ndarray = np.array([[-1.0, 2, 0], [1, 3, 1]])

    def init(self, key, budget=None):
        return jnp.zeros(3)

    def ask(self, key, state):
        return cs.Query(jnp.full(3, -1), jnp.eye(3), repeats=1000)

    def tell(self, key, state, query, counts):
        return state + counts

    def estimate(self, state):
        return state


@pytest.mark.slow
def test_repeats_count_as_queries_and_the_budget_cuts_the_last_short():
    oracle = cs.GammaCKL(3)
    result = cs.simulate(KEY, Tallies(), searches=400, oracle=oracle, budget=2500, record=True)
    assert result.curves.queries.tolist() == [1000, 2000, 2500]
    assert (result.queries == 2500).all()
    assert (result.traces.estimates.sum(2) == [1000, 2000, 2500]).all()
    expected = 2500 * np.exp(oracle.choice_log_probs(result.targets, np.eye(3)))
    statistic = (np.square(result.traces.estimates[:, -1] - expected) / expected).sum()
    assert 1e-4 < stats.chi2.cdf(statistic, 2 * 400) < 1 - 1e-4
    for column, low, high in zip(result.targets.T, *Tallies().box, strict=True):
        assert stats.kstest(column, stats.uniform(low, high - low).cdf).pvalue > 1e-4


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"epsilon": 0.1}, "epsilon is for stop=.volume."),
        ({"stop": "volume", "epsilon": 0}, "epsilon must be finite and positive"),
        ({"stop": "budget", "record": "all"}, "'answers', 'curves'"),
        ({"stop": "budget", "record": [2000]}, "from 1 to the budget"),
        ({"record": "curves"}, "curves need stop='budget'"),
        ({"prior": np.ones(3)}, "each of the 15 items"),
        ({"prior": np.ones(15), "targets": [1]}, "has its targets"),
        ({"search": cs.RandomSearch(ITEMS, cs.CKL()), "stop": "volume"}, "the method spread"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        cs.simulate(KEY, **{"search": SEARCH} | arguments)
