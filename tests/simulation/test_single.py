import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import uniform_items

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
