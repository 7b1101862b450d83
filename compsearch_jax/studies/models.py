"""How well each model predicts held-out human answers, by dimension (thesis Figure 4.2)."""

import numpy as np

import compsearch_jax as cs

SETS = {"Food": "food100/triplets.csv", "Music artists": "music-artists/music_triplets.mat"}
MODELS = {"gamma-ckl": cs.GammaCKL(1), "ckl": cs.CKL(), "probit": cs.Probit(1), "tste": cs.TSTE(1)}


def run(study: cs.Study) -> None:
    dims = study.setting("dims", [2, 5, 10, 20, 50, 90], quick=[2, 10])
    folds = study.setting("folds", 5, quick=2)
    models = study.setting("models", [*MODELS], quick=["gamma-ckl", "ckl"])
    names = study.setting("sets", [*SETS], quick=["Music artists"])
    for name, judgments in {n: cs.read_judgments(study.data(SETS[n])) for n in names}.items():
        accuracy = study.panel(name, "dimension", "held-out accuracy", log="x")
        loss = study.panel(name, "dimension", "held-out negative log-likelihood", log="x")
        for model in models:
            scores = [
                cs.cross_validate(
                    study.key, judgments, dim, folds=folds, model=MODELS[model], fit_noise=True
                )
                for dim in dims
            ]
            table = np.array([(s.accuracy, s.stderr_accuracy, s.nll, s.stderr_nll) for s in scores])
            accuracy.line(model, dims, *table.T[:2])
            loss.line(model, dims, *table.T[2:])
