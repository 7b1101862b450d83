"""The figures of `compsearch evaluate`, as JSON and for people."""

from typing import Any

import typer

from compsearch_jax.analysis.evaluation import Evaluation
from compsearch_jax.cli.common import print_rows
from compsearch_jax.cli.embed_output import interval, measures
from compsearch_jax.cli.simulate_output import with_error
from compsearch_jax.judgments.limits import PREFERENCE
from compsearch_jax.numerics.intervals import Estimate, with_interval


def figures(name: str, found: Evaluation) -> dict[str, Any]:
    line = {"embedding": name, "similarity": found.similarity} | measures(found.score)
    return line | {
        "temperature": found.temperature,
        "ceiling": interval(found.ceiling),
        "share_of_ceiling": found.share_of_ceiling,
        "accuracy_difference": interval(found.accuracy_difference),
        "nll_difference": interval(found.nll_difference),
        "correlations": found.correlations,
    }


def print_table(found: dict[str, Evaluation], kind: str) -> None:
    first, rows = next(iter(found.values())), []
    for name, one in found.items():
        shown = measures(one.score)
        error = shown["stderr_accuracy"]
        row = {"embedding": name, "by": one.similarity}
        row["accuracy %"] = with_error(100 * one.score.accuracy, error and 100 * error)
        row["nll"] = with_error(one.score.nll, shown["stderr_nll"])
        if kind == PREFERENCE:
            new = one.score.new_people
            row["new people %"] = "–" if new is None else f"{100 * new.accuracy:.1f}"
        if one.share_of_ceiling is not None:
            row["of ceiling"] = f"{one.share_of_ceiling:.1%}"
        if len(found) > 1:
            row["Δ accuracy"] = _difference(one.accuracy_difference, 100, "+.2f")
            row["Δ nll"] = _difference(one.nll_difference, 1, "+.4f")
            row |= {f"ρ{n}": f"{r:.2f}" for n, r in enumerate(one.correlations.values(), 1)}
        rows.append(row)
    typer.echo(f"{first.score.rows:,} judgments of kind {kind}\n")
    print_rows(rows, left=("embedding", "by"))
    typer.echo("± is the standard error.")
    if any(one.temperature for one in found.values()):
        typer.echo(
            "The nll by distance, cosine or dot is at the temperature that suits these rows."
        )
    if len(found) > 1:
        typer.echo("Δ is the paired difference from the first line, with its 95% interval.")
        typer.echo("ρ1 is the rank correlation with the similarities of line 1, and so on.")
    if (ceiling := first.ceiling) is None:
        typer.echo("There is no noise ceiling, since too few questions were truly repeated.")
    else:
        typer.echo(
            f"The noise ceiling of the repeated questions is {with_interval(ceiling, '.1%')}."
        )


def _difference(estimate: Estimate | None, factor: int, form: str) -> str:
    if estimate is None:
        return "–"
    return "{} [{}, {}]".format(*(format(factor * value, form) for value in estimate))
