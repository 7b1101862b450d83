"""Milliseconds for a session's `ask` and `tell`, beside the strategy's methods called by hand."""

import json
import time

import jax
import numpy as np

import compsearch_jax as cs

ITEMS, DIM, SEARCHES, STEPS = 30_000, 5, 20, 15
KINDS = {"gauss": cs.GaussSearch, "gamma-ckl": cs.GammaCKLSearch, "informed": cs.InformedSearch}
MODEL = cs.Probit(0.11)


def closest(items: np.ndarray, ids: list[int], target: int) -> int:
    return int(np.square(items[ids] - items[target]).sum(1).argmin())


def in_a_session(search, items: np.ndarray, target: int) -> list[float]:
    """`tell` only queues its work, so a step ends with the next question on the host."""
    session, seconds = cs.Session(search, seed=target), []
    for _ in range(STEPS):
        choice = closest(items, session.ask(), target)
        began = time.perf_counter()
        session.tell(choice)
        session.ask()
        seconds.append(time.perf_counter() - began)
    return seconds


def by_hand(search, items: np.ndarray, target: int) -> list[float]:
    key, seconds = jax.random.key(target), []
    query = search.ask(key, state := search.init(key))
    for _ in range(STEPS):
        choice = closest(items, query.ids.tolist(), target)
        began = time.perf_counter()
        key, ask_key, tell_key = jax.random.split(key, 3)
        query = search.ask(ask_key, state := search.tell(tell_key, state, query, choice))
        query.ids.tolist()
        seconds.append(time.perf_counter() - began)
    return seconds


if __name__ == "__main__":
    compiles = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, seconds, **_: event.endswith("compile_duration") and compiles.append(seconds)
    )
    items = np.random.default_rng(0).random((ITEMS, DIM), np.float32)
    for name, kind in KINDS.items():
        for options in 2, 4:
            search, began = kind(items, MODEL, options=options), time.perf_counter()
            in_a_session(search, items, 0)
            line = {"strategy": name, "options": options, "warm_up_s": time.perf_counter() - began}
            by_hand(search, items, 0)
            compiles.clear()
            rounds = [
                [run(search, items, target) for run in (in_a_session, by_hand)]
                for target in range(1, 1 + SEARCHES)
            ]
            ours, theirs = 1000 * np.swapaxes(rounds, 0, 1)
            line |= {"median_ms": np.median(ours), "p99_ms": np.quantile(ours, 0.99)}
            line |= {"by_hand_ms": np.median(theirs), "ratio": np.median(ours) / np.median(theirs)}
            line = {k: round(v, 2) if isinstance(v, float) else v for k, v in line.items()}
            print(json.dumps({"benchmark": "session"} | line | {"compiles": len(compiles)}))
