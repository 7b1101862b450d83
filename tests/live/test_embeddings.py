"""What the server learns from simulated visitors, in batches and without HTTP."""

import jax
import numpy as np
import pytest
from reference import uniform_items
from scipy.special import log_ndtr, logsumexp

import compsearch_jax as cs
from compsearch_jax.learning import searching
from compsearch_jax.learning.result import as_judgments
from compsearch_jax.live.search import embeddings

HIDDEN, ORACLE, IDS = uniform_items(300, 5), cs.Probit(0.11), np.arange(300)


def random_answers(rng, count):
    rows = rng.random((count, len(IDS))).argsort(1)[:, :5]
    chosen = ORACLE.sample(jax.random.key(0), HIDDEN[rows[:, 0]], HIDDEN[rows[:, 1:]])
    options = np.take_along_axis(rows[:, 1:], (np.asarray(chosen)[:, None] + np.arange(4)) % 4, 1)
    return as_judgments(np.c_[rows[:, 0], options].astype(np.int32), None, IDS)


def mismatch(points):
    return np.square(cs.procrustes(points, HIDDEN, scale=True) - HIDDEN).mean(1) / HIDDEN.var()


@pytest.mark.slow
def test_a_given_embedding_survives_few_answers_and_yields_to_many():
    rng = np.random.default_rng(0)
    right = embeddings.from_given(cs.Embedding(ids=IDS, points=1e4 * HIDDEN))
    assert (
        mismatch(embeddings.fitted_to(rng, right, right, random_answers(rng, 8)).points).mean()
        < 0.1
    )
    wrong = embeddings.from_given(
        cs.Embedding(ids=IDS[10:], points=HIDDEN[10:] * [3, 1, 1, 1, 0.3])
    )
    last = embeddings.with_items(rng, wrong, IDS)
    fit = embeddings.fitted_to(rng, last, wrong, random_answers(rng, 6000))
    assert mismatch(last.points).mean() > 0.25
    assert mismatch(fit.points)[10:].mean() < 0.02
    assert mismatch(fit.points)[:10].mean() < 0.25
    noise = ORACLE.sigma / HIDDEN.std(0).mean()
    assert fit.model.sigma / fit.points.std(0).mean() == pytest.approx(noise, rel=0.15)


def test_the_exact_posterior_adds_the_deviations_to_the_noise():
    points, std = HIDDEN[:30, :3], np.linspace(0, 0.4, 30, dtype=np.float32)
    fit = cs.Embedding(ids=IDS[:30], points=points, std=np.tile(std[:, None], 3), model=ORACLE)
    shown = [3, 9, 20, 29]
    answers = [{"options": shown, "position": 1, "found": False}]
    session = cs.Session(searching.search_on(fit, cs.GammaCKLSearch, options=4), answers=answers)
    squares = np.square(points[:, None] - points[shown]).sum(2).astype(float)
    gaps = np.linalg.norm(points[shown, None] - points[shown], axis=2) + np.eye(4)
    noise = np.sqrt(0.11**2 + std[:, None, None] ** 2 + std[shown, None] ** 2 + std[shown] ** 2)
    weights = log_ndtr((squares[:, None] - squares[..., None]) / (2 * gaps * noise)).sum(2)
    mass = np.exp(weights[:, 1] - logsumexp(weights, 1)) * ~np.isin(IDS[:30], shown)
    ids, probabilities = zip(*session.best(30), strict=True)
    np.testing.assert_allclose(probabilities, (mass / mass.sum())[[*ids]], 1e-3)


@pytest.mark.slow
def test_from_nothing_a_thousand_searches_bring_the_screens_under_six():
    rng, rows = np.random.default_rng(0), np.zeros((0, 5), np.int32)
    fit, world = (
        embeddings.from_nothing(rng, IDS),
        {"items": HIDDEN, "oracle": ORACLE, "budget": 75},
    )
    for count in 20, 30, 50, 100, 200, 300, 300, 300:
        search = searching.search_on(fit, cs.GammaCKLSearch, options=4)
        targets = rng.integers(len(IDS), size=count)
        screens, _, new, _ = searching.collect(jax.random.key(len(rows)), search, targets, **world)
        rows = np.r_[rows, new]
        fit = embeddings.fitted_to(rng, fit, None, as_judgments(rows, None, IDS))
    assert screens.mean() + 3 * screens.std() / count**0.5 < 6
