"""The tables for many options and many dimensions, against the plain model in float64."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from marks import slow

import compsearch_jax as cs
from compsearch_jax.models.screens import ScreenAnswers

OFFERED = np.array([1, 1, 0, 1, 1, 1, 1], bool)


class Own:
    def log_prob(self, anchor, near, far):
        return cs.Probit(0.3).log_prob(anchor, near, far)


def tables(model, anchors, options):
    """For the first seven options; and for those with the eighth or the ninth."""
    answers = ScreenAnswers(model, anchors.T, options)
    query = jnp.arange(7), jnp.asarray(OFFERED)
    more = answers.with_one_more(*query)(jnp.array([7, 8]))
    return answers.choice_log_probs(*query), answers.first_log_prob(*query), more


@pytest.mark.parametrize(
    ("model", "dim"),
    [
        (cs.Probit(0.02), 3),
        (cs.GammaCKL(5, lapse=0.1), 40),
        slow(cs.Probit(0.3, lapse=0.1), 40),
        slow(cs.STE(), 3),
        slow(cs.Logistic(2, "decaying"), 3),
        slow(Own(), 3),
    ],
)
def test_the_tables_hold_the_models_probabilities(model, dim):
    anchors, options = np.split(reference.uniform_items(39, dim), [30])
    every, first, more = jax.jit(lambda *points: tables(model, *points))(anchors, options)
    model = cs.Probit(0.3) if isinstance(model, Own) else model
    shown = options[:7][OFFERED].astype(float)
    expected = np.array([reference.choice_log_probs(model, a, shown) for a in anchors]).T
    np.testing.assert_allclose(every[OFFERED], expected, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(first, expected[0], rtol=1e-4, atol=1e-4)
    assert np.isneginf(every[2]).all()
    assert not more[2].any()
    for extra in range(2):
        longer = np.vstack([shown, options[7 + extra]])
        expected = np.array([reference.choice_probs(model, a, longer) for a in anchors]).T
        np.testing.assert_allclose(more[np.append(OFFERED, True), extra], expected, atol=3e-5)


def test_copies_exact_answers_and_extreme_scales_give_the_same_finite_tables():
    points = reference.uniform_items(9, 40)
    points[4] = points[3]
    compute = jax.jit(lambda points: tables(cs.Probit(0), points, points))
    usual = compute(points)
    np.testing.assert_allclose(np.exp(usual[0][:, 3]), [0, 0, 0, 0.5, 0.5, 0, 0], atol=1e-6)
    assert np.isfinite(usual[1]).all()
    for scale in 2.0**-90, 2.0**90:
        for ours, theirs in zip(compute(points * scale), usual, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-6, equal_nan=False)
