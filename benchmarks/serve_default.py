"""The screens that the server's strategies need on the embeddings that it learns.

The server's own starts, refits and strategies are used, without HTTP. One strategy's searches feed
the refits, and after each refit all strategies face the same fresh targets.
"""

import argparse
import json
import os
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from visitors import DIM, SIGMA

import compsearch_jax as cs
from compsearch_jax.files.features import normalize
from compsearch_jax.learning.result import as_judgments
from compsearch_jax.learning.searching import collect
from compsearch_jax.live.search import embeddings
from compsearch_jax.live.search.settings import build

ITEMS, ADDED, BUDGET = 300, 30, 150


class Case(NamedTuple):
    given: np.ndarray | None
    hidden: np.ndarray
    sigma: float
    refits: tuple[int, ...]
    """After so many searches."""


def case_of(name: str, rng: np.random.Generator) -> Case:
    if name == "things":
        folder = Path(os.environ["COMPSEARCH_DATA"], "things")
        clip = normalize(np.load(folder / "clip-vit-base-p32-embeddings.npy"))
        return Case(clip, np.load(folder / "spose49-embeddings.npy"), 0.106, (500,))
    hidden = rng.random((ITEMS, DIM))
    if name == "right":
        return Case(hidden, hidden, SIGMA, (200,))
    if name == "added":  # The features lack the last pictures, and those are the targets.
        return Case(hidden[:-ADDED], hidden, SIGMA, ())
    return Case(None, hidden, SIGMA, (25, 50, 100, 200, 500, 1000))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", choices=["nothing", "right", "added", "things"])
    parser.add_argument("--strategy", default="gamma-ckl,robust", help="the first feeds the refits")
    parser.add_argument("--searches", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0)
    asked = parser.parse_args()
    rng, names = np.random.default_rng(asked.seed), asked.strategy.split(",")
    case = case_of(asked.start, rng)
    ids = np.arange(len(case.hidden))
    world = {"items": case.hidden, "oracle": cs.Probit(case.sigma), "budget": BUDGET}
    prior, fit = None, embeddings.from_nothing(rng, ids)
    if case.given is not None:
        prior = embeddings.from_given(cs.Embedding(ids=ids[: len(case.given)], points=case.given))
        fit = embeddings.before_answers(rng, prior, ids)

    wanted = ids[-ADDED:] if asked.start == "added" else ids
    answers, done = [], 0
    for end in 0, *case.refits:
        learning_key, key = jax.random.split(jax.random.key(rng.integers(2**31)))
        if end:
            targets = rng.integers(len(ids), size=end - done)
            answers.append(collect(learning_key, build(names[0], fit), targets, **world)[2])
            judgments = as_judgments(np.concatenate(answers), None, ids)
            fit, done = embeddings.fitted_to(rng, fit, prior, judgments), end
        targets = rng.choice(wanted, asked.searches)
        runs = [cs.simulate(key, build(name, fit), targets=targets, **world) for name in names]
        for name, run in zip(names, runs, strict=True):
            gaps = run.queries - runs[0].queries
            line = {"screens": run.mean_queries, "stderr": run.stderr_queries}
            line |= {"difference": gaps.mean(), "its_stderr": gaps.std(ddof=1) / len(gaps) ** 0.5}
            line = {label: round(float(value), 2) for label, value in line.items()}
            print(json.dumps({"learned_from": end, "strategy": name} | line), flush=True)
