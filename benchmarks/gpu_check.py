"""Compile each strategy's chunk, each embedding step and the choice of questions for an H100.

Each gets a JSON line with what one step costs. No GPU is present, so there is no time here. The
status is 1 if a program does not compile within a minute, if it has a matrix product that would run
in TF32, or if it passes one of its limits.
"""

import argparse
import functools
import json
import sys
import time
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple
from unittest import mock

import jax
import numpy as np
from dry_compile import compile_for_h100
from hlo_cost import main_loop
from planted import Planted
from searches import CKL, LOGISTIC, PROBIT, ideal_point, liked, uniform, with_method
from time_limit import TimeLimit

import compsearch_jax as cs
from compsearch_jax.collection import choosing, contests, uncertainty
from compsearch_jax.collection.choosing import best_of_pools
from compsearch_jax.collection.uncertainty import knowledge_of
from compsearch_jax.embedding import driver
from compsearch_jax.embedding.kernels.adam import adam
from compsearch_jax.embedding.kernels.langevin import langevin
from compsearch_jax.embedding.objectives.participants import PeopleObjective
from compsearch_jax.embedding.preferences.objective import PreferenceObjective
from compsearch_jax.learning.from_features import adapt, as_prior
from compsearch_jax.numerics.device_tuning import ACCELERATOR, tuned_for
from compsearch_jax.numerics.nearest.kernel import has_triton
from compsearch_jax.numerics.pytree import Partition
from compsearch_jax.simulation.chunk_sizes import Sizes, count_lanes
from compsearch_jax.simulation.engine import Program, count_bytes
from compsearch_jax.simulation.setup import prepare
from compsearch_jax.simulation.step import count_repeats
from compsearch_jax.simulation.targets import default_region, given_targets

KEY = jax.random.key(0)
MOST_SECONDS = 60


def gauss(count: int, method: str, dim: int = 5) -> cs.GaussSearch:
    return with_method(cs.GaussSearch(uniform(count, dim), PROBIT), method)


def greedy(count: int, method: str, **arguments: Any) -> cs.GaussSearch:
    return with_method(cs.GreedySearch(uniform(count), PROBIT, **arguments), method)


def describe(compiled: Any, steps: int = 1) -> dict[str, Any]:
    """One turn of the main loop takes so many `steps`."""
    cost = main_loop(compiled.as_text())
    return {
        "launches": round(cost.launches / steps, 2),
        "unknown_loops": round(cost.loops / steps, 2),
        "branches": round(cost.branches / steps, 2),
        "accessed_gb": round(cost.bytes / steps / 1e9, 3),
        "working_gb": round(compiled.memory_analysis().temp_size_in_bytes / 1e9, 3),
    }


def stay_on_device(function: Any, shapes: Any, *arguments: Any, **_: Any) -> Any:
    """Stands in for a call to the host, which JAX lowers only beside a real GPU."""
    results = jax.tree.map(lambda like: jax.numpy.zeros(like.shape, like.dtype), shapes)
    return jax.lax.optimization_barrier((results, arguments))[0]


def chunk(
    build: Callable[[], Any],
    lanes: int | None = None,
    budget: int = 1000,
    claims: bool = False,
    oracle: str | None = None,
) -> dict[str, Any]:
    """At the width of a long run, unless `lanes` is given."""
    search = build()  # Under the CPU's tuning, which holds no trial.
    region = default_region(search, None)
    points = None if region is None else region.corners()
    oracle = oracle or getattr(search, "model", LOGISTIC) or PROBIT
    with tuned_for(ACCELERATOR), mock.patch.object(jax, "pure_callback", stay_on_device):
        setup, points = prepare(
            search, points, oracle=oracle, items=None, stop=None, budget=budget, claims=claims
        )
        questions = -(-budget // count_repeats(setup))
        sizes = Sizes.of(setup, count_lanes(setup, 10**9, lanes), "", questions)
        targets = None if points is None else given_targets(np.asarray(points))
        program = Program(Partition.of(setup), KEY, targets, sizes)
        compiled = compile_for_h100(program.chunk, *program.arguments())
    shared = sum(leaf.nbytes for leaf in Partition.of(setup).arrays if hasattr(leaf, "nbytes"))
    total = round((count_bytes(compiled) + shared) / 1e9, 3)
    return {"lanes": sizes.lanes, **describe(compiled, sizes.stride), "total_gb": total}


class _Caught(Exception):
    """Carries the arguments of a step out of a fit."""


def step(
    kernel: Any, wanted: Callable[[Any], bool], items: int, fit: Callable[..., Any], **options: Any
) -> dict[str, Any]:
    """Begin a fit, skip its chunks, and compile the first of `kernel` on a `wanted` objective."""
    real, rows = driver._advance, Planted(0, items, 10).answers(200_000)

    def catch(algorithm: Any, count: int, objective: Any, *rest: Any) -> Any:
        if algorithm is kernel and wanted(objective):
            raise _Caught(algorithm, count, objective, *rest)
        return rest[2], True

    with tuned_for(ACCELERATOR), mock.patch.object(driver, "_advance", catch):
        try:
            fit(KEY, rows, items=items, **{"dim": 10, "model": PROBIT, "prior_std": 1.0} | options)
        except _Caught as caught:
            lanes = len(caught.args[4].seed)
            return {"lanes": lanes, **describe(compile_for_h100(real, *caught.args, static=2))}
    raise RuntimeError("the fit never took such a step")


def is_probit(objective: Any) -> bool:
    return isinstance(objective.family.model_and_scale(np.zeros(2, np.float32))[0], cs.Probit)


def from_features(key: jax.Array, rows: np.ndarray, *, items: int, **_: Any) -> None:
    """A refit of `learn(start=)`, from 384 features."""
    given = as_prior(cs.Embedding(ids=np.arange(items), points=uniform(items, 384)), 384, PROBIT)
    judgments = cs.Judgments(rows, items=items)
    adapt(np.random.default_rng(0), given, np.ones(items, bool), judgments, 384)


def of_preferences(key: jax.Array, rows: np.ndarray, *, dim: int, **_: Any) -> None:
    """Each triplet's anchor stands for a person."""
    cs.embed(key, cs.Judgments(rows, kind="preference"), dim)


def proposing(items: int, kind: str, options: int = 2) -> dict[str, Any]:
    """The kernel that scores candidates, with those that make the covariance that it reads."""
    planted, rng = Planted(0, items, 10), np.random.default_rng(0)
    judgments = cs.Judgments(planted.answers(5 * items), items=items)
    known, _ = next(knowledge_of(rng, Partition.of(PROBIT), uniform(items, 10), judgments))
    with tuned_for(ACCELERATOR):
        pools = choosing.pool_shape(known.guess, kind, options)
        size = contests.triplets_a_piece(10)
    piece = np.zeros((size, 3), np.int32), np.zeros(size, np.float32)
    compile_for_h100(uncertainty.add_information, known.information, known.guess, *piece)
    compile_for_h100(
        uncertainty.doubt_of, known.information, known.relevance, known.guess.points, known.variance
    )
    score = jax.jit(functools.partial(best_of_pools, kind=kind, options=options))
    ids = np.zeros(pools[:2], np.int32), np.zeros(pools, np.int32)
    compiled = compile_for_h100(score, known.guess, known.doubt(), *ids)
    return {"candidates": pools[0] * pools[1] * (pools[2] - options), **describe(compiled)}


class Case(NamedTuple):
    measure: Callable[[], dict[str, Any]]
    limits: dict[str, float]


def searching(build: Callable[[], Any], limits: dict[str, float] | None = None, **how: Any) -> Case:
    return Case(functools.partial(chunk, build, **how), limits or {})


def fitting(kernel: Any, wanted: Any, items: int, fit: Any = cs.embed, **options: Any) -> Case:
    return Case(functools.partial(step, kernel, wanted, items, fit, **options), {})


FEW, MANY = {"launches": 60, "total_gb": 2}, {"launches": 250, "total_gb": 2}
CASES = {
    "gauss, 1,000, fused": searching(lambda: gauss(1000, "fused"), FEW),
    "gauss, 100,000, worklist": searching(lambda: gauss(100_000, "worklist"), MANY),
    "gauss, 1,000,000, worklist": searching(lambda: gauss(1_000_000, "worklist"), MANY),
    "gauss, 100,000, kernel": searching(lambda: gauss(100_000, "kernel")),
    "gauss, 1,000,000, kernel": searching(lambda: gauss(1_000_000, "kernel")),
    "gauss, 10,000 at d = 64, scan": searching(lambda: gauss(10_000, "scan", 64)),
    "gauss, 1,000, with claims": searching(lambda: gauss(1000, "fused"), claims=True),
    "gauss, 1,000, unsure and drifting": searching(
        lambda: gauss(1000, "fused"), oracle="probit:0.1:unsure=0.1:drift=0.01"
    ),
    "gauss, 20,000 at d = 384": searching(lambda: gauss(20_000, "scan", 384), lanes=256),
    "gauss, 1,000, far pairs": searching(
        lambda: gauss(1000, "fused").replace(repeat=True, far_pairs=True)
    ),
    "greedy, 1,000, fused": searching(lambda: greedy(1000, "fused"), FEW),
    "greedy, 100,000, worklist": searching(lambda: greedy(100_000, "worklist"), MANY),
    "greedy, 100,000, 4 options, kernel": searching(lambda: greedy(100_000, "kernel", options=4)),
    "robust, 1,000": searching(lambda: cs.RobustSearch(uniform(1000)), {"working_gb": 4}),
    "robust, 1,000, 16 options and a model": searching(
        lambda: cs.RobustSearch(uniform(1000), PROBIT, options=16), lanes=256
    ),
    "robust, 20,000 at d = 384, 8 options": searching(
        lambda: cs.RobustSearch(uniform(20_000, 384), options=8), {"working_gb": 2}, lanes=256
    ),
    "robust, 20,000 at d = 384 in float16": searching(
        lambda: cs.RobustSearch(uniform(20_000, 384).astype(np.float16)),
        {"working_gb": 2},
        lanes=256,
    ),
    "informed, 1,000, 16 options": searching(
        lambda: cs.InformedSearch(uniform(1000), PROBIT, options=16), lanes=256
    ),
    "informed, 20,000 at d = 384": searching(
        lambda: cs.InformedSearch(uniform(20_000, 384), PROBIT, options=4), lanes=256
    ),
    "gamma-ckl, 20,000 at d = 384, 8 options": searching(
        lambda: cs.GammaCKLSearch(uniform(20_000, 384), CKL, options=8), lanes=256
    ),
    "informed, 1,000": searching(
        lambda: cs.InformedSearch(uniform(1000), PROBIT), {"working_gb": 0.25}
    ),
    "informed, 1,000, under another model": searching(
        lambda: cs.InformedSearch(uniform(1000), CKL), {"working_gb": 4}
    ),
    "gamma-ckl, 1,000": searching(lambda: cs.GammaCKLSearch(uniform(1000), CKL)),
    "gamma-ckl, 100,000": searching(
        lambda: cs.GammaCKLSearch(uniform(100_000), CKL), {"working_gb": 1}, lanes=1024
    ),
    "ig, 100": searching(lambda: cs.ExhaustiveSearch(uniform(100), PROBIT)),
    "ec2, 100": searching(lambda: cs.ExhaustiveSearch(uniform(100), PROBIT, utility="ec2")),
    "random, 1,000": searching(lambda: cs.RandomSearch(uniform(1000), PROBIT)),
    **{
        f"{name}, 12,624": searching(
            functools.partial(ideal_point, name), {"working_gb": 4}, budget=100
        )
        for name in ("mcmv", "epmv", "infogain", "random")
    },
    "mcmv, 1,000, from a crowd": searching(
        lambda: cs.IdealPointSearch(uniform(1000, 10), cs.STE(), prior=liked(1000).crowd), budget=20
    ),
    **{
        f"preference, {utility}, {items:,}": searching(
            lambda items=items, utility=utility: cs.PreferenceSearch(liked(items), utility=utility),
            {"working_gb": 4},
            budget=20,
        )
        for items, utility in [(50, "infogain"), (100_000, "infogain"), (1000, "random")]
    },
    "gauss-cloud, 1,000, without its solver": searching(
        lambda: cs.GaussCloudSearch(uniform(1000, 4)), budget=100
    ),
    "act-rank, 1,000, without its solver": searching(
        lambda: cs.ActRankSearch(uniform(1000, 4)), budget=100
    ),
    "gauss, continuous": searching(lambda: cs.FreeGaussSearch(5, PROBIT), budget=300),
    "particle": searching(lambda: cs.ParticleSearch(5, CKL), budget=300),
    "backtrack": searching(lambda: cs.BacktrackSearch(2, CKL), budget=10**8),
    "backtrack-heuristic": searching(lambda: cs.HeuristicBacktrackSearch(2, CKL), budget=300),
    "embed, mle, 100,000": fitting(adam, is_probit, 100_000),
    "embed, mle, 100 in a table": fitting(adam, is_probit, 100),
    "embed, five folds, 1,000": fitting(adam, is_probit, 1000, cs.cross_validate, folds=5),
    "embed, encoder, 1,000": fitting(adam, is_probit, 1000, features=uniform(1000, 32)),
    "embed, variational, 1,000": fitting(
        adam, lambda objective: objective.variational, 1000, method="variational"
    ),
    "embed, posterior, 1,000": fitting(langevin, is_probit, 1000, method="posterior"),
    "embed, 1,000 people, 1,000": fitting(
        adam,
        lambda objective: isinstance(objective, PeopleObjective),
        1000,
        by=np.arange(200_000) % 1000,
    ),
    "embed, sparse, 1,000": fitting(
        adam, lambda _: True, 1000, method="sparse", dim=None, model=None, prior_std=None
    ),
    "embed, preferences, 1,000": fitting(
        adam, lambda objective: isinstance(objective, PreferenceObjective), 1000, of_preferences
    ),
    "learn, from features, 2,000": fitting(adam, is_probit, 2000, from_features),
    **{
        f"propose, {kind}, {items:,}": Case(
            functools.partial(proposing, items, kind, options), {"working_gb": 2}
        )
        for items, kind, options in [
            (100, "triplet", 2),
            (100_000, "triplet", 2),
            (1000, "odd-one-out", 2),
            (1000, "ranking", 8),
        ]
    },
}


def measure(name: str) -> dict[str, Any]:
    return CASES[name].measure()


def check(name: str, limit: TimeLimit) -> bool:
    line: dict[str, Any] = {"case": name, "jax": jax.__version__}
    began = time.perf_counter()
    if name.endswith("kernel") and not has_triton():
        line["skipped"] = "this JAX has no Triton"
    else:
        try:
            figures, used = limit.call(measure, name)
            line |= figures | {"seconds": round(time.perf_counter() - began, 1)}
            line["processor_seconds"] = round(used, 1)
            for figure, most in CASES[name].limits.items():
                if line[figure] >= most:
                    line["failed"] = f"{figure} must be under {most}"
        except Exception as error:  # The other cases are still worth seeing.
            traceback.print_exc()
            line["failed"] = f"{type(error).__name__}: {error}"[:300]
    print(json.dumps(line), flush=True)
    return "failed" not in line


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="the cases whose names start so; by default all")
    starts = tuple(parser.parse_args().only) or ""
    if not (names := [name for name in CASES if name.startswith(starts)]):
        parser.error(f"the cases are: {'; '.join(CASES)}")
    with TimeLimit(MOST_SECONDS) as limit:
        failures = sum(not check(name, limit) for name in names)
    sys.exit(1 if failures else 0)
