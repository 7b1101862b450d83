import jax
import numpy as np
import optax
import pytest
from judged import answers, import_nnx, misfit

import compsearch_jax as cs
from compsearch_jax.embedding.objectives.encoder import Inputs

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
    traced = jax.jit(lambda fit, x: fit.encoder(x))(fit, FEATURES[:3].astype(np.float32))
    assert traced.shape == (3, 2)
    again = cs.embed(KEY, ROWS, features=FEATURES, method=method, start=fit)
    assert misfit(again.points, fit.points) < 0.1
    with pytest.raises(ValueError, match="takes 5 features"):
        fit.encoder(RAW)


def test_the_encoder_is_an_nnx_module_whose_further_training_is_kept(tmp_path):
    nnx = import_nnx()
    inputs = Inputs(RAW, np.dtype(np.float32), None)
    plain = inputs.encoder(inputs.first_weights(np.random.default_rng(0), 2), 1.5)
    points = np.asarray(plain(RAW))
    fit = cs.Embedding(
        ids=np.arange(160), points=points, model=cs.STE(), method="mle", _encoder=plain
    )
    optimizer = nnx.Optimizer(fit.encoder, optax.sgd(0.1), wrt=nnx.Param)

    @nnx.jit
    def shrink(encoder, optimizer):
        loss, slope = nnx.value_and_grad(lambda encoder: (encoder(RAW) ** 2).mean())(encoder)
        optimizer.update(encoder, slope)
        return loss

    assert shrink(fit.encoder, optimizer) == pytest.approx((points**2).mean(), rel=1e-5)
    assert (fit.encoder(RAW) ** 2).mean() < 0.9 * (points**2).mean()
    cs.save(tmp_path / "fit.npz", fit)
    np.testing.assert_array_equal(cs.load(tmp_path / "fit.npz").encoder(RAW), fit.encoder(RAW))
