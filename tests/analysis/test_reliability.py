import jax
import numpy as np
import pytest
from judged import planted, questions
from scipy.spatial.distance import pdist

import compsearch_jax as cs
from compsearch_jax.analysis.reliability import _agreement

KEY = jax.random.key(0)


def test_the_interval_of_a_correlation_allows_for_which_items_were_studied():
    rng = np.random.default_rng(0)

    def pairs(items):
        points = rng.normal(size=(items, 2))
        return [[pdist(rng.normal(points, 0.5)) for _ in "ab"] for _ in range(3)]

    expected = np.mean([np.corrcoef(*pairs(400)[0])[0, 1] for _ in range(30)])
    found = np.array([_agreement(pairs(40), 40) for _ in range(100)])
    covered = (found[:, 1] <= expected) & (expected <= found[:, 2])
    assert covered.mean() > 0.95 - 3 * (0.95 * 0.05 / 100) ** 0.5
    assert np.median(found[:, 2] - found[:, 1]) < 8 * found[:, 0].std()


@pytest.mark.slow
def test_good_answers_repeat_and_guesses_do_not():
    _, rows = planted(0)
    good = cs.measure_reliability(KEY, rows, 2)
    assert 0.9 < good.split_half.low < good.split_half.value < good.seeds.value <= 1
    assert good.ceiling == cs.noise_ceiling(rows)
    guesses = cs.measure_reliability(KEY, questions(np.random.default_rng(0), 30, 2000), 2)
    assert guesses.split_half.low < 0 < guesses.split_half.high


@pytest.mark.slow
def test_each_row_gets_its_out_of_fold_probability():
    _, rows = planted(0)
    reversed_rows = np.arange(2000) % 40 == 0
    rows[reversed_rows] = rows[reversed_rows][:, [0, 2, 1]]
    score = cs.cross_validate(KEY, rows, 2, folds=3, predictions=True)
    assert -np.log(score.probabilities).mean() == pytest.approx(score.nll, rel=1e-4)
    assert score.probabilities[reversed_rows].mean() < 0.5 < score.probabilities.mean()


def test_too_little_is_refused():
    with pytest.raises(ValueError, match="at least 4 items"):
        cs.measure_reliability(KEY, [[0, 1, 2], [1, 2, 0]])
    with pytest.raises(ValueError, match="at least 3 repeats"):
        cs.measure_reliability(KEY, planted(0)[1], repeats=2)
