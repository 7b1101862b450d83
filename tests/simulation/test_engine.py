import jax
import pytest
from reference import uniform_items

import compsearch_jax as cs
from compsearch_jax.simulation import engine
from compsearch_jax.simulation.setup import prepare


def engine_for(dim, stop="shown"):
    search = cs.GaussSearch(uniform_items(200, dim), cs.Probit(0.11))
    setup, _ = prepare(search, None, oracle=None, items=None, stop=stop, budget=1000)
    return engine.Engine(setup, jax.random.key(0), None, searches=10**6, lanes=None, record="")


@pytest.mark.parametrize("stop", ["shown", "top"])
def test_each_core_has_lanes(monkeypatch, stop):
    monkeypatch.setattr(engine, "count_cores", lambda: 3)
    assert engine_for(5, stop)._workers == (3 if jax.default_backend() == "cpu" else 1)


def test_scarce_memory_narrows_the_lanes(monkeypatch):
    roomy = engine_for(5)
    monkeypatch.setattr(engine, "free_memory", lambda device: 200_000)
    narrow = engine_for(5)
    assert narrow._width < roomy._width
    assert narrow._workers * narrow._compile() <= 200_000 or narrow._width == 1
