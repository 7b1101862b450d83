"""Cross-validated accuracy and likelihood on the public sets: by model, and by method."""

import argparse
import json
import time

import jax
from public_sets import SETS, read

import compsearch_jax as cs

MODELS = {
    "tste": cs.TSTE(1),
    "gamma-ckl": cs.GammaCKL(1),
    "probit": cs.Probit(1),
    "logistic": cs.Logistic(1),
    "ste": cs.STE(),
    "ckl": cs.CKL(),
    "default": None,
}
THESIS_DIMS = {
    "food": {"gamma-ckl": 90, "tste": 80, "probit": 90, "ckl": 80},
    "music": {"gamma-ckl": 80, "tste": 50, "probit": 90, "ckl": 80},
}
TABLES = {
    "models": [(name, model, "mle", None) for name in SETS for model in list(MODELS)[:-1]],
    "methods": [
        (name, "default", how, None) for name in SETS for how in ("variational", "posterior")
    ],
    "thesis": [(name, m, "mle", d) for name, dims in THESIS_DIMS.items() for m, d in dims.items()],
}


def measure(name: str, model: str, method: str, dim: int | None) -> dict:
    judgments, dim, folds = read(name), dim or SETS[name][2], SETS[name][3]
    began, options = time.perf_counter(), {"model": MODELS[model], "fit_noise": True}
    score = cs.cross_validate(
        jax.random.key(0), judgments, dim, folds=folds, method=method, **options
    )
    figures = {k: round(v, 4) for k, v in vars(score).items() if isinstance(v, float)}
    settings = {"set": name, "model": model, "method": method, "dim": dim}
    return settings | figures | {"seconds": round(time.perf_counter() - began)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", choices=TABLES, nargs="+", default=list(TABLES))
    parser.add_argument("--sets", choices=SETS, nargs="+", default=list(SETS))
    arguments = parser.parse_args()
    for table in arguments.tables:
        for row in TABLES[table]:
            if row[0] in arguments.sets:
                print(json.dumps(measure(*row)), flush=True)
