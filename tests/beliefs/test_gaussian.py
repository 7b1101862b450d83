import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import reference
from marks import slow

import compsearch_jax as cs
from compsearch_jax.beliefs.gaussian import fit_gaussian

RNG = np.random.default_rng(0)
MEAN, W, ROOT = RNG.normal(size=5), RNG.normal(size=5), RNG.normal(size=(5, 8))
COV = ROOT @ ROOT.T


def moments(belief):
    return belief.mean, belief.cov


@pytest.mark.parametrize(
    ("sigma", "lapse", "scale"),
    [
        (0.5, None, 1),
        slow(0, None, 1),
        slow(20, None, 1),
        slow(2, None, 1e-12),
        slow(2, None, 1e12),
        slow(2, 0.1, 1),
    ],
)
def test_float32_agrees_with_quadrature_on_a_dense_grid(sigma, lapse, scale):
    mean, cov, sigma = MEAN * scale, COV * scale**2, sigma * scale
    offsets = np.linspace(-40, 10, 2001) * np.sqrt(W @ cov @ W + sigma**2) - W @ mean
    prior = cs.Gaussian.from_moments(mean, cov)
    means, covs = jax.vmap(lambda b: moments(cs.ep_update(prior, W, b, sigma, lapse=lapse)))(
        offsets
    )
    exact = [reference.tilted_moments(mean, cov, W, b, sigma, lapse or 0) for b in offsets]
    deviations = np.sqrt(np.diag(cov))
    assert means.dtype == jnp.float32
    assert np.abs((np.asarray(means) - [m for m, _ in exact]) / deviations).max() < 1e-4
    errors = (np.asarray(covs) - [c for _, c in exact]) / np.outer(deviations, deviations)
    assert np.abs(errors).max() < 1e-4


def run_updates(belief, normals, offsets, sigma):
    def update(belief, observation):
        belief = cs.ep_update(belief, *observation, sigma)
        return belief, belief.cov

    return jax.lax.scan(update, belief, (jnp.asarray(normals), jnp.asarray(offsets)))


def test_ten_thousand_updates_track_float64():
    rng = np.random.default_rng(1)
    normals, offsets = rng.normal(size=(10_000, 5)), rng.normal(size=10_000)
    signs = np.sign(normals @ MEAN + offsets + 0.1 * rng.normal(size=10_000))
    normals, offsets = normals * signs[:, None], offsets * signs
    belief, _ = run_updates(cs.Gaussian.from_moments(np.zeros(5), COV), normals, offsets, 0.1)
    mean, cov = np.zeros(5), COV
    for w, b in zip(normals, offsets, strict=True):
        mean, cov = reference.ep_update(mean, cov, w, b, 0.1)
    eigenvalues = np.linalg.eigvalsh(cov)
    np.testing.assert_allclose(np.linalg.eigvalsh(belief.cov), eigenvalues, 1e-2)
    assert np.abs(belief.mean - mean).max() < 0.01 * np.sqrt(eigenvalues[0])


@pytest.mark.parametrize("sigma", [0, 1e-6, 0.1])
@pytest.mark.parametrize("kind", ["random", "one plane, both answers"])
def test_the_covariance_stays_positive_definite_under_contradictions(kind, sigma):
    rng = np.random.default_rng(2)
    normals, offsets = rng.normal(size=(10_000, 5)), rng.normal(size=10_000)
    if kind != "random":
        normals, offsets = np.outer(np.sign(offsets), W), np.sign(offsets)
    belief, covs = run_updates(cs.Gaussian.from_moments(MEAN, COV), normals, offsets, sigma)
    assert np.isfinite(belief.mean).all()
    assert np.isfinite(np.linalg.cholesky(np.asarray(covs, float))).all()


@pytest.mark.parametrize("variance", [0.01, 1.0, 100.0])
def test_the_variance_falls_as_lemma_6_says(variance):
    def update(belief, sign):
        belief = cs.ep_update(belief, sign[None], -sign * belief.mean[0], 1.0)
        return belief, belief.cov[0, 0]

    signs = jnp.asarray(np.random.default_rng(0).choice([-1.0, 1.0], 2000))
    _, variances = jax.lax.scan(update, cs.Gaussian.from_moments([0.0], [[variance]]), signs)
    scaled = variances * np.arange(2, 2002)
    assert min(0.1, variance) <= scaled.min() <= scaled.max() <= max(10, variance)


@pytest.mark.parametrize(("w", "sigma"), [([0, 0], 0), ([0, 0], 1), ([0, 1], 0)])
def test_an_empty_observation_changes_nothing(w, sigma):
    belief = cs.Gaussian.from_moments([1.0, 2.0], [[3.0, 0], [0, 0]])
    for before, after in zip(
        moments(belief), moments(cs.ep_update(belief, w, -7, sigma)), strict=True
    ):
        np.testing.assert_array_equal(before, after)


def test_values_and_gradients_are_finite_at_extremes():
    def total(mean, cov, w, b, sigma):
        belief = cs.ep_update(cs.Gaussian.from_moments(mean, cov), w, b, sigma)
        return belief.mean.sum() + belief.cov.sum()

    both = jax.jit(jax.value_and_grad(total, range(5)))
    # At w = 0 the slope of the mean is about 10⁶ Σ/σ, which must itself be a float32.
    sizes = itertools.product([0, 1e-30, 1e-12, 1, 1e10], [0, 1e-10, 1, 1e10], [0, 1e-20, 1, 1e20])
    for (variance, length, sigma), b in itertools.product(sizes, [-1e6, -30.0, 0.0, 1e6]):
        values = both(jnp.zeros(2), variance * jnp.eye(2), length * jnp.ones(2), b, float(sigma))
        assert all(np.isfinite(x).all() for x in jax.tree.leaves(values)), (
            variance,
            length,
            sigma,
            b,
        )


def test_gradients_match_finite_differences_of_the_textbook_form(float64):
    def ours(mean, cov, w, b, sigma):
        return moments(cs.ep_update(cs.Gaussian.from_moments(mean, cov), w, b, sigma))

    point, step = (MEAN, np.eye(5), W, -9.0, 0.4), 1e-6
    way = (W, COV, MEAN, 1.0, 0.5)
    up, down = (
        reference.ep_update(*(x + sign * step * dx for x, dx in zip(point, way, strict=True)))
        for sign in (1, -1)
    )
    for slope, high, low in zip(jax.jvp(ours, point, way)[1], up, down, strict=True):
        np.testing.assert_allclose(slope, (high - low) / 2 / step, atol=1e-5)


@pytest.mark.parametrize(
    "root",
    [ROOT, ROOT[:, :2], ROOT * np.logspace(-8, 8, 5)[:, None], ROOT * [[1], [0], [1], [1], [1]]],
)
def test_moments_survive_the_square_root(root):
    cov = root @ root.T
    scale = np.sqrt(np.outer(np.diag(cov), np.diag(cov)))
    assert (np.abs(cs.Gaussian.from_moments(MEAN, cov).cov - cov) <= 1e-5 * scale + 1e-30).all()


def test_samples_have_the_moments():
    draws, variances = 50_000, np.diag(COV)
    samples = np.asarray(
        cs.Gaussian.from_moments(MEAN, COV).sample(jax.random.key(0), shape=(draws,))
    )
    assert (np.abs(samples.mean(0) - MEAN) < 4 * np.sqrt(variances / draws)).all()
    errors = np.sqrt((np.outer(variances, variances) + COV**2) / draws)
    assert (np.abs(np.cov(samples.T) - COV) < 4 * errors).all()


@pytest.mark.parametrize("fit", [fit_gaussian, jax.jit(fit_gaussian)])
@pytest.mark.parametrize("shape", [(50, 3), (4, 9)])
def test_a_fit_has_the_moments_of_its_points(fit, shape):
    points = reference.uniform_items(*shape)
    np.testing.assert_allclose(fit(points).mean, points.mean(0), atol=1e-6)
    np.testing.assert_allclose(fit(points).cov, np.cov(points.T), atol=1e-6)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: cs.Gaussian.from_moments([0.0], np.eye(2)), "shapes"),
        (lambda: cs.Gaussian.from_moments([np.nan], [[1.0]]), "mean must be finite"),
        (lambda: cs.Gaussian.from_moments([0.0], [[np.inf]]), "cov must be finite"),
        (lambda: cs.Gaussian.from_moments([0.0], [[-1e-9]]), "negative eigenvalue"),
        (lambda: cs.Gaussian.from_moments([0, 0], [[1, 2], [2, 1]]), "negative eigenvalue"),
        (lambda: cs.Gaussian.from_moments([0, 0], [[1, 0.5], [0, 1]]), "symmetric"),
        (lambda: cs.ep_update(cs.Gaussian.from_moments(MEAN, COV), W, 0, -1), "sigma"),
        (lambda: cs.ep_update(cs.Gaussian.from_moments(MEAN, COV), W, np.nan, 1), "finite"),
        (lambda: cs.ep_update(cs.Gaussian.from_moments(MEAN, COV), W[:1], 0, 1), "like the mean"),
    ],
)
def test_bad_arguments_are_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
