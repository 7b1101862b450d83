"""Time and memory from a large CSV file to a saved embedding, and its gap to the truth."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from planted import Planted, accuracy

import compsearch_jax as cs

BLOCK = 250_000


def measure(rows: int, items: int, dim: int, folder: Path) -> dict[str, float]:
    truth, source, out = Planted(0, items, dim), folder / "triplets.csv", folder / "fit.npz"
    test = truth.answers(1_000_000)
    with source.open("w") as file:
        file.write("anchor,near,far\n")
        for start in range(0, rows, BLOCK):
            block = truth.answers(min(BLOCK, rows - start))
            file.write("%d,%d,%d\n" * len(block) % tuple(block.ravel().tolist()))

    command = [Path(sys.executable).with_name("compsearch"), "embed", source, "--dim", str(dim)]
    began = time.perf_counter()
    with subprocess.Popen([*command, "--json", "--out", out], stdout=subprocess.PIPE) as process:
        line = json.loads(process.stdout.read())
        usage = os.wait4(process.pid, 0)[2]
    seconds = time.perf_counter() - began
    reached, best = accuracy(cs.load(out).points, test), accuracy(truth.points, test)
    return {
        "rows": rows,
        "seconds": round(seconds, 1),
        "fit_s": round(line["fit_s"], 1),
        "seconds_a_million_rows": round(seconds / rows * 1e6, 2),
        "peak_gb": round(usage.ru_maxrss * 1024 / 1e9, 2),
        "accuracy": round(reached, 4),
        "true_accuracy": round(best, 4),
        "gap_in_points": round(100 * (best - reached), 2),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10_000_000, 40_000_000])
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--dim", type=int, default=10)
    arguments = parser.parse_args()
    for count in arguments.rows:
        with tempfile.TemporaryDirectory() as scratch:
            figures = measure(count, arguments.items, arguments.dim, Path(scratch))
        print(json.dumps(figures), flush=True)
