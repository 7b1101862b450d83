import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

from compsearch_jax.numerics.tails import inverse_mills, log_cdf, quick_log_cdf

GRID = np.linspace(-40, 10, 100_001).astype(np.float32)


def ratio(z):
    return np.sqrt(2 / np.pi) / special.erfcx(-np.asarray(z, float) / np.sqrt(2))


def test_both_terms_hold_on_a_dense_grid():
    r, excess = jax.jit(inverse_mills)(GRID)
    np.testing.assert_allclose(r, ratio(GRID), rtol=2e-5)
    np.testing.assert_allclose(excess, GRID + ratio(GRID), rtol=5e-5)


def test_both_terms_hold_in_float64(float64):
    r, excess = inverse_mills(jnp.asarray(GRID, float))
    np.testing.assert_allclose(r, ratio(GRID), rtol=1e-12)
    np.testing.assert_allclose(excess, GRID + ratio(GRID), rtol=1e-11)


def test_the_far_tail_follows_its_asymptote():
    z = -jnp.logspace(4, 30, 50)
    np.testing.assert_allclose(inverse_mills(z)[1], -1 / z, rtol=1e-6)


def test_two_derivatives_of_the_log_cdf():
    first, second = jax.jit(jax.vmap(jax.value_and_grad(jax.grad(log_cdf))))(GRID)
    np.testing.assert_allclose(first, ratio(GRID), rtol=2e-5)
    np.testing.assert_allclose(second, -ratio(GRID) * (GRID + ratio(GRID)), atol=5e-5)


@pytest.mark.parametrize(("x64", "tolerance"), [(False, 1e-6), (True, 1e-13)])
def test_the_quick_log_cdf_holds_on_a_dense_grid(x64, tolerance):
    z = np.append(np.linspace(-60, 12, 72_001), -1e4).astype(float if x64 else np.float32)
    with jax.enable_x64(x64):
        values, slopes = jax.jit(jax.vmap(jax.value_and_grad(quick_log_cdf)))(z)
    expected = special.log_ndtr(z.astype(float))
    np.testing.assert_allclose(values, expected, rtol=tolerance, atol=tolerance)
    assert np.isfinite(slopes).all()
