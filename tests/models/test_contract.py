"""What every choice model must do."""

import itertools

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from marks import slow

import compsearch_jax as cs

PLAIN = [cs.Probit(0.3), cs.GammaCKL(5), cs.CKL(), cs.STE(), cs.TSTE(4)]
PLAIN += [cs.Logistic(1.7, scheme) for scheme in ("constant", "normalized", "decaying")]
LAPSING = [cs.Probit(0.3, lapse=0.1), cs.GammaCKL(5, lapse=0.0), cs.STE(lapse=1.0)]
AT_ZERO = [cs.Probit(0), cs.GammaCKL(0), cs.Logistic(0, "constant")]
FAR_OUT = [cs.Probit(1e-30), cs.Probit(1e30), cs.GammaCKL(1e30), cs.TSTE(1e-20), cs.TSTE(1e20)]
FAR_OUT += [cs.Logistic(1e30, "decaying")]
TRIPLETS = np.random.default_rng(0).normal(size=(3, 500, 3)).astype(np.float32)
ANCHOR, OPTIONS = TRIPLETS[0, 0] / 3, TRIPLETS[1, :4] / 3


def each(models):
    return pytest.mark.parametrize("model", models, ids=repr)


def expected_log_prob(model, *triplets):
    log_prob = reference.pair_log_prob(model, *triplets)
    if not model.lapse:
        return log_prob
    return np.log((1 - model.lapse) * np.exp(log_prob) + model.lapse / 2)


class TestLogProb(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_it_follows_the_formula(self):
        log_prob_of = self.variant(lambda model: model.log_prob(*TRIPLETS))
        for model in PLAIN + LAPSING:
            log_prob, expected = log_prob_of(model), expected_log_prob(model, *TRIPLETS)
            chex.assert_type(log_prob, jnp.float32)
            np.testing.assert_allclose(log_prob, expected, 2e-5, 2e-6, err_msg=repr(model))


@each(PLAIN + LAPSING)
def test_other_parameters_are_not_traced_again(model):
    chex.clear_trace_counter()
    log_prob = jax.jit(chex.assert_max_traces(lambda model: model.log_prob(*TRIPLETS), n=1))
    for one in model, jax.tree.map(lambda value: value / 2, model):
        np.testing.assert_allclose(log_prob(one), expected_log_prob(one, *TRIPLETS), 2e-5, 2e-6)


@each(PLAIN + LAPSING)
def test_the_precision_is_the_datas(model, float64):
    log_prob = model.log_prob(*TRIPLETS.astype(float))
    np.testing.assert_allclose(log_prob, expected_log_prob(model, *TRIPLETS), 1e-9, 1e-10)
    assert model.log_prob(*TRIPLETS).dtype == jnp.float32


@each(PLAIN)
def test_far_from_the_origin(model):
    shifted = TRIPLETS + np.float32(1e5)
    expected = expected_log_prob(model, *(shifted.astype(float) - 1e5))
    np.testing.assert_allclose(model.log_prob(*shifted), expected, 2e-5, 2e-6)


@each(PLAIN + LAPSING[:1])
def test_gradients_match_finite_differences_of_the_formula(model):
    triplets, step = TRIPLETS[:, :20].astype(float), 1e-6
    by_model, by_points = jax.grad(lambda m, x: m.log_prob(*x).sum(), (0, 1))(model, triplets)
    for which, axis in itertools.product(range(3), range(3)):
        nudge = np.zeros((3, 1, 3))
        nudge[which, 0, axis] = step
        up, down = (expected_log_prob(model, *(triplets + sign * nudge)) for sign in (1, -1))
        np.testing.assert_allclose(by_points[which, :, axis], (up - down) / 2 / step, 1e-3, 1e-4)
    for name, value in vars(model).items():
        if isinstance(value, float):
            moved = (model.replace(**{name: value + sign * step}) for sign in (1, -1))
            up, down = (expected_log_prob(other, *triplets).sum() for other in moved)
            assert getattr(by_model, name) == pytest.approx((up - down) / 2 / step, 1e-3)


@each([*PLAIN, *LAPSING, *AT_ZERO, *map(slow, FAR_OUT)])
def test_nothing_is_nan_or_infinite(model):
    sizes = [0, 1e-44, 2e-38, 1e-30, 1e-19, 1e-6, 1, 1e10, 1e19, 1e30, 3.4e38]
    points = [[size * x for x in unit] for size in sizes for unit in ([1, 1], [-1, 0.5])]
    triplets = np.array(list(itertools.product(points, repeat=3)), np.float32)

    def log_probs(model, triplet):
        four = jnp.concatenate([triplet, -triplet[:1]])
        return model.log_prob(*triplet) + model.choice_log_probs(triplet[0], four).sum()

    both = jax.jit(jax.vmap(jax.value_and_grad(log_probs, (0, 1)), (None, 0)))
    for values in jax.tree.leaves(both(model, triplets)):
        assert np.isfinite(values).all()


@each(
    [
        *PLAIN[:2],
        *AT_ZERO[:2],
        "probit:0.1",
        *map(slow, PLAIN[2:] + LAPSING + AT_ZERO[2:] + FAR_OUT),
    ]
)
def test_it_passes_the_public_check(model):
    assert cs.check_model(model) is None


@pytest.mark.parametrize("k", [2, 4])
@each(PLAIN + LAPSING)
def test_p1_any_number_of_options(model, k):
    probs = np.exp(model.choice_log_probs(ANCHOR, OPTIONS[:k]))
    np.testing.assert_allclose(probs, reference.choice_probs(model, ANCHOR, OPTIONS[:k]), 1e-4)


@each(PLAIN + LAPSING)
def test_an_option_that_is_not_on_offer_changes_nothing(model):
    where = np.array([True, False, True, True])
    probs = np.exp(model.choice_log_probs(ANCHOR, OPTIONS, where=where))
    np.testing.assert_allclose(
        probs[where], reference.choice_probs(model, ANCHOR, OPTIONS[where]), 1e-4
    )
    assert probs[1] == 0


@pytest.mark.parametrize("where", [[1, 1], [0, 1], [1, 1, 1, 1], [1, 0, 1, 0]], ids=str)
@each([PLAIN[0], PLAIN[1], PLAIN[-1], LAPSING[0]])
def test_samples_have_the_right_frequencies(model, where):
    draws, where = 40_000, np.array(where, bool)
    options, expected = OPTIONS[: len(where)], np.zeros(len(where))
    expected[where] = reference.choice_probs(model, ANCHOR, options[where])
    choices = model.sample(jax.random.key(0), np.tile(ANCHOR, (draws, 1)), options, where=where)
    shares = np.bincount(choices, minlength=len(where)) / draws
    assert (
        np.abs(shares - expected) <= 4 * np.sqrt(expected * (1 - expected) / draws) + 1e-9
    ).all()


def probability(model, anchor, near, far):
    return float(np.exp(model.log_prob(*np.array([anchor, near, far], np.float32))))


def is_scale_free(model):
    return isinstance(model, cs.GammaCKL | cs.CKL)


@each(PLAIN)
def test_p2_only_ckl_always_picks_an_option_on_the_target(model):
    assert (probability(model, [0, 0], [0, 0], [0.1, 0]) > 0.9999) == is_scale_free(model)


@each(PLAIN)
def test_p3_a_distant_target(model):
    """Table 2.1 of the thesis has 1 for t-STE, whose kernel has the same tail as CKL's."""
    expected = 0.5 if is_scale_free(model) or isinstance(model, cs.TSTE) else 1
    assert probability(model, [1e4, 1e4], [0.5, 0], [0, 0]) == pytest.approx(expected, abs=1e-3)


@each(PLAIN)
def test_p4_a_narrow_query(model):
    by_plane = isinstance(model, cs.Probit) or getattr(model, "scheme", "") == "normalized"
    expected = probability(model, [0.3, 1], [1, 0], [-1, 0]) if by_plane else 0.5
    assert probability(model, [0.3, 1], [1e-5, 0], [-1e-5, 0]) == pytest.approx(expected, abs=1e-4)


@each(PLAIN)
def test_p5_only_ckl_is_free_of_scale(model):
    for scale in (1e-30, 1e-6, 1e6, 1e30):
        scaled = model.log_prob(*TRIPLETS * np.float32(scale))
        assert np.allclose(scaled, model.log_prob(*TRIPLETS), 1e-4, 1e-5) == is_scale_free(model)


@each([cs.Probit(0), cs.GammaCKL(3), cs.CKL()])
def test_an_impossible_answer_has_one_floor_at_every_scale(model):
    floors = [model.log_prob([0.0], [scale], [0.0]) for scale in (1e-30, 1e-6, 1, 1e30)]
    assert -np.inf < floors[0] < -100
    np.testing.assert_allclose(floors, floors[0], 1e-6)


@each([model for model in PLAIN + LAPSING if jax.tree.leaves(model)])
def test_parameters_are_leaves_that_vmap_sweeps(model):
    other = jax.tree.map(lambda value: value / 2, model)
    both = jax.tree.map(lambda *values: jnp.array(values), model, other)
    swept = jax.vmap(lambda m: m.choice_log_probs(ANCHOR, OPTIONS))(both)
    expected = [reference.choice_probs(m, ANCHOR, OPTIONS) for m in (model, other)]
    np.testing.assert_allclose(np.exp(swept), expected, 1e-4)
    np.testing.assert_allclose(both.choice_log_probs(ANCHOR, OPTIONS), swept, 1e-5, 1e-6)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: cs.Probit(-0.1), "sigma must be finite and not negative"),
        (lambda: cs.Probit(float("nan")), "sigma must be finite"),
        (lambda: cs.Probit("0.1"), "sigma must be a number"),
        (lambda: cs.Probit(1).replace(sigma=-1), "sigma"),
        (lambda: cs.GammaCKL(-1), "gamma"),
        (lambda: cs.TSTE(0), "alpha must be finite and positive"),
        (lambda: cs.Logistic(1, "normalised"), "constant, normalized, decaying"),
        (lambda: cs.CKL(lapse=1.5), "lapse must be between 0 and 1"),
        (lambda: cs.CKL().log_prob([0.0], [1.0, 2.0], [3.0, 4.0]), "share their last axis"),
        (lambda: cs.CKL().choice_log_probs([0.0], [1.0]), r"\(..., k, dim\)"),
    ],
)
def test_bad_arguments_are_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
