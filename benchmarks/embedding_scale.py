"""Time and memory from a large CSV file to a saved embedding, and its gap to the truth."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from planted import Planted, accuracy

import compsearch_jax as cs

BLOCK = 250_000


def write(source: Path, truth: Planted, rows: int) -> None:
    with source.open("w") as file:
        file.write("anchor,near,far\n")
        for start in range(0, rows, BLOCK):
            block = truth.answers(min(BLOCK, rows - start))
            file.write("%d,%d,%d\n" * len(block) % tuple(block.ravel().tolist()))


def measure(source: Path, truth: Planted, test: np.ndarray, checkout: Path | None) -> dict:
    out, dim = source.with_name("fit.npz"), truth.points.shape[1]
    command = [Path(sys.executable).with_name("compsearch"), "embed", source, "--dim", str(dim)]
    command += ["--json", "--out", out]
    environment = os.environ | ({"PYTHONPATH": str(checkout.resolve())} if checkout else {})
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process:
        line = json.loads(process.stdout.read())
        usage = os.wait4(process.pid, 0)[2]
    seconds = time.perf_counter() - began
    reached, best = accuracy(cs.load(out).points, test), accuracy(truth.points, test)
    return {
        "rows": line["judgments"],
        "seconds": round(seconds, 1),
        "fit_s": round(line["fit_s"], 1),
        "seconds_a_million_rows": round(seconds / line["judgments"] * 1e6, 2),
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
    parser.add_argument("--other", type=Path, help="a checkout of another version to time")
    arguments = parser.parse_args()
    for count in arguments.rows:
        layout = Planted(0, arguments.items, arguments.dim)
        held = layout.answers(1_000_000)
        with tempfile.TemporaryDirectory() as scratch:
            write(path := Path(scratch, "triplets.csv"), layout, count)
            figures = measure(path, layout, held, None)
            if arguments.other is not None:
                other = measure(path, layout, held, arguments.other)
                ratio = round(figures["seconds"] / other["seconds"], 2)
                figures |= {"other": other, "time_over_other": ratio}
        print(json.dumps(figures), flush=True)
