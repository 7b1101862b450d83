"""GaussSearch over an embedding with deviations."""

import jax
import numpy as np
import pytest
import reference

import compsearch_jax as cs

KEY = jax.random.key(0)


def uncertain(count, dim):
    std = np.exp(np.random.default_rng(1).normal(-2, 1, (count, dim))).astype(np.float32)
    return reference.uniform_items(count, dim), std


@pytest.mark.parametrize("dim", [3, 20])
def test_the_nearest_item_is_by_its_own_mahalanobis_distance(dim):
    items, std = uncertain(70, dim)
    catalogue = cs.GaussSearch(1e4 * items, cs.Probit(1), item_std=1e4 * std)._catalogue
    index, points = catalogue.index, np.asarray(catalogue.centred, float)
    nearest, seen, shown = jax.jit(index.nearest), index.blank(), np.zeros(70, bool)
    for probes in 3e3 * np.random.default_rng(2).normal(size=(18, 4, dim)).astype(np.float32):
        expected = []
        for probe in probes:
            squares = np.where(shown, np.inf, np.square((points - probe) / std).sum(1))
            expected.append(-1 if shown.all() else squares.argmin())
            shown[expected[-1]] = True
        ids = nearest(probes, seen)
        assert ids.tolist() == expected
        seen = index.mark(seen, ids)
    assert expected[2:] == [-1, -1]


def test_a_pairs_noise_grows_by_its_variance_across_the_bisector():
    items, std = uncertain(30, 3)
    search = cs.GaussSearch(items, cs.Probit(0.1)).replace(item_std=std)
    query = search.ask(KEY, search.init(KEY))
    far, near = np.asarray(query.ids)
    w = (items[near] - items[far]) / np.linalg.norm(items[near] - items[far])
    sigma = np.sqrt(0.1**2 + w**2 @ (std[near] ** 2 + std[far] ** 2))
    b = -w @ (items[near] + items[far]) / 2
    mean, _ = reference.ep_update(items.mean(0), np.cov(items.T), w, b, sigma)
    state = search.tell(KEY, search.init(KEY), query, 1)
    np.testing.assert_allclose(search.estimate(state), mean, atol=1e-5)


@pytest.mark.slow
def test_deviations_of_zero_give_the_plain_search_even_if_traced():
    items = reference.uniform_items(40, 2)

    @jax.jit
    def ids(std):
        return cs.rollout(KEY, cs.GaussSearch(items, cs.Probit(0.2), item_std=std), 7, 20).ids

    np.testing.assert_array_equal(ids(0 * items), ids(None))


@pytest.mark.parametrize(
    ("std", "cause"),
    [(np.ones(3), "the items' shape"), (-np.eye(3), r"item_std\[0, 0\] is -1"), ("a", "numbers")],
)
def test_bad_deviations_are_named(std, cause):
    with pytest.raises(ValueError, match=cause):
        cs.GaussSearch(np.eye(3), cs.Probit(1), item_std=std)
