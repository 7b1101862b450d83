"""The accuracy on 20 new items of `extend`, beside that of a refit to all rows, in simulations."""

import itertools
import json
import warnings

import jax
import numpy as np

import compsearch_jax as cs

OLD, NEW, ANSWERS_A_NEW_ITEM, OLD_ROWS, HELD_OUT = 100, 20, 50, 10_000, 2500


def ask(rng, points, model, rows: np.ndarray) -> np.ndarray:
    key = jax.random.key(rng.integers(2**31))
    second = np.asarray(model.sample(key, points[rows[:, 0]], points[rows[:, 1:]]))
    return np.where(second[:, None] == 1, rows[:, [0, 2, 1]], rows)


def among_old(rng, count: int) -> np.ndarray:
    return rng.random((count, OLD)).argsort(1)[:, :3]


def about_new(rng, each: int) -> np.ndarray:
    """Each row has one new item, in any place."""
    rows = among_old(rng, NEW * each)
    rows[:, 0] = OLD + np.arange(len(rows)) % NEW
    return rng.permuted(rows, axis=1)


def accuracies(seed: int, true_dim: int, dim: int) -> list[float]:
    rng, key = np.random.default_rng(seed), jax.random.key(seed)
    points = rng.normal(size=(OLD + NEW, true_dim))
    model = cs.Probit(1.0).calibrate(key, points, 0.1)
    questions = (
        among_old(rng, OLD_ROWS),
        about_new(rng, ANSWERS_A_NEW_ITEM),
        about_new(rng, HELD_OUT),
    )
    old, new, held = (ask(rng, points, model, rows) for rows in questions)
    fits = cs.embed(key, old, dim).extend(key, new), cs.embed(key, np.vstack([old, new]), dim)
    return [100 * fit.score(held).accuracy for fit in fits]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for true_dim, dim in [(2, 2), *itertools.product((2, 5), [10])]:
        extended, refitted = np.array([accuracies(seed, true_dim, dim) for seed in range(3)]).T
        line = {"extend": extended.round(2).tolist(), "refit": refitted.round(2).tolist()}
        print(json.dumps({"true_dim": true_dim, "dim": dim} | line), flush=True)
