import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from judged import OwnModel, planted, row_log_prob, singled_out_probs
from numpyro.infer import MCMC, NUTS, Predictive
from reference import choice_probs, pair_log_prob
from scipy import special, stats

import compsearch_jax as cs

KEY = jax.random.key(0)
SHOWN = np.random.default_rng(0).normal(size=(5, 2)) * 0.7


@pytest.mark.parametrize("model", [cs.TSTE(3, lapse=0.1), OwnModel()], ids=["tste", "own"])
@pytest.mark.parametrize("kind", ["triplet", "choice", "odd-one-out", "most-central", "ranking"])
def test_probabilities_and_samples_follow_the_definition(kind, model):
    shown, twin = (
        SHOWN if kind in ("choice", "ranking") else SHOWN[:3],
        getattr(model, "twin", model),
    )
    question = cs.AnswerDistribution(model, shown, kind=kind, ranked=1 + (kind == "ranking"))
    if kind == "ranking":
        values = np.array(list(itertools.permutations(range(4), 2)))
        orders = [[0, *(1 + value), *np.setdiff1d(range(1, 5), 1 + value)] for value in values]
        expected = np.exp([row_log_prob(twin, kind, shown[order], 2) for order in orders])
    else:
        anchored = kind in ("triplet", "choice")
        expected = (
            choice_probs(twin, shown[0], shown[1:])
            if anchored
            else singled_out_probs(twin, kind, shown)
        )
        values = np.arange(len(expected))
    log_probs, samples = jax.jit(lambda q: (q.log_prob(values), q.sample(KEY, (20_000,))))(question)
    np.testing.assert_allclose(np.exp(log_probs), expected, rtol=1e-4)
    counts = [(np.asarray(samples).reshape(20_000, -1) == value).all(1).sum() for value in values]
    assert stats.chisquare(counts, 20_000 * expected).pvalue > 1e-4


def test_padding_and_parameters_broadcast():
    sigmas, where = np.array([[0.3], [2.0]]), np.array([[True, False, True, True], [True] * 4])
    question = cs.AnswerDistribution(cs.Probit(sigmas), SHOWN, kind="choice", where=where)
    expected = [
        [choice_probs(cs.Probit(s), SHOWN[0], SHOWN[1:][w])[0] for w in where] for s in (0.3, 2)
    ]
    np.testing.assert_allclose(np.exp(jax.jit(question.log_prob)(0)), expected, rtol=1e-4)
    assert jax.jit(question.log_prob)(1)[0, 0] == -np.inf


def test_answers_are_enumerated_as_a_categorical_s_are():
    question = cs.AnswerDistribution(cs.STE(), np.stack([SHOWN, -SHOWN]), kind="choice")
    twin = dist.Categorical(logits=np.zeros((2, 4)))
    assert question.has_enumerate_support
    for expand in True, False:
        found, expected = question.enumerate_support(expand), twin.enumerate_support(expand)
        np.testing.assert_array_equal(found, expected, strict=True)
    ranking = cs.AnswerDistribution(cs.STE(), SHOWN, kind="ranking", ranked=2)
    assert not ranking.has_enumerate_support
    with pytest.raises(NotImplementedError):
        ranking.enumerate_support()


def test_there_is_no_rsample():
    question = cs.AnswerDistribution(cs.STE(), SHOWN[:3])
    assert not question.has_rsample
    with pytest.raises(NotImplementedError):
        question.rsample(KEY)


def test_points_and_answers_are_validated_on_request():
    padded = np.r_[SHOWN[:3], [[np.nan, 0]]]
    ask = functools.partial(cs.AnswerDistribution, cs.STE(), padded, kind="choice")
    with pytest.raises(ValueError, match="points must be finite"):
        ask(validate_args=True)
    ask(validate_args=False)
    question = ask(where=[True, True, False], validate_args=True)
    with pytest.warns(UserWarning, match="Out-of-support"):
        assert question.log_prob(3) == -np.inf


@pytest.mark.slow
def test_nuts_finds_the_posterior_of_sigma_that_quadrature_does():
    points, rows = planted(0, count=300)

    def model(observed=None):
        sigma = numpyro.sample("sigma", dist.Uniform(0.05, 2))
        with numpyro.plate("rows", len(rows)):
            numpyro.sample("y", cs.AnswerDistribution(cs.Probit(sigma), points[rows]), obs=observed)

    sampler = MCMC(NUTS(model), num_warmup=300, num_samples=1000, progress_bar=False)
    sampler.run(KEY, jnp.zeros(len(rows), int))
    draws, grid = np.asarray(sampler.get_samples()["sigma"]), np.linspace(0.05, 2, 500)
    mass = special.softmax([pair_log_prob(cs.Probit(s), *points[rows.T]).sum() for s in grid])
    error = draws.std() / np.sqrt(numpyro.diagnostics.effective_sample_size(draws[None]))
    assert abs(draws.mean() - mass @ grid) < 4 * error
    assert Predictive(model, num_samples=4)(KEY)["y"].shape == (4, 300)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"shape \(..., 3, dim\)"),
        ({"kind": "pair"}, "kind must"),
        ({"kind": "choice", "ranked": 2}, "ranked"),
    ],
)
def test_bad_arguments_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        cs.AnswerDistribution(cs.STE(), SHOWN, **options)
