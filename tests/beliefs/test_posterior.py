"""The public posterior and information gain, against brute force in float64."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from marks import slow
from reference import choice_probs, uniform_items
from scipy import special, stats

import compsearch_jax as cs

ITEMS, POINTS = uniform_items(12, 3), uniform_items(8, 3, seed=1)
LOG_MASS = np.append(np.random.default_rng(2).normal(size=11) + 5, -np.inf).astype(np.float32)


class OwnProbit(NamedTuple):
    """It does not broadcast, and is NaN where the options coincide."""

    sigma: float

    def log_prob(self, anchor, near, far):
        margin = (near - far) @ (anchor - (near + far) / 2) / jnp.linalg.norm(near - far)
        return jax.scipy.special.log_ndtr(margin / self.sigma)


def lapsing(sigma):
    return cs.Probit(sigma, lapse=0.05)


def brute_force(model, log_mass, items, options):
    """The posterior after choosing option 1, and the mutual information."""
    table = np.array([choice_probs(model, item, options) for item in items])
    joint = special.softmax(log_mass)[:, None] * table
    apart = stats.entropy(joint.sum(0)) + stats.entropy(joint.sum(1))
    return np.append(joint[:, 1] / joint[:, 1].sum(), apart - stats.entropy(joint.ravel()))


def ours(model, log_mass, items, options):
    posterior = jnp.exp(cs.bayes_update(log_mass, items, options, 1, model))
    return jnp.append(posterior, cs.information_gain(log_mass, items, options, model))


@pytest.mark.parametrize(
    ("make", "twin", "noise", "k"),
    [
        (OwnProbit, cs.Probit, 0.3, 2),
        slow(OwnProbit, cs.Probit, 0.3, 3),
        slow(lapsing, lapsing, 0.3, 3),
    ],
)
def test_values_and_gradients_under_jit_and_vmap(make, twin, noise, k):
    questions = POINTS[: 2 * k].reshape(2, k, 3)
    rng = np.random.default_rng(3)
    mix = rng.normal(size=13)

    def mixed(noise, *arrays):
        values = ours(make(noise), *arrays)
        return values @ mix, values

    both = jax.jit(jax.vmap(jax.grad(mixed, range(4), has_aux=True), (None, None, None, 0)))
    slopes, values = both(noise, LOG_MASS, ITEMS, questions)
    for row, options in enumerate(questions):
        at = [np.asarray(x, float) for x in (noise, LOG_MASS, ITEMS, options)]
        np.testing.assert_allclose(values[row], brute_force(twin(noise), *at[1:]), 1e-4, 1e-6)
        for which, slope in enumerate(slopes):
            way, ends = rng.normal(size=at[which].shape), []
            for step in 1e-6, -1e-6:
                moved = [x + step * way if i == which else x for i, x in enumerate(at)]
                ends.append(brute_force(twin(moved[0]), *moved[1:]) @ mix)
            expected = (ends[0] - ends[1]) / 2e-6
            assert (slope[row] * way).sum() == pytest.approx(expected, rel=2e-3, abs=1e-4)


def test_many_questions_far_from_the_origin():
    items, questions = ITEMS + np.float32(1e4), POINTS.reshape(2, 2, 2, 3) + np.float32(1e4)
    gains = jax.jit(lambda x: cs.information_gain(LOG_MASS, items, x, "probit:0.3"))(questions)
    exact = [x.astype(float) for x in (LOG_MASS, items)]
    expected = [
        [brute_force(cs.Probit(0.3), *exact, options.astype(float))[-1] for options in row]
        for row in questions
    ]
    np.testing.assert_allclose(gains, expected, 1e-4, 1e-6)


def test_no_answer_changes_nothing_and_no_mass_stays_none():
    update = jax.jit(lambda mass, choice: cs.bayes_update(mass, ITEMS, ITEMS[:2], choice, "ckl"))
    np.testing.assert_allclose(update(LOG_MASS, -1), special.log_softmax(LOG_MASS), 1e-5)
    assert np.isneginf(update(np.full_like(LOG_MASS, -np.inf), 0)).all()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"log_mass": LOG_MASS[1:]}, "each of the 12 items"),
        ({"log_mass": LOG_MASS * np.nan}, "log_mass has a NaN"),
        ({"items": ITEMS[0]}, r"\(items, dim\)"),
        ({"items": ITEMS + np.inf}, "items must be finite"),
        ({"options": np.array([0, 1])}, r"such as items\[ids\]"),
        ({"options": POINTS.reshape(4, 2, 3)}, "one question"),
        ({"choice": 2}, "position from 0 to 1"),
        ({"model": "probit"}, "needs its parameter"),
        ({"model": cs.CKL}, "log_prob method"),
        ({"model": cs.Probit(np.ones(2))}, "scalars"),
    ],
)
def test_bad_arguments_are_named(changes, cause):
    sound = {"log_mass": LOG_MASS, "items": ITEMS, "options": ITEMS[:2], "choice": 0}
    with pytest.raises(ValueError, match=cause):
        cs.bayes_update(**sound | {"model": "ckl"} | changes)
