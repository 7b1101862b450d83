import jax
import numpy as np
import pytest
from flax import nnx
from judged import answers, misfit

import compsearch_jax as cs

KEY = jax.random.key(0)
RNG = np.random.default_rng(0)
RAW = RNG.normal(size=(160, 4))
TRUTH = np.c_[RAW[:, 0] + RAW[:, 1], 2 * np.abs(RAW[:, 2])]  # No linear map gives the second axis.
FEATURES = np.c_[RAW * [1e-3, 1, 1e3, 1] + 1e4, np.ones(160)]
ROWS = answers(RNG, TRUTH[:120], 6000, cs.Probit(0.4))


@pytest.mark.slow
@pytest.mark.parametrize("method", ["mle", "variational"])
def test_items_that_nobody_judged_are_placed_by_their_features(method):
    fit = cs.embed(KEY, ROWS, dim=2, features=FEATURES, method=method)
    assert misfit(fit.points[120:], TRUTH[120:]) < 0.2
    assert (fit.std is None) == (method == "mle")
    np.testing.assert_allclose(fit.encoder(FEATURES), fit.points, atol=1e-4 * fit.points.std())
    traced = nnx.jit(lambda encoder, x: encoder(x))(fit.encoder, FEATURES[:3].astype(np.float32))
    assert traced.shape == (3, 2)
    again = cs.embed(KEY, ROWS, features=FEATURES, method=method, start=fit)
    assert misfit(again.points, fit.points) < 0.1
    with pytest.raises(ValueError, match="takes 5 features"):
        fit.encoder(RAW)
