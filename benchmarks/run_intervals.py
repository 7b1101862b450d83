"""How often the 95% intervals of a run cover the truth: tails, quantiles, rates, bands and growth.

The truth is the same figure from an independent run that is 500 times the largest of these.
"""

import argparse
import json
import warnings

import jax
import numpy as np

import compsearch_jax as cs

TIMES_MORE, SIZES, MODEL = 500, (100, 300, 1000), cs.Probit(0.1)
ITEMS = [np.random.default_rng(size).random((size, 3)) for size in SIZES]
AMONG_ITEMS = [cs.GaussSearch(items, MODEL) for items in ITEMS]
FREE, EXACT = cs.FreeGaussSearch(2, MODEL), cs.FreeGaussSearch(2, cs.Probit(0.0))


def figures(key: jax.Array, searches: int) -> dict:
    """Each has a value or a mean, and the ends `low` and `high`."""
    runs = cs.Runs(cs.stream(key, search, searches=searches) for search in AMONG_ITEMS)
    for run, size in zip(runs, SIZES, strict=True):
        run.settings.update(items=size, dim=3, strategy="gauss")
    how = {"searches": searches, "budget": 100, "record": "curves", "oracle": MODEL}
    right, sure = (
        cs.stream(key, search, **how).curves
        for search in (FREE, FREE.replace(model=cs.Probit(0.05)))
    )
    exact = cs.stream(key, EXACT, searches=searches, budget=20, record="curves").curves
    return {
        "tail": runs[-1].tail(25),
        "quantile_interval": runs[-1].quantile_interval(0.9),
        "growth": cs.Estimate(*runs.growth().loc[0, ["value", "low", "high"]]),
        "rate, power": right.rate("squared_error", law="power", start=20),
        "rate, exponential": exact.rate("log10_distance", law="exponential"),
        "compare, squared error": sure.compare(right),
        "compare, log10 distance": sure.compare(right, measure="log10_distance"),
    }


def covers(interval: object, truth: object) -> bool:
    value = truth.value if isinstance(truth, cs.Estimate) else truth.mean
    return bool(np.all((interval.low <= value) & (value <= interval.high)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--searches", type=int, nargs="+", default=[100, 1000])
    given = parser.parse_args()
    warnings.simplefilter("error", UserWarning)
    truths = figures(jax.random.key(0), TIMES_MORE * max(given.searches))
    for searches in given.searches:
        hits = dict.fromkeys(truths, 0)
        for seed in range(1, given.runs + 1):
            for name, interval in figures(jax.random.key(seed), searches).items():
                hits[name] += covers(interval, truths[name])
        shares = {name: count / given.runs for name, count in hits.items()}
        print(json.dumps({"searches": searches, "runs": given.runs} | shares), flush=True)
