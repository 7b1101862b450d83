"""Check a GPU's results against the CPU's, time each method, and write the table for the docs.

It runs from a checkout in under eight minutes, with no install and no network. Its baselines are
the CUDA yardstick, which needs CuPy, and a PyTorch loop; one that is missing is left out. The
status is 1 if a result is wrong, if a case fails, or if the time did not suffice for all.
"""

import argparse
import functools
import importlib.util
import json
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

sys.path.insert(1, str(Path(__file__).parents[1]))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The baselines need their share.

import embedding_speed
import jax
import numpy as np
from planted import Planted
from search_speed import BUDGET, SIGMA, time_yardstick
from searches import CKL, PROBIT, ideal_point, uniform, with_method

import compsearch_jax as cs
from compsearch_jax.host.atomic import check_destination, replacing
from compsearch_jax.numerics.device_tuning import ACCELERATOR, CPU, tuned_for
from compsearch_jax.numerics.nearest.kernel import has_triton

KEY = jax.random.key(0)
# No case starts after the first of these, which leaves the slowest time to end within the eighth.
LAST_START_S, TIMED_S = 400, 2.5
METHODS = {
    1000: ("fused", "kernel", "worklist", "scan"),
    100_000: ("worklist", "kernel", "scan"),
    1_000_000: ("worklist", "kernel"),
}
Row = dict[str, Any]
Case = tuple[str, Callable[[], Row]]


def on_gpu() -> bool:
    return jax.default_backend() == "gpu"


def on_cpu(work: Callable[[], Any]) -> Any:
    with jax.default_device(jax.devices("cpu")[0]), tuned_for(CPU):
        return work()


def time_searches(search: Any, reference: cs.Result, lanes: int, **how: Any) -> Row:
    """A first run compiles and is checked. It sizes the second, which is timed."""
    first = cs.simulate(KEY, search, searches=max(2 * lanes, reference.done), lanes=lanes, **how)
    searches = max(round(TIMED_S * first.searches_per_s), first.done)
    timed = cs.simulate(KEY, search, searches=searches, lanes=lanes, **how)
    row = {"rate": timed.searches_per_s, "mean_queries": timed.mean_queries}
    row |= {"lanes": lanes, "searches": searches, "compile_s": first.compile_s}
    measure = "queries" if reference.squared_error is None else "squared_error"
    ours, theirs = (getattr(run, measure)[: reference.done] for run in (first, reference))
    gaps = ours.astype(float) - theirs
    if isinstance(search, cs.GaussSearch):
        same = np.mean(gaps == 0)
        return row | {"check": f"{same:.2%} the same", "right": bool(same >= 0.998)}
    # A draw from a posterior turns on the last bit of a sum, so only the means must agree.
    error = gaps.std(ddof=1) / len(gaps) ** 0.5
    check = f"{measure} {gaps.mean():+.3f} ± {error:.3f}"
    return row | {"check": check, "right": bool(abs(gaps.mean()) <= 4 * error)}


@functools.cache
def gauss_setting(count: int) -> tuple[cs.GaussSearch, cs.Result, float | None]:
    """The search as a user gets it, the CPU's result, and the yardstick's queries a second."""
    items, searches = uniform(count), 8000 if on_gpu() else 2000
    reference = on_cpu(
        lambda: cs.simulate(KEY, cs.GaussSearch(items, PROBIT), searches=searches, budget=BUDGET)
    )
    rate = None
    if not on_gpu() or importlib.util.find_spec("cupy"):
        searches = round((2**23 if on_gpu() else 2**16) * (1000 / count) ** 0.4)
        line = time_yardstick(items=count, searches=searches, budget=BUDGET, sigma=SIGMA)
        rate = line["searches_per_s"] * line["mean_queries"]
    return cs.GaussSearch(items, PROBIT), reference, rate


def gauss(count: int, method: str) -> Row:
    search, reference, theirs = gauss_setting(count)
    lanes = ACCELERATOR.lanes if on_gpu() else 128
    if method == "scan" and count > 1000:  # Its table of bounds grows with lanes × items.
        lanes //= 16
    row = time_searches(with_method(search, method), reference, lanes, budget=BUDGET)
    row["ratio"] = theirs and row["rate"] * row["mean_queries"] / theirs
    return row | {"chosen": method == search._catalogue.index.method}


def greedy(count: int) -> Row:
    """By the default method. Its ratio is of searches, since it asks fewer queries."""
    _, by_gauss, theirs = gauss_setting(count)
    build = functools.partial(cs.GreedySearch, uniform(count), PROBIT)
    reference = on_cpu(lambda: cs.simulate(KEY, build(), searches=by_gauss.done, budget=BUDGET))
    row = time_searches(build(), reference, ACCELERATOR.lanes if on_gpu() else 128, budget=BUDGET)
    return row | {"ratio": theirs and row["rate"] * by_gauss.mean_queries / theirs}


def other(build: Callable[[], Any], checked: int, lanes: int, **how: Any) -> Row:
    """Its baseline is the same strategy on this host's CPU."""
    checked, lanes = (checked, lanes) if on_gpu() else (checked // 8, 8)
    reference = on_cpu(lambda: cs.simulate(KEY, build(), searches=checked, **how))
    row = time_searches(build(), reference, lanes, **how)
    return row | {"ratio_to_cpu": row["rate"] / reference.searches_per_s}


def embedding() -> Row:
    test, train = np.split(Planted(0, 200, 3).answers(24_000), [4000])

    def held_out_nll() -> float:
        return cs.embed(KEY, train, dim=3, model=cs.Probit(0.6), prior_std=1.0).score(test).nll

    ours, theirs = held_out_nll(), on_cpu(held_out_nll)
    line = embedding_speed.beside_torch(embedding_speed.BATCHES if on_gpu() else 4)
    row = {
        "rate": line["triplets_per_s"],
        "ratio": line.get("ratio"),
        "compile_s": line["compile_s"],
    }
    return row | {"check": f"nll {ours:.4f}, CPU {theirs:.4f}", "right": abs(ours - theirs) < 0.005}


def large_embedding() -> Row:
    """Right means within a point of the true layout's accuracy."""
    line = embedding_speed.whole_fit(100_000_000 if on_gpu() else 1_000_000)
    check = f"{line['gap_in_points']} points below the truth in {line['seconds']} s, with compiling"
    return line | {"check": check, "right": line["gap_in_points"] < 1 or not on_gpu()}


def cases() -> Iterator[Case]:
    """The most telling come first."""
    every = [
        (turn, f"`gauss`, {count:,} items, `{method}`", functools.partial(gauss, count, method))
        for count, methods in METHODS.items()
        for turn, method in enumerate(methods)
        if method != "kernel" or (on_gpu() and has_triton())
    ]
    yield from ((name, run) for turn, name, run in every if turn < 2)
    for count in 1000, 100_000:
        yield f"`greedy`, {count:,} items", functools.partial(greedy, count)
    yield "embedding, 100,000 items", embedding
    yield "a whole fit, 100,000 items", large_embedding
    informed = functools.partial(cs.InformedSearch, uniform(1000), PROBIT)
    yield "`informed`, 1,000 items", functools.partial(other, informed, 1000, 8192)
    robust = functools.partial(cs.RobustSearch, uniform(1000), PROBIT)
    yield "`robust`, 1,000 items", functools.partial(other, robust, 500, 4096)
    gamma_ckl = functools.partial(cs.GammaCKLSearch, uniform(10_000), CKL)
    yield "`gamma-ckl`, 10,000 items", functools.partial(other, gamma_ckl, 1000, 4096)
    mcmv = functools.partial(ideal_point, "mcmv")
    yield "`mcmv`, 12,624 items", functools.partial(other, mcmv, 200, 8192, budget=100)
    yield from ((name, run) for turn, name, run in every if turn >= 2)


def as_table(rows: list[Row]) -> str:
    device = jax.devices()[0].device_kind if on_gpu() else "a CPU, as a rehearsal"
    lines = [
        f"On {device}, with JAX {jax.__version__}. A rate is of searches or of triplets a second.",
        "",
        "| Case | Rate | Ratio to the baseline | Compiling | Against the CPU's results |",
        "| --- | ---: | ---: | ---: | --- |",
    ]
    for row in rows:
        if "rate" not in row:
            lines.append(f"| {row['case']} | | | | {row['check']} |")
            continue
        baseline = "PyTorch" if row["case"].startswith("embedding") else "the yardstick"
        ratio = f"{row['ratio']:.2f} × {baseline}" if row.get("ratio") else ""
        if "ratio_to_cpu" in row:
            ratio = f"{row['ratio_to_cpu']:.3g} × the CPU"
        name = row["case"] + (", the default" if row.get("chosen") else "")
        check = row["check"] if row["right"] else f"**wrong:** {row['check']}"
        lines.append(
            f"| {name} | {row['rate']:,.0f} | {ratio} | {row['compile_s']:.1f} s | {check} |"
        )
    return "\n".join(lines) + "\n"


def main() -> None:
    began = time.perf_counter()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("gpu-speed.md"), help="for the table")
    parser.add_argument("--only", default="", help="the cases whose names contain this")
    parser.add_argument(
        "--rehearse", action="store_true", help="without a GPU, run its code on the CPU, in small"
    )
    asked = parser.parse_args()
    if not on_gpu() and not asked.rehearse:
        parser.error("JAX sees no GPU; install the extra cuda12 or cuda13, or pass --rehearse")
    if not (chosen := [case for case in cases() if asked.only in case[0]]):
        parser.error(f"the cases are: {'; '.join(name for name, _ in cases())}")
    check_destination(asked.out, (".md",))
    rows: list[Row] = []
    for name, run in chosen:
        row: Row = {"check": "not run, for lack of time", "right": False}
        if time.perf_counter() - began < LAST_START_S:
            try:
                with jax.default_device(jax.local_devices()[0]), tuned_for(ACCELERATOR):
                    row = run()
            except Exception as error:  # The other cases are still worth the card's time.
                traceback.print_exc()
                row = {"check": f"failed with {type(error).__name__}", "right": False}
        rows.append({"case": name, **row, "elapsed_s": round(time.perf_counter() - began)})
        print(json.dumps(rows[-1]), flush=True)
        with replacing(asked.out) as file:
            file.write(as_table(rows).encode())
    sys.exit(0 if all(row["right"] for row in rows) else 1)


if __name__ == "__main__":
    main()
