"""The figures of an embedding, as JSON and for people."""

import math
from typing import Any

import jax
import numpy as np

import compsearch_jax
from compsearch_jax.cli.table import with_error
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.scores import Score
from compsearch_jax.judgments.splits import unit_name
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.models.spec import describe_model
from compsearch_jax.numerics.alignment import energy_dim

_ENOUGH_FOR_ALPHA = 2000
_MEASURES = ("accuracy", "stderr_accuracy", "nll", "stderr_nll", "row_nll", "stderr_row_nll")


def figures(
    judgments: Judgments,
    fit: Embedding,
    score: Score | None,
    seconds: float,
    seed: int,
    unknown: int | None,
) -> dict[str, Any]:
    """Plain values, with None for what is undefined. `unknown` counts test rows left out."""
    line: dict[str, Any] = {
        "items": len(fit.ids),
        "judgments": len(judgments),
        "kind": judgments.kind,
        "weighted": judgments.weights is not None,
        "left_out": sum(map(len, judgments.left_out.values())),
        "dim": fit.points.shape[1],
        "energy_dim": energy_dim(fit.points),
        "model": describe_model(fit.model),
        "method": fit.method,
        "prior_std": fit.prior_std,
        "converged": fit.converged,
        "median_std": None if fit.std is None else float(np.median(fit.std)),
        "mode_weight": fit.mode and fit.mode_weight,
        "validation": fit.validation and _measures(fit.validation),
    }
    if score is not None:
        line |= _measures(score) | {"copies": score.copies, "repeated": score.repeated}
        line["unseen"] = score.unseen and _measures(score.unseen)
    if score is not None and score.unseen is not None and score.unseen.folds:
        line["unseen"]["folds"] = len(score.unseen.folds)
    if score is not None and score.folds:
        line |= {"folds": len(score.folds), "split_by": unit_name(judgments)}
        line |= {
            f"fold_{name}": [getattr(fold, name) for fold in score.folds]
            for name in ("accuracy", "nll")
        }
    if unknown is not None:
        line["test_left_out"] = unknown
    line |= {"fit_s": seconds, "dtype": fit.points.dtype.name, "backend": jax.default_backend()}
    return line | {"seed": seed, "version": compsearch_jax.__version__}


def title(line: dict[str, Any]) -> str:
    model = short_model(line["model"])
    return f"{line['items']:,} items, dim {line['dim']}, model {model}, method {line['method']}"


def short_model(spec: str) -> str:
    return ":".join(f"{float(p):.3g}" if p[0].isdigit() else p for p in spec.split(":"))


def for_people(line: dict[str, Any], fits_alpha: bool) -> str:
    rows = {"judgments": f"{line['judgments']:,} of kind {line['kind']}"}
    if line["weighted"]:
        rows["judgments"] += ", with weights"
    if line["left_out"]:
        rows["judgments"] += f"; {line['left_out']:,} more left out"
    held, source = line["validation"], "rows set aside for tuning; --folds gives a clean figure"
    if "accuracy" in line:
        held, source = line, "test rows"
        if "folds" in line:
            source = f"rows, in {line['folds']} folds by {line['split_by']}"
    if held:
        each = "triplet implied" if line["kind"] in ("ranking", "choice") else "answer"
        rows["held out"] = f"{held['held_out']:,} {source}"
        rows["accuracy"] = _accuracy(held)
        rows["nll"] = f"{with_error(held['nll'], held['stderr_nll'])} nats for each {each}"
        if each != "answer":
            rows["nll"] += f"; {with_error(held['row_nll'], held['stderr_row_nll'])} for each row"
    if line.get("copies"):
        rows["copies"] = f"{line['copies']:,} of these rows, each kept with its original"
    if line.get("repeated"):
        rows["repeats"] = f"{line['repeated']:,} of these rows ask a question that training saw"
        rows["unseen"] = _unseen(unseen := line["unseen"])
        if unseen and unseen["accuracy"] > line["accuracy"] + 3 * (line["stderr_accuracy"] or 1):
            rows[""] = "the repeats mostly disagree, so leaving them out flatters the fit"
    tuning_rows = (line["validation"] or {}).get("held_out", _ENOUGH_FOR_ALPHA)
    if fits_alpha and tuning_rows < _ENOUGH_FOR_ALPHA:
        rows["t-STE's α"] = f"rests on {tuning_rows:,} rows, and may vary severalfold with the seed"
    rows["spectrum"] = f"99% of the energy lies in {line['energy_dim']} of {line['dim']} dimensions"
    if line["median_std"] is not None:
        rows["spread"] = (
            f"median {line['median_std']:.3g}, against {line['prior_std']:.3g} in the prior"
        )
    if line["mode_weight"]:
        rows["predictions"] = f"the draws, mixed with {line['mode_weight']:.0%} of the mode"
    rows["fit"] = (
        f"{'converged' if line['converged'] else 'NOT converged'} in {line['fit_s']:.1f} s with "
        f"compiling; seed {line['seed']}, {line['dtype']} on {line['backend']}"
    )
    table = [f"{name:<12} {text}" for name, text in rows.items()]
    if held:
        table += ["", "± is the standard error."]
    return "\n".join([title(line), "", *table])


def _accuracy(held: dict[str, Any]) -> str:
    return f"{with_error(*(held[name] and 100 * held[name] for name in _MEASURES[:2]))} %"


def _unseen(held: dict[str, Any] | None) -> str:
    if held is None:
        return "no figure, since training saw every question"
    source = f"on the other {held['held_out']:,} rows"
    if "folds" in held:
        source = f"in {held['folds']} folds that share no question"
    nll = with_error(held["nll"], held["stderr_nll"])
    return f"accuracy {_accuracy(held)} and nll {nll}, {source}"


def _measures(score: Score) -> dict[str, Any]:
    values = {name: getattr(score, name) for name in _MEASURES}
    return {k: v if math.isfinite(v) else None for k, v in values.items()} | {
        "held_out": score.rows
    }
