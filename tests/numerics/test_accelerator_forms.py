"""The forms that an accelerator takes, beside NumPy in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from compsearch_jax.beliefs.cloud import mean_and_axes
from compsearch_jax.numerics import device_tuning
from compsearch_jax.numerics.batching import while_needed
from compsearch_jax.numerics.reductions import list_places, running_total, weighted_sums
from compsearch_jax.search.ideal_point import measure_bisectors

pytestmark = pytest.mark.usefixtures("either_tuning")


@pytest.mark.parametrize("count", [1, 4096, 4097, 600_000])
def test_running_totals(count):
    counts = np.random.default_rng(0).integers(17, size=count, dtype=np.int32)
    np.testing.assert_array_equal(jax.jit(running_total)(counts), counts.cumsum())


def test_a_window_of_the_places_that_are_flagged():
    flags = jnp.arange(30) % 3 == 1
    listed = list_places(flags, running_total(flags) - 8, jnp.full(5, -1))
    assert listed.tolist() == [22, 25, 28, -1, -1]


@pytest.mark.parametrize("count", [1, 2, 3])
def test_weighted_sums(count):
    rng = np.random.default_rng(0)
    tables, weights = rng.normal(size=(count, 4, 50)), rng.random(50)
    sums = jax.jit(weighted_sums)(list(tables), weights)
    np.testing.assert_allclose(sums, tables @ weights, atol=1e-5)


@pytest.mark.parametrize("scale", [1e-20, 1, 1e20])
def test_the_mean_and_the_widest_axes_of_a_cloud(scale):
    rng = np.random.default_rng(0)
    points = scale * (rng.normal(size=(4, 4)) @ rng.normal(size=(4, 300)) + 20)
    weights = rng.dirichlet(np.full(300, 0.3))
    mean, axes, deviations = jax.jit(mean_and_axes, static_argnums=2)(points, weights, 2)
    variances, vectors = np.linalg.eigh(np.cov(points, aweights=weights, ddof=0))
    np.testing.assert_allclose(mean, points @ weights, rtol=1e-6)
    np.testing.assert_allclose(deviations, variances[:-3:-1] ** 0.5, rtol=1e-4)
    np.testing.assert_allclose(np.abs(axes @ vectors[:, :-3:-1]), np.eye(2), atol=1e-3)


def test_bisectors():
    rng = np.random.default_rng(0)
    items, mean, root = rng.normal(size=(20, 4)), rng.normal(size=4), rng.normal(size=(4, 4))
    pairs = np.stack([np.r_[0:20, 3], np.r_[1:20, 0, 3]])
    found = np.array(jax.jit(measure_bisectors)(items, pairs, mean, root @ root.T))
    near, far = items[pairs[:, :-1]]
    gap = np.linalg.norm(near - far, axis=1)
    margin = (np.square(mean - far) - np.square(mean - near)).sum(1) / (2 * gap)
    deviation = np.linalg.norm((near - far) @ root, axis=1) / gap
    np.testing.assert_allclose(found[:, :-1], [gap / 2, margin, deviation], atol=1e-5)
    assert found[:, -1].tolist() == [0, 0, 0]


@pytest.mark.parametrize("factors_differ", [False, True])
def test_each_lane_loops_for_as_long_as_it_needs(factors_differ):
    def grow(factor, limit):
        def step(factor, _, state):
            return state[0] * factor, state[1] + 1

        start = jnp.int32(1), jnp.int32(0)
        return while_needed(lambda limit, state: state[0] < limit, step, factor, limit, start)[1]

    limits = np.array([[1, 2, 1000], [9, 1, 65]], np.int32)
    factors = np.array([2, 3], np.int32) if factors_differ else np.int32(2)
    both = jax.vmap(jax.vmap(grow, (None, 0)), (0 if factors_differ else None, 0))
    expected = [[0, 1, 10], [2, 0, 4] if factors_differ else [4, 0, 7]]
    assert jax.jit(both)(factors, limits).tolist() == expected


def test_jit_keeps_the_tunings_apart(either_tuning):
    assert lanes_when_traced() == either_tuning.lanes


@jax.jit
def lanes_when_traced():
    return device_tuning.device_tuning().lanes
