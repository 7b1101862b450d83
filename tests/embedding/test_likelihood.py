import jax
import jax.numpy as jnp
import numpy as np
import pytest
from judged import OwnModel, questions, row_log_prob

import compsearch_jax as cs
from compsearch_jax.embedding.objectives.distances import squares_between
from compsearch_jax.embedding.objectives.likelihood import log_likelihood, outcome_log_probs
from compsearch_jax.judgments.answers import Answers
from compsearch_jax.models.hyperplane import DotProduct

MODELS = [cs.Probit(0.7), cs.GammaCKL(3, lapse=0.1), cs.TSTE(2), OwnModel()]
OTHERS = [cs.CKL(), cs.STE(), cs.Probit(0.7, lapse=0.1), cs.Logistic(1.2)]
OTHERS += [cs.Logistic(0.5, "constant"), cs.Logistic(30, "decaying")]
POINTS = np.random.default_rng(0).normal(size=(12, 5)).astype(np.float32)


def rows_of(kind):
    many = kind in ("ranking", "choice")
    rows = questions(np.random.default_rng(1), len(POINTS), 24, 6 if many else 3)
    if many:
        rows[::3, 4:], rows[1::6, 3:] = -1, -1
    return rows, np.where(rows[:, -1] < 0, 1, 2) if many else None


@pytest.mark.parametrize(
    ("model", "kind"),
    [(model, "triplet") for model in MODELS + OTHERS]
    + [(m, k) for m in MODELS for k in ("odd-one-out", "most-central", "ranking", "choice")],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_each_kind_has_the_likelihood_of_its_definition(model, kind):
    rows, ranked = rows_of(kind)
    fit = cs.Embedding(ids=np.arange(12), points=POINTS, model=model)
    found = fit.log_prob(cs.Judgments(rows, kind=kind, ranked=ranked))
    twin, counts = getattr(model, "twin", model), [1] * 24 if ranked is None else ranked
    expected = [
        row_log_prob(twin, kind, POINTS[row[row >= 0]].astype(float), count)
        for row, count in zip(rows, counts, strict=True)
    ]
    np.testing.assert_allclose(found, expected, rtol=2e-4, atol=2e-5)


@pytest.mark.parametrize("dim", [2, 5])
@pytest.mark.parametrize("model", MODELS[:2], ids=["probit", "gamma-ckl"])
def test_both_paths_give_the_value_and_gradient_of_the_model_itself(model, dim):
    rows, points = rows_of("triplet")[0], jnp.asarray(POINTS[:, :dim] + 100)
    expected = jax.value_and_grad(lambda x: model.log_prob(*x[rows.T]).sum())(points)
    for table in (False, True):

        def total(points, table=table):
            return log_likelihood(model, points, Answers(jnp.asarray(rows.T)), table=table).sum()

        value, slope = jax.jit(jax.value_and_grad(total))(points)
        np.testing.assert_allclose(value, expected[0], rtol=1e-4)
        np.testing.assert_allclose(slope, expected[1], atol=2e-3 * np.abs(expected[1]).max())


@pytest.mark.parametrize("model", [*MODELS, DotProduct()], ids=lambda model: type(model).__name__)
def test_a_scale_has_the_value_and_slope_of_scaled_points(model):
    answers = Answers(jnp.asarray(rows_of("triplet")[0].T))

    def of_points(scale):
        return outcome_log_probs(model, scale * POINTS, answers)[0].sum()

    def of_squares(scale):
        return outcome_log_probs(model, jnp.asarray(POINTS), answers, scale=scale)[0].sum()

    found, expected = (jax.jit(jax.value_and_grad(one))(0.6) for one in (of_squares, of_points))
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)


def test_among_many_items_the_blur_is_still_a_share_of_their_variance():
    points = np.random.default_rng(0).normal(5, 3, (50_000, 4)).astype(np.float32)
    square = squares_between(jnp.asarray(points), np.zeros((2, 1), int), False, blur=0.01)(0, 1)
    # The variance of at least 4 × 4,096 normal numbers, within four standard errors.
    np.testing.assert_allclose(square, 0.01 * 4 * 3**2, rtol=4 * (2 / (4 * 4096)) ** 0.5)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_padding_puts_no_nan_in_the_gradient(model):
    answers = Answers(jnp.asarray(rows_of("ranking")[0].T))
    slope = jax.jit(jax.grad(lambda x: log_likelihood(model, x, answers).sum()))(POINTS)
    assert np.isfinite(slope).all()
    assert np.abs(slope).max() > 0.1
