"""How long 50 simulated visitors at once wait for a reply, beside their wait for a fixed file."""

import concurrent.futures
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from visitors import DIM, Visitor, serving

VISITORS, SECONDS, BASELINE_S = 50, 40, 5
# The pictures, whether the server is given their features, and a visitor's mean time to think.
CASES = (300, False, 0), (30_000, True, 1), (30_000, True, 0)


def fetch_a_file(visitor: Visitor, until: float, think_s: float) -> list[float]:
    waits, rng = [], np.random.default_rng()
    while time.sleep(rng.exponential(think_s)) or (began := time.perf_counter()) < until:
        visitor.fetch("/page.css")
        waits.append(time.perf_counter() - began)
    return waits


def measure(port: int, hidden: np.ndarray, think_s: float, kind: type[Visitor] = Visitor) -> dict:
    visitors = [kind(port, hidden, number, think_s) for number in range(VISITORS)]
    watcher, polls = Visitor(port, hidden, 0), []
    with concurrent.futures.ThreadPoolExecutor(VISITORS) as pool:
        until = time.perf_counter() + BASELINE_S
        baseline = np.concatenate([*pool.map(lambda v: fetch_a_file(v, until, think_s), visitors)])
        until = time.perf_counter() + SECONDS
        browsing = pool.map(lambda visitor: visitor.browse(until), visitors)
        while (now := time.perf_counter()) < until:
            polls.append((now, watcher.status()["refitting"]))
            time.sleep(0.25)
        list(browsing)
    sent, waits = np.concatenate([visitor.waits for visitor in visitors]).T
    times, refitting = np.transpose(polls)
    in_refit = np.interp(sent, times, refitting) == 1
    return {
        "answers_per_s": len(waits) / SECONDS,
        "median_ms": 1000 * np.median(waits),
        "p95_ms": 1000 * np.quantile(waits, 0.95),
        "share_in_refit": in_refit.mean(),
        "p95_in_refit_ms": 1000 * np.quantile(waits[in_refit], 0.95) if in_refit.any() else None,
        "file_p95_ms": 1000 * np.quantile(baseline, 0.95),
        "ratio": np.quantile(waits, 0.95) / np.quantile(baseline, 0.95),
        "learned_from": watcher.status()["learned_from"],
    }


if __name__ == "__main__":
    for count, given, think_s in CASES:
        hidden = np.random.default_rng(0).random((count, DIM))
        with tempfile.TemporaryDirectory() as folder:
            np.savez(Path(folder, "features.npz"), features=hidden, ids=np.arange(count))
            began = time.perf_counter()
            with serving(Path(folder), count, *["--embedding", "features.npz"] * given) as port:
                line = {"items": count, "think_s": think_s, "start_s": time.perf_counter() - began}
                line |= measure(port, hidden, think_s)
        line = {k: round(v, 2) if isinstance(v, float) else v for k, v in line.items()}
        print(json.dumps({"benchmark": "serve"} | line), flush=True)
