"""What `compsearch embed` prints and saves."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np

import compsearch_jax
from compsearch_jax.cli.common import shown_as
from compsearch_jax.cli.outputs import Output, figure_output, save_outputs
from compsearch_jax.cli.simulate_output import with_error
from compsearch_jax.embedding.limits import FEWEST_REPEATED
from compsearch_jax.embedding.preferences.result import Preferences
from compsearch_jax.embedding.result import Embedding
from compsearch_jax.embedding.scores import Score
from compsearch_jax.files.embeddings import write_people
from compsearch_jax.files.item_labels import ItemLabels
from compsearch_jax.files.save_and_load import save
from compsearch_jax.judgments.limits import PREFERENCE
from compsearch_jax.judgments.screening import count_left_out
from compsearch_jax.judgments.splits import unit_name
from compsearch_jax.judgments.table import Judgments
from compsearch_jax.models.spec import describe_model, short_model
from compsearch_jax.numerics.alignment import energy_dim
from compsearch_jax.numerics.intervals import Estimate, with_interval

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from compsearch_jax.analysis.reliability import Reliability

_ENOUGH_FOR_ALPHA = 2000
_MOST_LISTED, _FAVOURITES = 20, 5
_MEASURES = ("accuracy", "stderr_accuracy", "nll", "stderr_nll", "row_nll", "stderr_row_nll")


def figures(
    judgments: Judgments,
    fit: Embedding,
    score: Score | None,
    seconds: float,
    seed: int,
    unknown: int | None,
    reliability: "Reliability | None",
    names: list[str] | None,
) -> dict[str, Any]:
    """Plain values, with None for what is undefined. `unknown` counts test rows left out."""
    checks, causes = count_left_out(judgments.left_out)
    line: dict[str, Any] = {
        "items": len(fit.ids),
        "judgments": len(judgments),
        "kind": judgments.kind,
        "weighted": judgments.weights is not None,
        "checks": checks,
        "left_out": sum(causes.values()),
        "dim": fit.points.shape[1],
        "energy_dim": energy_dim(fit.points),
        "model": describe_model(fit.model),
        "method": fit.method,
        "prior_std": fit.prior_std,
        "converged": fit.converged,
        "median_std": None if fit.std is None else float(np.median(fit.std)),
        "mode_weight": fit.mode and fit.mode_weight,
        "validation": fit.validation and measures(fit.validation),
    }
    if judgments.random is not None:
        line["random"] = int(judgments.random.sum())
    if score is not None:
        line |= measures(score) | {"copies": score.copies, "repeated": score.repeated}
        line["unseen"] = score.unseen and measures(score.unseen)
    if score is not None and score.unseen is not None and score.unseen.folds:
        line["unseen"]["folds"] = len(score.unseen.folds)
    if score is not None and score.folds:
        line |= {"folds": len(score.folds), "split_by": unit_name(judgments)}
        line |= {
            f"fold_{name}": [getattr(fold, name) for fold in score.folds]
            for name in ("accuracy", "nll")
        }
    if fit.people is not None:
        flagged = fit.people.ids[fit.people.flagged].tolist()
        line |= {"people": len(fit.people), "flagged": flagged}
        line["undecided"] = fit.people.ids[fit.people.undecided].tolist()
    if isinstance(fit, Preferences):
        best = np.argsort(-fit.utilities(), kind="stable")[:_FAVOURITES].tolist()
        line["favourites"] = [(names and names[i]) or fit.ids.item(i) for i in best]
        line |= {"quirk": fit.quirk, "noise": fit.noise}
    if fit.repeatability is not None:
        line |= {"penalty": fit.penalty, "dimensions": _dimensions(fit, names)}
    if reliability is not None:
        line["reliability"] = {
            "ceiling": interval(reliability.ceiling),
            "repeated_questions": reliability.repeated_questions,
            "split_half": interval(reliability.split_half),
            "seeds": interval(reliability.seeds),
        }
    if unknown is not None:
        line["test_left_out"] = unknown
    line |= {"fit_s": seconds, "dtype": fit.points.dtype.name, "backend": jax.default_backend()}
    return line | {"seed": seed, "version": compsearch_jax.__version__}


def _dimensions(fit: Embedding, names: list[str] | None) -> list[dict[str, Any]]:
    assert fit.repeatability is not None
    named = dict(zip(fit.ids.tolist(), names or [], strict=False))
    return [
        {"repeatability": repeats, "top_items": [named.get(item) or item for item in top]}
        for repeats, top in zip(fit.repeatability.tolist(), fit.top_items().tolist(), strict=True)
    ]


def title(line: dict[str, Any]) -> str:
    model = short_model(line["model"])
    return f"{line['items']:,} items, dim {line['dim']}, model {model}, method {line['method']}"


def for_people(line: dict[str, Any], fits_alpha: bool) -> str:
    rows = {"judgments": f"{line['judgments']:,} of kind {line['kind']}"}
    if line["weighted"]:
        rows["judgments"] += ", with weights"
    if "random" in line:
        rows["judgments"] += f"; {line['random']:,} are marked random, and may be held out"
    if line["checks"]:
        rows["judgments"] += f", and {line['checks']:,} attention checks"
    if line["left_out"]:
        rows["judgments"] += f"; {line['left_out']:,} more left out"
    held, source = line["validation"], "rows set aside for tuning; --folds gives a clean figure"
    if line["kind"] == PREFERENCE:
        source = "answers of known people to questions that were set aside"
    if "accuracy" in line:
        held, source = line, "test rows"
        if "folds" in line:
            source = f"rows, in {line['folds']} folds by {line['split_by']}"
    if held:
        each = "triplet implied" if line["kind"] in ("ranking", "choice") else "answer"
        if line["kind"] == PREFERENCE and held["nll"] != held["row_nll"]:
            each = "pair implied"
        rows["held out"] = f"{held['held_out']:,} {source}"
        rows["accuracy"] = _accuracy(held)
        rows["nll"] = f"{with_error(held['nll'], held['stderr_nll'])} nats for each {each}"
        if each != "answer":
            rows["nll"] += f"; {with_error(held['row_nll'], held['stderr_row_nll'])} for each row"
        if new := held.get("new_people"):
            rows["new people"] = (
                f"accuracy {_accuracy(new)} and nll {with_error(new['nll'], new['stderr_nll'])}, "
                "from the crowd alone, before any answer of theirs"
            )
    if line.get("copies"):
        rows["copies"] = f"{line['copies']:,} of these rows, each kept with its original"
    if line.get("repeated"):
        rows["repeats"] = f"{line['repeated']:,} of these rows ask a question that training saw"
        rows["unseen"] = _unseen(unseen := line["unseen"])
        if unseen and unseen["accuracy"] > line["accuracy"] + 3 * (line["stderr_accuracy"] or 1):
            rows[""] = "the repeats mostly disagree, so leaving them out flatters the fit"
    if "people" in line:
        rows["people"] = _people(line["people"], line["flagged"], line["undecided"])
    if "favourites" in line:
        rows["favourites"] = _listed(line["favourites"])
    if "reliability" in line:
        rows |= _reliability(
            line["reliability"], "dot products" if "penalty" in line else "distances"
        )
        if "people" in line and line["kind"] != PREFERENCE and line["reliability"]["ceiling"]:
            rows["ceiling"] += "; a fit by participant may pass it"
    if "penalty" in line:
        rows["penalty"] = f"{line['penalty']:.3g}"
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
    if "dimensions" in line:
        table += ["", "dimension  repeats  top items"]
        for number, one in enumerate(line["dimensions"], 1):
            table += [f"{number:>9}  {one['repeatability']:>7.2f}  {_listed(one['top_items'])}"]
    if held:
        table += ["", "± is the standard error."]
    return "\n".join([title(line), "", *table])


def _listed(labels: list[Any]) -> str:
    shown = [str(x) if str(x).isprintable() else repr(x) for x in labels[:_MOST_LISTED]]
    return ", ".join(shown) + (", …" if len(labels) > _MOST_LISTED else "")


def _people(count: int, flagged: list[Any], undecided: list[Any]) -> str:
    parts = [f"{count:,}"]
    if flagged:
        parts.append(f"{len(flagged):,} flagged as random, and kept: {_listed(flagged)}")
    if undecided:
        parts.append(f"too few answers to tell for {len(undecided):,}: {_listed(undecided)}")
    return "; ".join(parts if flagged or undecided else [*parts, "nobody looks random"])


def _reliability(found: dict[str, Any], compared: str) -> dict[str, str]:
    def shown(name: str, form: str) -> str:
        return with_interval(Estimate(**found[name]), form)

    count = found["repeated_questions"]
    ceiling = f"none: it takes {FEWEST_REPEATED} truly repeated questions, and there are {count}"
    if found["ceiling"] is not None:
        ceiling = f"{shown('ceiling', '.1%')}, from {count:,} repeated questions"
    return {
        "ceiling": ceiling,
        "split-half": f"the {compared} correlate at {shown('split_half', '.3f')}",
        "seeds": f"the {compared} correlate at {shown('seeds', '.3f')}",
    }


def interval(estimate: Estimate | None) -> dict[str, float | None] | None:
    if estimate is None:
        return None
    return {name: x if math.isfinite(x) else None for name, x in estimate._asdict().items()}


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


def measures(score: Score) -> dict[str, Any]:
    values = {name: getattr(score, name) for name in _MEASURES}
    found = {k: v if math.isfinite(v) else None for k, v in values.items()}
    found["held_out"] = score.rows
    return found | ({"new_people": measures(score.new_people)} if score.new_people else {})


class Findings(NamedTuple):
    fit: Embedding
    judgments: Judgments
    score: Score | None
    reliability: "Reliability | None"
    labels: ItemLabels | None
    source: str
    caption: str
    command: str


def save_findings(found: Findings, paths: dict[str, Path | None]) -> None:
    """`paths` has that of each option."""
    fit, score = found.fit, found.score

    def save_people(path: Path) -> None:
        assert fit.people is not None
        write_people(path, fit.people.to_frame(score if score and score._by_person else None))

    def draw() -> "Figure":
        from compsearch_jax.plots import embeddings

        return embeddings.draw(fit, f"{found.source}: {found.caption}", found.labels)

    def write_report(path: Path) -> None:
        from compsearch_jax.plots.report.page import write_page

        figures = found.judgments, score, found.reliability
        write_page(path, fit, *figures, found.labels, found.source, found.command)

    with shown_as("note"):
        save_outputs(
            Output("the embedding", paths["--out"], lambda path: save(path, fit)),
            Output("the participants", paths["--people"], save_people),
            figure_output(paths["--plot"], draw),
            Output("the report", paths["--report"], write_report),
        )
