"""Searches a second, beside the hand-written yardstick and a plain `vmap` over a full scan.

    python benchmarks/search_speed.py --yardstick FOLDER/run.py

It runs on JAX's default device, and against the CUDA yardstick if that is a GPU. The contestants
take turns, so that a busy machine slows all alike; the ratios are medians over the rounds.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import jax
import numpy as np
from plain_vmap import plain_searches

import compsearch_jax as cs

DIM, SIGMA, BUDGET = 5, 0.11, 512


def time_yardstick(script: Path, count: int, searches: int) -> dict[str, float]:
    """Run the yardstick in a process of its own, on the same items."""
    settings = {"items": count, "dim": DIM, "searches": searches, "sigma": SIGMA, "budget": BUDGET}
    command = [
        sys.executable,
        str(script),
        *(f"--{key}={value}" for key, value in settings.items()),
    ]
    command += ["--cuda"] * (jax.default_backend() == "gpu")
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def compare(count: int, rounds: int, yardstick: Path | None) -> dict[str, object]:
    """Time all contestants on `count` items uniform in the unit cube."""
    on_cpu = jax.default_backend() == "cpu"
    items = np.random.default_rng(0).random((count, DIM), np.float32)
    searches = round((200_000 if on_cpu else 20_000_000) * (1000 / count) ** 0.4)
    few = max(8, (2_000_000 if on_cpu else 200_000_000) // count)

    began = time.perf_counter()
    search = jax.block_until_ready(cs.GaussSearch(items, cs.Probit(SIGMA)))
    index_s = time.perf_counter() - began
    keys, on_device = jax.random.split(jax.random.key(0), few), jax.device_put(items)
    began = time.perf_counter()
    plain = plain_searches.lower(keys, on_device, SIGMA, BUDGET).compile()
    plain_compile_s = time.perf_counter() - began

    results, plain_rates, references = [], [], []
    for _ in range(rounds):
        results.append(cs.simulate(jax.random.key(0), search, searches=searches, budget=BUDGET))
        if yardstick is not None:
            references.append(time_yardstick(yardstick, count, searches))
        began = time.perf_counter()
        plain_queries = plain(keys, on_device, SIGMA, BUDGET).block_until_ready()
        plain_rates.append(few / (time.perf_counter() - began))

    rates = [result.searches_per_s for result in results]
    line: dict[str, object] = {
        "items": count,
        "device": jax.devices()[0].device_kind,
        "jax": jax.__version__,
        "searches": searches,
        "mean_queries": round(results[0].mean_queries, 2),
        "searches_per_s": round(statistics.median(rates)),
        "compile_s": round(results[0].compile_s, 1),
        "index_s": round(index_s, 1),
        "plain_searches": few,
        "plain_mean_queries": round(float(plain_queries.mean()), 2),
        "plain_searches_per_s": round(statistics.median(plain_rates), 1),
        "plain_compile_s": round(plain_compile_s, 1),
        "ratio_to_plain": round(float(np.median(np.divide(rates, plain_rates))), 1),
    }
    if references:
        theirs = [reference["searches_per_s"] for reference in references]
        ratios = np.divide(rates, theirs).round(2)
        line["yardstick_mean_queries"] = references[0]["mean_queries"]
        line["yardstick_searches_per_s"] = statistics.median(theirs)
        line["ratio_to_yardstick"] = float(np.median(ratios))
        line["ratio_to_yardstick_range"] = [ratios.min(), ratios.max()]
    return line


def main() -> None:
    # The yardstick needs its share of a GPU's memory.
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    data = os.environ.get("COMPSEARCH_DATA")
    beside_data = Path(data).parent / "yardstick" / "run.py" if data else None
    parser = argparse.ArgumentParser(description="Time GaussSearch beside two baselines.")
    parser.add_argument("--items", type=int, nargs="+", default=[1000, 100_000, 1_000_000])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--yardstick",
        type=Path,
        default=beside_data,
        help="its run.py; by default in the folder yardstick beside $COMPSEARCH_DATA",
    )
    options = parser.parse_args()
    if options.yardstick is None or not options.yardstick.is_file():
        print("Found no yardstick (see --help), so it is left out.", file=sys.stderr)
        options.yardstick = None
    for count in options.items:
        print(json.dumps(compare(count, options.rounds, options.yardstick)), flush=True)


if __name__ == "__main__":
    main()
