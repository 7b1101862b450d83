"""The figures of Learn2Search, as JSON and for people."""

import math
from typing import Any

import jax
import numpy as np

import compsearch_jax
from compsearch_jax.cli.simulate_output import with_error
from compsearch_jax.learning.limits import WINDOW
from compsearch_jax.learning.result import Learned
from compsearch_jax.models.spec import describe_model, short_model
from compsearch_jax.simulation.statistics import mean_and_error


def figures(
    learned: Learned,
    settings: dict[str, Any],
    hidden_dim: int,
    prior: str | None,
    seconds: float,
    seed: int,
) -> dict[str, Any]:
    """Plain values, with None for what is undefined. `settings` are the arguments of `learn`."""
    batches = np.split(learned.queries, learned.refits[:-1])
    last = _mean(learned.queries[-WINDOW:], "_last_1000")
    true = _mean(learned.true_queries, "_true_features")
    return {
        "items": len(learned.ids),
        "hidden_dim": hidden_dim,
        "dim": learned.points.shape[1],
        "strategy": settings["strategy"],
        "options": settings["options"],
        "oracle": describe_model(settings["oracle"]),
        "prior": prior,
        "model": describe_model(learned.model),
        "method": learned.method,
        "searches": len(learned.queries),
        "found": int(learned.found.sum()),
        "judgments": len(learned.judgments),
        **last,
        **true,
        "ratio": last["mean_queries_last_1000"] / true["mean_queries_true_features"],
        **_against_start(learned, last["mean_queries_last_1000"]),
        "batches": [
            {"searches": end} | _mean(batch, "")
            for end, batch in zip(learned.refits.tolist(), batches, strict=True)
        ],
        "learn_s": seconds,
        "dtype": learned.points.dtype.name,
        "backend": jax.default_backend(),
        "seed": seed,
        "version": compsearch_jax.__version__,
    }


def _against_start(learned: Learned, last: float) -> dict[str, Any]:
    if learned.start_queries is None:
        return {}
    start = _mean(learned.start_queries, "_start_features")
    return start | {"ratio_to_start": last / start["mean_queries_start_features"]}


def title(line: dict[str, Any]) -> str:
    return (
        f"{line['items']:,} items, oracle {line['oracle']}, strategy {line['strategy']} with "
        f"{line['options']} options; dim {line['dim']}, model {short_model(line['model'])}, "
        f"method {line['method']}"
    )


def for_people(line: dict[str, Any]) -> str:
    rows, done = [("searches", "mean queries")], 0
    for batch in line["batches"]:
        rows.append((f"{done + 1:,} to {batch['searches']:,}", _cell(batch, "")))
        done = batch["searches"]
    rows += [("", ""), (f"the last {min(done, WINDOW):,}", _cell(line, "_last_1000"))]
    rows += [("with the true features", _cell(line, "_true_features"))]
    rows += [("ratio", f"{line['ratio']:.3f}")]
    if "ratio_to_start" in line:
        rows += [("", ""), ("with the start features", _cell(line, "_start_features"))]
        rows += [("ratio to the start", f"{line['ratio_to_start']:.3f}")]
    notes = [f"± is the standard error. The {line['judgments']:,} answers are simulated."]
    if lost := done - line["found"]:
        notes.append(f"{lost:,} searches did not find their target, and taught nothing.")
    notes.append(
        f"Seed {line['seed']}, {line['dtype']} on {line['backend']}; "
        f"{line['learn_s']:.0f} s with compiling."
    )
    width = max(len(name) for name, _ in rows)
    table = [f"{name:>{width}}   {text}".rstrip() for name, text in rows]
    return "\n".join([title(line), "", *table, "", *notes])


def _mean(queries: np.ndarray, suffix: str) -> dict[str, Any]:
    mean, error, _ = mean_and_error(queries, None)
    return {
        f"mean_queries{suffix}": mean,
        f"stderr_queries{suffix}": error if math.isfinite(error) else None,
    }


def _cell(figures: dict[str, Any], suffix: str) -> str:
    return with_error(figures[f"mean_queries{suffix}"], figures[f"stderr_queries{suffix}"])
