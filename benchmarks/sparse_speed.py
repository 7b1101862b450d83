"""The method sparse on answers simulated from SPoSE, beside PyTorch loops on its objective."""

import argparse
import importlib.util
import itertools
import json
import math
import time

import jax
import numpy as np
from memory import peaks
from public_sets import find

import compsearch_jax as cs
from compsearch_jax.embedding.sparse import best_matches

DIM, STEPS, BATCHES = 90, 600, 5


def simulate(rng: np.random.Generator, points: np.ndarray, count: int) -> np.ndarray:
    """Rows with the odd one last."""
    rows = rng.integers(len(points), size=(count, 3))
    while (repeats := (rows == np.roll(rows, 1, 1)).any(1)).any():
        rows[repeats] = rng.integers(len(points), size=(repeats.sum(), 3))
    others = (points @ points.T)[np.roll(rows, 1, 1), np.roll(rows, 2, 1)]
    odd = (others + rng.gumbel(size=others.shape)).argmax(1)
    return np.take_along_axis(rows, (odd[:, None] + [1, 2, 3]) % 3, 1)


def quality(points: np.ndarray, truth: np.ndarray, test: np.ndarray) -> dict:
    points = points[:, points.max(0) > 0.1]
    judgments = cs.Judgments(test, kind="odd-one-out")
    (found,) = cs.evaluate(judgments, {"": points}, similarity="dot").values()
    recovered = int((best_matches(truth, points) > 0.8).sum())
    return {"accuracy": found.score.accuracy, "dim": points.shape[1], "recovered": recovered}


def ours(seed: int, train: np.ndarray, items: int) -> tuple[cs.Embedding, dict]:
    """The median step leaves out compiling, and the judging of each penalty."""
    marks, compiling = [], []

    def note(event: str, seconds: float, **_: object) -> None:
        compiling.append(seconds * event.startswith("/jax/core/compile"))

    jax.monitoring.register_event_duration_secs_listener(note)
    began = time.perf_counter()
    fit = cs.embed(
        jax.random.key(seed),
        cs.Judgments(train, kind="odd-one-out", items=items),
        method="sparse",
        on_chunk=lambda progress: marks.append((time.perf_counter(), progress.steps)),
    )
    line = {"seconds": round(time.perf_counter() - began), "compile_s": round(sum(compiling), 1)}
    steps = [(b[0] - a[0]) / (b[1] - a[1]) for a, b in itertools.pairwise(marks)]
    line |= {"steps": marks[-1][1], "step_ms": round(1000 * float(np.median(steps)), 1)}
    return fit, line | {"penalty": round(fit.penalty, 2), **peaks()}


def in_torch(train: np.ndarray, items: int, penalty: float, table: bool, steps: int) -> tuple:
    """One descent at a given penalty. Returns the points, and the milliseconds of a step."""
    import torch

    device = "cuda" if jax.default_backend() == "gpu" else "cpu"
    batches = torch.as_tensor(train, device=device).chunk(BATCHES)
    points = (0.1 * torch.rand(items, DIM, device=device)).requires_grad_()
    optimizer, times = torch.optim.Adam([points], betas=(0.9, 0.99)), []
    for step in range(steps):
        began, done = time.perf_counter(), step / steps
        rate = 0.25 * min(20 * done + 0.1, 1) * (1 + math.cos(math.pi * done)) / 2
        optimizer.param_groups[0]["lr"] = rate
        rows = batches[step % BATCHES]
        if table:
            logits = (points @ points.T)[rows[:, [0, 0, 1]], rows[:, [1, 2, 2]]]
        else:
            a, b, odd = (points[column] for column in rows.T)
            logits = torch.stack([(a * b).sum(1), (a * odd).sum(1), (b * odd).sum(1)], 1)
        relative = (points.mean(0) + 0.00054) / 0.054
        size = items * 0.054 * (relative**0.75).sum() / 0.75 + (points**2).sum() / 2
        loss = min(4 * done, 1) * penalty * size - BATCHES * logits.log_softmax(1)[:, 0].sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        points.data.clamp_(min=0)
        if device == "cuda":
            torch.cuda.synchronize()
        times.append(time.perf_counter() - began)
    return points.detach().cpu().numpy(), round(1000 * float(np.median(times)), 1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    truth, rng = np.load(find("things/spose49-embeddings.npy")), np.random.default_rng(seed)
    train, test = simulate(rng, truth, 1_500_000), simulate(rng, truth, 1_000_000)
    fit, line = ours(seed, train, len(truth))
    print(json.dumps({"benchmark": "truth"} | quality(truth, truth, test)))
    print(json.dumps({"benchmark": "sparse"} | line | quality(fit.points, truth, test)), flush=True)
    if importlib.util.find_spec("torch"):
        points, by_table = in_torch(train, len(truth), fit.penalty, True, STEPS)
        _, by_rows = in_torch(train, len(truth), fit.penalty, False, 20)
        theirs = {"step_ms": by_table, "step_ms_by_rows": by_rows}
        theirs["our_speed"] = [round(ms / line["step_ms"], 2) for ms in (by_table, by_rows)]
        print(json.dumps({"benchmark": "torch"} | theirs | quality(points, truth, test)))
