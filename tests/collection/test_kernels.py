"""The covariance and the scores, against dense float64 algebra and brute force."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import scipy.linalg
import scipy.stats
from judged import planted, questions
from scipy.special import expit

import compsearch_jax as cs
from compsearch_jax.collection import uncertainty
from compsearch_jax.collection.choosing import best_of_pools, worth
from compsearch_jax.collection.contests import Guess, add_all, contests_of, implied_triplets
from compsearch_jax.collection.random import random_questions
from compsearch_jax.collection.uncertainty import knowledge_of
from compsearch_jax.numerics.pytree import Partition

ITEMS, DIM, GAMMA = 12, 2, 3.0
POINTS, ROWS = planted(0, ITEMS, DIM, 600, cs.GammaCKL(GAMMA))
GUESS = Guess(Partition.of(cs.GammaCKL(GAMMA)), jnp.asarray(POINTS), jnp.zeros(ITEMS))
RELEVANCE = np.random.default_rng(1).normal(size=(ITEMS, DIM, 5))
RELEVANCE = RELEVANCE @ RELEVANCE.mT


def logits(points, rows):
    anchor, near, far = np.moveaxis(points[..., rows, :], -2, 0)
    return GAMMA * np.log(
        np.linalg.norm(far - anchor, axis=-1) / np.linalg.norm(near - anchor, axis=-1)
    )


def jacobian(rows):
    steps = 1e-6 * np.eye(POINTS.size).reshape(-1, ITEMS, DIM)
    return ((logits(POINTS + steps, rows) - logits(POINTS - steps, rows)) / 2e-6).T


def dense(is_joint, weight):
    """S and M."""
    chances, slopes = expit(logits(POINTS, ROWS)), jacobian(ROWS)
    information = weight * slopes.T * (chances * (1 - chances)) @ slopes
    if is_joint:
        growth = (POINTS - POINTS.mean(0)).ravel()
        information += information.diagonal().max() * np.outer(growth, growth) / (growth @ growth)
    else:
        information *= np.kron(np.eye(ITEMS), np.ones((DIM, DIM)))
    covariance = np.linalg.inv(information + np.eye(POINTS.size))
    return covariance, scipy.linalg.block_diag(*(RELEVANCE + np.eye(DIM) / 3))


def found_doubt(is_joint, weight=1.0):
    nothing = jnp.zeros((ITEMS, ITEMS, DIM, DIM) if is_joint else (ITEMS, DIM, DIM))
    information = add_all(uncertainty.add_information, nothing, GUESS, ROWS, weight)
    return uncertainty.doubt_of(information, jnp.asarray(RELEVANCE), GUESS.points, 1.0)


@pytest.mark.parametrize("is_joint", [True, False])
def test_the_worth_is_what_an_answer_takes_from_the_harm(is_joint):
    """The reference draws errors from N(0, S), and conditions them on each answer by quadrature."""
    covariance, relevance = dense(is_joint, 1.0)
    candidates = questions(np.random.default_rng(2), ITEMS, 200)
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    weights, expected = weights / weights.sum(), []
    for mean, slope in zip(logits(POINTS, candidates), jacobian(candidates), strict=True):
        spread = np.sqrt(slope @ covariance @ slope)
        first, direction = expit(mean + spread * nodes), covariance @ slope / spread
        moved = sum((weights @ (p * nodes)) ** 2 / (weights @ p) for p in (first, 1 - first))
        expected.append(moved * direction @ relevance @ direction)
    found = np.asarray(worth(GUESS, found_doubt(is_joint), candidates, "triplet"))
    # MacKay's approximation is loose where the logit is both far from 0 and in much doubt.
    assert np.median(abs(found / expected - 1)) < 0.05
    np.testing.assert_allclose(found, expected, rtol=0.3, atol=0.02 * max(expected))
    assert scipy.stats.spearmanr(found, expected)[0] > 0.99


@pytest.mark.parametrize("kind", ["odd-one-out", "most-central", "choice"])
def test_with_little_doubt_a_softmax_is_worth_its_fisher_information(kind):
    covariance, relevance = dense(False, 1e4)
    candidates = questions(np.random.default_rng(3), ITEMS, 100, 4 if kind == "choice" else 3)
    pairs = [(0, 1), (0, 2), (0, 3)] if kind == "choice" else [(1, 2), (0, 2), (0, 1)]

    def log_chances(points):
        shown = points[..., candidates, :]
        gaps = np.stack([shown[..., i, :] - shown[..., j, :] for i, j in pairs], -2)
        sign = 1 if kind == "most-central" else -1
        return scipy.special.log_softmax(sign * GAMMA * np.log(np.linalg.norm(gaps, axis=-1)), -1)

    steps = 1e-6 * np.eye(POINTS.size).reshape(-1, ITEMS, DIM)
    slopes = (log_chances(POINTS + steps) - log_chances(POINTS - steps)) / 2e-6
    leverage, chances = covariance @ relevance @ covariance, np.exp(log_chances(POINTS))
    expected = np.einsum("qk,iqk,ij,jqk->q", chances, slopes, leverage, slopes)
    found = worth(GUESS, found_doubt(False, 1e4), candidates, kind)
    np.testing.assert_allclose(found, expected, rtol=0.02)


def test_a_pool_gives_its_best_near_tie():
    known, rng = found_doubt(True), np.random.default_rng(4)
    anchors, others = (
        rng.integers(ITEMS, size=(20, 2)),
        questions(rng, ITEMS, 40, 8).reshape(20, 2, 8),
    )
    for own, pools, best in zip(
        anchors, others, best_of_pools(GUESS, known, anchors, others, "triplet", 2), strict=True
    ):
        candidates = []
        for anchor, pool in zip(own, pools, strict=True):
            ordered = sorted(
                set(pool) - {anchor}, key=lambda i: np.linalg.norm(POINTS[i] - POINTS[anchor])
            )
            candidates += [[anchor, *pair] for pair in itertools.pairwise(ordered[:7])]
        worths = worth(GUESS, known, np.array(candidates), "triplet")
        assert best[0].tolist() == candidates[int(worths.argmax())]


def test_the_kernel_works_under_vmap():
    known, rows = found_doubt(False), ROWS[:60].reshape(3, 20, 3)
    mapped = jax.vmap(lambda own: worth(GUESS, known, own, "triplet"))(rows)
    np.testing.assert_allclose(mapped.ravel(), worth(GUESS, known, ROWS[:60], "triplet"), rtol=1e-4)


@pytest.mark.parametrize("truth", [cs.Probit(0.3), cs.GammaCKL(4.0)], ids=["probit", "gamma-ckl"])
def test_the_shape_of_the_noise_is_read_from_the_answers(truth):
    points, rows = planted(5, ITEMS, DIM, 4000, truth)
    fitted = Partition.of(cs.STE())
    ((known, _),) = knowledge_of(
        np.random.default_rng(0), fitted, points.astype("f"), cs.Judgments(rows)
    )
    wanted = cs.Logistic if isinstance(truth, cs.Probit) else cs.GammaCKL
    assert type(known.guess.model.join()) is wanted


def test_an_answer_implies_the_triplets_that_it_won():
    triplets, source, share = implied_triplets(np.array([[0, 1, 2, 3], [4, 5, 6, -1]]), "pick")
    assert (triplets.tolist(), source.tolist()) == ([[0, 1, 2], [0, 1, 3], [4, 5, 6]], [0, 0, 1])
    assert share.tolist() == [2 / 3, 2 / 3, 1]
    line = np.array([0.0, 1.0, 3.0])  # Item 2 is the odd one, and item 1 the most central.
    for form, row in ("odd-one-out", [0, 1, 2]), ("most-central", [1, 0, 2]):
        anchor, near, far = line[implied_triplets(np.array([row]), form)[0].T]
        assert (abs(near - anchor) < abs(far - anchor)).all()
    assert len(contests_of("pick", 6).places) == 10


def test_random_questions_are_uniform():
    rows = random_questions(np.random.default_rng(0), 5, 24_000, 4)
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    assert distinct.tolist() == sorted(map(list, itertools.permutations(range(5), 4)))
    assert scipy.stats.chisquare(counts).pvalue > 0.001
