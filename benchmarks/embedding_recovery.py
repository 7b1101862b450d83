"""Whether fits give back a planted truth: intervals, spreads, the dimension, and the layout."""

import argparse
import json

import jax
import numpy as np
from planted import Planted
from scipy import stats

import compsearch_jax as cs

MODELS = {"default": None, "probit": cs.Probit(1), "gamma-ckl": cs.GammaCKL(1), "tste": cs.TSTE(1)}


def coverage(seeds: int) -> None:
    for items, dim, rows in [(30, 2, 1500), (100, 3, 5000), (200, 5, 8000), (50, 2, 20_000)]:
        for name in ("default", "tste"):
            covered, ranks = [], []
            for seed in range(seeds):
                truth = Planted(seed, items, dim)
                popularity = np.geomspace(1, 10, items) / np.geomspace(1, 10, items).sum()
                answers, asked = truth.answers(rows, popularity), truth.questions(5000)
                fit = embed(seed, answers, dim, name, method="posterior", items=items)
                (low, high), true = fit.interval(asked), truth.probabilities(asked)
                covered.append(np.mean((low - 1e-7 <= true) & (true <= high + 1e-7)))
                counts = np.bincount(answers.ravel(), minlength=items)
                ranks.append(stats.spearmanr(counts, fit.std.mean(1)).statistic)
            show(
                items=items,
                dim=dim,
                rows=rows,
                model=name,
                covered=np.round(covered, 3).tolist(),
                spread_against_count=round(np.mean(ranks), 2),
            )


def dimension(seeds: int) -> None:
    for items, rows in [(50, 3000), (100, 10_000), (200, 50_000)]:
        for dim in (2, 5):
            fits = (embed(s, Planted(s, items, dim).answers(rows), "auto") for s in range(seeds))
            show(items=items, rows=rows, planted=dim, chosen=[f.points.shape[1] for f in fits])


def layout(seeds: int) -> None:
    for items, dim, rows in [(20, 1, 1000), (100, 1, 10_000), (30, 2, 2000), (200, 2, 20_000)]:
        for name in ("default", "probit", "gamma-ckl"):
            errors = []
            for seed in range(seeds):
                truth = Planted(seed, items, dim, flip_rate=0)
                fit = embed(seed, truth.answers(rows), dim, name, items=items)
                offsets = cs.procrustes(fit.points, truth.points, scale=True) - truth.points
                errors.append(np.sqrt(np.square(offsets).mean() / truth.points.var(0).mean()))
            show(items=items, dim=dim, model=name, seeds=seeds, worst_error=round(max(errors), 3))


def embed(seed: int, answers: np.ndarray, dim, model: str = "default", **options) -> cs.Embedding:
    return cs.embed(
        jax.random.key(seed), answers, dim, model=MODELS[model], fit_noise=True, **options
    )


def show(**figures) -> None:
    print(json.dumps(figures, default=float), flush=True)


if __name__ == "__main__":
    checks = {"coverage": (coverage, 5), "dimension": (dimension, 3), "layout": (layout, 20)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=checks, nargs="+", default=list(checks))
    for name in parser.parse_args().only:
        check, seeds = checks[name]
        check(seeds)
