import copy
import dataclasses

import jax
import numpy as np
import pytest
from marks import slow
from reference import uniform_items

import compsearch_jax as cs
from compsearch_jax.files import results
from compsearch_jax.host.identity import check_same, describe
from compsearch_jax.numerics import memory

KEY, ITEMS = jax.random.key(7), uniform_items(200, 5)


@pytest.fixture(scope="module")
def search():
    return cs.GaussSearch(ITEMS, cs.Probit(0.11))


@pytest.fixture(scope="module")
def result(search):
    return cs.simulate(KEY, search, searches=5000)


@pytest.fixture(scope="module")
def recorded(search):
    return cs.simulate(KEY, search, searches=5000, record=True)


def assert_same_searches(one, other):
    np.testing.assert_array_equal(one.targets, other.targets[: len(one.targets)])
    assert np.mean(one.queries != other.queries[: len(one.queries)]) <= 0.002


@pytest.mark.slow
@pytest.mark.parametrize("lanes", [1, 7, 1000])
def test_a_search_is_the_same_at_any_number_of_lanes(search, result, lanes):
    assert_same_searches(cs.simulate(KEY, search, searches=5000, lanes=lanes), result)


def test_a_search_is_the_same_in_a_shorter_run_and_with_an_old_style_key(search, result):
    assert_same_searches(cs.simulate(jax.random.PRNGKey(7), search, searches=1234), result)


@pytest.mark.slow
def test_giving_the_targets_that_were_drawn_changes_nothing(search, result):
    assert_same_searches(cs.simulate(KEY, search, targets=result.targets), result)


def test_another_key_gives_other_searches(search, result):
    other = cs.simulate(jax.random.key(8), search, searches=5000)
    assert np.mean(other.targets == result.targets) < 1 / 200 + 4 * np.sqrt(1 / 200 / 5000)


def test_targets_are_uniform(result):
    counts = np.bincount(result.targets, minlength=200)
    assert abs(np.square(counts - 25).sum() / 25 - 199) < 4 * np.sqrt(2 * 199)


def test_a_sweep_over_sigma_compiles_once(compilations):
    search = cs.GaussSearch(uniform_items(77, 3), cs.Probit(0.1))
    cs.simulate(KEY, search, searches=1000)
    assert compilations
    compilations.clear()
    sigmas = [0, np.float32(0.2), 1]
    runs = [cs.simulate(KEY, search.replace(model=cs.Probit(s)), searches=2000) for s in sigmas]
    assert compilations == []
    assert runs[0].mean_queries < runs[1].mean_queries < runs[2].mean_queries


def test_device_memory_does_not_grow_with_the_searches(search):
    def peak(searches):
        sizes = []

        def watch(_):
            sizes.append(max(array.size for array in jax.live_arrays()))

        cs.simulate(KEY, search, searches=searches, lanes=128, on_chunk=watch)
        return max(sizes)

    assert peak(60_000) <= max(peak(5000), 2 * 33 * 128)  # Two numbers a row of the outcomes.


def test_the_budget_cuts_searches_off(search, result):
    cut = cs.simulate(KEY, search, searches=5000, budget=8)
    assert np.mean(cut.queries != np.minimum(result.queries, 8)) <= 0.002
    assert np.mean(cut.found != (result.queries <= 8)) <= 0.002
    assert (cut.status[~cut.found] == cs.Status.OUT_OF_BUDGET).all()


def test_a_trace_ends_with_the_first_query_that_shows_the_target(recorded, result):
    assert_same_searches(recorded, result)
    traces, last = recorded.traces, recorded.queries - 1
    assert traces.ids.shape == (5000, recorded.queries.max(), 2)
    np.testing.assert_array_equal(
        (traces.ids == result.targets[:, None, None]).any(2).argmax(1), last
    )
    np.testing.assert_array_equal((traces.choices >= 0).sum(1), recorded.queries)
    for ids in traces.ids[:500]:
        assert len(set(ids[ids >= 0])) == (ids >= 0).sum()


def test_rollout_is_the_same_search(search, recorded):
    def one(number, target):
        return cs.rollout(
            jax.random.fold_in(KEY, number), search, target, recorded.traces.ids.shape[1]
        )

    traces = jax.jit(jax.vmap(one))(np.arange(5000), recorded.targets)
    same = (traces.ids == recorded.traces.ids).all((1, 2))
    assert same.mean() >= 0.998
    for name in ("queries", "status", "choices", "estimates"):
        ours, theirs = getattr(traces, name)[same], getattr(recorded.traces, name)[same]
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_an_interrupted_run_resumes_to_the_same_result(search, recorded):
    saved = []

    def interrupt(so_far):
        if so_far.done > 1000:
            saved.append(copy.deepcopy(so_far))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cs.simulate(KEY, search, searches=5000, record=True, on_chunk=interrupt)
    (partial,) = saved
    assert partial.done < 5000
    marked = np.flatnonzero(partial.status)[0]
    partial.status[marked] = cs.Status.HISTORY_FULL  # Would be overwritten if it ran again.
    resumed = cs.simulate(KEY, search, searches=5000, record=True, resume=partial)
    assert np.flatnonzero(~resumed.found).tolist() == [marked]
    assert_same_searches(resumed, recorded)
    # A search may run in another lane, where the tests' code generator rounds otherwise.
    close = np.isclose(resumed.traces.estimates, recorded.traces.estimates, 0, 1e-5)
    assert close.all((1, 2)).mean() >= 0.998


class Contrary:
    """A user's model of a plain class."""

    def __init__(self, sigma):
        self.sigma = sigma

    def log_prob(self, anchor, near, far):
        return cs.Probit(self.sigma).log_prob(anchor, far, near)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"model": cs.Probit(0.5)}, "search.model.sigma was 0.11, and is now 0.5"),
        ({"oracle": cs.Probit(0.5)}, "oracle.sigma was 0.11, and is now 0.5"),
        ({"points": ITEMS[::-1]}, "other items"),
        slow({"kind": cs.RandomSearch}, "search was GaussSearch, and is now RandomSearch"),
        slow({"oracle": Contrary(0.11)}, "oracle was Probit, and is now Contrary"),
        slow({"prior": np.arange(200)}, "other prior weights"),
        slow({"targets": np.arange(5000) % 200}, "other targets"),
    ],
)
def test_a_resume_from_other_arguments_is_refused_with_the_difference(result, change, cause):
    how = {"kind": cs.GaussSearch, "points": ITEMS, "model": cs.Probit(0.11)} | change
    search = how.pop("kind")(how.pop("points"), how.pop("model"))
    with pytest.raises(ValueError, match=cause):
        cs.simulate(KEY, search, searches=5000, resume=result, **how)


def test_a_users_objects_are_told_apart_by_what_they_hold():
    check_same(describe(oracle=Contrary(0.1)), describe(oracle=Contrary(np.float32(0.1))))
    with pytest.raises(ValueError, match=r"oracle\.sigma was 0\.2, and is now 0\.1"):
        check_same(describe(oracle=Contrary(0.1)), describe(oracle=Contrary(0.2)))


@pytest.mark.parametrize("has_arguments", [True, False])
def test_a_saved_run_resumes_only_with_its_model(search, result, tmp_path, has_arguments):
    stored = dataclasses.replace(
        result,
        settings={"model": "probit:0.11", "oracle": "probit:0.11"},
        _arguments=result._arguments if has_arguments else {},
    )
    results.save(tmp_path / "runs.npz", [stored])
    (earlier,) = cs.load(tmp_path / "runs.npz")
    assert_same_searches(result, cs.simulate(KEY, search, searches=5000, resume=earlier))
    with pytest.raises(ValueError, match=r"sigma was 0\.11, and is now 0\.5"):
        cs.simulate(KEY, search.replace(model=cs.Probit(0.5)), searches=5000, resume=earlier)


def test_a_run_extends_a_shorter_one_and_refuses_a_foreign_one(search, result):
    assert_same_searches(result, cs.simulate(KEY, search, searches=6000, resume=result))
    assert_same_searches(result, cs.simulate(KEY, search, searches=5000, resume=result))
    with pytest.raises(ValueError, match=r"key was \(0, 7\), and is now \(0, 1\)"):
        cs.simulate(jax.random.key(1), search, searches=5000, resume=result)
    with pytest.raises(ValueError, match="more than this run"):
        cs.simulate(KEY, search, searches=4000, resume=result)


def test_top_ends_when_the_target_first_has_the_highest_score(search):
    search = search.replace(repeat=True, rule_out_shown=False)
    result = cs.simulate(KEY, search, searches=20, stop="top", record=True)
    assert result.found.all()
    for target, ids, choices in zip(
        result.targets, result.traces.ids, result.traces.choices, strict=True
    ):
        state, leads = search.init(KEY), []
        for pair, choice in zip(ids[choices >= 0], choices[choices >= 0], strict=True):
            state = search.tell(KEY, state, cs.Query(pair, ITEMS[pair]), choice)
            leads.append(search.log_scores(state).argmax() == target)
        assert leads == [False] * (len(leads) - 1) + [True]


@pytest.mark.slow
def test_top_breaks_ties_at_random_and_can_run_out_of_items():
    result = cs.simulate(
        KEY, cs.GaussSearch(np.ones((4, 1)), cs.Probit(1)), searches=8000, stop="top"
    )
    for m, share in [(1, 1 / 4), (2, 7 / 16)]:
        assert result.share_within(m) == pytest.approx(share, abs=4 * np.sqrt(0.25 / 8000))
    assert (result.status[~result.found] == cs.Status.OUT_OF_ITEMS).all()


def test_point_targets_run_to_the_budget_and_give_the_error(search):
    targets = uniform_items(300, 5, seed=1)
    result = cs.simulate(KEY, search, targets=targets, budget=30, record=True)
    assert (result.queries == 30).all()
    errors = np.square(result.traces.estimates - targets[:, None]).sum(2)
    np.testing.assert_allclose(result.squared_error, errors[:, -1], 1e-3, 1e-6)
    assert errors[:, -1].mean() < errors[:, 0].mean() / 4


def test_the_oracle_answers_from_hidden_features(search):
    hidden = uniform_items(200, 2, seed=3)
    result = cs.simulate(KEY, search, searches=200, oracle=cs.Probit(0), items=hidden, record=True)
    ids, choices = result.traces.ids[:, 0], result.traces.choices[:, 0]
    nearer = np.square(hidden[ids] - hidden[result.targets, None]).sum(2).argmin(1)
    np.testing.assert_array_equal(choices, nearer)


@pytest.mark.slow
def test_a_mismatched_oracle_answers_by_its_own_model(search):
    oracle = cs.GammaCKL(2, lapse=0.2)
    result = cs.simulate(
        KEY, search, searches=20_000, oracle=oracle, stop="budget", budget=1, record=True
    )
    points = ITEMS[result.traces.ids[:, 0]]
    first = np.exp(oracle.log_prob(ITEMS[result.targets], points[:, 0], points[:, 1]))
    followed = (result.traces.choices[:, 0] == 0) == (first > 0.5)
    expected = np.maximum(first, 1 - first).mean()
    assert followed.mean() == pytest.approx(expected, abs=4 * np.sqrt(0.25 / 20_000))


@pytest.mark.slow
def test_a_run_that_cannot_fit_is_refused(search, monkeypatch):
    monkeypatch.setattr(memory, "free_memory", lambda device: 10**7)
    with pytest.raises(ValueError, match="GB of memory"):
        cs.simulate(KEY, search, searches=10**9)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"searches": 0}, "searches must be from 1"),
        ({"searches": 1.5}, "whole number"),
        ({"budget": 0}, "budget must be from 1"),
        ({"lanes": 0}, "lanes must be from 1"),
        ({"stop": "never"}, "shown, top, volume, budget"),
        ({"targets": [0, 200]}, "from 0 to 199, got 200"),
        ({"targets": [0.5, 1.5]}, "integer id or a point"),
        ({"targets": [1, 2], "searches": 3}, "2 targets for 3 searches"),
        ({"targets": np.zeros((2, 4))}, "4 coordinates"),
        ({"targets": np.full((2, 5), np.nan)}, "finite"),
        ({"targets": np.zeros((2, 5)), "stop": "shown"}, "item ids"),
        ({"oracle": "probit"}, "needs its parameter"),
        ({"oracle": 0.1}, "log_prob"),
        ({"oracle": cs.Probit(np.ones(3))}, "scalars"),
        ({"items": ITEMS[:5]}, "5 rows"),
        ({"record": [1, 2]}, "True, False or"),
    ],
)
def test_bad_arguments_are_named(search, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        cs.simulate(KEY, search, **arguments)


def test_a_seed_is_no_key_and_tracing_is_refused(search):
    with pytest.raises(ValueError, match=r"jax\.random\.key"):
        cs.simulate(0, search)
    with pytest.raises(ValueError, match="use rollout"):
        jax.jit(cs.simulate)(KEY, search)


@pytest.mark.slow
def test_point_targets_far_from_the_origin_keep_their_digits(search):
    targets, far = (
        uniform_items(300, 5, seed=1).astype(float),
        search.replace(items=ITEMS + np.float64(1e8)),
    )
    near = cs.simulate(KEY, search, targets=targets, budget=30, record=True)
    moved = cs.simulate(KEY, far, targets=targets + 1e8, budget=30, record=True)
    np.testing.assert_array_equal(moved.targets, targets + 1e8)
    assert np.isclose(moved.squared_error, near.squared_error, 1e-2).mean() > 0.99
