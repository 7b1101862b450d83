"""Time and memory to read a CSV file of triplets with names for ids, beside `pandas.read_csv`."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

BLOCK = 250_000
# Each reader runs in a process of its own. Its imports are not timed.
PROGRAM = """
import resource, sys, time
from {module} import {function} as read
began = time.perf_counter()
rows = len(read(sys.argv[1]))
print(rows, time.perf_counter() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def write(path: Path, rows: int, items: int) -> None:
    rng = np.random.default_rng(0)
    with path.open("w") as file:
        file.write("anchor,near,far\n")
        for start in range(0, rows, BLOCK):
            steps = rng.integers(1, items // 2, (min(BLOCK, rows - start), 3))
            steps[:, 0] = rng.integers(items, size=len(steps))
            block = steps.cumsum(1) % items
            file.write("im%d.png,im%d.png,im%d.png\n" * len(block) % tuple(block.ravel().tolist()))


def run(module: str, function: str, checkout: Path | None, path: Path) -> tuple[int, float, float]:
    program = PROGRAM.format(module=module, function=function)
    environment = os.environ | ({"PYTHONPATH": str(checkout.resolve())} if checkout else {})
    command = [sys.executable, "-P", "-c", program, path]
    rows, seconds, kibibytes = subprocess.check_output(command, env=environment).split()
    return int(rows), float(seconds), int(kibibytes) * 1024 / 1e9


def measure(path: Path, rows: int, other: Path | None, rounds: int) -> dict[str, float]:
    readers = {
        "ours": ("compsearch_jax", "read_judgments", None),
        "pandas": ("pandas", "read_csv", None),
    }
    if other is not None:
        readers["other"] = ("compsearch_jax", "read_judgments", other)
    runs = [{name: run(*reader, path) for name, reader in readers.items()} for _ in range(rounds)]
    figures = {}
    for name in readers:
        counts, seconds, peaks = zip(*(one[name] for one in runs), strict=True)
        if set(counts) != {rows}:
            raise RuntimeError(f"{name} read {counts} of {rows} rows")
        figures[f"{name}_s"], figures[f"{name}_peak_gb"] = statistics.median(seconds), max(peaks)
        if name != "ours":
            figures[f"time_over_{name}"] = figures["ours_s"] / figures[f"{name}_s"]
    return {name: round(value, 2) for name, value in figures.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--items", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--other", type=Path, help="a checkout of another version to time")
    arguments = parser.parse_args()
    for items in arguments.items:
        with tempfile.TemporaryDirectory() as scratch:
            write(source := Path(scratch, "triplets.csv"), arguments.rows, items)
            figures = measure(source, arguments.rows, arguments.other, arguments.rounds)
        print(json.dumps({"rows": arguments.rows, "items": items} | figures), flush=True)
