"""Screens and honesty of `robust` beside `informed`, with wrong features and with right ones.

Each comparison gets a JSON line, with standard errors. The cases on real features need the data
sets that docs/development.md lists.
"""

import argparse
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jax
import numpy as np
from searches import uniform

import compsearch_jax as cs

KEY, BUDGET = jax.random.key(0), 150


class Case(NamedTuple):
    name: str
    features: np.ndarray
    oracle: cs.Probit | cs.GammaCKL
    options: tuple[int, ...]
    seen: np.ndarray | None = None
    """What the simulated person answers from, if not the features."""


def cases() -> Iterator[Case]:
    for dim in 5, 20:
        yield Case(f"right, cube {dim}", uniform(1000, dim), cs.Probit(0.11), (2, 4))
    yield Case("right, cube 5, γ-CKL", uniform(1000, 5), cs.GammaCKL(5), (2, 4))
    yield Case("right, cube 5, noisy", uniform(1000, 5), cs.Probit(0.3), (2, 4))
    yield Case("right, cube 2, sure", uniform(10_000, 2), cs.Probit(0.003), (2, 4))
    if not (folder := os.environ.get("COMPSEARCH_DATA")):
        print(json.dumps({"skipped": "the cases on real features; set COMPSEARCH_DATA"}))
        return
    data = Path(folder)
    wine = np.genfromtxt(data / "wine/winequality-red.csv", delimiter=";", skip_header=1)
    wine = np.unique(wine[:, :-1], axis=0)
    yield Case("right, wine", (wine - wine.mean(0)) / wine.std(0), cs.Probit(0.566), (2, 4))
    spose = np.load(data / "things/spose49-embeddings.npy")
    clip = np.load(data / "things/clip-vit-base-p32-embeddings.npy")
    clip /= np.linalg.norm(clip, axis=1, keepdims=True)
    yield Case("right, SPoSE", spose, cs.Probit(0.106), (2, 4))
    yield Case("right, CLIP", clip, cs.Probit(0.02), (2, 4))
    yield Case("wrong, CLIP for SPoSE", clip, cs.Probit(0.106), (4, 8), spose)
    yield Case("wrong, SPoSE for CLIP", spose, cs.Probit(0.02), (4,), clip)


def measure(case: Case, options: int, searches: int, baseline: bool) -> dict[str, object]:
    """`informed` is told the oracle's own model. Both strategies look for the same targets."""
    strategies = {"robust": cs.RobustSearch(case.features, options=options)}
    if baseline:
        strategies["informed"] = cs.InformedSearch(case.features, case.oracle, options=options)
    line: dict[str, object] = {"case": case.name, "options": options, "searches": searches}
    person = {"oracle": case.oracle, "items": case.seen}
    results = {
        name: cs.simulate(KEY, search, searches=searches, budget=BUDGET, claims=True, **person)
        for name, search in strategies.items()
    }
    for name, result in results.items():
        claims = result.claims.over(4, 24)
        figures = {"screens": result.mean_queries, "stderr": result.stderr_queries}
        figures |= {"found": result.found.mean()}
        figures |= {key: claims[key] for key in ("claimed", "held", "stderr_gap")}
        line[name] = {key: round(float(value), 3) for key, value in figures.items()}
    if baseline:
        more, base = (
            results["robust"].compare(results["informed"]),
            results["informed"].mean_queries,
        )
        line |= {"ratio": round(1 + more.mean / base, 3), "stderr": round(more.stderr / base, 3)}
    return line


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="the cases whose names start so; by default all")
    parser.add_argument("--searches", type=int, default=1000)
    parser.add_argument("--alone", action="store_true", help="leave out `informed`")
    arguments = parser.parse_args()
    for case in cases():
        if not case.name.startswith(tuple(arguments.only) or ""):
            continue
        for options in case.options:
            line = measure(case, options, arguments.searches, not arguments.alone)
            print(json.dumps(line, ensure_ascii=False), flush=True)
