import jax
import numpy as np
import pytest
from judged import odd_ones, questions
from scipy import special

import compsearch_jax as cs
from compsearch_jax.embedding.objectives.likelihood import log_likelihood
from compsearch_jax.judgments.answers import Answers
from compsearch_jax.models.hyperplane import DotProduct

KEY, RNG = jax.random.key(0), np.random.default_rng(0)
TRUTH = RNG.uniform(0.8, 2, (60, 5)) * (RNG.random((60, 5)) < 0.3)
JUDGMENTS, HELD = (cs.Judgments(odd_ones(RNG, TRUTH, 12_000), kind="odd-one-out") for _ in "ab")


@pytest.mark.parametrize("table", [False, True])
@pytest.mark.parametrize(
    ("form", "pairs"),
    [("pick", [(0, 1), (0, 2), (0, 3)]), ("odd-one-out", [(0, 1), (0, 2), (1, 2)])],
)
def test_a_pair_is_chosen_by_the_softmax_of_dot_products(form, pairs, table):
    ids = questions(np.random.default_rng(1), 60, 20, 4 if form == "pick" else 3).T
    products = np.array([(TRUTH[ids[a]] * TRUTH[ids[b]]).sum(1) for a, b in pairs])
    found = jax.jit(log_likelihood, static_argnums=3)(
        DotProduct(), TRUTH, Answers(ids, form), table
    )
    np.testing.assert_allclose(found, special.log_softmax(products, 0)[0], atol=1e-5)


def test_an_empty_fit_scores_chance():
    fit = cs.Embedding(ids=np.arange(60), points=np.zeros((60, 1)), model=DotProduct())
    score = fit.score(HELD)
    assert (score.accuracy, score.nll) == pytest.approx((1 / 3, np.log(3)))


@pytest.mark.parametrize("option", [{"model": "ste"}, {"prior_std": 1}, {"features": TRUTH}])
def test_what_has_no_meaning_for_it_is_refused(option):
    with pytest.raises(ValueError, match=f"sparse .* takes no {next(iter(option))}"):
        cs.embed(KEY, JUDGMENTS, method="sparse", **option)


@pytest.mark.slow
def test_planted_dimensions_are_found_and_repeat():
    fit = cs.embed(KEY, JUDGMENTS, 20, method="sparse")
    assert fit.points.min() == 0
    assert 5 <= fit.points.shape[1] <= 8
    assert (np.diff(fit.points.sum(0)) <= 0).all()
    matches = np.corrcoef(TRUTH.T, fit.points.T)[:5, 5:]
    assert matches.max(1).min() > 0.95
    assert fit.repeatability[matches.argmax(1)].min() > 0.95
    for true, found in enumerate(matches.argmax(1)):
        assert TRUTH[fit.top_items(4)[found], true].all()
    truth = cs.Embedding(ids=fit.ids, points=TRUTH, model=DotProduct()).score(HELD)
    assert fit.score(HELD).nll < truth.nll + 0.02  # About parameters / (2 rows), and a margin.
    assert isinstance(cs.embed(KEY, JUDGMENTS, 3, start=fit).model, cs.TSTE)


@pytest.mark.slow
def test_folds_are_fitted_in_turn_or_as_lanes(either_tuning):
    score = cs.cross_validate(KEY, JUDGMENTS, 12, method="sparse", folds=2)
    truth = cs.Embedding(ids=np.arange(60), points=TRUTH, model=DotProduct()).score(JUDGMENTS)
    assert truth.nll < score.nll < truth.nll + 0.04


@pytest.mark.slow
def test_it_resumes_to_the_same_dimensions():
    seen = []
    whole = cs.embed(KEY, JUDGMENTS, 12, method="sparse", on_chunk=seen.append)
    for earlier in seen[1], seen[-2]:
        resumed = cs.embed(KEY, JUDGMENTS, 12, method="sparse", resume=earlier)
        np.testing.assert_allclose(resumed.points, whole.points, atol=1e-3)
        np.testing.assert_allclose(resumed.repeatability, whole.repeatability, atol=1e-3)
