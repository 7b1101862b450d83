"""Where a query of `gauss` or `greedy` spends its time. Each part is timed alone."""

import json
import time

import jax
import numpy as np

import compsearch_jax as cs
from compsearch_jax.search.gauss import observe_choice

LANES, REPEATS = 128, 20
# Items, dimension, and the queries of a typical search.
CASES = [(1000, 5, 14), (100_000, 5, 42), (1000, 64, 28)]


def profile(kind: type[cs.GaussSearch], count: int, dim: int, steps: int) -> dict:
    items = jax.random.uniform(jax.random.key(0), (count, dim))
    search = kind(items, cs.Probit(0.11))
    index, centred = search._catalogue.index, search._catalogue.centred

    def record(key, target):
        def step(state, key):
            query = search.ask(key, state)
            choice = search.model.sample(jax.random.fold_in(key, 1), target, query.points)
            noted = state, key, search._probes(key, state.belief), query.ids, choice, target
            return search.tell(key, state, query, choice), noted

        return jax.lax.scan(step, search.init(key), jax.random.split(key, steps))[1]

    keys = jax.random.split(jax.random.key(1), LANES)
    state, key, probes, ids, choice, target = jax.vmap(record, out_axes=1)(keys, items[:LANES])
    parts = {
        "probes": (search._probes, key, state.belief),
        "nearest": (index.nearest, probes, state.seen),
        "answer": (search.model.sample, key, target, items[ids]),
        "update": (
            lambda belief, points, *rest: observe_choice(belief, search.model, points, *rest),
            *(state.belief, centred[ids], ids >= 0, choice),
        ),
    }
    seconds = {}
    for name, (part, *arguments) in parts.items():
        run = jax.jit(lambda xs, part=part: jax.lax.map(lambda x: jax.vmap(part)(*x), xs))
        times = []
        for _ in range(REPEATS):  # The median leaves out compiling.
            began = time.perf_counter()
            jax.block_until_ready(run(arguments))
            times.append(time.perf_counter() - began)
        seconds[name] = np.median(times)
    shares = {name: round(value / sum(seconds.values()), 2) for name, value in seconds.items()}
    return {"benchmark": "profile", "strategy": kind.__name__, "items": count, "dim": dim} | shares


if __name__ == "__main__":
    for case in CASES:
        for kind in cs.GaussSearch, cs.GreedySearch:
            print(json.dumps(profile(kind, *case)), flush=True)
