import itertools

import jax
import numpy as np
import pytest
from reference import pair_log_prob, uniform_items
from scipy import special

import compsearch_jax as cs

KEY = jax.random.key(0)
ITEMS = uniform_items(30, 4)
# A flip probability lies in [0, ½], and about nine in ten of the 2¹⁸ draws are distinct.
TOLERANCE = 4 * 0.25 / np.sqrt(0.9 * 2**18)


def flip_rate_on_all_triplets(model, items):
    anchor, near, far = items[np.array(list(itertools.permutations(range(len(items)), 3))).T]
    right = np.square(near - anchor).sum(1) < np.square(far - anchor).sum(1)
    rate = np.exp(pair_log_prob(model, anchor[right], far[right], near[right])).mean()
    return rate + (model.lapse or 0) * (0.5 - rate)


@pytest.mark.parametrize(
    "model",
    [cs.Probit(1), cs.Probit(1, lapse=0.1), cs.GammaCKL(1)]
    + [cs.Logistic(1, scheme) for scheme in ("constant", "normalized", "decaying")],
    ids=repr,
)
def test_a_calibrated_model_flips_that_share_of_all_triplets(model):
    for rate in (0.07, 0.3):
        calibrated = model.calibrate(KEY, ITEMS, rate)
        assert flip_rate_on_all_triplets(calibrated, ITEMS) == pytest.approx(rate, abs=TOLERANCE)


@pytest.mark.parametrize("model", [cs.CKL(), cs.STE(), cs.TSTE(3)], ids=repr)
def test_a_model_without_noise_has_a_rate_and_no_calibration(model):
    expected = flip_rate_on_all_triplets(model, ITEMS)
    assert model.flip_rate(KEY, ITEMS) == pytest.approx(expected, abs=TOLERANCE)
    with pytest.raises(ValueError, match="no noise parameter"):
        model.calibrate(KEY, ITEMS, 0.1)


def test_sigma_follows_the_units_and_not_the_origin():
    sigma = cs.Probit(1).calibrate(KEY, ITEMS, 0.1).sigma
    moved = ITEMS.astype(float) * 1e-6 + 1000
    assert cs.Probit(1).calibrate(KEY, moved, 0.1).sigma == pytest.approx(sigma * 1e-6, 1e-3)


@pytest.mark.parametrize("count", [2, 6])
def test_equidistant_items_are_calibrated_with_the_anchor_as_an_option(count):
    sigma = cs.Probit(1).calibrate(KEY, np.eye(count), 0.1).sigma
    assert special.ndtr(-np.sqrt(2) / 2 / sigma) == pytest.approx(0.1, 1e-3)


def test_no_flips_is_no_noise():
    assert cs.Probit(1).calibrate(KEY, ITEMS, 0).sigma == 0


@pytest.mark.parametrize(
    ("model", "items", "rate", "cause"),
    [
        (cs.Probit(1), ITEMS, 0.6, "between 0 and 0.5"),
        (cs.Probit(1), ITEMS, 0.5, "no noise level"),
        (cs.GammaCKL(1), ITEMS, 0, "no noise level"),
        (cs.Probit(1, lapse=0.4), ITEMS, 0.1, "more than 0.2"),
        (cs.Probit(1), np.ones((5, 2)), 0.1, "the same point"),
    ],
)
def test_a_rate_out_of_reach_is_refused(model, items, rate, cause):
    with pytest.raises(ValueError, match=cause):
        model.calibrate(KEY, items, rate)
