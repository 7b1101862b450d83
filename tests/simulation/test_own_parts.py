"""Users' own models and strategies, as plain classes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from marks import slow
from reference import uniform_items

import compsearch_jax as cs

KEY, ITEMS = jax.random.key(0), uniform_items(60, 3)


class OwnProbit:
    def __init__(self, sigma):
        self.sigma = sigma

    def log_prob(self, anchor, near, far):
        margin = (near - far) @ (anchor - (near + far) / 2) / jnp.linalg.norm(near - far)
        return jax.scipy.special.log_ndtr(margin / self.sigma)


class Pager:
    """Shows the items in order, three at a time."""

    def __init__(self, items):
        self.points = jnp.asarray(items)

    def init(self, key, budget=None):
        return 0

    def ask(self, key, state):
        ids = state + jnp.arange(3)
        return cs.Query(ids, self.points[ids])

    def tell(self, key, state, query, choice):
        return state + 3

    def estimate(self, state):
        return self.points.mean(0)


class Drifting(Pager):
    def tell(self, key, state, query, choice):
        return state + 0.5


class Bisection(NamedTuple):
    """Free points on [0, 1], and no items."""

    model: cs.Probit

    def init(self, key, budget=None):
        return jnp.array([[0.0], [1.0]])

    def ask(self, key, state):
        return cs.Query(jnp.array([-1, -1]), state)

    def tell(self, key, state, query, choice):
        return state.at[1 - choice].set(state.mean(0))

    def estimate(self, state):
        return state.mean(0)


@pytest.mark.parametrize("options", [2, slow(4)])
def test_a_model_needs_only_log_prob(options):
    search = cs.GaussSearch(ITEMS, cs.Probit(0.1), options=options)
    ours, theirs = (
        cs.simulate(KEY, search, searches=3000, oracle=oracle) for oracle in (None, OwnProbit(0.1))
    )
    assert np.mean(ours.queries != theirs.queries) <= 0.002


@pytest.mark.slow
def test_a_changed_object_is_not_served_from_a_cache():
    oracle, targets = OwnProbit(1e-6), uniform_items(100, 1)
    exact = cs.simulate(KEY, Bisection(None), targets=targets, oracle=oracle, budget=8)
    oracle.sigma = 10.0
    noisy = cs.simulate(KEY, Bisection(None), targets=targets, oracle=oracle, budget=8)
    assert exact.mean_squared_error < 1e-5 < 1e-2 < noisy.mean_squared_error


def test_a_model_that_gives_nan_breaks_the_search_down():
    result = cs.simulate(KEY, Pager(ITEMS), targets=[1, 30], items=ITEMS, oracle=OwnProbit(np.nan))
    assert result.status.tolist() == [cs.Status.FOUND, cs.Status.BROKEN_DOWN]


def test_a_strategy_needs_only_four_methods():
    result = cs.simulate(KEY, Pager(ITEMS), searches=3000, items=ITEMS, oracle=cs.CKL())
    np.testing.assert_array_equal(result.queries, result.targets // 3 + 1)
    assert cs.rollout(KEY, Pager(ITEMS), 10, items=ITEMS, oracle=cs.CKL()).queries == 4


def test_options_that_are_no_items():
    result = cs.simulate(KEY, Bisection(cs.Probit(0)), targets=uniform_items(500, 1), budget=10)
    assert result.squared_error.max() <= 2.0**-22


def test_a_strategy_can_end_its_search():
    class Forgetful(Pager):
        def status(self, state):
            return jnp.where(state >= 9, cs.Status.HISTORY_FULL, cs.Status.RUNNING)

    result = cs.simulate(KEY, Forgetful(ITEMS), targets=[8, 9], items=ITEMS, oracle=cs.CKL())
    assert result.status.tolist() == [cs.Status.FOUND, cs.Status.HISTORY_FULL]


@pytest.mark.parametrize(
    ("search", "arguments", "cause"),
    [
        (Pager(ITEMS), {"items": ITEMS, "oracle": cs.CKL(), "stop": "top"}, "method log_scores"),
        (Pager(ITEMS), {"items": ITEMS}, "pass oracle="),
        (Pager(ITEMS), {"oracle": cs.CKL()}, "pass items="),
        (cs.CKL(), {}, "method ask"),
        (Pager(ITEMS), {"items": ITEMS, "oracle": cs.CKL}, r"such as CKL\(\)"),
        (Drifting(ITEMS), {"items": ITEMS, "oracle": cs.CKL()}, "int32.* into .*float32"),
    ],
)
def test_what_is_missing_is_named(search, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        cs.simulate(KEY, search, **arguments)


def test_batched_lapack_calls_do_not_deadlock():
    class Factoring(Pager):
        def tell(self, key, state, query, choice):
            triangle = jnp.linalg.qr(jax.random.normal(key, (60, 60)), mode="r")
            return state + 3 * jnp.isfinite(triangle).all()

    result = cs.simulate(
        KEY, Factoring(ITEMS), searches=256, items=ITEMS, oracle=cs.CKL(), lanes=128
    )
    assert result.found.all()


class Lost(Pager):
    def estimate(self, state):
        return jnp.full(3, jnp.nan)

    def log_scores(self, state):
        return jnp.where(jnp.arange(60) < state, -jnp.inf, 0)


class GivesProbabilities:
    def log_prob(self, anchor, near, far):
        return 0.5


@pytest.mark.parametrize(
    "arguments",
    [
        {"stop": "budget", "budget": 3},
        slow({"stop": "top", "budget": 3}),
        slow({"stop": "budget", "budget": 30, "search": Pager(ITEMS)}),
        slow({"oracle": GivesProbabilities(), "budget": 3, "search": Pager(ITEMS)}),
    ],
    ids=["a NaN estimate", "no mass on the target", "ids past the end", "no log-probability"],
)
def test_a_fault_is_a_status(arguments):
    arguments = {"search": Lost(ITEMS), "items": ITEMS, "oracle": cs.CKL()} | arguments
    assert cs.simulate(KEY, targets=[4], **arguments).status[0] == cs.Status.BROKEN_DOWN
    assert cs.rollout(KEY, target=4, **arguments).status == cs.Status.BROKEN_DOWN


def test_an_oracle_that_would_see_rounded_items_is_warned_of():
    search = cs.GaussSearch(ITEMS.astype(float) + 1e6, cs.Probit(0.1))
    with pytest.warns(UserWarning, match="far from the origin"):
        jax.eval_shape(lambda: cs.rollout(KEY, search, 0, oracle=OwnProbit(0.1)))


def test_a_subclass_keeps_the_constructor():
    class Mine(cs.GaussSearch):
        pass

    assert Mine(ITEMS, cs.Probit(0.1), options=4).replace(repeat=True).options == 4


class Unnormalised:
    def log_prob(self, anchor, near, far):
        return -jnp.square(anchor - near).sum()


def test_a_model_whose_answers_do_not_sum_to_one_is_refused():
    searches = cs.GaussSearch(ITEMS, cs.Probit(0.1)), cs.RandomSearch(ITEMS, Unnormalised())
    for search, oracle in zip(searches, (Unnormalised(), cs.Probit(0.1)), strict=True):
        with pytest.raises(ValueError, match=r"Unnormalised\.log_prob .* and not to 1"):
            cs.simulate(KEY, search, searches=4, oracle=oracle)
