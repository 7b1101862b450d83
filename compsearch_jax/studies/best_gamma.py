"""The γ that human answers choose, by dimension (thesis Figure 4.3)."""

import jax
import numpy as np

import compsearch_jax as cs

SETS = {"Food": "food100/triplets.csv", "Music artists": "music-artists/music_triplets.mat"}


def run(study: cs.Study) -> None:
    dims = study.setting("dims", [2, 5, 10, 20, 50, 90], quick=[2, 10])
    keys = jax.random.split(study.key, study.setting("seeds", 3, quick=2))
    panel = study.panel("γ-CKL", "dimension", "γ, as chosen on held-out rows", log="xy")
    for name, judgments in {n: cs.read_judgments(study.data(f)) for n, f in SETS.items()}.items():
        gammas = np.zeros((len(dims), len(keys)))
        for row, column in np.ndindex(gammas.shape):
            fit = cs.embed(keys[column], judgments, dims[row], model=cs.GammaCKL(1), fit_noise=True)
            gammas[row, column] = fit.model.gamma
        panel.line(name, dims, gammas.mean(1), gammas.std(1, ddof=1) / len(keys) ** 0.5)
