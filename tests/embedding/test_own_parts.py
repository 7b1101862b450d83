"""`embed` with a user's model, encoder and optimiser."""

import sys
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from judged import OwnModel, answers, import_nnx, misfit, planted
from marks import slow

import compsearch_jax as cs

KEY = jax.random.key(0)
TRUTH, ROWS = planted(0, model=cs.TSTE(8))
ADAM = optax.adam(0.1)


class Careless(NamedTuple):
    log_odds: jax.Array

    def log_prob(self, anchor, near, far):
        careful = jax.nn.sigmoid(jnp.sum((anchor - far) ** 2 - (anchor - near) ** 2))
        lapse = jax.nn.sigmoid(self.log_odds)
        return jnp.log(lapse / 2 + (1 - lapse) * careful)


class Weighted(NamedTuple):
    weights: jax.Array

    def log_prob(self, anchor, near, far):
        return jax.nn.log_sigmoid(self.weights @ ((anchor - far) ** 2 - (anchor - near) ** 2))


@pytest.mark.slow
def test_the_parameters_of_a_user_s_model_are_fitted():
    rng = np.random.default_rng(0)
    rows = answers(rng, 3 * TRUTH, 20_000, cs.STE())
    rows = np.where(rng.random((len(rows), 1)) < 0.3 / 2, rows[:, [0, 2, 1]], rows)
    fit = cs.embed(KEY, rows, dim=2, model=Careless(jnp.array(-3.0)), fit_noise=True)
    # Of the 2,000 held rows most are clear, and 1,500 give the lapse a standard error of 0.018.
    assert jax.nn.sigmoid(fit.model.log_odds) == pytest.approx(0.3, abs=4 * 0.018)


def test_a_user_s_encoder_is_copied_and_fitted(tmp_path):
    nnx = import_nnx()
    mixed = np.c_[TRUTH @ [[1, 2], [0, -1]], np.random.default_rng(0).normal(size=len(TRUTH))]
    rngs = nnx.Rngs(0)
    encoder = nnx.Sequential(nnx.Linear(3, 2, rngs=rngs), nnx.Dropout(0.5, rngs=rngs))
    before = np.array(encoder.layers[0].kernel[...])
    fit = cs.embed(KEY, ROWS, features=mixed, encoder=encoder, model="tste")
    assert misfit(fit.points, TRUTH) < 0.1
    assert type(fit.encoder) is nnx.Sequential
    np.testing.assert_allclose(fit.encoder(mixed), fit.points, atol=1e-5)
    np.testing.assert_array_equal(encoder.layers[0].kernel[...], before)
    with pytest.warns(UserWarning, match="not your encoder"):
        cs.save(tmp_path / "fit.npz", fit)
    np.testing.assert_array_equal(cs.load(tmp_path / "fit.npz").points, fit.points)


@pytest.mark.parametrize(
    "optimizer",
    [optax.sgd(5.0, 0.9), slow(optax.lbfgs()), optax.MultiSteps(optax.adam(0.2), 2)],
    ids=["sgd", "lbfgs", "multi-steps"],
)
def test_any_optimiser_reaches_adam_s_optimum(optimizer):
    options = {"dim": 2, "model": "ste", "prior_std": 1.0}
    ours, theirs = (cs.embed(KEY, ROWS, optimizer=one, **options) for one in (None, optimizer))
    assert not np.array_equal(ours.points, theirs.points)
    assert misfit(theirs.points, ours.points) < 0.01


@pytest.mark.slow
def test_an_optimiser_that_stalls_is_not_taken_for_converged():
    with pytest.warns(UserWarning, match="optimizer|chance") as caught:
        fit = cs.embed(KEY, ROWS, dim=2, optimizer=optax.sgd(0.01))
    assert not fit.converged
    assert any("rate is probably too low" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    "other", [optax.adam(0.05), optax.adamw(0.1, weight_decay=0.1), optax.adam(0.1, b1=0.5)]
)
def test_a_fit_does_not_resume_under_other_settings_of_the_optimiser(other):
    options = {"dim": 2, "model": "ste", "prior_std": 1.0}

    def stop(progress):
        raise KeyboardInterrupt(progress)

    def first_report(**more):
        with pytest.raises(KeyboardInterrupt) as caught:
            cs.embed(KEY, ROWS, on_chunk=stop, **options, **more)
        return caught.value.args[0]

    earlier = first_report(optimizer=ADAM)
    assert first_report(optimizer=ADAM, resume=earlier).steps > earlier.steps
    with pytest.raises(ValueError, match="other settings of the optimizer"):
        cs.embed(KEY, ROWS, optimizer=other, resume=earlier, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"optimizer": "adam"}, "such as optax.adam"),
        ({"optimizer": optax.lookahead(ADAM, 5, 0.5)}, "cannot use optax.lookahead"),
        ({"model": Weighted(np.ones(2))}, "points of 10 dimensions"),
        ({"model": "probit:x"}, "not a number"),
    ],
)
def test_parts_that_cannot_work_are_refused(options, cause):
    with pytest.raises(ValueError, match=cause):
        cs.embed(KEY, ROWS, **options)


def test_encoders_that_cannot_work_are_refused():
    nnx = import_nnx()
    table = nnx.Embed(30, 2, rngs=nnx.Rngs(0))
    for options, cause in [
        ({"encoder": abs}, "nnx module"),
        ({"encoder": table, "dim": 3}, "gives 2 dimensions"),
        ({"encoder": table, "method": "variational"}, "no spreads"),
        ({"encoder": table, "features": np.zeros((30, 4), int)}, r"shape \(30, dim\)"),
        ({"encoder": nnx.Linear(8, 2, rngs=nnx.Rngs(0))}, "without those the items' positions"),
    ]:
        with pytest.raises(ValueError, match=cause):
            cs.embed(KEY, ROWS, **options)


def test_an_encoder_without_a_working_flax_is_refused(monkeypatch):
    monkeypatch.setitem(sys.modules, "flax", None)
    monkeypatch.delitem(sys.modules, "compsearch_jax.embedding.objectives.nnx_encoder", False)
    with pytest.raises(ImportError, match="encoder= needs flax's nnx"):
        cs.embed(KEY, ROWS, encoder=abs)


def test_predictions_with_a_plain_object_compile_once(compilations):
    fit = cs.Embedding(ids=np.arange(30), points=TRUTH, model=OwnModel())
    fit.log_prob(ROWS)
    before = len(compilations)
    fit.log_prob(ROWS)
    assert len(compilations) == before > 0
