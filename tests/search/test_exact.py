"""The strategies on the exact posterior, against brute force in float64."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from marks import slow
from reference import choice_log_probs, choice_probs, uniform_items
from scipy import special, stats

import compsearch_jax as cs

KEY, ITEMS = jax.random.key(0), uniform_items(14, 3)
PRIOR = np.random.default_rng(1).dirichlet(np.ones(14))
PROBIT = cs.Probit(0.15, lapse=0.02)


def joint(model, ids, rule_out_shown, prior=PRIOR):
    """P(target, outcome). An option that is the target is an outcome of its own, if ruled out."""
    with np.errstate(divide="ignore", invalid="ignore"):
        table = np.array([choice_probs(model, item, ITEMS[ids].astype(float)) for item in ITEMS])
    if rule_out_shown:
        table[ids] = 0
        table = np.hstack([table, np.eye(len(ITEMS))[:, ids]])
    return prior[:, None] * table


def worth(utility, table):
    if utility == "ec2":
        return (np.square(table).sum(0) / table.sum(0)).sum()
    return stats.entropy(table.sum(0)) + stats.entropy(table.sum(1)) - stats.entropy(table.ravel())


def first_query(search):
    return search.ask(KEY, search.init(KEY)).ids.tolist()


@pytest.mark.parametrize(("model", "options"), [(PROBIT, 2), (PROBIT, 4), (cs.GammaCKL(3), 4)])
def test_the_belief_is_bayes_rule(model, options):
    search = cs.RandomSearch(ITEMS, model, options=options, prior=7 * PRIOR)
    state, posterior = search.init(KEY), PRIOR
    for ids, choice in ([0, 5, 9, 2], 1), ([3, 1, -1, -1], 0), ([4, 6, 7, 8], -1):
        ids = np.array(ids[:options])
        state = search.tell(KEY, state, cs.Query(ids, ITEMS[ids]), choice)
        table = joint(model, ids[ids >= 0], True, posterior)[:, : (ids >= 0).sum()]
        posterior = table.sum(1) if choice < 0 else table[:, choice]
    posterior /= posterior.sum()
    np.testing.assert_allclose(special.softmax(search.log_scores(state)), posterior, rtol=1e-4)
    np.testing.assert_allclose(search.estimate(state), posterior @ ITEMS, rtol=1e-5)


@pytest.mark.parametrize("rule_out_shown", [False, slow(True)])
@pytest.mark.parametrize("utility", ["ig", "ec2"])
def test_the_exhaustive_rules_ask_the_best_pair(utility, rule_out_shown):
    for seed in range(8):
        prior = np.random.default_rng(seed).dirichlet(np.ones(14))
        pairs = [list(pair) for pair in itertools.combinations(range(14), 2)]
        values = [worth(utility, joint(PROBIT, pair, rule_out_shown, prior)) for pair in pairs]
        options = {"utility": utility, "prior": prior, "rule_out_shown": rule_out_shown}
        asked = sorted(first_query(cs.ExhaustiveSearch(ITEMS, PROBIT, **options)))
        assert values[pairs.index(asked)] == pytest.approx(max(values), abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("rule_out_shown", [False, True])
def test_informed_adds_the_best_option_each_time(rule_out_shown):
    def value(ids):
        gain = worth("ig", joint(PROBIT, list(ids), rule_out_shown))
        return gain + rule_out_shown * PRIOR[list(ids)].sum()

    best = max(itertools.combinations(range(14), 2), key=value)
    for _ in range(2):
        best = max(((*best, more) for more in range(14) if more not in best), key=value)
    search = cs.InformedSearch(ITEMS, PROBIT, options=4, prior=PRIOR, rule_out_shown=rule_out_shown)
    assert sorted(first_query(search)) == sorted(best)


@pytest.mark.parametrize(
    ("utility", "rule_out_shown"), [("informed", True), slow("ig", False), slow("ec2", True)]
)
def test_a_wide_screen_is_the_best_pair_and_then_the_best_additions(utility, rule_out_shown):
    def value(ids):
        gain = worth(utility, joint(PROBIT, list(ids), rule_out_shown))
        return gain + (utility == "informed") * PRIOR[list(ids)].sum()

    best = max(itertools.combinations(range(14), 2), key=value)
    for _ in range(5):
        best = max(((*best, more) for more in range(14) if more not in best), key=value)
    kind = functools.partial(cs.ExhaustiveSearch, utility=utility)
    kind = cs.InformedSearch if utility == "informed" else kind
    asked = first_query(kind(ITEMS, PROBIT, options=7, prior=PRIOR, rule_out_shown=rule_out_shown))
    assert (sorted(asked[:2]), asked[2:]) == (sorted(best[:2]), list(best[2:]))


@pytest.mark.parametrize("rule_out_shown", [True, slow(False)])
def test_the_closed_form_lets_a_pair_through_that_is_nearly_the_best(rule_out_shown):
    items, rng = uniform_items(20, 3).astype(float), np.random.default_rng(0)
    pairs = list(itertools.combinations(range(20), 2))
    probs = np.array([[choice_probs(PROBIT, x, items[list(p)]) for x in items] for p in pairs])
    # One more item, with no mass, makes the shortlist a choice.
    search = cs.InformedSearch(
        np.r_[items, [[9, 9, 9]]], PROBIT, shortlist=20, rule_out_shown=rule_out_shown
    )
    assert search._has_closed_form
    state = search.init(KEY)
    for prior in rng.dirichlet(np.ones(20), 8):
        values = []
        for pair, table in zip(pairs, probs, strict=True):
            hits = np.eye(20)[:, pair] * rule_out_shown
            table = np.hstack([table * (1 - hits.sum(1, keepdims=True)), hits])
            values.append(worth("ig", prior[:, None] * table) + (prior @ hits).sum())
        arguments = (
            state,
            jnp.append(prior, 0),
            jnp.arange(20),
            jnp.arange(21),
            jnp.append(prior, 0),
        )
        finalists = np.sort(jax.jit(search._finalists)(*arguments), 0).T.tolist()
        best = max(values[pairs.index((one, other))] for one, other in finalists if one != other)
        # Sixteen random pairs would hold one of the best five a third of the time.
        assert best >= np.sort(values)[-5]


@pytest.mark.slow
def test_the_closed_form_costs_informed_under_three_percent_of_its_queries():
    search = cs.InformedSearch(uniform_items(1000, 5), cs.Probit(0.11))
    result = cs.simulate(KEY, search, searches=20_000)
    assert result.mean_queries + 3 * result.stderr_queries < 1.03 * 10.02


def test_a_screen_of_sixteen_spreads_along_a_line_and_shrinks_when_the_items_run_short():
    line = np.arange(20.0)[:, None]
    search = cs.GammaCKLSearch(line, cs.Probit(2), options=16, radius=1.6)
    state = search.init(KEY)
    query = search.ask(KEY, state)
    first = query.ids.tolist()
    assert len(set(first)) == 16
    assert np.diff([-1, *sorted(first), 20]).max() <= 3

    state = search.tell(KEY, state, query, 5)
    rest = sorted(set(range(20)) - set(first))
    expected = np.array([choice_log_probs(cs.Probit(2), line[i], line[first])[5] for i in rest])
    scores = search.log_scores(state)[np.array(rest)]
    np.testing.assert_allclose(scores, expected - expected.max(), rtol=1e-4, atol=1e-4)
    last = search.ask(KEY, state).ids.tolist()
    assert (sorted(last[:4]), last[4:]) == (rest, [-1] * 12)


def test_in_many_dimensions_gamma_ckl_search_straddles_the_widest_axes():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(100, 100)))[0]
    places = rng.normal(size=(3000, 100)) * np.r_[6, 3, np.full(98, 0.1)]
    search = cs.GammaCKLSearch(places @ axes, PROBIT, options=4, radius=1)
    shown = places[first_query(search), :2] / [6, 3]
    # From 512 draws, the mean and the axes err by about 0.05 deviations, as do the nearest items.
    np.testing.assert_allclose(np.abs(shown), [[1, 0], [1, 0], [0, 1], [0, 1]], atol=0.3)
    np.testing.assert_allclose(shown[::2] + shown[1::2], 0, atol=0.4)


def test_gamma_ckl_search_divides_the_distance_by_the_mass():
    mean = PRIOR @ ITEMS
    variances, axes = np.linalg.eigh(np.cov(ITEMS.T, aweights=PRIOR, ddof=0))
    offset = 2 * variances[-1] ** 0.5 * axes[:, -1]
    costs = [
        np.linalg.norm(ITEMS - probe, axis=1) / PRIOR for probe in (mean + offset, mean - offset)
    ]
    asked = first_query(cs.GammaCKLSearch(ITEMS, PROBIT, prior=PRIOR))
    assert sorted(asked) == sorted(np.argmin(costs, 1))


def test_among_many_items_gamma_ckl_search_straddles_the_posterior_and_not_the_items():
    items = np.random.default_rng(0).uniform(-10, 10, (20_000, 2))
    search = cs.GammaCKLSearch(items, PROBIT, radius=1)
    log_mass = -np.square((items - [4, -3]) / [1.5, 0.5]).sum(1) / 2
    state = search.init(KEY)._replace(log_mass=jnp.asarray(log_mass, jnp.float32))
    shown = np.asarray(search.ask(KEY, state).points)
    # From 512 draws the probes err by about 0.1, and the items lie 0.14 apart.
    np.testing.assert_allclose(shown[shown[:, 0].argsort()], [[2.5, -3], [5.5, -3]], atol=0.4)


def test_beside_an_item_with_all_the_mass_gamma_ckl_search_shows_the_next_likeliest():
    search = cs.GammaCKLSearch(ITEMS, PROBIT, prior=PRIOR)
    for gap in 25, 60, 5000:
        log_mass = (-gap - 20.0 * jnp.arange(14)[::-1]).at[4].set(0)
        assert search.ask(KEY, search.init(KEY)._replace(log_mass=log_mass)).ids.tolist() == [4, 13]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "published"), [(cs.ExhaustiveSearch, 5.15), (cs.RandomSearch, 10.7)]
)
def test_the_cost_to_the_top_is_within_five_percent_of_the_reference(kind, published):
    searches = (
        kind(uniform_items(50, 5, seed), cs.Probit(0.11), repeat=True) for seed in range(20)
    )
    means = [cs.simulate(KEY, one, searches=256, stop="top").mean_queries for one in searches]
    assert np.mean(means) == pytest.approx(published, abs=0.05 * published + 3 * stats.sem(means))


@pytest.mark.slow
def test_gamma_ckl_search_meets_the_reference_costs():
    search = cs.GammaCKLSearch(uniform_items(1000, 5), cs.GammaCKL(3))
    for gamma, most in (3, 24), (10, 10.2):
        result = cs.simulate(KEY, search.replace(model=cs.GammaCKL(gamma)), searches=2000)
        assert result.mean_queries - 3 * result.stderr_queries < most


def test_units_and_origin_do_not_matter_and_exact_answers_break_nothing():
    items = uniform_items(200, 3).astype(float)

    def run(items, sigma, oracle=None):
        search = cs.GammaCKLSearch(items, cs.Probit(sigma))
        return cs.simulate(KEY, search, searches=500, oracle=oracle)

    usual = run(items, 0.1).queries
    for scale, shift in (1, 1e9), (2.0**-70, 0), (2.0**70, 0):
        assert np.mean(run(items * scale + shift, 0.1 * scale).queries != usual) < 0.01
    assert run(items, 0, cs.Probit(0.3)).found.all()


def test_a_restricted_search_shows_the_allowed_items_alone_until_they_run_out():
    search, allowed = cs.RandomSearch(ITEMS, PROBIT, options=4, prior=PRIOR), np.arange(14) % 3 == 0
    state = jax.jit(search._restrict)(search.init(KEY), allowed)
    shares = special.softmax(search.log_scores(state))
    np.testing.assert_allclose(shares, PRIOR * allowed / (PRIOR @ allowed), rtol=1e-5)
    shown = []
    for _ in range(2):
        query = search.ask(KEY, state)
        state, shown = search.tell(KEY, state, query, 0), shown + query.ids.tolist()
    assert sorted(shown[:5]) + shown[5:] == [0, 3, 6, 9, 12, -1, -1, -1]
    assert search.status(state) == cs.Status.OUT_OF_ITEMS


def test_an_item_with_no_weight_comes_last_and_is_still_found():
    search = cs.InformedSearch(ITEMS, PROBIT, prior=np.arange(14) < 4)
    trace = cs.rollout(KEY, search, 9, budget=7)
    assert trace.found
    assert set(range(4)) <= set(trace.ids[: trace.queries].ravel().tolist())


@pytest.mark.slow
def test_a_users_plain_model_serves_as_the_belief():
    class Own:
        def log_prob(self, anchor, near, far):
            return cs.GammaCKL(4).log_prob(anchor - 5, near - 5, far - 5) + 0 * jnp.log(
                anchor[0] - 4
            )

    ours, theirs = (
        cs.simulate(KEY, cs.GammaCKLSearch(uniform_items(60, 3) + 5, model), searches=500)
        for model in (cs.GammaCKL(4), Own())
    )
    assert np.mean(ours.queries != theirs.queries) < 0.01


def test_the_estimate_has_the_gradient_of_bayes_rule():
    search, ids = cs.InformedSearch(ITEMS, PROBIT, prior=PRIOR), np.array([0, 5])

    def ours(sigma):
        tuned = search.replace(model=cs.Probit(sigma))
        state = tuned.tell(KEY, tuned.init(KEY), cs.Query(ids, ITEMS[ids]), 1)
        return tuned.estimate(state)[0] + 0 * tuned.ask(KEY, state).points.sum()

    low, high = (joint(cs.Probit(0.2 + step), ids, True)[:, 1] for step in (-1e-5, 1e-5))
    expected = (high / high.sum() - low / low.sum()) @ ITEMS[:, 0] / 2e-5
    assert jax.jit(jax.grad(ours))(0.2) == pytest.approx(expected, rel=1e-3)


def test_gauss_starts_from_the_weighted_moments_or_from_a_given_belief():
    search = cs.GaussSearch(ITEMS, PROBIT, prior=PRIOR)
    state, cov = search.init(KEY), np.cov(ITEMS.T, aweights=PRIOR, ddof=0) * 14 / 13
    np.testing.assert_allclose(search.estimate(state), PRIOR @ ITEMS, rtol=1e-5)
    assert search.spread(state) == pytest.approx(np.linalg.det(cov) ** (1 / 3), rel=1e-4)
    expected = PRIOR * stats.multivariate_normal(PRIOR @ ITEMS, cov).pdf(ITEMS)
    shares = special.softmax(search.log_scores(state))
    np.testing.assert_allclose(shares, expected / expected.sum(), rtol=1e-3)

    search = search.replace(prior=cs.Gaussian.from_moments([1, 2, 3], 4 * np.eye(3)))
    np.testing.assert_allclose(search.estimate(search.init(KEY)), [1, 2, 3], rtol=1e-6)
    assert search.spread(search.init(KEY)) == pytest.approx(4)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: cs.ExhaustiveSearch(uniform_items(2001, 2), PROBIT), "at most 2,000 items"),
        (lambda: cs.ExhaustiveSearch(ITEMS, PROBIT, options=17), "shows 2 to 16 options"),
        (lambda: cs.ExhaustiveSearch(ITEMS, PROBIT, utility="best"), "ig or ec2"),
        (lambda: cs.InformedSearch(ITEMS, PROBIT, shortlist=1), "shortlist must be from 4"),
        (lambda: cs.InformedSearch(ITEMS, cs.CKL), "log_prob method"),
        (lambda: cs.GammaCKLSearch(ITEMS, PROBIT, radius=0), "radius must be finite and positive"),
        (lambda: cs.RandomSearch(ITEMS, PROBIT, prior=PRIOR[1:]), "each of the 14 items"),
        (lambda: cs.RandomSearch(ITEMS, PROBIT, prior=-PRIOR), r"prior\[0\] is -"),
        (lambda: cs.RandomSearch(ITEMS, PROBIT, prior=0 * PRIOR), "all weights"),
        (lambda: cs.RandomSearch(ITEMS, PROBIT).replace(radius=1), "replace takes items, model"),
    ],
)
def test_bad_arguments_are_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
