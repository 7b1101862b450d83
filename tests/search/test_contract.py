"""What every strategy promises. The cases share their shapes, so that each compiles once."""

import functools
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import made_up
import numpy as np
import pytest
from marks import slow_except
from reference import uniform_items

import compsearch_jax as cs
from compsearch_jax.models.spec import describe_model
from compsearch_jax.numerics.device_tuning import ACCELERATOR, tuned_for
from compsearch_jax.simulation.check_strategy import CANT_TELL, rehearse

KEY, SEARCHES = jax.random.key(0), 48
ITEMS = 2 * uniform_items(40, 2) - 1
PROBIT, CKL = cs.Probit(0.1), cs.GammaCKL(5)


def ideal_point(utility):
    return lambda items: cs.IdealPointSearch(
        items, PROBIT, utility=utility, pairs=64, particles=200
    )


def fit_of(items):
    return made_up.preferences(items, [0.5, -1], [[1, 0.5], [0.5, 2]])


AMONG_ITEMS = {
    "gauss": lambda items: cs.GaussSearch(items, PROBIT),
    "greedy": lambda items: cs.GreedySearch(items, PROBIT),
    "gamma-ckl": lambda items: cs.GammaCKLSearch(items, CKL, options=4),
    "informed": lambda items: cs.InformedSearch(items, PROBIT, shortlist=18, draws=32),
    "robust": lambda items: cs.RobustSearch(items, PROBIT),
    "ig": lambda items: cs.ExhaustiveSearch(items, PROBIT),
    "ec2": lambda items: cs.ExhaustiveSearch(items, CKL, utility="ec2"),
    "random": lambda items: cs.RandomSearch(items, PROBIT),
}
IDEAL_POINT = {name: ideal_point(name) for name in ("infogain", "epmv", "mcmv")} | {
    "random pairs": ideal_point("random"),
    "gauss-cloud": cs.GaussCloudSearch,
    "act-rank": cs.ActRankSearch,
}
CONTINUOUS = {
    "free gauss": lambda _: cs.FreeGaussSearch(2, PROBIT),
    "backtrack": lambda _: cs.BacktrackSearch(2, CKL),
    "backtrack-heuristic": lambda _: cs.HeuristicBacktrackSearch(2, CKL, points=300),
    "particle": lambda _: cs.ParticleSearch(2, CKL, particles=200),
}
FROM_A_CROWD = {
    "preference": lambda items: cs.PreferenceSearch(fit_of(items), shortlist=16),
    "preference, random": lambda items: cs.PreferenceSearch(fit_of(items), utility="random"),
    "mcmv from a crowd": lambda items: ideal_point("mcmv")(items).replace(
        model=cs.STE(), prior=fit_of(items).crowd
    ),
}
STRATEGIES = AMONG_ITEMS | IDEAL_POINT | CONTINUOUS | FROM_A_CROWD
MODEL_FREE = ("gauss-cloud", "act-rank")
TAKE_NO_MODEL = (*MODEL_FREE, "preference", "preference, random")


class Person(NamedTuple):
    """Answers by one of two models, or by its opposite."""

    usual: Any
    other: Any
    mismatched: float = 0.0
    contrary: float = 0.0

    def log_prob(self, anchor, near, far):
        near, far = jnp.where(self.contrary > 0, jnp.stack([far, near]), jnp.stack([near, far]))
        usual, other = (model.log_prob(anchor, near, far) for model in self[:2])
        return jnp.where(self.mismatched > 0, other, usual)


def conditions(name, items=ITEMS, **person):
    search = STRATEGIES[name](items)
    usual = getattr(search, "model", PROBIT)
    other = cs.GammaCKL(5.5) if name == "backtrack" else cs.Logistic(12, lapse=0.02)
    budget = 2 * search.queries_a_stage if name == "backtrack" else 30
    return search, {"oracle": Person(usual, other, **person), "budget": budget}


def run(name, items=ITEMS, **person):
    search, arguments = conditions(name, items, **person)
    return cs.simulate(KEY, search, searches=SEARCHES, lanes=3, **arguments)


def assert_sound(result):
    assert not (result.status == cs.Status.BROKEN_DOWN).any()
    if result.squared_error is None:
        assert result.found.all()  # The budget has room to show every item.
    else:
        assert np.isfinite(result.squared_error).all()


def assert_learns(name, result):
    """It beats paging through the items, or guessing the middle, by four standard errors."""
    assert_sound(result)
    search = STRATEGIES[name](ITEMS)
    if name == "random":  # This one does page through them, in a random order.
        assert result.mean_queries == pytest.approx(10.5, abs=4 * result.stderr_queries)
    elif name in AMONG_ITEMS:
        blind = (len(ITEMS) / search.options + 1) / 2
        assert result.mean_queries + 4 * result.stderr_queries < blind
    elif name in FROM_A_CROWD:
        assert (
            result.mean_squared_error + 4 * result.stderr_squared_error < search.crowd.cov.trace()
        )
    else:
        blind = np.square(np.diff(search.box, axis=0)).sum() / 12
        assert result.mean_squared_error + 4 * result.stderr_squared_error < blind


@pytest.mark.parametrize("name", slow_except(STRATEGIES, "gauss", "gamma-ckl"))
def test_contract(name, subtests):
    """One test for each strategy, so that one process runs all its cases."""
    result = run(name)
    with subtests.test("it learns"):
        assert_learns(name, result)
    with subtests.test("a mismatched oracle"):
        assert_learns(name, run(name, mismatched=1.0))
    with subtests.test("a contrary oracle"):
        assert_sound(run(name, contrary=1.0))
    if name not in CONTINUOUS:
        with subtests.test("duplicates"):
            assert_sound(run(name, np.repeat(ITEMS[:5], 8, 0)))
            assert_sound(run(name, np.ones_like(ITEMS)))
    with subtests.test("jit and vmap give the engine's searches, in another number of lanes"):
        search, arguments = conditions(name)

        @jax.jit
        @functools.partial(jax.vmap, in_axes=(None, 0, 0))
        def one(search, number, target):
            return cs.rollout(jax.random.fold_in(KEY, number), search, target, **arguments)

        traces = one(search, jnp.arange(16), jnp.asarray(result.targets[:16]))
        assert np.isfinite(traces.estimates).all()
        np.testing.assert_array_equal(traces.queries, result.queries[:16])
        np.testing.assert_array_equal(traces.status, result.status[:16])
        if result.squared_error is not None:
            distances = np.linalg.norm(traces.estimates[:, -1] - result.targets[:16], axis=1)
            # Another shape may round otherwise, and one flipped draw then leads elsewhere.
            # Unrelated searches end this close together about once in fifty.
            assert (np.abs(distances - result.squared_error[:16] ** 0.5) < 1e-5).sum() >= 8
    search = STRATEGIES[name](ITEMS[:2])
    with subtests.test("the public check"):
        cs.check_strategy(search)
    with subtests.test("two items, and no answer"):
        turn = jax.device_get(next(rehearse(search)))
        ids = turn.query.ids[CANT_TELL]
        if name not in CONTINUOUS:
            assert ids.tolist()[:2] in ([0, 1], [1, 0])
            assert (ids[2:] == -1).all()
        before, after = turn.estimate_before[CANT_TELL], turn.reports["estimate"][CANT_TELL]
        np.testing.assert_allclose(after, before, atol=1e-6, equal_nan=False)


@pytest.mark.parametrize(
    "name",
    slow_except(
        [*AMONG_ITEMS, "mcmv", "infogain", "particle", *FROM_A_CROWD],
        "gamma-ckl",
    ),
)
def test_an_accelerators_code_learns_as_well(name):
    with tuned_for(ACCELERATOR):
        result = run(name)
        assert_sound(run(name, contrary=1.0))
    assert_learns(name, result)
    difference = result.compare(run(name))
    assert abs(difference.mean) <= 4 * difference.stderr + 1e-6


class TestOneStep(chex.TestCase):
    """A caller may take a step eagerly or under `jit`, and asking again traces nothing."""

    def check(self, name):
        search = STRATEGIES[name](ITEMS)

        @self.variant
        @chex.assert_max_traces(n=1)
        def step(search, key):
            state = search.init(key, budget=4)
            query = search.ask(key, state)
            after = search.tell(key, state, query, 0)
            return query.points, search.estimate(state), search.estimate(after)

        chex.clear_trace_counter()
        for seed in 1, 2:
            (chosen, other, *_), before, after = step(search, jax.random.key(seed))
            assert (chosen - other) @ (after - before) > 0  # It moves towards the option chosen.

    @chex.variants(with_jit=True, without_jit=True)
    def test_on_a_gaussian(self):
        self.check("gauss")

    @chex.variants(with_jit=True, without_jit=True)
    def test_on_the_exact_posterior(self):
        self.check("random")

    @chex.variants(with_jit=True, without_jit=True)
    def test_on_particles(self):
        self.check("mcmv")


@pytest.mark.parametrize("name", [name for name in STRATEGIES if name not in TAKE_NO_MODEL])
def test_a_model_may_be_given_by_its_spec(name):
    search = STRATEGIES[name](ITEMS)
    assert search.replace(model=describe_model(search.model)).model == search.model
    with pytest.raises(ValueError, match="no model 'probitt'"):
        search.replace(model="probitt:0.1")


@pytest.mark.parametrize("name", STRATEGIES)
def test_a_choice_that_is_no_position_is_refused(name):
    search = STRATEGIES[name](ITEMS)
    state = jax.eval_shape(search.init, KEY)
    query = cs.Query(np.array([0, 1]), ITEMS[:2])
    with pytest.raises(ValueError, match="choice must be a position"):
        search.tell(KEY, state, query, 5)


@pytest.mark.parametrize("name", [*IDEAL_POINT, "gauss"])
def test_points_too_far_from_the_items_to_tell_apart_are_refused(name):
    search = STRATEGIES[name](np.asarray(ITEMS, float) + 1.7e9)
    box, how = [[-1, -1], [1, 1]], {"oracle": PROBIT, "budget": 5}
    for run in (
        lambda: cs.simulate(KEY, search, targets=[[0.3, -0.5], [0.1, 0.2]], **how),
        lambda: cs.stream(KEY, search, searches=10, box=box, **how),
        lambda: cs.rollout(KEY, search, np.array([0.3, -0.5]), **how),
    ):
        with pytest.raises(ValueError, match=r"items lie 1\.7e\+09 from the targets"):
            run()


@pytest.mark.parametrize("name", [*IDEAL_POINT, *CONTINUOUS])
def test_targets_outside_the_box_are_refused(name):
    search, how = STRATEGIES[name](ITEMS), {"oracle": PROBIT, "budget": 5}
    for run in (
        lambda: cs.simulate(KEY, search, targets=[[0.3, 0.5], [0.1, 2.5]], **how),
        lambda: cs.stream(KEY, search, searches=10, box=[[0, 0], [1, 2.5]], **how),
        lambda: cs.rollout(KEY, search, np.array([0.3, 2.5]), **how),
    ):
        with pytest.raises(ValueError, match=r"outside the box .* coordinate 1 is 2\.5, .* to 1;"):
            run()


def test_an_item_outside_the_box_is_refused_as_a_target_whose_error_is_measured():
    search = STRATEGIES["mcmv"](np.r_[ITEMS, [[-3, 0]]])
    with pytest.raises(ValueError, match="coordinate 0 is -3"):
        cs.simulate(KEY, search, targets=[2, 40], stop="budget")


def test_a_traced_target_outside_the_box_breaks_its_search_down():
    search = STRATEGIES["random pairs"](ITEMS + 0.5)
    targets = jnp.array([[-1.0, 1.0], [0.2, 1.1], [-1.1, 0.0]])
    traces = jax.vmap(lambda target: cs.rollout(KEY, search, target, budget=2))(targets)
    assert (traces.status == cs.Status.BROKEN_DOWN).tolist() == [False, True, True]


@pytest.mark.slow
def test_float64_gives_the_true_error_among_items_far_from_the_targets(float64):
    search = STRATEGIES["random pairs"](np.asarray(ITEMS, float) + 1.7e9)
    result = cs.simulate(KEY, search, searches=10, budget=5, record=True)
    errors = np.square(result.traces.estimates[:, -1] - result.targets).sum(1)
    assert errors.min() > 1e-3
    np.testing.assert_allclose(result.squared_error, errors, atol=1e-5)


WITH_A_PRIOR = AMONG_ITEMS | {
    "gauss, 4 options": lambda items: cs.GaussSearch(items, PROBIT, options=4),
    "gauss, unsure": lambda items: cs.GaussSearch(items, PROBIT, item_std=0.1 + 0 * items),
}


@pytest.mark.parametrize("name", slow_except(WITH_A_PRIOR, "gauss"))
def test_items_of_prior_0_are_shown_last(name):
    prior = np.arange(40) % 4 == 0
    prior[1] = True  # With 11, one query holds both sorts.
    search = WITH_A_PRIOR[name](ITEMS).replace(prior=prior)
    targets = np.flatnonzero(~prior)
    result = cs.simulate(KEY, search, targets=targets, budget=20, record="answers")
    assert result.found.all()
    first = result.traces.ids.reshape(len(targets), -1)[:, :12]
    assert (prior[first].sum(1) == 11).all()
    assert prior[first[:, : 12 - search.options]].all()


@pytest.mark.slow
@pytest.mark.parametrize("stop", ["shown", "top"])
def test_items_that_may_repeat_also_come_before_those_of_prior_0(stop):
    prior = np.arange(40) % 4 == 0
    search = cs.GaussSearch(ITEMS, PROBIT, prior=prior, repeat=True)
    ids = cs.simulate(KEY, search, searches=50, stop=stop, budget=20, record="answers").traces.ids
    assert prior[ids[ids >= 0]].all()


@pytest.mark.parametrize("name", ["robust", "mcmv", "particle", "backtrack-heuristic", *MODEL_FREE])
def test_a_strategy_without_a_gradient_says_so(name):
    search = STRATEGIES[name](ITEMS)

    def estimate(scale):
        scaled = jax.tree.map(lambda x: x * scale if jnp.result_type(x).kind == "f" else x, search)
        state = scaled.init(KEY, budget=4)
        return scaled.estimate(scaled.tell(KEY, state, scaled.ask(KEY, state), 0)).sum()

    with pytest.raises(ValueError, match="has no gradient"):
        jax.eval_shape(jax.grad(estimate), 1.0)
