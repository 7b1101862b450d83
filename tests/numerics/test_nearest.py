import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from reference import nearest_unseen, uniform_items

from compsearch_jax.numerics.nearest import index as index_module
from compsearch_jax.numerics.nearest import kernel, tree
from compsearch_jax.numerics.nearest.index import Index
from compsearch_jax.numerics.nearest.leaves import NO_ITEM
from compsearch_jax.numerics.nearest.scan import scan
from compsearch_jax.numerics.nearest.walk import walk_in_turn

METHODS = [
    pytest.param(scan, id="scan"),
    pytest.param(walk_in_turn, id="walk"),
    pytest.param(functools.partial(kernel.walk_in_warps, interpret=True), id="kernel-interpreted"),
    pytest.param(kernel.walk_in_warps, id="kernel", marks=pytest.mark.gpu),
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
    slots = np.ones((len(masks), index.leaves.ids.size), bool)
    slots[:, index.slots] = masks
    return np.packbits(slots, 1, "little").view("<i4")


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
def test_the_index_under_nested_vmaps_at_any_scale(scale):
    points = ITEMS["many duplicates"].astype(np.float32) * np.float32(scale)
    index = Index.build(points)
    probes, masks, expected = lanes_for(points, picks=2)
    nested = jax.jit(jax.vmap(jax.vmap(Index.nearest, (None, 0, 0)), (None, 0, 0)))
    found = nested(index, probes.reshape(4, 6, 2, 3), pack(index, masks).reshape(4, 6, -1))
    np.testing.assert_array_equal(found.reshape(24, 2), expected)


def test_traced_items_are_scanned_and_may_differ_between_lanes():
    sets, probes = uniform_items(300, 3).reshape(3, 100, 3), uniform_items(2, 3, seed=1)

    def nearest(points):
        index = Index.build(points)
        return index.nearest(probes, index.blank)

    expected = [nearest_unseen(points, probes, np.zeros(100, bool)) for points in sets]
    np.testing.assert_array_equal(jax.jit(jax.vmap(nearest))(sets), expected)


def test_a_wild_probe_still_gets_an_item():
    index = Index.build(uniform_items(1000, 2))
    found = index.nearest(jnp.array([[jnp.nan, 0], [jnp.inf, -1e38]]), index.blank)
    assert (found >= 0).all()


def test_marking():
    index = Index.build(uniform_items(100, 2))
    seen = index.mark(index.blank, jnp.array([5, -1, 64, 5]))
    assert np.flatnonzero(index.has(seen, jnp.arange(100))).tolist() == [5, 64]


def test_the_method_follows_the_intrinsic_dimension():
    flat = uniform_items(5000, 3) @ uniform_items(3, 20, seed=1)
    assert Index.build(flat).method != "scan"
    assert Index.build(uniform_items(5000, 20)).method == "scan"


def test_the_leaves_opened_grow_far_slower_than_the_items():
    def opened(count):
        leaves = Index.build(uniform_items(count, 5)).leaves
        return tree.share_visited(np.asarray(leaves.points)) * len(leaves.ids)

    assert opened(200_000) < 3 * opened(2000)


class TestOnACudaDevice:
    """The choice of the kernel, with the device and the kernel replaced by stand-ins."""

    @pytest.fixture(autouse=True)
    def pretend(self, monkeypatch):
        monkeypatch.setattr(index_module, "_on_cuda", lambda: True)
        monkeypatch.setattr(kernel, "_verdicts", {})

    def test_a_kernel_that_agrees_is_used(self, monkeypatch):
        interpreted = functools.partial(kernel.walk_in_warps, interpret=True)
        monkeypatch.setattr(kernel, "walk_in_warps", interpreted)
        assert Index.build(uniform_items(1000, 3)).method == "kernel"

    @pytest.mark.parametrize(
        ("broken", "cause"),
        [
            (lambda tree, probes, seen: scan(tree, probes, 0 * seen), "differs from the scan"),
            (lambda *arguments: 1 / 0, "division by zero"),
        ],
    )
    def test_a_kernel_that_fails_gives_way_with_one_warning(self, monkeypatch, broken, cause):
        monkeypatch.setattr(kernel, "walk_in_warps", broken)
        with pytest.warns(RuntimeWarning, match=cause) as warnings:
            indexes = [Index.build(uniform_items(1000, 3, seed)) for seed in (0, 1)]
        assert len(warnings) == 1
        assert not any(index.use_kernel for index in indexes)


@pytest.mark.skipif(jax.__version_info__ >= (0, 11), reason="this JAX lowers only beside a GPU")
def test_the_kernel_lowers_to_triton():
    index = Index.build(uniform_items(20_000, 5)).replace(use_kernel=True)
    lanes = jnp.zeros((8, 2, 5)), jnp.tile(index.blank, (8, 1))
    traced = jax.jit(jax.vmap(Index.nearest, (None, 0, 0))).trace(index, *lanes)
    assert "triton" in traced.lower(lowering_platforms=("cuda",)).as_text()


@pytest.mark.gpu
def test_a_gpu_uses_the_kernel():
    assert Index.build(uniform_items(20_000, 5)).method == "kernel"


@pytest.mark.parametrize("count", [64, 1000, 20_000])
def test_a_users_jit_may_hold_the_index_as_a_constant(count):
    items, probes = uniform_items(count, 3), uniform_items(6, 3)[::-1].reshape(3, 2, 3) + 0.01
    index = Index.build(items)
    assert index.leaves.boxes
    expected = [nearest_unseen(items, pair, np.zeros(count, bool)) for pair in probes]
    found = jax.jit(lambda: jax.lax.map(lambda pair: index.nearest(pair, index.blank), probes))()
    np.testing.assert_array_equal(found, expected)
    one = jax.jit(lambda pair: index.nearest(pair, index.blank))(probes[0])
    np.testing.assert_array_equal(one, expected[0])
