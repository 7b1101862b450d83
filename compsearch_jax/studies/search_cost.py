"""Queries, and time a step, against the number of items (thesis Figure 5.1; simulated answers).

A search ends when its target has the most posterior mass. That takes a scan, so GaussSearch is
also run until it shows the target, which needs only its tree.
"""

import functools
from typing import Any

import jax
import numpy as np

import compsearch_jax as cs

# How to make each strategy, how it stops, and the most items that it is given.
STRATEGIES: dict[str, tuple[Any, str, int]] = {
    "gauss": (cs.GaussSearch, "top", 10**6),
    "ig": (cs.ExhaustiveSearch, "top", 100),
    "gauss, until shown": (cs.GaussSearch, "shown", 10**6),
    "informed": (cs.InformedSearch, "top", 10**5),
    "ec2": (functools.partial(cs.ExhaustiveSearch, utility="ec2"), "top", 100),
    "random": (cs.RandomSearch, "top", 10**4),
}


def run(study: cs.Study) -> None:
    sizes = study.setting("items", [50, 100, 1000, 10**4, 10**5, 10**6], quick=[50, 1000])
    sets, model = study.setting("item_sets", 4, quick=2), cs.Probit(study.setting("sigma", 0.11))
    effort = study.setting("searches_a_set_at_1000_items", 200, quick=50)
    queries = study.panel("Query complexity", "items", "mean queries", log="xy")
    seconds = study.panel("Computational complexity", "items", "seconds a step", log="xy")
    for name in study.setting("strategies", [*STRATEGIES], quick=[*STRATEGIES][:3]):
        make, stop, most = STRATEGIES[name]
        counts = [count for count in sizes if count <= most]
        means, times = np.zeros((2, len(counts), sets))
        for row, column in np.ndindex(means.shape):
            item_key, key = jax.random.split(jax.random.fold_in(study.key, column))
            items = jax.random.uniform(item_key, (counts[row], 5))
            searches = round(effort * min(1, 1000 / counts[row]) ** 0.45) if stop == "top" else 4000
            search = make(items, model, repeat=stop == "top")
            lanes = 1 if searches < 100 and counts[row] > 1000 else None  # So that none idles.
            how: Any = {"searches": searches, "stop": stop, "budget": 10**4, "lanes": lanes}
            result = cs.simulate(key, search, **how)
            means[row, column] = result.mean_queries
            times[row, column] = 1 / (result.searches_per_s * result.mean_queries)
        for panel, values in (queries, means), (seconds, times):
            error = values.std(1, ddof=1) / sets**0.5
            panel.line(name, counts, values.mean(1), error, ls="-" if stop == "top" else "--")
