"""Preferences: items that nobody judged, a large fit beside triplets, and a session's step."""

import argparse
import json
import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor

import jax
import numpy as np
from planted import Planted, accuracy
from planted_crowd import PlantedCrowd

import compsearch_jax as cs

KEY = jax.random.key(0)


def unjudged() -> None:
    """200 people give 50 answers each about 200 items, and 100 more items have only features."""
    for dim in 2, 3, 5:
        found = []
        for seed in range(3):
            crowd = PlantedCrowd(seed, 300, 200, dim, features=10)
            training, test = crowd.answers(50, range(200)), crowd.answers(500, range(200, 300))
            liked = cs.Judgments(training, kind="preference", items=300)
            score = cs.embed(KEY, liked, features=crowd.features).score(test)
            found.append(
                [score.accuracy, crowd.best_accuracy(training, test), crowd.accuracy(test)]
            )
        means = dict(zip(("fit", "best", "truth"), np.mean(found, 0).round(4), strict=True))
        print(json.dumps({"benchmark": "unjudged", "dim": dim} | means), flush=True)


def one_large_fit(kind: str, rows: int, items: int) -> dict:
    compiles = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: event.endswith("compile_duration") and compiles.append(seconds)
    )
    if kind == "preference":
        crowd = PlantedCrowd(0, items, rows // 100, 10)
        table, test = crowd.answers(100), crowd.answers(5)
    else:
        layout = Planted(0, items, 10)
        table, test = layout.many_answers(rows), layout.answers(rows // 20)
    began = time.perf_counter()
    fit = cs.embed(KEY, cs.Judgments(table, kind=kind), dim=10)
    line = {"seconds": time.perf_counter() - began, "compile_s": sum(compiles)}
    line["peak_gb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    line["accuracy"] = fit.score(test).accuracy
    line["truth"] = crowd.accuracy(test) if kind == "preference" else accuracy(layout.points, test)
    return {name: round(value, 3) for name, value in line.items()}


def large(rows: int = 10_000_000, items: int = 10_000) -> None:
    """Each fit has a process of its own, so that the peak memory is its own."""
    line = {}
    for kind in "preference", "triplet":
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            line[kind] = process.submit(one_large_fit, kind, rows, items).result()
    ours, theirs = (one["seconds"] - one["compile_s"] for one in line.values())
    print(json.dumps({"benchmark": "large"} | line | {"rate_over_triplets": theirs / ours}))


def session(items: int = 100_000, steps: int = 20) -> None:
    crowd = PlantedCrowd(0, items, 200, 10, features=10)
    liked = cs.Judgments(crowd.answers(50, range(200)), kind="preference", items=items)
    fit = cs.embed(KEY, liked, features=crowd.features)
    searches = {"preference": cs.PreferenceSearch(fit)}
    searches["informed"] = cs.InformedSearch(fit.points, cs.Probit(0.3))
    seconds = {name: [] for name in searches}
    for person in range(11):
        for name, search in searches.items():
            one = cs.Session(search, seed=person)
            for _ in range(steps):
                choice = np.square(crowd.points[one.ask()] - crowd.people[person]).sum(1).argmin()
                began = time.perf_counter()
                one.tell(choice)
                one.ask()
                seconds[name].append(time.perf_counter() - began)
    line = {f"{name}_ms": 1000 * np.median(times[steps:]) for name, times in seconds.items()}
    line |= {"ratio": line["preference_ms"] / line["informed_ms"]}
    line |= {"first_step_s": seconds["preference"][0]}
    print(json.dumps({"benchmark": "session"} | {k: round(v, 2) for k, v in line.items()}))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (unjudged, large, session)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    only = parser.parse_args().only
    for name in [only] if only else parts:
        parts[name]()
