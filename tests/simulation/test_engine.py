import dataclasses
import gc
import threading
import weakref

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from marks import slow
from reference import uniform_items

import compsearch_jax as cs
from compsearch_jax.numerics.device_tuning import ACCELERATOR, CPU, tuned_for
from compsearch_jax.simulation import engine
from compsearch_jax.simulation.chunk_sizes import Sizes, count_lanes
from compsearch_jax.simulation.setup import prepare
from compsearch_jax.simulation.targets import as_region, first_points
from compsearch_jax.simulation.tickets import MOST_RANGES, Ranges, RangeTable, from_halves

KEY = jax.random.key(7)


@pytest.fixture(scope="module")
def search():
    return cs.GaussSearch(uniform_items(200, 5), cs.Probit(0.11))


def setup_for(search, stop="shown", budget=1000):
    return prepare(search, None, oracle=None, items=None, stop=stop, budget=budget)[0]


def engine_for(search, stop="shown", lanes=None):
    how = {"searches": 10**6, "questions": 1000, "lanes": lanes, "record": ""}
    return engine.Engine(setup_for(search, stop), KEY, None, **how)


def assert_same_searches(one, other):
    np.testing.assert_array_equal(one.targets, other.targets)
    assert one.found.all()
    assert np.mean(one.queries != other.queries) <= 0.002


@pytest.mark.parametrize("stop", ["shown", slow("top")])
def test_each_core_has_lanes(search, monkeypatch, stop):
    monkeypatch.setattr(engine, "count_cores", lambda: 3)
    expected = 3 if jax.default_backend() == "cpu" else jax.local_device_count()
    assert len(engine_for(search, stop).workers) == expected


@pytest.mark.slow
def test_scarce_memory_narrows_the_lanes(search, monkeypatch):
    roomy = engine_for(search).sizes.lanes
    monkeypatch.setattr(engine, "free_memory", lambda device: 200_000)
    assert engine_for(search).sizes.lanes < roomy


@given(
    st.lists(st.integers(1, 50), min_size=2, max_size=40), st.sampled_from([0, 2**31 - 99, 10**14])
)
def test_the_device_numbers_the_searches_as_the_host_would(gaps, first):
    ranges = Ranges(first + np.cumsum(gaps[: len(gaps) // 2 * 2]))
    numbers = jax.jit(RangeTable.numbers)(RangeTable.of(ranges), np.arange(1000, dtype=np.int32))
    np.testing.assert_array_equal(from_halves(numbers)[: len(ranges)], ranges.numbers())


def test_a_run_resumes_with_more_gaps_than_a_chunk_takes(search, either_tuning):
    whole = cs.simulate(KEY, search, searches=5000, lanes=128)
    holed = np.where(np.arange(5000) % 3 == 0, 0, whole.status).astype(np.int8)
    assert (holed == 0).sum() > 4 * MOST_RANGES
    earlier = dataclasses.replace(whole, status=holed, queries=whole.queries * (holed != 0))
    assert_same_searches(cs.simulate(KEY, search, searches=5000, lanes=128, resume=earlier), whole)


def test_a_second_chunk_is_sent_before_the_first_report_is_read(search, monkeypatch):
    send, receive, sent = engine.Worker._send, engine.Worker._receive, threading.Semaphore(0)
    ahead = []

    def counting_send(*arguments):
        report = send(*arguments)
        sent.release()
        return report

    def late_receive(*arguments):
        if not ahead:  # The rehearsal, this chunk, and the next.
            ahead.append(all(sent.acquire(timeout=60) for _ in range(3)))
        return receive(*arguments)

    monkeypatch.setattr(engine, "count_cores", lambda: 1)
    monkeypatch.setattr(engine.Worker, "_send", counting_send)
    monkeypatch.setattr(engine.Worker, "_receive", late_receive)
    with jax.default_device(jax.devices()[0]):
        assert cs.simulate(KEY, search, searches=5000, lanes=128).found.all()
    assert ahead == [True]


def test_the_count_of_tickets_may_wrap(search, monkeypatch):
    expected, hire = cs.simulate(KEY, search, searches=5000, lanes=128), engine.Worker.__init__

    def hire_a_veteran(self, chunk, lanes, *rest):
        hire(self, chunk, lanes._replace(taken=lanes.taken + (2**31 - 500)), *rest)
        self._taken = 2**31 - 500

    monkeypatch.setattr(engine.Worker, "__init__", hire_a_veteran)
    assert_same_searches(cs.simulate(KEY, search, searches=5000, lanes=128), expected)


def test_an_error_in_a_chunk_reaches_the_caller_and_leaves_no_thread(search, monkeypatch):
    def fail(*arguments):
        raise MemoryError("the device is full")

    threads = threading.active_count()
    monkeypatch.setattr(engine.Worker, "_receive", fail)
    with pytest.raises(MemoryError, match="device is full"):
        cs.simulate(KEY, search, searches=5000, lanes=128)
    assert threading.active_count() == threads


@pytest.mark.parametrize(("count", "method"), [(1000, "fused"), slow(140_000, "worklist")])
def test_an_accelerators_code_runs_the_same_searches(count, method):
    """The first rewrites every lane at a refill. The second picks some, and lists what they saw."""
    items, results = uniform_items(count, 5), []
    for tuned in CPU, ACCELERATOR:
        with tuned_for(tuned):
            search = cs.GaussSearch(items, cs.Probit(0.11))
            results.append(cs.simulate(KEY, search, searches=1500, lanes=128))
            sizes, used = Sizes.of(setup_for(search), 128, "", 1000), search._catalogue.index.method
    assert used in (method, "kernel")
    assert sizes.refills == (128 if method == "fused" else 32)
    assert_same_searches(*results)


def test_a_search_that_outlasts_the_budget_given_to_init_repeats_no_item(always_listed):
    search = cs.GaussSearch(uniform_items(100, 2), cs.Probit(0.1))
    state, shown = search.init(KEY, budget=1), []
    for _ in range(50):
        query = search.ask(KEY, state)
        state, shown = search.tell(KEY, state, query, 0), [*shown, *query.ids.tolist()]
    assert sorted(shown) == [*range(100)]


def test_a_short_run_on_an_accelerator_leaves_searches_for_other_devices(search, accelerator):
    widths = [count_lanes(setup_for(search), searches, None) for searches in (50, 20_000, 10**9)]
    assert widths == [64, 4096, 65_536]


def test_points_are_drawn_in_float64_by_the_numbers_of_their_searches():
    box, keys = np.array([[-1.0, 0], [1, 1]]), [jax.random.fold_in(KEY, n) for n in (0, 70_000)]
    bits = [jax.random.bits(jax.random.fold_in(key, 0), (2, 2), np.uint32) for key in keys]
    high, low = np.swapaxes(np.array(bits, float), 0, 1)
    expected = box[0] + (box[1] - box[0]) * (high + low / 2**32) / 2**32
    np.testing.assert_array_equal(first_points(KEY, 70_001, as_region(box))[[0, -1]], expected)


@pytest.mark.slow
def test_only_the_latest_programs_are_kept(search):
    def program(lanes):
        setup = setup_for(search)
        return engine.Program(engine.Partition.of(setup), KEY, None, Sizes.of(setup, lanes, "", 9))

    first = program(3)
    assert program(3).chunk is first.chunk
    first.compile(jax.devices()[:1])
    client, function = jax.devices()[0].client, weakref.ref(first.chunk)
    executables = len(client.live_executables())
    del first
    for lanes in range(4, 4 + engine._SHAPES_KEPT):
        program(lanes)
    gc.collect()
    assert function() is None
    assert len(client.live_executables()) < executables
