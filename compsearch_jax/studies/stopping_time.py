"""EPMV's queries until det(Σ)^(1/d) < ε (the theorem of Canal et al. 2019; simulated answers).

The theorem bounds them by O(d log(1/ε) + d² log(1/ε)/(εk²)). No rule can do with fewer than
(d/2) log₂(2/(πeε)), since an answer removes one bit of the posterior's entropy at most.
"""

import numpy as np

import compsearch_jax as cs


def run(study: cs.Study) -> None:
    dim, searches = study.setting("dim", 4), study.setting("searches", 60, quick=8)
    epsilons = np.array(study.setting("epsilons", [0.1, 0.03, 0.01, 0.003], quick=[0.1, 0.03]))
    items = study.rng.normal(0, 0.7, (study.setting("items", 5000), dim))
    pairs, particles = study.setting("pairs", 500), study.setting("particles", 500)
    panel = study.panel(f"d = {dim}", "ε", "mean queries", log="xy")
    ks = study.setting("k", [5, 15, 50], quick=[15])
    sweeps = [
        cs.sweep(
            study.key,
            items=items,
            setting="ideal-point",
            strategy=f"epmv:pairs={pairs}:particles={particles}",
            model=[cs.Logistic(k, scheme="normalized") for k in ks],
            searches=searches,
            stop="volume",
            epsilon=epsilon,
            budget=2000,
        )
        for epsilon in epsilons
    ]
    for place, (k, style) in enumerate(zip(ks, ["-", "--", "-."], strict=False)):
        means = [runs[place].mean_queries for runs in sweeps]
        errors = [runs[place].stderr_queries for runs in sweeps]
        panel.line(f"epmv, k = {k}", epsilons, means, errors, ls=style)
    least = dim / 2 * np.log2(2 / (np.pi * np.e * epsilons))
    panel.line("lower bound", epsilons, least, color="black", ls=":")
    panel.axes.invert_xaxis()
