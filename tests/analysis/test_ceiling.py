import itertools

import numpy as np
import pytest

import compsearch_jax as cs
from compsearch_jax.analysis.ceiling import repeated_votes

THREES = np.array([*itertools.combinations(range(30), 3)])


def voted(rng, shares, repeats):
    """Judgments with a question for each row of `shares`, which has two outcomes or three."""
    votes = rng.multinomial(repeats, shares)
    orders = [[0, 1, 2], [0, 2, 1], [1, 2, 0]][: shares.shape[1]]
    rows = np.repeat(THREES[: len(shares)][:, orders].reshape(-1, 3), votes.ravel(), 0)
    return cs.Judgments(rows, kind="triplet" if len(orders) == 2 else "odd-one-out")


@pytest.mark.parametrize(
    ("draw", "repeats"),
    [
        (lambda rng: rng.dirichlet([1, 1], 200), 2),
        (lambda rng: rng.dirichlet([8, 8], 15), 60),
        (lambda rng: rng.dirichlet([0.7] * 3, 100), 25),
        (lambda rng: np.full((40, 2), 0.5), 9),
        (lambda rng: np.tile([0.7, 0.3], (100, 1)), 30),
        (lambda rng: np.tile([0.98, 0.02], (12, 1)), 3),
    ],
    ids=["pairs", "few-questions", "odd-one-out", "guesses", "all-alike", "nearly-sure"],
)
def test_the_interval_covers_the_true_ceiling(draw, repeats):
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        shares = draw(rng)
        found = cs.noise_ceiling(voted(rng, shares, repeats))
        assert found.low <= found.value <= found.high
        covered.append(found.low <= shares.max(1).mean() <= found.high)
    assert np.mean(covered) >= 0.9


@pytest.mark.parametrize(("outcomes", "expected"), [(2, 3 / 4), (3, 11 / 18)])
def test_the_value_has_neither_bounds_bias(outcomes, expected):
    """Those are the means of the largest share under a flat Dirichlet."""
    rng = np.random.default_rng(0)
    found = cs.noise_ceiling(voted(rng, rng.dirichlet([1] * outcomes, 4000), 4))
    assert found.value == pytest.approx(expected, abs=0.015)  # Four standard errors.


def test_many_answers_narrow_the_interval():
    rng = np.random.default_rng(0)
    found = cs.noise_ceiling(voted(rng, rng.dirichlet([1, 1], 2000), 100))
    assert found.high - found.low < 0.025


def test_without_repeats_there_is_none():
    assert cs.noise_ceiling(THREES) is None
    assert cs.noise_ceiling(np.vstack([THREES, THREES[:9]])) is None


def test_copies_and_a_list_of_distinct_answers_have_none():
    rows = np.random.default_rng(0).permuted(THREES[::4], axis=1)
    assert cs.noise_ceiling(np.vstack([rows, rows])) is None
    assert cs.noise_ceiling(np.vstack([rows, rows[:50, [0, 2, 1]]])) is None


def test_counts_and_rankings_are_votes_on_triplets():
    counted = cs.Judgments([[0, 1, 2], [0, 2, 1], [1, 0, 2]], weights=[7, 3, 1])
    assert repeated_votes(counted).tolist() == [[7, 3]]
    rankings = cs.Judgments([[0, 1, 2, 3], [0, 2, 4, 1], [0, 1, 2, -1]], kind="ranking")
    assert repeated_votes(rankings).tolist() == [[2, 1]]
