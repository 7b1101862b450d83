"""The six methods of Canal et al. (2019) on Food-10k, under two kinds of simulated noise."""

from typing import Any

import numpy as np

import compsearch_jax as cs

MODEL = cs.Logistic(1.5637, scheme="normalized")
ORACLES = {"Matched noise": MODEL, "Mismatched noise": cs.Probit(1 / 0.8372)}


def run(study: cs.Study) -> None:
    items = cs.read_items(study.data("food10k/output-d420180509-165958.mat"), fit_cube=True)
    searches, budget = (
        study.setting("searches", 100, quick=8),
        study.setting("budget", 99, quick=18),
    )
    sizes: dict[str, Any] = {
        "pairs": study.setting("pairs", 2000),
        "particles": study.setting("particles", 1000),
    }
    strategies: dict[str, Any] = {
        name: cs.IdealPointSearch(items, MODEL, utility=name, published=True, **sizes)
        for name in study.setting(
            "utilities", ["random", "infogain", "epmv", "mcmv"], quick=["mcmv"]
        )
    }
    strategies["gauss-cloud"] = cs.GaussCloudSearch(items, stages=study.setting("stages", 3))
    strategies["act-rank"] = cs.ActRankSearch(items, votes=study.setting("votes", 3))
    marks = np.arange(9, budget + 1, 9)
    for noise in study.setting("oracles", [*ORACLES], quick=["Mismatched noise"]):
        squared = study.panel(noise, "queries", "mean squared error", log="y")
        ranking = study.panel(noise, "queries", "Kendall's tau distance")
        for name, search in strategies.items():
            curves: Any = cs.simulate(
                study.key,
                search,
                searches=searches,
                oracle=ORACLES[noise],
                budget=budget,
                record=marks,
            ).curves
            squared.line(name, marks, curves.mean_squared_error, curves.stderr_squared_error)
            ranking.line(name, marks, curves.mean_kendall_tau, curves.stderr_kendall_tau)
