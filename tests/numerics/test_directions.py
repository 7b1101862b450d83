import jax
import jax.numpy as jnp
import numpy as np
import pytest

from compsearch_jax.numerics.directions import widest_directions

two_widest = jax.jit(jax.vmap(lambda root: widest_directions(root, 2)))


@pytest.mark.parametrize(
    "shape", [(2, 2), (5, 5), (15, 15), (40, 6), (24, 24), (41, 41), (130, 130)]
)
def test_the_axes_have_the_variances_of_the_leading_eigenvectors(shape, either_tuning):
    rng = np.random.default_rng(0)
    noise = rng.normal(size=(8, *shape))
    nearly_round = np.eye(*shape) + 0.01 * noise
    nearly_flat = noise[..., :2] @ rng.normal(size=(2, shape[1]))
    stretched = np.eye(*shape) * rng.uniform(1, 2, (8, 1, shape[1]))
    parts = [noise, noise * 1e-30, noise * 1e30, nearly_round, nearly_flat, stretched]
    roots = np.concatenate([*parts, np.eye(*shape)[None]]).astype(np.float32)
    axes = np.asarray(two_widest(roots), float)
    variances = np.square(axes @ roots).sum(2)
    best = np.linalg.svd(roots.astype(float), compute_uv=False)[:, :2] ** 2
    assert (variances >= 0.99 * best).all()
    np.testing.assert_allclose(axes @ axes.mT, np.tile(np.eye(2), (len(roots), 1, 1)), atol=1e-3)


@pytest.mark.parametrize("dim", [1, 3, 50])
def test_too_few_axes(dim, either_tuning):
    line = jnp.zeros((dim, dim)).at[0, 0].set(3)
    on_line, on_point = np.abs(two_widest(jnp.stack([line, 0 * line])))
    np.testing.assert_allclose(on_line, [np.eye(dim)[0]] * 2, atol=1e-6)
    assert (on_point == 0).all()
