"""Repeated questions put the target on spheres, and d + 1 of them fix it (thesis Figure 2.5).

Under γ-CKL, the points that answer the pair (a, b) as the target does lie on a sphere around
(a − c·b)/(1 − c), where c is the target's ratio of squared distances.
"""

import numpy as np

import compsearch_jax as cs

TARGET = np.array([0.3, 0.4])
QUESTIONS = {
    "One question": [[(0, 0), (1.2, 0)]],
    "Three, with centres not in line": [
        [(0, 0), (1.2, 0)],
        [(0.6, 0.7), (-0.2, -0.4)],
        [(0.7, 0.2), (-0.5, 1)],
    ],
    "Three, with centres in line": [
        [(0, 0), (1.2, 0)],
        [(0.6, 0), (-0.8, 0)],
        [(0.3, 0), (1.4, 0)],
    ],
}


def run(study: cs.Study) -> None:
    model, repeats = cs.GammaCKL(study.setting("gamma", 3)), study.setting("repeats", 100)
    axis = np.linspace(-1.5, 1.5, study.setting("grid", 201, quick=81))
    grid, turn = np.stack(np.meshgrid(axis, axis), -1), np.linspace(0, 2 * np.pi, 200)
    for title, pairs in QUESTIONS.items():
        panel, fit = study.panel(title, "x", "y"), np.zeros(grid.shape[:2])
        for a, b in np.array(pairs, float):
            for near, far in (a, b), (b, a):
                share = np.exp(model.log_prob(TARGET, near, far))
                fit += repeats * share * np.asarray(model.log_prob(grid, near, far))
            c = np.square(a - TARGET).sum() / np.square(b - TARGET).sum()
            centre = (a - c * b) / (1 - c)
            circle = centre + np.linalg.norm(centre - TARGET) * np.c_[np.cos(turn), np.sin(turn)]
            panel.axes.plot(*circle.T, color="0.3", lw=0.7, ls="--")
            panel.axes.plot(*centre, "+", color="0.3")
        panel.image("relative likelihood", axis, axis, np.exp(fit - fit.max()), cmap="Blues")
        panel.points("target", *TARGET, color="red", marker="*", s=50, zorder=3)
        panel.axes.set(xlim=axis[[0, -1]], ylim=axis[[0, -1]])
