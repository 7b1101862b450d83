import jax
import numpy as np
import pytest
from marks import slow
from reference import uniform_items

import compsearch_jax as cs

KEY, MODEL = jax.random.key(0), cs.Probit(0.11)
ITEMS = uniform_items(200, 5)


def test_the_options_are_the_nearest_to_half_a_deviation_along_the_widest_axes():
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    items = 7 + (rng.normal(size=(300, 3)) * [9, 2, 0.3]) @ axes
    variances, directions = np.linalg.eigh(np.cov(items.T))
    offsets = (directions * variances**0.5).T[::-1] / 2
    search = cs.GreedySearch(items, MODEL, options=4)
    shown = search.ask(KEY, search.init(KEY)).ids.reshape(2, 2)
    for pair, offset in zip(shown.tolist(), offsets, strict=False):
        probes = items.mean(0) + offset, items.mean(0) - offset
        assert set(pair) == {np.square(items - probe).sum(1).argmin() for probe in probes}
    other = search.ask(jax.random.key(1), search.init(KEY)).ids
    np.testing.assert_array_equal(other, shown.ravel())


@pytest.mark.parametrize("count", [1000, slow(100_000)])
def test_it_asks_a_fifth_fewer_questions_than_gauss(count):
    greedy, gauss = (
        cs.simulate(KEY, kind(uniform_items(count, 5), MODEL), searches=10_000)
        for kind in (cs.GreedySearch, cs.GaussSearch)
    )
    assert greedy.found.all()
    saved = 0.79 * gauss.queries - greedy.queries
    assert saved.mean() > 3 * saved.std() / len(saved) ** 0.5


@pytest.mark.slow
@pytest.mark.parametrize("stop", ["shown", "top"])
def test_with_repeats_it_does_not_ask_one_question_for_ever(stop):
    search = cs.GreedySearch(ITEMS[:100], MODEL, repeat=True)
    assert cs.simulate(KEY, search, searches=500, stop=stop).found.all()


def test_units_and_origin_do_not_matter_and_flat_items_are_all_found():
    def run(items, sigma):
        return cs.simulate(KEY, cs.GreedySearch(items, cs.Probit(sigma)), searches=2000)

    usual = run(ITEMS, 0.11).queries
    for scale, shift in (1, 1e9), (2.0**-70, 0), (2.0**70, 0):
        moved = run(ITEMS.astype(float) * scale + shift, 0.11 * scale)
        assert np.mean(moved.queries != usual) <= 0.002
    for items in np.tile(ITEMS[:, :1], 5), np.ones_like(ITEMS):
        assert run(items, 0).found.all()
