"""The figures of a plan, as JSON and for people."""

from typing import TYPE_CHECKING, Any

import jax
import typer

import compsearch_jax
from compsearch_jax.cli.common import print_rows
from compsearch_jax.cli.embed_output import interval
from compsearch_jax.collection.forecast import Forecast
from compsearch_jax.models.spec import describe_model, short_model

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def figures(
    forecast: Forecast, accuracy: float | None, random_share: float, seed: int, seconds: float
) -> dict[str, Any]:
    """Plain values, with None for what is undefined."""
    frame = forecast.to_frame()
    line = {name: getattr(forecast, name) for name in ("items", "dim", "true_dim", "kind")}
    line |= {"model": describe_model(forecast.model), "random_share": random_share}
    line |= {"collections": len(forecast.errors["random"]), "ratio": interval(forecast.ratio)}
    for name in forecast.answers:
        line[name] = frame[frame.sampling == name].drop(columns="sampling").to_dict("list")
    line["accuracy"] = accuracy
    if accuracy is not None:
        line["needed"] = {name: interval(one) for name, one in forecast.needed(accuracy).items()}
    line |= {"seconds": seconds, "backend": jax.default_backend()}
    return line | {"seed": seed, "version": compsearch_jax.__version__}


def title(line: dict[str, Any]) -> str:
    fitted = f", fitted in {line['dim']}" if line["dim"] != line["true_dim"] else ""
    return (
        f"{line['collections']} simulated studies in each way: {line['items']:,} items in "
        f"{line['true_dim']} dimensions{fitted}, {line['kind']} answers by "
        f"{short_model(line['model'])}"
    )


def figure(forecast: Forecast, line: dict[str, Any]) -> "Figure":
    from compsearch_jax.plots import collections

    return collections.draw(forecast, line["accuracy"], title(line))


def print_for_people(line: dict[str, Any]) -> None:
    typer.echo(f"{title(line)}\n")
    rows = {}
    for name in "random", "adaptive":
        for count, *ends in zip(*line[name].values(), strict=True):
            if name == "random":
                rows[count] = {"answers": f"{count:,}", "an item": f"{count / line['items']:,.0f}"}
            if count in rows:
                rows[count][f"{name} questions"] = "{:.1%} [{:.1%}, {:.1%}]".format(*ends)
    print_rows(
        [row | {"adaptive questions": row.get("adaptive questions", "")} for row in rows.values()],
        (),
    )
    typer.echo("These are the triplets that a fit orders unlike the truth, with 95% intervals.")
    if line["ratio"] is None:
        typer.echo(
            "There is no ratio: a curve stays near chance, or random questions do not pass the "
            "last adaptive error within this plan."
        )
    else:
        times = _with_interval(line["ratio"], ".1f", "times as many answers")
        typer.echo(f"For the last adaptive error, random questions need {times}.")
    for name, needed in line.get("needed", {}).items():
        what = "are out of this plan's reach; try more --answers"
        if needed is not None:
            what = f"need {_with_interval(needed, ',.0f', 'answers')}"
            if needed["value"] > line[name]["answers"][-1]:
                what += ", if the curve goes on as it ends; more --answers would show that"
        typer.echo(f"For an accuracy of {line['accuracy']:g}, {name} questions {what}.")


def _with_interval(found: dict[str, float | None], form: str, unit: str) -> str:
    ends = "" if found["low"] is None else f" ({found['low']:{form}} to {found['high']:{form}})"
    return f"{found['value']:{form}} {unit}{ends}"
