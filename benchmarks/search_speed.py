"""One strategy on one size, beside the hand-written yardstick and a plain `vmap` over a full scan.

It runs on JAX's default device, and against the CUDA yardstick if that is a GPU. The contestants
take turns, so that a busy machine slows all alike; the ratios are medians over the rounds.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
from memory import peaks
from plain_vmap import plain_searches

import compsearch_jax as cs

SIGMA, BUDGET = 0.11, 512
STRATEGIES = {
    "gauss": cs.GaussSearch,
    "greedy": cs.GreedySearch,
    "informed": cs.InformedSearch,
    "gamma-ckl": cs.GammaCKLSearch,
}


def plan(strategy: str, count: int, dim: int) -> tuple[int, int, int]:
    """Our searches, the yardstick's, and the budget: a few seconds of work for each."""
    scale, in_tree = (1 if jax.default_backend() == "cpu" else 100), (1000 / count) ** 0.4
    if dim <= 5:
        theirs = round(scale * 200_000 * in_tree)
        on_a_gaussian = strategy in ("gauss", "greedy")
        return theirs // (1 if on_a_gaussian else 20 + count // 1000), theirs, BUDGET
    # Every query reads all items here, so whole searches of a large set would take an hour.
    budget = BUDGET if count <= 10_000 else max(2_000_000 // count, 2)
    queries = scale * 10**10 // (count * dim)
    ours = max(queries // min(budget, 25), 256 * scale)
    return ours, max(ours // 16, 16), budget


def time_yardstick(**settings: float) -> dict[str, float]:
    """Run the yardstick in a process of its own, on the same items."""
    script = Path(__file__).with_name("yardstick") / "run.py"
    command = [sys.executable, str(script), *(f"--{k}={v}" for k, v in settings.items())]
    if jax.default_backend() == "gpu":
        command.append("--cuda")
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def plain_rate(items: np.ndarray) -> float:
    """Searches a second, without compiling."""
    few = max(8, (2 * 10**6 if jax.default_backend() == "cpu" else 2 * 10**8) // len(items))
    arguments = jax.random.split(jax.random.key(0), few), jax.device_put(items), SIGMA, BUDGET
    plain = plain_searches.lower(*arguments).compile()
    began = time.perf_counter()
    plain(*arguments).block_until_ready()
    return few / (time.perf_counter() - began)


def compare(strategy: str, count: int, dim: int, rounds: int) -> dict:
    """The items are uniform in the unit cube."""
    items = np.random.default_rng(0).random((count, dim), np.float32)
    searches, their_searches, budget = plan(strategy, count, dim)
    began = time.perf_counter()
    search = jax.block_until_ready(STRATEGIES[strategy](items, cs.Probit(SIGMA)))
    index_s = time.perf_counter() - began

    results, references = [], []
    for _ in range(rounds):
        results.append(cs.simulate(jax.random.key(0), search, searches=searches, budget=budget))
        sizes = {"items": count, "dim": dim, "searches": their_searches, "budget": budget}
        references.append(time_yardstick(sigma=SIGMA, **sizes))

    ours = np.array([one.searches_per_s * one.mean_queries for one in results])
    line = {"benchmark": strategy, "items": count, "dim": dim, "budget": budget}
    line |= {
        "searches": searches,
        "mean_queries": round(results[0].mean_queries, 2),
        "searches_per_s": round(np.median(ours) / results[0].mean_queries, 1),
        "queries_per_s": round(np.median(ours)),
        "compile_s": round(results[0].compile_s, 1),
        "index_s": round(index_s, 1),
        **peaks(),
    }
    theirs = [one["searches_per_s"] * one["mean_queries"] for one in references]
    ratios = [float(f"{ratio:.3g}") for ratio in ours / theirs]
    line["yardstick_mean_queries"] = references[0]["mean_queries"]
    line["yardstick_queries_per_s"] = round(np.median(theirs))
    line["ratio"] = round(np.median(ratios), 5)
    line["ratio_range"] = [min(ratios), max(ratios)]
    fewer_queries = references[0]["mean_queries"] / results[0].mean_queries
    line["ratio_of_searches"] = round(np.median(ratios) * fewer_queries, 5)
    if strategy == "gauss" and dim <= 5:
        line["ratio_to_plain"] = round(line["searches_per_s"] / plain_rate(items))
    return line


def main() -> None:
    # The yardstick needs its share of a GPU's memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strategy", choices=STRATEGIES, default="gauss")
    parser.add_argument("--items", type=int, default=1000)
    parser.add_argument("--dim", type=int, default=5)
    parser.add_argument("--rounds", type=int, default=3)
    asked = parser.parse_args()
    line = compare(asked.strategy, asked.items, asked.dim, asked.rounds)
    print(json.dumps(line))


if __name__ == "__main__":
    main()
