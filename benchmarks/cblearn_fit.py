"""Time cblearn's STE. This runs in an environment of its own, since cblearn pins an old NumPy."""

import json
import sys
import time

import numpy as np
from cblearn.embedding import STE

train, test = np.load(sys.argv[1]), np.load(sys.argv[2])
dim, target = int(sys.argv[3]), float(sys.argv[4])


def fit(**options) -> dict:
    # From its own start, its kernel underflows in 50 dimensions.
    start = np.random.default_rng(0).normal(0, 0.01, (train.max() + 1, dim))
    began = time.perf_counter()
    model = STE(dim, random_state=0, **options).fit(train, init=start)
    seconds = round(time.perf_counter() - began, 1)
    return {"seconds": seconds, "iterations": int(model.n_iter_), "accuracy": model.score(test)}


cut_short = (fit(max_iter=limit) for limit in (10, 15, 20, 25, 30, 40, 60, 100))
first = next((run for run in cut_short if run["accuracy"] >= target), None)
print(json.dumps({"to_its_own_end": fit(), "stopped_at_the_target": first}))
