"""An MCMV query with its update, beside the method of Canal et al.: NUTS redone at each query."""

import argparse
import json
import time

import jax
import numpy as np
import numpyro
from memory import peaks
from numpyro.infer import MCMC, NUTS

import compsearch_jax as cs

ITEMS, DIM, K, PAIRS, DRAWS, QUERIES = 12_624, 4, 1.5637, 79_676, 4000, 100
MODEL = cs.Logistic(K, scheme="normalized")


def ours(items: np.ndarray, searches: int) -> tuple[dict, np.ndarray]:
    """One search at a time, with the answer passing through the host as a person's would."""
    search = cs.IdealPointSearch(items, MODEL, utility="mcmv", pairs=PAIRS, particles=DRAWS)
    rng, seconds = np.random.default_rng(1), np.zeros((searches + 1, QUERIES))
    for number in range(searches + 1):  # The first compiles.
        target, history = rng.uniform(-1, 1, DIM), []
        first, *keys = jax.random.split(jax.random.key(number), 2 * QUERIES + 1)
        state = search.init(first, budget=QUERIES)
        for step in range(QUERIES):
            began = time.perf_counter()
            query = search.ask(keys[2 * step], state)
            pair = np.asarray(query.points)
            margin = np.diff(np.square(pair - target).sum(1))[0] / np.linalg.norm(pair[0] - pair[1])
            choice = int(rng.logistic() > K * margin / 2)
            state = jax.block_until_ready(search.tell(keys[2 * step + 1], state, query, choice))
            seconds[number, step] = time.perf_counter() - began
            history.append(pair[[choice, 1 - choice]])
    warm = 1000 * seconds[1:]
    figures = {"mean_ms": warm.mean(), "median_ms": np.median(warm), "longest_ms": warm.max()}
    return figures | {"compile_s": seconds[0].sum() - warm.sum(1).mean() / 1000}, np.array(history)


def by_nuts(items: np.ndarray, history: np.ndarray) -> float:
    """Milliseconds for a query halfway through a search, without compiling."""

    def posterior(answers: jax.Array) -> None:
        point = numpyro.sample("point", numpyro.distributions.Uniform(-1, 1).expand([DIM]))
        numpyro.factor("answers", MODEL.log_prob(point, answers[:, 0], answers[:, 1]).sum())

    @jax.jit
    def draw(key: jax.Array, answers: jax.Array) -> jax.Array:
        chain = MCMC(NUTS(posterior), num_warmup=1000, num_samples=DRAWS, progress_bar=False)
        chain.run(key, answers)
        return chain.get_samples()["point"]

    rng, times = np.random.default_rng(2), []
    for number in range(6):
        began = time.perf_counter()
        draws = np.asarray(draw(jax.random.key(number), history[: QUERIES // 2]))
        near, far = items[rng.integers(ITEMS, size=(2, PAIRS))]
        normal = (near - far) / (np.linalg.norm(near - far, axis=1, keepdims=True) + 1e-30)
        deviation = np.sqrt((normal @ np.cov(draws.T) * normal).sum(1))
        (K * deviation - np.abs((normal * (draws.mean(0) - (near + far) / 2)).sum(1))).argmax()
        times.append(time.perf_counter() - began)
    return 1000 * float(np.mean(times[1:]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--searches", type=int, default=10)
    items = np.random.default_rng(0).normal(0, 0.8, (ITEMS, DIM)).astype(np.float32)
    line, history = ours(items, parser.parse_args().searches)
    line |= peaks()
    line["nuts_ms"] = by_nuts(items, history)
    line["share_of_nuts"] = line["mean_ms"] / line["nuts_ms"]
    print(json.dumps({"benchmark": "mcmv"} | {k: float(f"{v:.3g}") for k, v in line.items()}))
