import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference

import compsearch_jax as cs
from compsearch_jax.models.anchors import Answers, slope


class Own:
    def log_prob(self, anchor, near, far):
        return cs.Probit(0.3).log_prob(anchor, near, far)


MODELS = [cs.Probit(0.3), cs.Probit(0.3, lapse=0.1), cs.GammaCKL(5), cs.CKL(lapse=0.2), cs.STE()]
MODELS += [
    cs.TSTE(3),
    *(cs.Logistic(2, scheme) for scheme in ("constant", "normalized", "decaying")),
]
FIRST, SECOND, OFFERED = np.array([0, 1, 2]), np.array([1, 3, 0]), np.array([1, 0, 1, 1], bool)


def tables(model, anchors, options):
    answers = Answers(model, anchors.T, options)
    choices = answers.choice_log_probs(jnp.arange(4), jnp.asarray(OFFERED))
    return jnp.exp(answers.log_prob(FIRST, SECOND)), answers.prob(FIRST, SECOND), jnp.exp(choices)


@pytest.mark.parametrize(
    ("model", "dim"),
    [*((model, 3) for model in [*MODELS, Own()]), (cs.Probit(0.3), 20), (cs.GammaCKL(5), 20)],
)
def test_the_tables_hold_the_models_probabilities(model, dim):
    anchors, options = np.split(reference.uniform_items(34, dim), [30])
    logged, plain, choices = jax.jit(lambda *points: tables(model, *points))(anchors, options)
    model = cs.Probit(0.3) if isinstance(model, Own) else model
    pairs = options[np.stack([FIRST, SECOND], 1)]
    expected = [[reference.choice_probs(model, a, pair)[0] for a in anchors] for pair in pairs]
    np.testing.assert_allclose(logged, expected, rtol=2e-5)
    np.testing.assert_allclose(plain, expected, atol=5e-6)
    expected = [reference.choice_probs(model, a, options[OFFERED]) for a in anchors]
    np.testing.assert_allclose(choices[OFFERED].T, expected, rtol=2e-5)
    assert not choices[~OFFERED].any()


@pytest.mark.parametrize("model", [cs.Probit(0.01), MODELS[1], MODELS[-1]])
def test_the_first_option_alone_has_its_probability_however_small(model):
    anchors, options = np.split(reference.uniform_items(204, 3), [200])
    compute = jax.jit(
        lambda offered: Answers(model, anchors.T, jnp.asarray(options)).first_log_prob(
            jnp.arange(4), offered
        )
    )
    for offered in OFFERED, np.ones(4, bool):
        expected = [reference.choice_log_probs(model, a, options[offered])[0] for a in anchors]
        np.testing.assert_allclose(compute(offered), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("scale", [2.0**-90, 2.0**90])
def test_gamma_ckl_stays_free_of_scale_with_anchors_on_the_options(scale):
    points, compute = reference.uniform_items(10, 3), jax.jit(tables)
    usual = compute(cs.GammaCKL(3), points, points[:4])
    scaled = compute(cs.GammaCKL(3), points * scale, points[:4] * scale)
    np.testing.assert_allclose(np.vstack(scaled), np.vstack(usual), atol=1e-6, equal_nan=False)
    assert usual[0][0, :2].tolist() == [1, 0]


@pytest.mark.parametrize("model", [cs.Probit(0.3, lapse=0.1), cs.GammaCKL(5), MODELS[-1]])
def test_the_slope_is_that_of_the_logit(model):
    near, far = pair = reference.uniform_items(2, 3).astype(float)
    step = 1e-5 * (near - far) / np.linalg.norm(near - far)
    prob = reference.choice_probs(model, pair.mean(0) + step, pair)[0]
    found = jax.jit(slope)(model, near[None], far[None], np.linalg.norm([near - far], axis=1) / 2)
    assert found[0] == pytest.approx(np.log(prob / (1 - prob)) / 1e-5, rel=1e-4)
