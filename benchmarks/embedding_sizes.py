"""The time of an embedding's step by batch size, and with and without the table of all distances.

These set `smallest_batch` and `table_cost_a_dim` in `numerics/device_tuning.py`.
"""

import json
import time

import jax
import numpy as np
import optax

import compsearch_jax as cs
from compsearch_jax.embedding.objectives.likelihood import log_likelihood
from compsearch_jax.judgments.answers import Answers
from compsearch_jax.judgments.minibatches import prefers_table
from compsearch_jax.numerics.device_tuning import device_tuning

STEPS, BATCHES = 100, 4


def step_microseconds(items: int, dim: int, batch: int, table: bool) -> float:
    adam, rng = optax.adam(0.05), np.random.default_rng(0)
    ids = jax.device_put(rng.integers(items, size=(BATCHES, 3, batch), dtype=np.int32))
    points = jax.device_put(rng.normal(size=(items, dim)).astype(np.float32))

    def loss(points: jax.Array, ids: jax.Array) -> jax.Array:
        return -log_likelihood(cs.TSTE(3), points, Answers(ids), table).sum()

    @jax.jit
    def run(points: jax.Array, ids: jax.Array) -> tuple:
        def step(number: jax.Array, state: tuple) -> tuple:
            points, moments = state
            updates, moments = adam.update(jax.grad(loss)(points, ids[number % BATCHES]), moments)
            return points + updates, moments

        return jax.lax.fori_loop(0, STEPS, step, (points, adam.init(points)))

    seconds = []
    for _ in range(4):  # The first run compiles.
        began = time.perf_counter()
        jax.block_until_ready(run(points, ids))
        seconds.append(time.perf_counter() - began)
    return round(1e6 * float(np.median(seconds[1:])) / STEPS, 1)


if __name__ == "__main__":
    usual = device_tuning().smallest_batch
    for batch in usual // 16, usual // 4, usual, 4 * usual:
        microseconds = step_microseconds(10_000, 10, batch, False)
        print(json.dumps({"items": 10_000, "batch": batch, "us": microseconds}), flush=True)
    for dim in 3, 10, 50:
        for items in 100, 1000, 4000:
            with_table, without = (step_microseconds(items, dim, usual, x) for x in (True, False))
            line = {"items": items, "dim": dim, "table_us": with_table, "gather_us": without}
            line["takes_table"] = prefers_table(items, dim, 3 * usual)
            print(json.dumps(line), flush=True)
