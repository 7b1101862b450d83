"""Where each model thinks that the target is, after one answer (thesis Figures 2.1 and 2.2)."""

import numpy as np

import compsearch_jax as cs

MODELS = {
    "CKL": cs.CKL(),
    "γ-CKL, γ = 10": cs.GammaCKL(10),
    "STE": cs.STE(),
    "t-STE, α = 1": cs.TSTE(1),
    "Probit, σ = 0.1": cs.Probit(0.1),
    "Probit, σ = 0.7": cs.Probit(0.7),
}


def run(study: cs.Study) -> None:
    axis = np.linspace(-2, 2, study.setting("grid", 101, quick=41))
    targets, chosen, other = np.stack(np.meshgrid(axis, axis), -1), [-0.5, 0], [0.5, 0]
    for name, model in MODELS.items():
        panel = study.panel(name, "target's x", "target's y")
        probs = np.exp(model.log_prob(targets, np.array(chosen), np.array(other)))
        panel.image("P(left is chosen)", axis, axis, probs, cmap="RdBu", vmin=0, vmax=1)
        panel.axes.plot(*np.transpose([chosen, other]), "X", color="white", mec="black", ms=9)
