"""Fits by participant beside pooled ones: on simulated people, and on the faces."""

import json
import time
import warnings

import jax
import numpy as np
from memory import peaks
from public_sets import find
from scipy import special

import compsearch_jax as cs

SEEDS = range(10, 15)


def ask(rng, points, weights, guessers: int, each: int) -> tuple[np.ndarray, np.ndarray]:
    """Triplets under STE, and who gave them. The first `guessers` answer at random."""
    who = np.repeat(np.arange(len(weights)), each)
    rows = rng.random((len(who), len(points)), np.float32).argpartition(range(3))[:, :3]
    anchor, near, far = points[rows.T]
    lead = (weights[who] * ((far - anchor) ** 2 - (near - anchor) ** 2)).sum(1)
    swapped = rng.random(len(who)) > np.where(who < guessers, 0.5, special.expit(lead))
    rows[swapped] = rows[swapped][:, [0, 2, 1]]
    return rows, who


def simulated(seed: int, people: int, each: int, guessers: int, spread: float, dim: int) -> dict:
    rng, key = np.random.default_rng(seed), jax.random.key(seed)
    points, weights = rng.normal(0, 0.7, (40, 3)), np.exp(rng.normal(0, spread, (people, 3)))
    rows, who = ask(rng, points, weights, guessers, each)
    held, theirs = ask(rng, points, weights, guessers, 120_000 // people)
    began = time.perf_counter()
    fit = cs.embed(key, rows, dim, by=who)
    seconds, flagged = time.perf_counter() - began, fit.people.flagged
    pooled = cs.embed(key, rows, dim).score(held).accuracy
    return {
        "points_gained": round(100 * (fit.score(held, by=theirs).accuracy - pooled), 2),
        "guessers_flagged": int(flagged[:guessers].sum()),
        "others_flagged": int(flagged[guessers:].sum()),
        "seconds": round(seconds, 1),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for dim in 3, 10:
        for guessers, spread in (0, 0.0), (6, 0.0), (6, 0.7):
            runs = [simulated(seed, 60, 200, guessers, spread, dim) for seed in SEEDS]
            line = {"people": 60, "dim": dim, "guessers": guessers, "spread": spread}
            print(
                json.dumps(line | {name: [run[name] for run in runs] for name in runs[0]}),
                flush=True,
            )
    print(json.dumps({"people": 10_000} | simulated(10, 10_000, 50, 1000, 0.7, 10) | peaks()))
    train, test = (cs.read_judgments(find(f"faces/{name}.csv")) for name in ("train", "test"))
    for by in None, "participant":
        scores = [cs.embed(jax.random.key(seed), train, 10, by=by).score(test) for seed in range(3)]
        figures = {
            name: [round(getattr(one, name), 4) for one in scores] for name in ("accuracy", "nll")
        }
        print(json.dumps({"set": "faces", "by": by} | figures), flush=True)
