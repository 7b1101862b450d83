"""RobustSearch beside posteriors that are computed plainly, in float64."""

import copy

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy.special import softmax

import compsearch_jax as cs
from compsearch_jax.beliefs.principal import principal
from compsearch_jax.beliefs.views import VIEWS, View, views_of

KEY, LAPSE = jax.random.key(0), 0.004
# More axes than the leading ones, and more items than the shortlist holds.
WIDE = np.random.default_rng(0).normal(size=(150, 40)) / np.arange(1, 41) ** 0.4
SCREENS = np.array([[3, 9, 20], [41, 7, 100], [55, 12, 149], [77, 30, -1]])


def told(search, screens):
    """The state after the first option of each screen was chosen, at a position that varies."""
    state = search.init(KEY)
    for turn, ids in enumerate(screens):
        query = cs.Query(np.roll(ids, turn), search.items[ids])
        state = search.tell(KEY, state, query, turn % len(ids))
    return state


def joint(state):
    return np.asarray(state.shares, float) * softmax(np.asarray(state.log_mass, float))


def in_own_unit(items):
    variances = np.linalg.eigvalsh(np.atleast_2d(np.cov(items.T, bias=True)))
    return (items - items.mean(0)) / np.sqrt(np.square(variances).sum() / variances.sum())


def chance_of_first(seen, options, deviations):
    """`deviations` are those of the first option's margin over each other one."""
    squares = np.square(seen[..., None, :] - options).sum(-1)
    margins = (squares[..., 1:] - squares[..., :1]) / 2
    return (1 - LAPSE) / (1 + np.exp(-1.7 * margins / deviations).sum(-1)) + LAPSE / len(options)


def test_views_without_a_departure_follow_bayes_rule_in_all_axes():
    rng = np.random.default_rng(1)
    prior, doubts, model = rng.random(150), rng.random(150), cs.GammaCKL(3)
    search = cs.RobustSearch(WIDE, model, options=3, prior=prior)._with_doubts(doubts)
    found = joint(told(search, SCREENS))

    items, start = in_own_unit(WIDE), np.asarray(search.init(KEY).shares[:, 0])
    expected = {}
    for row, view in enumerate(VIEWS):
        if view.sigma and not view.departure:
            expected[row] = start[row] * prior
            for ids in (screen[screen >= 0] for screen in SCREENS):
                gaps = np.linalg.norm(items[ids[0]] - items[ids[1:]], axis=1)
                unsure = 1 + doubts[:, None] + doubts[ids[0]] + doubts[ids[1:]]
                expected[row] *= chance_of_first(items, items[ids], view.sigma * gaps * unsure**0.5)
    assert len(expected) == 5
    left = np.setdiff1d(np.arange(150), SCREENS)
    ratios = [found[row, left] / mass[left] for row, mass in expected.items()]
    np.testing.assert_allclose(ratios, np.mean(ratios), rtol=1e-3)
    assert not found[:, SCREENS[SCREENS >= 0]].any()

    # The last row belongs to the model, and is what `informed` holds.
    informed = cs.InformedSearch(WIDE, model, options=3, prior=prior)._with_doubts(doubts)
    exact = softmax(told(informed, SCREENS).log_mass)
    np.testing.assert_allclose(found[-1] / found[-1].sum(), exact, rtol=1e-3)


def test_the_offsets_filter_agrees_with_monte_carlo_where_fresh_offsets_do_not():
    rng = np.random.default_rng(2)
    items = in_own_unit(rng.normal(size=(60, 3)) * [1, 0.8, 0.6])
    search = copy.copy(cs.RobustSearch(items, options=3, repeat=True, rule_out_shown=False))
    views = views_of(search._principal, (View(1, sigma=0.3, departure=0.4),))
    search._set(_views=views)
    offset = float(views.offset_variances[0, 0]) ** 0.5
    constant, linear, _ = (float(part[0]) for part in views.blur)
    seen = items[:, None] + offset * rng.normal(size=(2000, 3))

    ours, fresh = [], []
    for target in range(6):
        place, screens, chances = items[target] + offset * rng.normal(size=3), [], []
        for _ in range(25):
            ids = rng.choice(60, 3, replace=False)
            noisy = np.square(place - items[ids]).sum(1) + 1.5 * rng.normal(size=3)
            screens.append(ids := ids[noisy.argsort()])
            squares = np.square(items[:, None] - items[ids]).sum(-1)
            variance = 0.3**2 * squares[ids[0], 1:] + constant
            variance = variance + linear * (squares[:, :1] + squares[:, 1:])
            chances.append(chance_of_first(seen, items[ids], variance[:, None] ** 0.5))
        exact = softmax(np.log(np.prod(chances, 0).mean(1)))
        ours.append(np.abs(joint(told(search, screens))[0] - exact).sum() / 2)
        fresh.append(np.abs(softmax(np.log(np.mean(chances, 2)).sum(0)) - exact).sum() / 2)
    assert np.mean(ours) < 0.06
    assert np.mean(fresh) > 0.25


@pytest.fixture(scope="module")
def search():
    return cs.RobustSearch(WIDE, options=3)


@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_the_features_scale_place_and_orientation_do_not_matter(search, scale):
    rotation, _ = np.linalg.qr(np.random.default_rng(3).normal(size=(40, 40)))
    moved = search.replace(items=scale * (WIDE @ rotation + 1000))
    np.testing.assert_allclose(joint(told(moved, SCREENS)), joint(told(search, SCREENS)), rtol=0.01)


def test_a_wild_row_spoils_no_other(search):
    items = WIDE.copy()
    items[5] *= 1e15
    wild = search.replace(items=items)
    state = told(wild, SCREENS)
    ours, usual = (
        np.delete(one.log_mass, [5, *SCREENS.flat]) for one in (state, told(search, SCREENS))
    )
    assert np.corrcoef(ours, usual)[0, 1] > 0.8
    state = wild.tell(KEY, state, cs.Query(np.array([5, 6, 8]), items[:3]), 0)
    assert all(np.isfinite(part).all() for part in (state.shares, *state.offsets))
    assert wild.status(state) == cs.Status.RUNNING


def test_a_restricted_search_shows_each_item_left_once(search):
    allowed = np.arange(150) % 15 == 1
    state, shown = search._restrict(told(search, SCREENS), allowed), []
    assert np.isneginf(search.log_scores(state)[~allowed]).all()
    for turn in range(4):
        query = search.ask(jax.random.fold_in(KEY, turn), state)
        state = search.tell(KEY, state, query, 0)
        shown += query.ids.tolist()
    assert sorted(shown) == [-1, -1, *np.flatnonzero(allowed)]
    assert search.status(state) == cs.Status.OUT_OF_ITEMS


def test_the_estimate_is_the_posterior_mean(search):
    state = told(search, SCREENS)
    np.testing.assert_allclose(search.estimate(state), joint(state).sum(0) @ WIDE, atol=1e-5)


@pytest.mark.parametrize("options", [1, 17])
def test_a_screen_of_another_size_is_refused(options):
    with pytest.raises(ValueError, match="shows 2 to 16 options"):
        cs.RobustSearch(WIDE, options=options)


@pytest.mark.parametrize("shape", [(150, 40), (35, 40), (150, 1)])
def test_the_axes_and_the_remainders_keep_all_products(shape):
    table = WIDE[: shape[0], : shape[1]].astype(np.float16)
    items = in_own_unit(table.astype(float))

    def products(axes):
        leading, rests = axes.places(jnp.asarray(table), jnp.arange(7))
        return leading @ axes.columns + (axes.along(table, rests) if axes.has_rest else 0)

    np.testing.assert_allclose(jax.jit(products)(principal(table)), items[:7] @ items.T, atol=1e-3)
    traced = jax.jit(lambda table: products(principal(table)))(table)
    np.testing.assert_allclose(traced, items[:7] @ items.T, atol=1e-3)


def with_wrong_features(searches):
    """The results of `robust` and of `informed`."""
    features, offsets = np.random.default_rng(4).normal(size=(2, 500, 8))
    person, seen = cs.Probit(0.2), features + 0.8 * offsets
    return [
        cs.simulate(KEY, search, oracle=person, items=seen, searches=searches, claims=True)
        for search in (cs.RobustSearch(features), cs.InformedSearch(features, person, options=4))
    ]


@pytest.mark.slow
def test_with_wrong_features_its_claims_hold_where_those_of_informed_do_not():
    ours, theirs = (result.claims.over(4, 24) for result in with_wrong_features(100))
    assert abs(ours["gap"]) + 2 * ours["stderr_gap"] < 0.15
    assert theirs["gap"] - 2 * theirs["stderr_gap"] > 0.5


@pytest.mark.slow
def test_with_wrong_features_it_is_quicker_than_informed():
    # It gains about 1.9 queries, with a deviation of 14, so this many give six standard errors.
    robust, informed = with_wrong_features(2000)
    difference = robust.compare(informed)
    assert difference.mean + 2 * difference.stderr < 0
