"""Milliseconds for a session's step, and peak memory, among items of hundreds of dimensions.

The items are unit vectors whose variances fall as 1/axis, in a mapped .npy file. A simulated person
picks the option nearest to the target. Each line is measured in a process of its own, whose peak
memory includes the file's pages, Python and the compiler.
"""

import argparse
import json
import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

DIM, SEARCHES, STEPS, BLOCK = 384, 6, 10, 10_000
KINDS = {
    "robust": "RobustSearch",
    "informed": "InformedSearch",
    "gamma-ckl": "GammaCKLSearch",
    "gauss": "GaussSearch",
}


def write_items(path: Path, count: int, dtype: str) -> None:
    rng = np.random.default_rng(0)
    with path.open("wb") as file:
        header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": (count, DIM)}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, count, BLOCK):
            block = rng.standard_normal((min(BLOCK, count - start), DIM), np.float32)
            block /= np.sqrt(np.arange(1, DIM + 1))
            (block / np.linalg.norm(block, axis=1, keepdims=True)).astype(dtype).tofile(file)


def time_steps(session, items: np.ndarray, target: int) -> list[tuple[float, float]]:
    """Wall and CPU seconds. `tell` only queues its work, so a step ends with the next question."""
    seconds = []
    for _ in range(STEPS):
        gaps = items[session.ask()].astype(float) - items[target]
        choice = int(np.square(gaps).sum(1).argmin())
        wall, cpu = time.perf_counter(), time.process_time()
        session.tell(choice)
        session.ask()
        seconds.append((time.perf_counter() - wall, time.process_time() - cpu))
    return seconds


def measure(path: Path, name: str, options: int, model: str) -> dict:
    import compsearch_jax as cs

    kind, items = getattr(cs, KINDS[name]), np.load(path, mmap_mode="r")
    began = time.perf_counter()
    assumed = {} if name == "robust" else {"model": model}
    search = kind(items, options=options, **assumed)
    built = time.perf_counter()
    time_steps(cs.Session(search), items, 0)
    warm = time.perf_counter()
    steps = [time_steps(cs.Session(search, seed), items, seed) for seed in range(1, 1 + SEARCHES)]
    wall, cpu = 1000 * np.vstack(steps).T
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak *= 1 if sys.platform == "darwin" else 1024
    line = {"strategy": name, "items": len(items), "dtype": items.dtype.name, "options": options}
    figures = {"build_s": built - began, "warm_up_s": warm - built, "median_ms": np.median(wall)}
    figures |= {"p90_ms": np.quantile(wall, 0.9), "cpu_ms": np.median(cpu)}
    figures |= {"peak_gb": peak / 1e9, "peak_over_features": peak / items.nbytes}
    return line | {key: round(float(value), 2) for key, value in figures.items()}


def run(count: int, names: list[str], arguments: argparse.Namespace) -> None:
    with tempfile.TemporaryDirectory() as folder:
        write_items(path := Path(folder, "items.npy"), count, arguments.dtype)
        for name in names:
            for options in arguments.options:
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                    line = process.submit(measure, path, name, options, arguments.model).result()
                print(json.dumps({"benchmark": "catalogue"} | line), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=20_000)
    parser.add_argument("--strategies", nargs="*", choices=list(KINDS), default=list(KINDS))
    parser.add_argument("--large", type=int, default=1_000_000, help="for robust; 0 leaves it out")
    parser.add_argument("--options", type=int, nargs="+", default=[4])
    parser.add_argument("--dtype", choices=["float32", "float16"], default="float32")
    parser.add_argument("--model", default="probit:0.03")
    arguments = parser.parse_args()
    run(arguments.items, arguments.strategies, arguments)
    if arguments.large:
        run(arguments.large, ["robust"], arguments)
