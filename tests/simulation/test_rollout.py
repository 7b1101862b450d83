import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from marks import slow
from reference import choice_log_probs, uniform_items

import compsearch_jax as cs

KEY, ITEMS = jax.random.key(0), uniform_items(150, 3)


def test_vmap_sweeps_sigma():
    search, sigmas = cs.GaussSearch(ITEMS, cs.Probit(1)), [0.01, 0.1, 1.0]

    def ids(sigma):
        return cs.rollout(KEY, search.replace(model=cs.Probit(sigma)), 5).ids

    np.testing.assert_array_equal(jax.vmap(ids)(jnp.array(sigmas)), [ids(s) for s in sigmas])


@pytest.mark.slow
def test_the_gradient_of_the_final_error_matches_finite_differences(float64):
    @jax.jit
    def error(sigma, items):
        search, target = cs.GaussSearch(items, cs.Probit(sigma)), jnp.full(3, 0.3)
        trace = cs.rollout(KEY, search, target, budget=10, oracle=cs.Probit(0.1))
        return jnp.square(trace.estimates[-1] - target).sum()

    items, way, step = ITEMS.astype(float), uniform_items(150, 3, seed=1).astype(float), 1e-7
    by_sigma, by_items = jax.grad(error, (0, 1))(0.2, items)
    up, down = (error(0.2 + sign * step, items + sign * step * way) for sign in (1, -1))
    np.testing.assert_allclose(by_sigma + (by_items * way).sum(), (up - down) / 2 / step, 1e-5)


def test_a_traced_target_that_is_no_item_breaks_down():
    search = cs.GaussSearch(ITEMS, cs.Probit(0.1))
    statuses = jax.vmap(lambda target: cs.rollout(KEY, search, target).status)(
        jnp.array([-1, 0, 150])
    )
    assert statuses.tolist() == [cs.Status.BROKEN_DOWN, cs.Status.FOUND, cs.Status.BROKEN_DOWN]


def test_a_traced_nan_breaks_down():
    def status(items):
        return cs.rollout(KEY, cs.GaussSearch(items, cs.Probit(0.1)), 100).status

    assert jax.jit(status)(jnp.asarray(ITEMS).at[3, 1].set(jnp.nan)) == cs.Status.BROKEN_DOWN


class Paging(NamedTuple):
    """Shows the items in order, `k` at a time, and has outputs."""

    items: jax.Array
    k: int
    repeats: int = 1

    def init(self, key, budget=None):
        return 0

    def ask(self, key, asked):
        ids = (self.k * asked + jnp.arange(self.k)) % len(self.items)
        outputs = {"number": asked + 1, "point": self.items[ids[0]]}
        return cs.Query(ids, self.items[ids], repeats=self.repeats, outputs=outputs)

    def tell(self, key, asked, query, choice):
        return asked + 1

    def estimate(self, asked):
        return self.items[0]


class OwnGammaCKL(NamedTuple):
    """It has no gradient where an option is the target."""

    gamma: float

    def log_prob(self, anchor, near, far):
        ratio = jnp.linalg.norm(far - anchor) / jnp.linalg.norm(near - anchor)
        return jax.nn.log_sigmoid(self.gamma * jnp.log(ratio))


@pytest.mark.parametrize(("make", "k"), [(OwnGammaCKL, 2), slow(cs.GammaCKL, 3)])
def test_a_trace_has_log_probs_with_their_gradient_and_the_strategys_outputs(make, k):
    targets = np.array([2 * k, 4 * k + 1])

    def log_likelihood(gamma):
        how = {"oracle": make(gamma), "log_probs": True}
        traces = jax.vmap(lambda one: cs.rollout(KEY, Paging(ITEMS, k), one, 6, **how))(targets)
        return traces.log_probs.sum(), traces

    slope, traces = jax.device_get(jax.jit(jax.grad(log_likelihood, has_aux=True))(3.0))

    def expected(gamma):
        table, items = np.zeros((2, 6)), ITEMS.astype(float)
        for row, target in enumerate(targets):
            for step in range(traces.queries[row] - 1):  # The last query shows the target.
                options, choice = items[traces.ids[row, step]], traces.choices[row, step]
                log_probs = choice_log_probs(cs.GammaCKL(gamma), items[target], options)
                table[row, step] = log_probs[choice]
        return table

    np.testing.assert_allclose(traces.log_probs, expected(3), 1e-4, 1e-6)
    assert slope == pytest.approx((expected(3 + 1e-6) - expected(3 - 1e-6)).sum() / 2e-6, 1e-3)
    assert traces.outputs["number"].tolist() == [[1, 2, 3, 0, 0, 0], [1, 2, 3, 4, 5, 0]]
    np.testing.assert_array_equal(traces.outputs["point"][1, :5], ITEMS[: 5 * k : k])


@pytest.mark.slow
def test_a_repeated_question_has_the_sum_of_its_log_probs():
    search, how = Paging(ITEMS, 2, repeats=10), {"oracle": "gamma-ckl:0", "log_probs": True}
    trace = cs.rollout(KEY, search, 100, budget=25, **how)
    np.testing.assert_allclose(trace.log_probs, np.log(0.5) * np.array([10, 10, 5]), 1e-6)


def test_a_trace_without_details_has_five_fields_and_five_leaves():
    search = cs.RandomSearch(ITEMS, "probit:0.1")
    trace = jax.eval_shape(lambda: cs.rollout(KEY, search, 5, oracle="ckl"))
    assert (trace.log_probs, trace.outputs) == (None, None)
    assert len(dataclasses.fields(trace)) == len(vars(trace)) == 5
    assert jax.tree.structure(trace) == jax.tree.structure(cs.Trace(1, 2, 3, 4, 5))
