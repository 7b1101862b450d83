import jax
import numpy as np
import pytest
import scipy.stats
from judged import singled_out_probs
from marks import slow

import compsearch_jax as cs
from compsearch_jax.collection.planning import TrueOrder, answered
from compsearch_jax.numerics.pytree import Partition

KEY = jax.random.key(0)


def power_law(slope=-0.5, factors=(1, 1, 1)):
    """Random questions have the error 10/√answers at `slope` −0.5, and adaptive ones half of it."""
    answers = {"random": 1000 * 2 ** np.arange(7), "adaptive": 1000 * 2 ** np.arange(4)}
    errors = {
        name: np.outer(factors, size * (answers[name] / 1e4) ** slope)
        for name, size in {"random": 0.1, "adaptive": 0.05}.items()
    }
    about = {"items": 9, "dim": 2, "true_dim": 2, "kind": "triplet", "model": None}
    return cs.Forecast(answers=answers, errors=errors, **about)


def test_a_power_law_gives_its_ratio_and_its_answers():
    forecast = power_law()
    assert forecast.ratio == pytest.approx((4, 4, 4))
    needed = forecast.needed(0.9)
    assert (needed["random"].value, needed["adaptive"].value) == pytest.approx((10_000, 2500))
    assert forecast.needed(0.975)["adaptive"].value == pytest.approx(40_000)
    assert forecast.needed(0.99) == {"random": None, "adaptive": None}
    assert forecast.needed(0.6)["random"].value == pytest.approx(1000)
    assert power_law(-0.1).needed(0.96)["adaptive"] is None
    with pytest.raises(ValueError, match=r"write 95% as 0\.95"):
        forecast.needed(95)


def test_curves_that_stay_at_chance_have_no_ratio():
    forecast, rng = power_law(), np.random.default_rng(0)
    for errors in forecast.errors.values():
        errors[:] = rng.normal(0.49, 0.005, errors.shape)
    assert forecast.ratio is None


def test_the_intervals_are_students():
    factors = 1 + np.random.default_rng(0).normal(0, 0.02, 6)
    forecast, ends = (
        power_law(factors=factors),
        scipy.stats.ttest_1samp(factors, 0).confidence_interval(),
    )
    first = forecast.to_frame().iloc[0]
    assert [first.low, first.high] == pytest.approx(np.array(ends) * 0.1 * 10**0.5)
    assert forecast.needed(0.9)["random"][1:] == pytest.approx(1e4 * np.square(ends), rel=2e-3)


def test_simulated_people_answer_by_their_model():
    rng, model, three = np.random.default_rng(0), cs.GammaCKL(2.0), np.array([[0.0], [1], [3]], "f")
    asked = np.tile([0, 1, 2], (9000, 1))
    odd = answered(rng, Partition.of(model), three, asked, "odd-one-out")[:, 2]
    expected = 9000 * singled_out_probs(model, "odd-one-out", three.astype(float))
    assert scipy.stats.chisquare(np.bincount(odd), expected).pvalue > 0.001
    near = answered(rng, Partition.of(model), three, asked, "triplet")[:, 1]
    assert scipy.stats.binomtest(int((near == 1).sum()), 9000, 0.9).pvalue > 0.001


def test_the_error_ignores_motions_and_counts_turned_triplets():
    truth = np.array([[0.0], [1], [3], [7]])
    order = TrueOrder.of(np.random.default_rng(0), truth)
    assert order.error(5 - 2 * truth) == 0
    # With item 2 at 4.5, one of the 12 questions changes for each of (2; 1, 3) and (2; 0, 3).
    moved = np.array([[0.0], [1], [4.5], [7]])
    assert order.error(moved) == pytest.approx(2 / 12, abs=4 * (5 / 36 / 50_000) ** 0.5)


@pytest.mark.parametrize("kind", [slow("triplet"), slow("odd-one-out")])
def test_chosen_questions_need_fewer_answers(kind):
    done = []
    forecast = cs.plan_collection(
        KEY, items=20, dim=2, kind=kind, collections=4, on_progress=done.append
    )
    assert forecast.answers["adaptive"][[0, -1]].tolist() == [100, 800]
    assert forecast.errors["random"].shape == (4, len(forecast.answers["random"]))
    assert forecast.ratio.low > 1
    assert max(done) == 1


@pytest.mark.slow
def test_collections_learn_as_lanes_of_one_program(accelerator):
    how = {"items": 20, "dim": 2, "answers": 200, "collections": 4}
    errors = cs.plan_collection(KEY, **how).errors["random"]
    assert errors[:, -1].max() < errors[:, 0].min() / 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"items": 2}, "items must be from 4"),
        ({"items": 10**7}, "items must be from 4 to 100,000"),
        ({"answers": 400}, "answers must be from 501"),
        ({"items": 100_000, "dim": 10}, "answers must be from"),
        ({"kind": "ranking"}, "triplet or odd-one-out"),
        ({"collections": 1}, "collections must be from 2"),
        ({"model": "tste"}, "needs its parameter"),
        ({"model": "ste", "flip_rate": 0.1}, "flip_rate takes the model"),
        ({"flip_rate": 0}, "needs some noise"),
        ({"pilot": np.eye(3)}, "pilot must be an Embedding"),
        ({"pilot": cs.Embedding(ids=np.arange(5), points=np.ones((5, 2)))}, "the same point"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        cs.plan_collection(KEY, **arguments)
