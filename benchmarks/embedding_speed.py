"""Embedding speed beside cblearn on Food, a bare JAX loop, and a plain PyTorch loop."""

import argparse
import contextlib
import importlib.util
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import jax
import numpy as np
import optax
from memory import peaks
from planted import Planted, accuracy
from public_sets import read

import compsearch_jax as cs
from compsearch_jax.judgments.minibatches import padded

FOOD_DIM, FOOD_TARGET = 50, 0.844
ITEMS, DIM, BATCH, BATCHES = 100_000, 10, 100_000, 80
CHUNKS = 6


class Enough(Exception):
    """Ends a fit once its steps are timed."""


def beside_cblearn(python: Path) -> dict:
    """One fit with all defaults, on a 90/10 split. It must be the first, to include compiling."""
    food = read("food")
    rows = np.random.default_rng(0).permutation(food._positions)
    test, train = np.split(rows, [len(rows) // 10])
    times = []
    for _ in range(2):
        began = time.perf_counter()
        fit = cs.embed(jax.random.key(0), train, dim=FOOD_DIM)
        times.append(time.perf_counter() - began)
    line = {"benchmark": "embed-food", "seconds": round(times[0], 1)}
    line |= {"compile_s": round(times[0] - times[1], 1), **peaks()}
    line["accuracy"] = fit.score(test).accuracy
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, "train.npy"), Path(folder, "test.npy")]
        for path, part in zip(paths, (train, test), strict=True):
            np.save(path, part)
        script = Path(__file__).with_name("cblearn_fit.py")
        output = subprocess.check_output([python, script, *paths, str(FOOD_DIM), str(FOOD_TARGET)])
    for name, run in json.loads(output).items():
        line[f"cblearn_{name}"] = run and run | {"our_share": round(times[0] / run["seconds"], 3)}
    return line


def our_rate(rows: np.ndarray, items: int = ITEMS) -> dict:
    """Triplets a second between reports. The median leaves out compiling and judging rounds."""
    marks, compiling = [], []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: compiling.append(seconds * ("backend_compile" in event))
    )

    def mark(progress) -> None:
        if progress.stage == "fitting":
            marks.append((progress.steps, time.perf_counter()))
        if len(marks) > CHUNKS:
            raise Enough

    options = {"model": cs.Probit(0.6), "prior_std": 1.0, "batch": items, "on_chunk": mark}
    with contextlib.suppress(Enough):
        cs.embed(jax.random.key(0), rows, dim=DIM, items=items, **options)
    batches = padded(len(rows)) // items
    rates = [(b[0] - a[0]) / (b[1] - a[1]) for a, b in itertools.pairwise(marks)]
    rate = len(rows) / batches * float(np.median(rates))
    return {"triplets_per_s": round(rate), "compile_s": round(sum(compiling), 1), **peaks()}


def bare_rate(rows: np.ndarray, items: int) -> float:
    """The same loss, optimiser and batch in one jitted loop, with no driver around it."""
    adam, model = optax.adam(0.05, b2=0.99), cs.Probit(0.6)
    batches = jax.device_put(rows.reshape(-1, items, 3).astype(np.int32))

    def loss(points: jax.Array, batch: jax.Array) -> jax.Array:
        return (points**2).sum() / 2 - len(batches) * cs.log_likelihood(points, batch, model).sum()

    def step(state: tuple, batch: jax.Array) -> tuple:
        points, moments = state
        updates, moments = adam.update(jax.grad(loss)(points, batch), moments)
        return (points + updates, moments), None

    one_pass = jax.jit(
        lambda state, batches: jax.lax.scan(step, state, batches)[0], donate_argnums=0
    )
    points = 0.1 * jax.random.normal(jax.random.key(0), (items, DIM))
    state, seconds = (points, adam.init(points)), []
    for _ in range(4):  # The first pass compiles.
        began = time.perf_counter()
        state = jax.block_until_ready(one_pass(state, batches))
        seconds.append(time.perf_counter() - began)
    return len(rows) / float(np.median(seconds[1:]))


def beside_bare_loop(items: int, rows: int) -> dict:
    answers = Planted(0, items, DIM).answers(rows)
    line = {"benchmark": "embed-bare", "items": items, **our_rate(answers, items)}
    theirs = bare_rate(answers, items)
    return line | {"bare_per_s": round(theirs), "ratio": round(line["triplets_per_s"] / theirs, 2)}


def torch_rate(rows: np.ndarray) -> float:
    """The same loss, optimiser and batch, as one would first write them."""
    import torch

    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    points = (0.1 * torch.randn(ITEMS, DIM, device=device)).requires_grad_()
    optimiser = torch.optim.Adam([points], lr=0.05)
    batches = torch.as_tensor(rows, device=device).split(BATCH)
    for _ in range(2):  # The first pass warms up.
        began = time.perf_counter()
        for batch in batches:
            anchor, near, far = points[batch.T]
            margin = ((near - far) * (anchor - (near + far) / 2)).sum(1) / (near - far).norm(dim=1)
            fit = torch.special.log_ndtr(margin / 0.6).sum()
            loss = points.square().sum() / 2 - len(batches) * fit
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
        loss.item()  # Waits for the device.
    return len(rows) / (time.perf_counter() - began)


def beside_torch(batches: int = BATCHES) -> dict:
    rows = Planted(0, ITEMS, DIM).answers(BATCH * batches)
    line = {"benchmark": "embed-steps", "backend": jax.default_backend(), **our_rate(rows)}
    if importlib.util.find_spec("torch") is None:
        print("PyTorch is not installed, so it is left out.", file=sys.stderr)
        return line
    theirs = torch_rate(rows)
    return line | {"torch_per_s": round(theirs), "ratio": round(line["triplets_per_s"] / theirs, 2)}


def whole_fit(rows: int) -> dict:
    """One call of `embed` with its defaults, from rows in memory, compiling included."""
    truth = Planted(0, ITEMS, DIM)
    train, test = truth.many_answers(rows), truth.answers(1_000_000)
    began = time.perf_counter()
    fit = cs.embed(jax.random.key(0), train, dim=DIM, items=ITEMS)
    seconds = time.perf_counter() - began
    gap = accuracy(truth.points, test) - accuracy(fit.points, test)
    return {"rows": rows, "seconds": round(seconds, 1), "gap_in_points": round(100 * gap, 2)}


if __name__ == "__main__":
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # PyTorch needs its share.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cblearn", type=Path, help="a Python that has it; else it is left out")
    if (python := parser.parse_args().cblearn) is not None:
        print(json.dumps(beside_cblearn(python)), flush=True)
    print(json.dumps(beside_torch()), flush=True)
    for count in ITEMS, 1_000_000:
        print(json.dumps(beside_bare_loop(count, 8_000_000)), flush=True)
