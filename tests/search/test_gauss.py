import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from marks import slow
from reference import uniform_items
from scipy import stats

import compsearch_jax as cs

KEY, MODEL = jax.random.key(0), cs.Probit(0.11)
ITEMS = uniform_items(200, 5)


def ask_until_empty(search):
    state, shown = search.init(KEY), []
    for key in jax.random.split(KEY, len(search.items) + 1):
        if search.status(state) == cs.Status.OUT_OF_ITEMS:
            return shown, search.ask(key, state)
        query = search.ask(key, state)
        shown.append(query.ids.tolist())
        state = search.tell(key, state, query, 0)
        assert np.isfinite(search.estimate(state)).all()
    raise AssertionError("the items never ran out")


@pytest.mark.parametrize("options", [2, 4])
def test_every_item_is_shown_once_with_duplicates_and_an_odd_last_one(options):
    search = cs.GaussSearch(ITEMS[np.arange(41) % 15], MODEL, options=options)
    shown, after = ask_until_empty(search)
    assert shown[-1][1:] == [-1] * (options - 1)
    assert sorted(np.ravel(shown).tolist())[options - 1 :] == list(range(41))
    assert (after.ids == -1).all()


@pytest.mark.parametrize("options", [2, 4])
def test_an_answer_is_an_ep_update_for_each_rival(options):
    search = cs.GaussSearch(ITEMS, MODEL, options=options)
    query = search.ask(KEY, search.init(KEY))
    np.testing.assert_array_equal(query.points, ITEMS[query.ids])
    state = search.tell(KEY, search.init(KEY), query, 1)
    mean, cov = ITEMS.mean(0), np.cov(ITEMS.T)
    chosen, *rivals = np.roll(np.asarray(query.points, float), -1, 0)
    for rival in rivals:
        w = (chosen - rival) / np.linalg.norm(chosen - rival)
        mean, cov = reference.ep_update(mean, cov, w, -w @ (chosen + rival) / 2, 0.11)
    np.testing.assert_allclose(search.estimate(state), mean, atol=1e-5)

    exact = stats.multivariate_normal(mean, cov).logpdf(ITEMS)
    scores = search.replace(rule_out_shown=False).log_scores(state)
    np.testing.assert_allclose(scores - scores.max(), exact - exact.max(), 1e-4, 1e-4)
    assert set(np.flatnonzero(np.isinf(search.log_scores(state)))) == set(query.ids.tolist())


def test_a_pair_mirrors_across_the_widest_axis():
    grid = np.stack(np.meshgrid(np.linspace(-3, 3, 100), np.linspace(-1, 1, 101)), -1).reshape(
        -1, 2
    )
    search = cs.GaussSearch(grid, MODEL, options=4)
    points = jax.vmap(search.ask, (0, None))(jax.random.split(KEY, 50), search.init(KEY)).points
    np.testing.assert_allclose(points[:, 0], points[:, 1] * np.array([-1, 1]), atol=0.07)
    np.testing.assert_allclose(points[:, 2], points[:, 3] * np.array([1, -1]), atol=0.07)


@pytest.mark.parametrize("options", [2, slow(4)])
def test_far_pairs_cut_a_belief_that_is_narrower_than_the_gaps_and_keep_to_the_allowed(options):
    centre, allowed = ITEMS[7] + 0.01, np.arange(len(ITEMS)) % 2 == 0
    prior = cs.Gaussian.from_moments(centre, 0.01**2 * np.eye(5))
    search = cs.GaussSearch(ITEMS, cs.Probit(0.001), prior=prior, options=options, far_pairs=True)
    state = search._restrict(search.init(KEY), allowed)
    state = search.tell(KEY, state, cs.Query(np.arange(options), ITEMS[:options]), -1)
    ids = np.asarray(jax.vmap(search.ask, (0, None))(jax.random.split(KEY, 100), state).ids)
    assert allowed[ids].all()
    assert (ids >= options).all()
    assert (np.diff(np.sort(ids)) > 0).all()

    def median_margin(one, other):
        margins = ((one - other) * (centre - (one + other) / 2)).sum(1)
        return np.median(np.abs(margins) / np.linalg.norm(one - other, axis=1))

    # It has some twenty pairs to choose from.
    assert median_margin(*ITEMS[ids[:, :2].T]) < median_margin(ITEMS[:100], ITEMS[100:]) / 10


def test_cant_tell_marks_the_options_and_keeps_the_belief():
    search = cs.GaussSearch(ITEMS, MODEL)
    query = search.ask(KEY, start := search.init(KEY))
    state = search.tell(KEY, start, query, -1)
    np.testing.assert_array_equal(search.estimate(state), search.estimate(start))
    assert not set(search.ask(KEY, state).ids.tolist()) & set(query.ids.tolist())


@pytest.mark.parametrize("rule_out_shown", [False, True])
def test_repeat_lets_items_return(rule_out_shown):
    search = cs.GaussSearch(ITEMS[:2], MODEL, repeat=True, rule_out_shown=rule_out_shown)
    state = search.init(KEY)
    state = search.tell(KEY, state, search.ask(KEY, state), 0)
    assert sorted(search.ask(KEY, state).ids.tolist()) == [0, 1]
    assert search.status(state) == cs.Status.RUNNING


@pytest.mark.parametrize(
    ("repeat", "rule_out_shown"), [(True, True), slow(True, False), slow(False, False)]
)
def test_a_filter_holds_whatever_becomes_of_the_items_shown(repeat, rule_out_shown):
    search = cs.GaussSearch(ITEMS, MODEL, repeat=repeat, rule_out_shown=rule_out_shown)
    restrict, rows = jax.jit(search._restrict), np.arange(len(ITEMS))
    state = restrict(restrict(search.init(KEY), rows % 5 == 0), rows >= 100)
    allowed = (rows % 5 == 0) & (rows >= 100)
    np.testing.assert_array_equal(np.isfinite(search.log_scores(state)), allowed)
    for key in jax.random.split(KEY, 8):
        query = search.ask(key, state)
        assert allowed[query.ids].all()
        state = search.tell(key, state, query, 0)
    assert search.status(state) == cs.Status.RUNNING
    assert search.status(restrict(state, ~allowed)) == cs.Status.OUT_OF_ITEMS


@pytest.mark.parametrize("count", [200, slow(50)])
def test_in_many_dimensions_the_scores_and_the_spread_follow_each_answer(count):
    items = uniform_items(count, 70) * np.linspace(1, 0.1, 70, dtype=np.float32)
    search = cs.GaussSearch(items, cs.Probit(0.02, lapse=0.05), options=4, repeat=True)
    search = search.replace(rule_out_shown=False)
    state = search.init(KEY)
    for step, key in enumerate(jax.random.split(KEY, 60)):
        query = search.ask(key, state)
        closest = np.square(np.asarray(query.points) - items[3]).sum(1).argmin()
        state = search.tell(key, state, query, closest if step % 9 else -1)
    root = np.asarray(state.belief._root, float)
    white = np.linalg.pinv(root, 1e-5) @ (items - np.asarray(search.estimate(state))).T
    np.testing.assert_allclose(search.log_scores(state), -np.square(white).sum(0) / 2, 1e-3, 0.01)
    if count > 70:
        exact = np.exp(2 * np.linalg.slogdet(root)[1] / 70)
        assert search.spread(state) == pytest.approx(exact, 1e-3)
    for method in search.log_scores, search.spread:
        assert "scan" not in str(jax.make_jaxpr(method)(state))  # Gram–Schmidt is one.


@pytest.mark.slow
@pytest.mark.parametrize("options", [2, 4])
def test_the_mean_cost_matches_a_plain_numpy_search(options):
    rng, items = np.random.default_rng(0), ITEMS.astype(float)
    plain = np.array([reference.gauss_search(rng, items, 0.11, options // 2) for _ in range(1500)])
    result = cs.simulate(KEY, cs.GaussSearch(ITEMS, MODEL, options=options), searches=20_000)
    error = np.hypot(result.stderr_queries, stats.sem(plain))
    assert result.mean_queries == pytest.approx(plain.mean(), abs=4 * error)


@pytest.mark.parametrize(("count", "published"), [(1000, 14.5), slow(100_000, 42.3)])
def test_the_mean_cost_is_within_three_percent_of_the_reference(count, published):
    result = cs.simulate(KEY, cs.GaussSearch(uniform_items(count, 5), MODEL), searches=10_000)
    assert result.found.all()
    assert abs(result.mean_queries - published) + 3 * result.stderr_queries < 0.03 * published


@pytest.mark.parametrize(("scale", "shift"), [(1, 1e9), (2.0**-70, 0), (2.0**70, 0)])
def test_units_and_origin_do_not_matter(scale, shift):
    moved = cs.GaussSearch(ITEMS.astype(float) * scale + shift, cs.Probit(0.11 * scale))
    plain = cs.GaussSearch(ITEMS, MODEL)
    ours, theirs = (cs.simulate(KEY, search, searches=5000).queries for search in (moved, plain))
    assert np.mean(ours != theirs) <= 0.002


AWKWARD = {
    "a constant column": (np.c_[ITEMS[:, :4], np.full(200, 0.1)], 0.05),
    "collinear columns": (np.c_[ITEMS[:, :3], ITEMS[:, :2] * 3], 0.05),
    "no noise": (ITEMS, 0),
    "one dimension": (ITEMS[:, :1], 0),
    "more dimensions than items": (uniform_items(60, 300), 0.05),
}


@pytest.mark.parametrize(
    ("name", "stop"),
    [
        *((name, "shown") for name in ("collinear columns", "no noise")),
        *(slow(name, "shown") for name in ("a constant column", "one dimension")),
        slow("more dimensions than items", "shown"),
        *(slow(name, "top") for name in AWKWARD),
    ],
)
def test_awkward_items_beat_blind_paging(name, stop):
    items, sigma = AWKWARD[name]
    search = cs.GaussSearch(items, cs.Probit(sigma), repeat=stop == "top")
    result = cs.simulate(KEY, search, searches=200, stop=stop, budget=100)
    assert np.median(result.queries) < len(items) / 4
    assert not (result.status == cs.Status.BROKEN_DOWN).any()
    # Under "top", a Gaussian can settle on a wrong item.
    assert result.found.mean() >= (2 / 3 if stop == "top" else 1)


@pytest.mark.slow
def test_every_copy_of_an_item_is_found_when_items_repeat():
    search = cs.GaussSearch(np.repeat(ITEMS[:40], 5, 0), MODEL, repeat=True)
    assert cs.simulate(KEY, search, targets=np.arange(200)).found.mean() > 0.95


def test_one_wild_row_does_not_flatten_the_prior():
    items = np.r_[ITEMS[1:], np.full((1, 5), 99_999)]
    search = cs.GaussSearch(items, MODEL)
    scores = search.log_scores(search.init(KEY))
    offsets = items - items.mean(0)
    exact = -(offsets * np.linalg.solve(np.cov(items.T), offsets.T).T).sum(1) / 2
    np.testing.assert_allclose(scores[:-1], exact[:-1], rtol=0.1, atol=0.05)


@pytest.mark.slow
def test_identical_items_are_paged_through():
    result = cs.simulate(KEY, cs.GaussSearch(np.ones((7, 2)), MODEL), targets=np.arange(7))
    assert sorted(result.queries) == [1, 1, 2, 2, 3, 3, 4]


def test_traced_items_give_the_queries_of_concrete_ones():
    def first_ids(items):
        search = cs.GaussSearch(items, MODEL)
        return search.ask(KEY, search.init(KEY)).ids

    np.testing.assert_array_equal(jax.jit(first_ids)(ITEMS), first_ids(ITEMS))


def test_replace_keeps_the_index_unless_the_items_change():
    search = cs.GaussSearch(ITEMS, MODEL)
    other = search.replace(model=cs.Probit(0.5), options=4)
    assert other._catalogue is search._catalogue
    assert (other.model.sigma, other.options, search.model.sigma) == (0.5, 4, 0.11)
    np.testing.assert_array_equal(search.replace(items=ITEMS[:9]).items, ITEMS[:9])


@pytest.mark.slow
def test_float32_items_stay_float32_where_float64_is_on(float64):
    for items in (ITEMS, ITEMS.astype(float)):
        assert cs.rollout(KEY, cs.GaussSearch(items, MODEL), 3).estimates.dtype == items.dtype


def tell(choice):
    search = cs.GaussSearch(ITEMS, MODEL)
    search.tell(KEY, search.init(KEY), search.ask(KEY, search.init(KEY)), choice)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: cs.GaussSearch(ITEMS[:1], MODEL), "at least two items"),
        (lambda: cs.GaussSearch(ITEMS[0], MODEL), r"\(items, dim\)"),
        (lambda: cs.GaussSearch([[0, 1], [2, np.nan]], MODEL), r"items\[1, 1\] is nan"),
        (lambda: cs.GaussSearch([["a"], ["b"]], MODEL), "real numbers"),
        (lambda: cs.GaussSearch([[0], [1e300]], MODEL), "overflow float32"),
        (lambda: cs.GaussSearch([[0], [1e-300]], MODEL), "underflow float32"),
        (lambda: cs.GaussSearch(ITEMS, cs.CKL()), "oracle="),
        (lambda: cs.GaussSearch(ITEMS, MODEL, options=3), "2 or 4"),
        (lambda: cs.GaussSearch(ITEMS, MODEL).replace(sigma=1), "got sigma"),
        (
            lambda: cs.GaussSearch(ITEMS, MODEL).tell(KEY, None, cs.Query([0, 200], None), 0),
            "200 items",
        ),
        (lambda: tell(2), "from 0 to 1, or -1"),
        (lambda: tell(jnp.int32(-2)), "from 0 to 1, or -1"),
    ],
)
def test_bad_arguments_are_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
