"""Under γ-CKL the error falls exponentially (thesis Figure 5.9; simulated answers, float64)."""

from typing import Any

import jax
import numpy as np

import compsearch_jax as cs


def distances(study: cs.Study, search: Any, marks: np.ndarray, **how: Any) -> tuple[Any, ...]:
    """The mean log₁₀ distance after each of `marks`, and its standard error."""
    result = cs.simulate(study.key, search, budget=int(marks[-1]), record=True, **how)
    assert result.traces is not None
    steps = marks * result.traces.estimates.shape[1] // marks[-1] - 1
    offsets = result.traces.estimates[:, steps] - result.targets[:, None]
    logs = np.log10(np.maximum(np.linalg.norm(offsets, axis=2), 1e-17))
    return marks, logs.mean(0), logs.std(0, ddof=1) / len(logs) ** 0.5


def run(study: cs.Study) -> None:
    searches, budget = (
        study.setting("searches", 50, quick=8),
        study.setting("budget", 1000, quick=100),
    )
    marks, y = np.arange(10, budget + 1, 10), "mean log₁₀ distance to the target"
    with jax.enable_x64(True):
        for dim, gamma in study.setting("dim_gamma", [(2, 5), (5, 10), (10, 20)], quick=[(2, 5)]):
            model, panel = cs.GammaCKL(gamma), study.panel(f"d = {dim}, γ = {gamma}", "queries", y)
            heuristic = cs.HeuristicBacktrackSearch(dim, model)
            panel.line(
                "backtrack-heuristic", *distances(study, heuristic, marks, searches=searches)
            )
            if dim > 2:  # In two dimensions the shells change nothing.
                uniform = distances(
                    study, heuristic.replace(shells=False), marks, searches=searches
                )
                panel.line("backtrack-heuristic, uniform points", *uniform, ls="--")
            particle = cs.ParticleSearch(dim, model)
            panel.line("particle", *distances(study, particle, marks[:30], searches=searches // 2))

        search = cs.BacktrackSearch(2, cs.GammaCKL(5))
        marks = search.queries_a_stage * np.arange(1, study.setting("stages", 12, quick=4) + 1)
        panel = study.panel("d = 2, γ = 5, with hypothesis tests", "queries", y)
        panel.line("backtrack", *distances(study, search, marks, searches=searches))
