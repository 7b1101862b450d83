"""How the items are held: in half precision, from a mapped file, and without needless copies."""

import tracemalloc

import jax
import numpy as np
import pytest

import compsearch_jax as cs
from compsearch_jax.numerics import memory
from compsearch_jax.numerics.reductions import row_products
from compsearch_jax.search.catalogue import Catalogue

SHAPE = 40_000, 128


@pytest.fixture(scope="module")
def large():
    return np.random.default_rng(0).standard_normal(SHAPE, np.float32).astype(np.float16)


def mapped(folder, table):
    np.save(folder / "items.npy", table)
    return np.load(folder / "items.npy", mmap_mode="r")


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_large_mapped_file_is_used_where_it_lies(tmp_path, large, dtype):
    items = mapped(tmp_path, large.astype(dtype))
    tracemalloc.start()
    catalogue, _ = Catalogue.build(items, indexed=False, keep_half=True)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < items.nbytes / 2
    assert sum(leaf.nbytes for leaf in jax.tree.leaves(catalogue)) < 1.01 * items.nbytes
    if jax.default_backend() == "cpu":
        assert catalogue.points.unsafe_buffer_pointer() == items.ctypes.data
    ids = np.array([7, 39_999])
    for points in catalogue.query(ids).points, catalogue.rows(ids), catalogue.centred[ids]:
        np.testing.assert_array_equal(points, large[ids].astype(np.float32), strict=True)


def test_products_with_a_float16_table_need_no_copy_of_it(large):
    vectors = large[:3].astype(np.float32)
    compiled = jax.jit(row_products).lower(vectors, large).compile()
    np.testing.assert_allclose(compiled(vectors, large), vectors @ large.T.astype(float), atol=1e-4)
    if jax.default_backend() == "cpu":
        assert compiled.memory_analysis().temp_size_in_bytes < large.nbytes / 2


def test_a_table_that_may_change_is_copied(large):
    items = large.astype(np.float32)
    search = cs.RandomSearch(items, "probit:1")
    items[:] = 0
    np.testing.assert_array_equal(search.items, large)


def test_a_large_table_far_from_zero_keeps_its_digits(large):
    catalogue, _ = Catalogue.build(large.astype(float) + 1e9, indexed=False)
    expected = large[1].astype(float) - large[0]
    np.testing.assert_allclose(catalogue.centred[1] - catalogue.centred[0], expected, atol=1e-5)


@pytest.mark.parametrize("kind", [cs.InformedSearch, cs.GaussSearch])
def test_mapped_float16_gives_the_search_of_the_same_numbers_in_float32(tmp_path, large, kind):
    items = large[:50, :3]
    ours, theirs = kind(mapped(tmp_path, items), "probit:1"), kind(items.astype("f4"), "probit:1")
    for one, other in zip(jax.tree.leaves(ours), jax.tree.leaves(theirs), strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, r"items\[39000, 5\] is nan"), (1e35, "overflow float32")]
)
def test_a_bad_number_far_down_a_large_table_is_named(large, value, cause):
    items = large.astype(np.float32)
    items[39_000, 5] = value
    with pytest.raises(ValueError, match=cause):
        cs.RandomSearch(items, "probit:1")


def test_only_what_would_be_copied_counts_against_the_memory(tmp_path, large, monkeypatch):
    items = mapped(tmp_path, large.astype(np.float32))
    monkeypatch.setattr(memory, "free_memory", lambda device: items.nbytes // 2)
    Catalogue.build(items, indexed=False)
    with pytest.raises(ValueError, match="40,000 items in 128 dimensions would need"):
        Catalogue.build(np.array(items), indexed=False)
