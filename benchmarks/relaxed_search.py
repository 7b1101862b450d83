"""How few queries a search among items could hope for, from a game with easier rules.

Each query shows the two likeliest items, and separately asks on which side of any plane the target
lies: the one through the posterior's mean, normal to its widest axis. A real query must get both
from the same two items. Both choices are greedy, so this is a guide, and no proven bound.
"""

import argparse
import json

import jax
import numpy as np
from scipy import special

import compsearch_jax as cs

DIM, SIGMA = 5, 0.11


def relaxed_queries(rng: np.random.Generator, items: np.ndarray, target: int) -> int:
    place, ids, mass, queries = items[target], np.arange(len(items)), np.ones(len(items)), 1
    while target not in ids[likeliest := np.argpartition(-mass, min(1, len(mass) - 1))[:2]]:
        mass[likeliest] = 0
        kept = (mass > 1e-12 * mass.max()) | (ids == target)
        items, ids, mass = items[kept], ids[kept], mass[kept] / mass.sum()
        centred = items - (mean := mass @ items)
        normal = np.linalg.eigh(centred.T * mass @ centred)[1][:, -1]
        side = np.sign(normal @ (place - mean) + SIGMA * rng.normal())
        mass *= special.ndtr(side * centred @ normal / SIGMA)
        queries += 1
    return queries


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, nargs="+", default=[1000, 10_000, 100_000])
    parser.add_argument("--searches", type=int, default=2000)
    arguments = parser.parse_args()
    for count in arguments.items:
        items, rng = np.random.default_rng(0).random((count, DIM)), np.random.default_rng(1)
        search = cs.GaussSearch(items, cs.Probit(SIGMA))
        gauss = cs.simulate(jax.random.key(0), search, searches=100_000)
        targets = gauss.targets[: arguments.searches]
        costs = np.array([relaxed_queries(rng, items, target) for target in targets])
        line = {"mean_queries": costs.mean(), "stderr": costs.std(ddof=1) / len(costs) ** 0.5}
        line["ratio_to_gauss"] = costs.mean() / gauss.mean_queries
        print(json.dumps({"items": count} | {k: round(v, 3) for k, v in line.items()}), flush=True)
