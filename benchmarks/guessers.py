"""How many guessers a fit by participant flags, and how many careful people, in simulations."""

import argparse
import itertools
import json
import warnings

import jax
import numpy as np

import compsearch_jax as cs

ANSWERS = 150


def flags(seed: int, people: int, share: float, items: int, dim: int) -> tuple[np.ndarray, ...]:
    """Whether each person guesses, is flagged, and is undecided. The careful get 15% wrong."""
    rng, key = np.random.default_rng([seed, people, round(100 * share)]), jax.random.key(seed)
    points, who = rng.normal(size=(items, dim)), np.repeat(np.arange(people), ANSWERS)
    guesses = np.arange(people) < round(share * people)
    rows = rng.random((len(who), items)).argsort(1)[:, :3]
    model = cs.Probit(1.0).calibrate(key, points, 0.15)
    second = np.asarray(model.sample(key, points[rows[:, 0]], points[rows[:, 1:]]))
    rows = np.where(((second == 1) & ~guesses[who])[:, None], rows[:, [0, 2, 1]], rows)
    found = cs.embed(key, rows, by=who).people
    assert found is not None
    return guesses, found.flagged, found.undecided


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--items", type=int, default=30)
    parser.add_argument("--dim", type=int, default=2, help="of the truth; the fits have 10")
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12, 13])
    parser.add_argument("--people", type=int, nargs="+", default=[10, 30, 60])
    asked = parser.parse_args()
    warnings.simplefilter("ignore")
    for people, share in itertools.product(asked.people, (0.1, 0.5, 0.9, 1.0)):
        runs = [flags(seed, people, share, asked.items, asked.dim) for seed in asked.seeds]
        guesses, flagged, undecided = np.hstack(runs)
        line = {"people": people, "share": share}
        for name, group in ("guessers", guesses), ("others", ~guesses):
            line[name] = {"of": group.sum(), "flagged": flagged[group].sum()}
            line[name]["undecided"] = undecided[group].sum()
        print(json.dumps(line, default=int), flush=True)
