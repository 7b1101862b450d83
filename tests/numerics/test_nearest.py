import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import nearest_unseen, uniform_items

from compsearch_jax.numerics.device_tuning import CPU, tuned_for
from compsearch_jax.numerics.nearest import index as index_module
from compsearch_jax.numerics.nearest import kernel, tree, trial
from compsearch_jax.numerics.nearest.index import Index
from compsearch_jax.numerics.nearest.leaves import NO_ITEM
from compsearch_jax.numerics.nearest.scan import measure_all, scan
from compsearch_jax.numerics.nearest.seen import Bits, Listed, nothing_seen
from compsearch_jax.numerics.nearest.walk import walk_in_turn
from compsearch_jax.numerics.nearest.worklist import count_effort, walk_together

NEEDS_TRITON = pytest.mark.skipif(not kernel.has_triton(), reason="this JAX has no Triton")
METHODS = [
    pytest.param(scan, id="scan"),
    pytest.param(walk_in_turn, id="walk"),
    pytest.param(measure_all, id="fused"),
    pytest.param(walk_together, id="worklist"),
    pytest.param(functools.partial(kernel.walk_in_warps, interpret=True), id="kernel-interpreted"),
    pytest.param(kernel.walk_in_warps, id="kernel", marks=[pytest.mark.gpu, NEEDS_TRITON]),
]
RNG = np.random.default_rng(0)
# On a lattice every distance is exact, so ties are real and every method must break them alike.
ITEMS = {
    "two": np.array([[0.0], [1.0]]),
    "a leaf and one": RNG.integers(0, 4, (33, 2)),
    "many duplicates": RNG.integers(0, 6, (700, 3)),
    "three levels": RNG.integers(0, 200, (9000, 5)),
    "far from the origin": RNG.integers(0, 30, (600, 4)) + 100_000,
    "uniform": uniform_items(5000, 7),
}


def pack(index, masks):
    slots = np.zeros((len(masks), index.leaves.ids.size), bool)
    slots[:, index.slots] = masks
    return Bits(np.packbits(slots, 1, "little").view("<i4"))


def lanes_for(points, picks):
    """Probes among and around the items, for lanes that have seen from none to all of them."""
    rng = np.random.default_rng(1)
    one, two, three = points[rng.integers(len(points), size=(3, 24, picks))]
    probes = one + (two - three) * rng.integers(0, 2, (24, 1, 1)).astype(points.dtype)
    probes[::3] = probes[::3, :1]
    masks = rng.random((24, len(points))) < np.linspace(0, 1, 24)[:, None]
    masks[-2] = np.arange(len(points)) != 1
    return (
        probes,
        masks,
        [nearest_unseen(points, *lane) for lane in zip(probes, masks, strict=True)],
    )


@pytest.fixture
def always_a_tree(monkeypatch):
    monkeypatch.setattr(index_module, "_MOST_VISITED", 1)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", ITEMS)
def test_each_method_agrees_with_brute_force(method, name, always_a_tree):
    points = ITEMS[name].astype(np.float32)
    index = Index.build(points)
    probes, masks, expected = lanes_for(points, picks=4 if len(points) < 1000 else 2)
    found = jax.jit(method)(index.leaves, probes * index.zoom, pack(index, masks))
    np.testing.assert_array_equal(np.where(found == NO_ITEM, -1, found), expected)


@pytest.mark.parametrize("method", METHODS)
def test_float64_separates_what_float32_cannot(method, float64, always_a_tree):
    points = 1 + 1e-10 * np.random.default_rng(0).random((600, 3))
    index = Index.build(points)
    probes, masks, expected = lanes_for(points, picks=2)
    found = jax.jit(method)(index.leaves, probes * index.zoom, pack(index, masks))
    np.testing.assert_array_equal(np.where(found == NO_ITEM, -1, found), expected)


@pytest.mark.parametrize("scale", [2.0**-90, 1.0, 2.0**90])
def test_the_index_under_nested_vmaps_at_any_scale(scale, either_tuning):
    points = ITEMS["many duplicates"].astype(np.float32) * np.float32(scale)
    index = Index.build(points)
    probes, masks, expected = lanes_for(points, picks=2)
    nested = jax.jit(jax.vmap(jax.vmap(Index.nearest, (None, 0, 0)), (None, 0, 0)))
    found = nested(
        index, probes.reshape(4, 6, 2, 3), Bits(pack(index, masks).words.reshape(4, 6, -1))
    )
    np.testing.assert_array_equal(found.reshape(24, 2), expected)


def test_traced_items_are_scanned_and_may_differ_between_lanes(either_tuning):
    sets, probes = uniform_items(300, 3).reshape(3, 100, 3), uniform_items(2, 3, seed=1)

    def nearest(points):
        index = Index.build(points)
        return index.nearest(probes, index.blank())

    expected = [nearest_unseen(points, probes, np.zeros(100, bool)) for points in sets]
    np.testing.assert_array_equal(jax.jit(jax.vmap(nearest))(sets), expected)


def test_a_wild_probe_still_gets_an_item():
    index = Index.build(uniform_items(1000, 2))
    found = index.nearest(jnp.array([[jnp.nan, 0], [jnp.inf, -1e38]]), index.blank())
    assert (found >= 0).all()


def test_marking():
    index = Index.build(uniform_items(100, 2))
    seen = index.mark(index.blank(), jnp.array([5, -1, 64, 5, 6]))
    assert np.flatnonzero(index.marked(seen)).tolist() == [5, 6, 64]


def test_the_method_follows_the_intrinsic_dimension():
    flat = uniform_items(5000, 3) @ uniform_items(3, 20, seed=1)
    with tuned_for(CPU):
        assert Index.build(flat).method == "tree"
        assert Index.build(uniform_items(5000, 20)).method == "scan"


def test_the_leaves_opened_grow_far_slower_than_the_items():
    def opened(count):
        leaves = Index.build(uniform_items(count, 5)).leaves
        return tree.share_visited(np.asarray(leaves.points)) * len(leaves.ids)

    assert opened(200_000) < 3 * opened(2000)


@pytest.mark.parametrize("method", METHODS)
def test_a_list_of_the_items_seen_serves_as_their_bits_do(method, always_listed, always_a_tree):
    """Lanes have seen from none to all of the items, in a random order, with gaps."""
    points = ITEMS["many duplicates"].astype(np.float32)
    index, rng = Index.build(points), np.random.default_rng(2)
    probes, masks, expected = lanes_for(points, picks=2)
    order = rng.permutation(len(points))
    ids = np.where(masks[:, order], order, -1)
    for lanes in slice(None), slice(0, 2):  # The lists of the first two are short.
        shown = -np.sort(-ids[lanes], 1)[:, : masks[lanes].sum(1).max() + 3]
        seen = jax.vmap(index.mark, (None, 0))(index.blank(len(points)), shown)
        assert isinstance(seen, Listed)
        np.testing.assert_array_equal(jax.vmap(index.marked)(seen), masks[lanes])
        found = jax.jit(method)(index.leaves, probes[lanes] * index.zoom, seen)
        np.testing.assert_array_equal(np.where(found == NO_ITEM, -1, found), expected[lanes])


def test_the_record_is_small_among_many_items():
    def size(items, most):
        blank = jax.eval_shape(lambda: nothing_seen(items // 32, most))
        return sum(4 * part.size for part in blank)

    assert size(10**6, 2000) < 8200
    assert size(10**6, None) == size(10**6, 10**5) == 125_000
    assert size(10**5, 2000) == 12_500


def test_a_work_list_measures_few_items_and_takes_blocks_as_it_needs_them():
    def measured(count, seen_share=0.0):
        index, rng = Index.build(uniform_items(count, 5)), np.random.default_rng(0)
        probes = uniform_items(512, 5, seed=1).reshape(256, 2, 5) * index.zoom
        seen = pack(index, rng.random((256, count), np.float32) < seen_share)
        pairs, blocks = jax.jit(count_effort)(index.leaves, probes, seen)[-1]
        return 32 * (1 + pairs / 512), blocks

    (few, _), (many, blocks), (_, more_blocks) = (
        measured(9000),
        measured(120_000),
        measured(9000, 0.99),
    )
    assert many < min(1000, 2 * few)
    assert blocks == 2 < more_blocks  # One for each pick, unless the lists are long.


class TestTheTrial:
    """On a CPU, with stand-ins for what only a GPU has."""

    @pytest.fixture(autouse=True)
    def pretend(self, monkeypatch, accelerator):
        monkeypatch.setattr(index_module, "_on_cuda", lambda: True)
        monkeypatch.setattr(index_module, "has_triton", lambda: True)
        monkeypatch.setattr(trial, "_winners", {})
        monkeypatch.setattr(trial, "_LANES", 64)

    @pytest.mark.parametrize("fastest", ["fused", "worklist", "kernel"])
    def test_the_fastest_is_used_and_tried_once(self, monkeypatch, fastest):
        runs = []

        def run(method, case):
            runs.append(method)
            return np.zeros((64, 2)), 1 if method is index_module.METHODS[fastest] else 2

        monkeypatch.setattr(trial, "_run", run)
        assert {Index.build(uniform_items(5000, 3, seed)).method for seed in (0, 1)} == {fastest}
        assert len(runs) == 3

    def test_a_kernel_that_agrees_passes_even_within_jit(self, monkeypatch, always_listed):
        interpreted = functools.partial(kernel.walk_in_warps, interpret=True)
        monkeypatch.setitem(index_module.METHODS, "kernel", interpreted)
        zoom = jax.jit(lambda: Index.build(uniform_items(1000, 3)).zoom)()  # A warning would fail.
        assert (zoom, len(trial._winners)) == (1, 1)

    @pytest.mark.parametrize(
        ("broken", "cause"),
        [
            (lambda tree, probes, seen: scan(tree, probes, Bits(0 * seen.words)), "other items"),
            (lambda *arguments: 1 / 0, "division by zero"),
        ],
    )
    def test_a_kernel_that_fails_gives_way_with_one_warning(self, monkeypatch, broken, cause):
        monkeypatch.setitem(index_module.METHODS, "kernel", broken)
        with pytest.warns(RuntimeWarning, match=cause) as warnings:
            indexes = [Index.build(uniform_items(1000, 3, seed)) for seed in (0, 1)]
        assert len(warnings) == 1
        assert {index.method for index in indexes} == {"fused"}

    @pytest.mark.parametrize(
        ("count", "dim", "method"), [(1000, 5, "fused"), (50_000, 5, "worklist"), (500, 40, "scan")]
    )
    def test_without_triton_there_is_plain_jax(self, monkeypatch, count, dim, method):
        monkeypatch.setattr(index_module, "has_triton", lambda: False)
        assert Index.build(uniform_items(count, dim)).method == method
        assert not trial._winners


@pytest.mark.gpu
def test_on_a_gpu_every_method_passes_the_trial():
    assert Index.build(uniform_items(20_000, 5)).method in ("fused", "worklist", "kernel")


@pytest.mark.parametrize("count", [64, 1000, 20_000])
def test_a_users_jit_may_hold_the_index_as_a_constant(count):
    items, probes = uniform_items(count, 3), uniform_items(6, 3)[::-1].reshape(3, 2, 3) + 0.01
    index = Index.build(items)
    assert index.leaves.boxes
    expected = [nearest_unseen(items, pair, np.zeros(count, bool)) for pair in probes]
    found = jax.jit(lambda: jax.lax.map(lambda pair: index.nearest(pair, index.blank()), probes))()
    np.testing.assert_array_equal(found, expected)
    one = jax.jit(lambda pair: index.nearest(pair, index.blank()))(probes[0])
    np.testing.assert_array_equal(one, expected[0])
