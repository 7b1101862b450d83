"""How many more answers random questions need than those of `propose`, in a whole collection.

Every fit is `embed` with its defaults, which knows the dimension but not the simulated person's
model, unless `--name-model` tells it which that is. Each case gets a JSON line.
"""

import argparse
import json
import warnings

import jax
import numpy as np
import public_sets

import compsearch_jax as cs
from compsearch_jax.collection.planning import TrueOrder, answered
from compsearch_jax.collection.random import random_questions
from compsearch_jax.numerics.pytree import Partition

ITEMS, FIRST, FLIP_RATE, LAPSE = 100, 500, 0.15, 0.05
FITS_A_DOUBLING, RANDOM_REACH = 3, 8
LAYOUTS = {
    "normal": lambda rng, dim: rng.normal(size=(ITEMS, dim)),
    "uniform": lambda rng, dim: rng.random((ITEMS, dim)),
    "clusters": lambda rng, dim: (
        rng.normal(size=(5, dim))[np.arange(ITEMS) % 5] + rng.normal(0, 0.3, (ITEMS, dim))
    ),
    "stretched": lambda rng, dim: rng.normal(size=(ITEMS, dim)) / np.arange(1, dim + 1),
}
ORACLES = {"probit": cs.Probit(1.0), "gamma-ckl": cs.GammaCKL(1.0)}


def collect(seed, truth, oracle, dim, counts, adaptive, model=None) -> list[float]:
    """The error after each of `counts` answers."""
    rng, key = np.random.default_rng([seed, adaptive]), jax.random.key(seed)
    order, oracle = TrueOrder.of(np.random.default_rng(0), truth), Partition.of(oracle)
    rows, marks, errors = np.zeros((0, 3), int), np.zeros(0, bool), []
    fit = judgments = None
    for count in counts:
        new = int(count) - len(rows)
        questions, drawn = random_questions(rng, len(truth), new, 3), np.ones(new, bool)
        if adaptive and fit is not None:
            questions, drawn = cs.propose(key, fit, judgments, new, return_random=True)
        rows = np.vstack([rows, answered(rng, oracle, truth, questions, "triplet")])
        marks = np.append(marks, drawn)
        judgments = cs.Judgments(rows, items=len(truth), random=marks)
        fit = cs.embed(key, judgments, dim, model=model)
        errors.append(order.error(fit.points))
    return errors


def compare(worlds, dim, last, model=None) -> cs.Forecast:
    """`worlds` has a seed, a truth and an oracle for each collection."""
    doublings = np.log2(last / FIRST)
    adaptive = np.geomspace(FIRST, last, round(FITS_A_DOUBLING * doublings) + 1).round()
    random = np.geomspace(FIRST, RANDOM_REACH * last, round(doublings + np.log2(RANDOM_REACH)) + 1)
    counts = {"random": random.round(), "adaptive": adaptive}
    errors = {
        name: np.array([collect(*world, dim, own, name == "adaptive", model) for world in worlds])
        for name, own in counts.items()
    }
    about = {"items": ITEMS, "dim": dim, "true_dim": worlds[0][1].shape[1]}
    return cs.Forecast(answers=counts, errors=errors, kind="triplet", model=None, **about)


def show(line: dict, forecast: cs.Forecast) -> None:
    ratio = forecast.ratio and np.round(forecast.ratio, 2).tolist()
    line |= {"dim": forecast.dim, "ratio": ratio}
    for name, errors in forecast.errors.items():
        means = errors.mean(0).round(4).tolist()
        line[name] = dict(zip(forecast.answers[name].astype(int).tolist(), means, strict=True))
        line[f"stderr_{name}"] = (errors.std(0, ddof=1) / len(errors) ** 0.5).round(4).tolist()
    print(json.dumps({"benchmark": "collection"} | line), flush=True)


def planted(layout: str, oracle: str, dim: int, seeds: range, is_named: bool) -> None:
    worlds, model = [], oracle if is_named else None
    for seed in seeds:
        truth = LAYOUTS[layout](np.random.default_rng(seed), dim).astype(np.float32)
        worlds.append((seed, truth, ORACLES[oracle].calibrate(jax.random.key(0), truth, FLIP_RATE)))
    line = {"layout": layout, "oracle": oracle, "model": model}
    show(line, compare(worlds, dim, 20 * ITEMS * dim, model))


def food(dims: list[int], seeds: range) -> None:
    fit = cs.embed(jax.random.key(0), public_sets.read("food"), 10)
    worlds = [(seed, fit.points, fit.model.replace(lapse=LAPSE)) for seed in seeds]
    for dim in dims:
        show({"layout": "food"}, compare(worlds, dim, 160 * ITEMS))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--layouts", nargs="+", choices=[*LAYOUTS, "food"], default=["normal"])
    parser.add_argument("--dims", nargs="+", type=int, default=[2, 5], help="of the fits")
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--name-model", action="store_true", help="but not its noise; not for food")
    asked = parser.parse_args()
    warnings.simplefilter("ignore")  # The first fits are little better than chance.
    seeds = range(200, 200 + asked.seeds)
    for dim in asked.dims:
        for layout in (name for name in asked.layouts if name != "food"):
            for oracle in ORACLES:
                planted(layout, oracle, dim, seeds, asked.name_model)
    if "food" in asked.layouts:
        food(asked.dims, seeds)
