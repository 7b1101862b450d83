"""Under γ-CKL the error falls exponentially (thesis Figure 5.9; simulated answers, float64)."""

from typing import Any

import jax
import numpy as np

import compsearch_jax as cs


def draw(
    study: cs.Study, panel: cs.Panel, name: str, search: Any, marks: np.ndarray, searches: int
) -> None:
    """Draw the mean log₁₀ distance after each of `marks`, and record the rate of its fall."""
    result = cs.simulate(study.key, search, searches=searches, budget=int(marks[-1]), record=True)
    assert result.traces is not None
    assert result.curves is not None
    steps = marks * result.traces.estimates.shape[1] // marks[-1] - 1
    offsets = result.traces.estimates[:, steps] - result.targets[:, None]
    logs = np.log10(np.maximum(np.linalg.norm(offsets, axis=2), 1e-17))
    rate = result.curves.rate("log10_distance", law="exponential", start=marks[len(marks) // 10])
    study.estimate(f"{panel.axes.get_title()}, {name}: b in C exp(b m)", rate)
    panel.line(name, marks, logs.mean(0), logs.std(0, ddof=1) / len(logs) ** 0.5)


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
            draw(study, panel, "backtrack-heuristic", heuristic, marks, searches)
            if dim > 2:  # In two dimensions the shells change nothing.
                uniform = heuristic.replace(shells=False)
                draw(study, panel, "backtrack-heuristic, uniform points", uniform, marks, searches)
            particle = cs.ParticleSearch(dim, model)
            draw(study, panel, "particle", particle, marks[:30], searches // 2)

        search = cs.BacktrackSearch(2, cs.GammaCKL(5))
        marks = search.queries_a_stage * np.arange(1, study.setting("stages", 12, quick=4) + 1)
        panel = study.panel("d = 2, γ = 5, with hypothesis tests", "queries", y)
        draw(study, panel, "backtrack", search, marks, searches)
