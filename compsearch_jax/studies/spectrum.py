"""The spectrum of a wide embedding, and its two widest axes (thesis Figures 4.4 and 4.5)."""

import numpy as np

import compsearch_jax as cs

SETS = {"Food": "food100/triplets.csv", "Music artists": "music-artists/music_triplets.mat"}
MODELS = {"gamma-ckl": cs.GammaCKL(1), "probit": cs.Probit(1)}


def run(study: cs.Study) -> None:
    dim = study.setting("dim", 90, quick=12)
    for name, judgments in {n: cs.read_judgments(study.data(f)) for n, f in SETS.items()}.items():
        energy = study.panel(name, "principal axes", "share of the singular values")
        for label, model in MODELS.items():
            points = cs.embed(study.key, judgments, dim, model=model, fit_noise=True).points
            spreads = points.std(0)  # A fit comes on its principal axes, the widest first.
            series = f"{label}, 99% in {cs.energy_dim(points)}"
            energy.line(series, np.arange(1, dim + 1), spreads.cumsum() / spreads.sum())
            plane = study.panel(name, "first principal axis", "second principal axis")
            plane.points(label, points[:, 0], points[:, 1])
            plane.axes.set_aspect("equal", adjustable="datalim")
