"""Searches whose targets are people drawn from a Gaussian."""

import dataclasses

import jax
import made_up
import numpy as np
import pytest
from reference import uniform_items
from scipy import stats

import compsearch_jax as cs
from compsearch_jax.simulation.setup import prepare
from compsearch_jax.simulation.targets import as_region, default_region, first_points

KEY, ITEMS = jax.random.key(0), 4 * uniform_items(15, 2) - 2
MEAN, COV = np.array([3.0, -1.0]), np.array([[4.0, 1.5], [1.5, 1.0]])
FIT = made_up.preferences(ITEMS, MEAN, COV)
HOW = {"budget": 5, "lanes": 4}


def test_people_follow_the_crowd_and_depend_on_their_number_alone():
    people = first_points(KEY, 5000, as_region(FIT.crowd))
    white = np.linalg.solve(np.linalg.cholesky(COV), (people - MEAN).T)
    for values in (*white, white.sum(0) / 2**0.5):
        assert stats.kstest(values, "norm").pvalue > 1e-4
    np.testing.assert_array_equal(first_points(KEY, 7, as_region(FIT.crowd)), people[:7])


def test_a_box_cuts_the_crowd_off():
    prior = cs.Gaussian.from_moments([0.0], [[1.0]])
    search = cs.IdealPointSearch(ITEMS[:, :1], "ste", prior=prior, box=[[1], [2]])
    people = first_points(KEY, 2000, default_region(search, None))
    assert stats.kstest(people[:, 0], stats.truncnorm(1, 2).cdf).pvalue > 1e-4


def test_a_gaussian_prior_of_a_search_for_items_draws_no_people():
    assert default_region(cs.GaussSearch(ITEMS, "probit:0.1", prior=FIT.crowd), None) is None


@pytest.mark.slow
def test_every_mode_faces_the_same_people(tmp_path):
    search, how = cs.PreferenceSearch(FIT), HOW | {"record": "curves"}
    result = cs.simulate(KEY, search, searches=300, **how)
    assert result.stop == "budget"
    np.testing.assert_array_equal(result.targets, first_points(KEY, 300, as_region(FIT.crowd)))
    for run in cs.simulate, cs.stream:
        run(KEY, search, searches=20, checkpoint=tmp_path / run.__name__, **how)
        resumed = run(KEY, search, searches=300, checkpoint=tmp_path / run.__name__, **how)
        np.testing.assert_allclose(
            resumed.curves.mean_kendall_tau, result.curves.mean_kendall_tau, atol=1e-3
        )
        other = cs.PreferenceSearch(made_up.preferences(ITEMS, MEAN, COV, quirk=0.5))
        with pytest.raises(ValueError, match="other fitted preferences"):
            run(KEY, other, searches=300, checkpoint=tmp_path / run.__name__, **how)
    random = cs.stream(KEY, cs.PreferenceSearch(FIT, utility="random"), searches=300, **HOW)
    gain = resumed.compare(random, measure="squared_error")
    assert gain.mean + 4 * gain.stderr < 0


def test_the_ranking_of_a_person_far_from_the_items_is_judged_exactly():
    """From so far, float32 has hardly a digit for the differences between squared distances."""
    items = ITEMS * np.float32([1, 1e-4])
    fit = made_up.preferences(items, [0, 5000], np.diag([1, 1e-8]))
    result = cs.simulate(KEY, cs.PreferenceSearch(fit), searches=40, record=True, **HOW)
    expected = [
        (1 - stats.kendalltau(*np.square(items.astype(float) - np.c_[pair].T[:, None]).sum(2))[0])
        / 2
        for pair in zip(result.traces.estimates[:, -1], result.targets, strict=True)
    ]
    assert np.mean(expected) > 0.02
    np.testing.assert_allclose(result.kendall_tau, expected, atol=1.5 / 105)


def test_people_who_all_agree_are_not_refused_and_people_out_of_reach_are():
    agreeing = cs.PreferenceSearch(made_up.preferences(ITEMS, [30, 0], 1e-12 * COV))
    how = {"oracle": None, "items": None, "stop": None, "budget": 5}
    assert prepare(agreeing, np.array([[30.0, 0]]), **how)[0].measures_error
    with pytest.raises(ValueError, match="too far for float32"):
        cs.simulate(KEY, cs.PreferenceSearch(made_up.preferences(ITEMS, [1e7, 0], COV)))


@pytest.mark.slow
def test_a_run_from_before_priors_resumes_only_in_the_cube():
    search = cs.IdealPointSearch(ITEMS, "ste", utility="random", particles=16)
    how = HOW | {"targets": np.zeros((4, 2))}
    result = cs.simulate(KEY, search, **how)
    later = ("search.prior", "search.box", "search.in_cube")
    known = {name: value for name, value in result._arguments.items() if name not in later}
    earlier = dataclasses.replace(result, _arguments=known)
    assert cs.simulate(KEY, search, resume=earlier, **how).done == 4
    with pytest.raises(ValueError, match="in_cube was True"):
        cs.simulate(KEY, search.replace(prior=FIT.crowd), resume=earlier, **how)
