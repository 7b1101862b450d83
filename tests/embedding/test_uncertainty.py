import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pytest
from judged import OwnModel, answers, misfit, planted, questions
from numpyro.diagnostics import effective_sample_size
from numpyro.infer import MCMC, NUTS, TraceMeanField_ELBO
from reference import pair_log_prob
from scipy import special, stats

import compsearch_jax as cs
from compsearch_jax.embedding import finishing

KEY = jax.random.key(0)
MODEL = cs.Probit(0.8)
TRUTH, ROWS = planted(0, items=8, count=120, model=MODEL)


def numpyro_model(prior_std=1.0):
    """Written without this package."""
    points = numpyro.sample("x", dist.Normal(jnp.zeros(TRUTH.shape), prior_std).to_event(2))
    anchor, near, far = points[ROWS.T]
    margin = ((near - far) * (anchor - (near + far) / 2)).sum(1) / jnp.linalg.norm(
        near - far, axis=1
    )
    numpyro.factor("answers", jax.scipy.special.log_ndtr(margin / MODEL.sigma).sum())


def probabilities(draws, rows):
    return np.exp(pair_log_prob(MODEL, *np.moveaxis(draws[:, rows], 2, 0)))


def test_the_elbo_and_its_gradient_are_numpyros():
    def theirs(key, mean, log_std):
        def guide(prior_std):
            numpyro.sample("x", dist.Normal(mean, jnp.exp(log_std)).to_event(2))

        return -TraceMeanField_ELBO().loss(key, {}, numpyro_model, guide, 1.5)

    def ours(key, mean, log_std):
        return cs.elbo(key, mean, log_std, ROWS, MODEL, prior_std=1.5)

    def estimates(bound):
        slope = jax.vmap(jax.value_and_grad(bound, (1, 2)), (0, None, None))
        parts = jax.jit(slope)(jax.random.split(KEY, 4000), TRUTH, np.full(TRUTH.shape, -1.0))
        return np.column_stack([part.reshape(4000, -1) for part in jax.tree.leaves(parts)])

    assert np.abs(stats.ttest_ind(estimates(ours), estimates(theirs)).statistic).max() < 4.5


@pytest.mark.slow
def test_minibatches_of_the_elbo_average_to_the_whole():
    def bound(rows, model=MODEL, **options):
        return cs.elbo(KEY, TRUTH, np.full(TRUTH.shape, -1.0), rows, model, samples=3, **options)

    parts = jax.vmap(lambda rows: bound(rows, total=120))(jnp.asarray(ROWS).reshape(4, 30, 3))
    np.testing.assert_allclose(parts.mean(), bound(ROWS), rtol=1e-5)
    np.testing.assert_allclose(bound(ROWS, OwnModel()), bound(ROWS, OwnModel.twin), rtol=1e-5)
    assert np.isnan(jax.jit(bound)(ROWS + 1))
    with pytest.raises(ValueError, match="from 0 to 7"):
        bound(ROWS + 1)


@pytest.mark.slow
def test_the_variational_fit_is_a_maximum_of_the_elbo():
    fit = cs.embed(KEY, ROWS, dim=2, model=MODEL, prior_std=1.0, method="variational")

    def bound(mean, log_std):
        return cs.elbo(KEY, mean, log_std, ROWS, MODEL, samples=2000)

    slopes = jax.grad(bound, (0, 1))(fit.points, np.log(fit.std))
    # What a Newton step would still gain: the curvatures are 1/std² and 2.
    assert np.sum((slopes[0] * fit.std) ** 2 / 2 + slopes[1] ** 2 / 4) < 0.5


@pytest.mark.slow
def test_the_posterior_is_that_of_nuts():
    sampler = MCMC(NUTS(numpyro_model), num_warmup=500, num_samples=4000, progress_bar=False)
    sampler.run(KEY)
    fit = cs.embed(KEY, ROWS, dim=2, model=MODEL, prior_std=1.0, method="posterior", draws=2000)
    asked = questions(np.random.default_rng(1), 8, 40)
    ours, theirs = (
        probabilities(np.asarray(x), asked) for x in (fit.draws, sampler.get_samples()["x"])
    )
    for moment in (lambda p: p, lambda p: (p - theirs.mean(0)) ** 2):
        one, other = moment(ours), moment(theirs)
        error = np.sqrt(sum(x.var(0) / effective_sample_size(x[None]) for x in (one, other)))
        assert np.abs((one.mean(0) - other.mean(0)) / error).max() < 4.5
    assert (fit.converged, fit.mode_weight) == (True, 0)
    np.testing.assert_allclose(np.exp(fit.log_prob(asked)), ours.mean(0), atol=1e-4)
    np.testing.assert_allclose(fit.interval(asked), np.quantile(ours, [0.05, 0.95], 0), atol=1e-4)


def uneven(seed):
    rng, popularity = np.random.default_rng(seed), np.geomspace(1, 20, 60)
    points = rng.normal(size=(60, 3))
    return points, answers(rng, points, 3000, MODEL, popularity), questions(rng, 60, 3000)


@pytest.mark.slow
def test_intervals_cover_the_truth_nine_times_in_ten():
    shares = []
    for seed in range(5):
        points, rows, asked = uneven(seed)
        fit = cs.embed(KEY, rows, dim=3, method="posterior")
        (low, high), true = fit.interval(asked), probabilities(points[None], asked)[0]
        shares.append(np.mean((low - 1e-7 <= true) & (true <= high + 1e-7)))
    assert abs(np.mean(shares) - 0.9) < 4 * stats.sem(shares) < 0.1


@pytest.mark.slow
@pytest.mark.parametrize("method", ["variational", "posterior"])
def test_rarely_judged_items_are_the_less_sure(method):
    points, rows, asked = uneven(0)
    fit = cs.embed(KEY, rows, dim=3, method=method)
    assert stats.spearmanr(np.bincount(rows.ravel()), fit.std.mean(1)).statistic < -0.8
    assert misfit(fit.points, points) < 0.45
    both = fit.log_prob([asked, asked[:, [0, 2, 1]]])
    np.testing.assert_allclose(special.logsumexp(both, 0), 0, atol=1e-4)
    again = cs.embed(KEY, rows, method=method, items=61, start=fit)
    assert again.std[60].mean() > 2 * np.median(again.std)
    assert misfit(again.points[:60], points) < 0.45


@pytest.mark.slow
def test_the_variational_fit_does_not_fall_back_to_the_prior_on_sparse_data():
    _, rows = planted(1, items=150, dim=4, count=3000, model=MODEL)
    fit = cs.embed(KEY, rows[:1500], dim=30, items=150, method="variational")
    assert (
        fit.score(rows[1500:]).nll
        < cs.embed(KEY, rows[:1500], 30, items=150).score(rows[1500:]).nll + 0.04
    )


@pytest.mark.parametrize("seed", range(3))
def test_one_judgment_tilts_the_posterior(seed):
    fit = cs.embed(jax.random.key(seed), [[0, 1, 2]], dim=2, method="posterior")
    (low, high), chance = fit.interval([0, 1, 2]), np.exp(fit.log_prob([0, 1, 2]))
    assert low < 0.55 < chance < high


def test_a_chain_that_drifts_has_not_mixed():
    rng = np.random.default_rng(0)
    steps = rng.normal(size=(100, 20, 3))
    assert finishing.has_mixed(steps, rng)
    assert not finishing.has_mixed(steps[0] * 100 + steps.cumsum(0), rng)
