import jax
import numpy as np
import scipy.special

from compsearch_jax.numerics.tails import log_sigmoid

SCORES = np.concatenate([np.linspace(-80, 80, 16_001), [-1e30, -1e8, 1e8, 1e30]]).astype(np.float32)
EXACT = SCORES.astype(np.float64)


def test_the_value_and_the_slope_keep_their_digits_in_both_tails():
    value, slope = jax.vmap(jax.value_and_grad(log_sigmoid))(SCORES)
    np.testing.assert_allclose(value, scipy.special.log_expit(EXACT), rtol=2e-6)
    np.testing.assert_allclose(slope, scipy.special.expit(-EXACT), rtol=2e-6)


def test_the_curvature_is_that_of_the_logistic_function():
    curvature = jax.vmap(jax.grad(jax.grad(log_sigmoid)))(SCORES)
    wanted = -scipy.special.expit(EXACT) * scipy.special.expit(-EXACT)
    np.testing.assert_allclose(curvature, wanted, rtol=2e-6, atol=2e-7)
