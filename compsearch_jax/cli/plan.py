"""`compsearch plan`. The library is imported late, so that `--help` need not load JAX."""

import json
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated, Any

import typer

from compsearch_jax.cli.common import options_under, print_rows, progress_bar, shown_as
from compsearch_jax.cli.compile_cache import keep_compiled_programs
from compsearch_jax.cli.outputs import check_outputs, figure_output, save_outputs
from compsearch_jax.collection import limits

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from compsearch_jax.collection.forecast import Forecast
    from compsearch_jax.embedding.result import Embedding

_study = options_under("The study")
_people = options_under("The simulated people")
_output = options_under("Output")


def plan(
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="[PILOT]",
            help="What embed made of a pilot's answers. It is taken as the truth.",
            show_default="normal items",
        ),
    ] = None,
    items: Annotated[
        int | None, _study("N", "How many.", show_default=f"{limits.PLAN_ITEMS}, or the pilot's")
    ] = None,
    dim: Annotated[
        int | None, _study("D", "Of the fits.", show_default=f"{limits.PLAN_DIM}, or the pilot's")
    ] = None,
    answers: Annotated[
        int | None,
        _study(
            "M",
            "Of an adaptive study. A random one goes on to six times as many.",
            show_default=f"{limits.PLAN_ANSWERS_A_COORDINATE} × items × dim",
        ),
    ] = None,
    accuracy: Annotated[
        float | None, _study("A", "Find the answers that order this share of triplets rightly.")
    ] = None,
    kind: Annotated[str, _study("KIND", f"{' or '.join(limits.TASKS)}.", "--kind")] = "triplet",
    random_share: Annotated[
        float, _study("S", "Of an adaptive study's questions.", min=0, max=1)
    ] = limits.RANDOM_SHARE,
    model: Annotated[
        str | None,
        _people(
            "SPEC",
            "How they answer, such as gamma-ckl or probit:lapse=0.05.",
            show_default=f"the pilot's, or {limits.PLAN_MODEL}",
        ),
    ] = None,
    flip_rate: Annotated[
        float | None,
        _people(
            "R",
            "The share of random triplets that they get wrong.",
            show_default=f"the pilot's, or {limits.PLAN_FLIP_RATE}",
        ),
    ] = None,
    collections: Annotated[
        int, _people("K", "How many studies to simulate in each way.")
    ] = limits.PLAN_COLLECTIONS,
    seed: Annotated[int, _people("S", "Fixes all of them.", min=0, max=2**32 - 1)] = 0,
    as_json: Annotated[bool, _output("", "Print one JSON object.", "--json")] = False,
    plot: Annotated[Path | None, _output("FILE", "Save a figure, as .png, .pdf or .svg.")] = None,
) -> None:
    """Simulate a study with random and with chosen questions, to see how many answers it needs."""
    import jax
    from rich.progress import BarColumn, TimeElapsedColumn

    import compsearch_jax as cs
    from compsearch_jax.collection.forecast import check_accuracy

    check_outputs({"the pilot": path}, {"--plot": plot})
    if accuracy is not None:
        check_accuracy(accuracy)
    keep_compiled_programs()
    began, columns = perf_counter(), ("simulating", BarColumn(), TimeElapsedColumn())
    with shown_as("warning"), progress_bar(*columns, hidden=as_json) as progress:
        bar = progress.add_task("", total=1)
        forecast = cs.plan_collection(
            jax.random.key(seed),
            _pilot(path) if path else None,
            items=items,
            dim=dim,
            answers=answers,
            kind=kind,
            model=model,
            flip_rate=flip_rate,
            collections=collections,
            random_share=random_share,
            on_progress=lambda done: progress.update(bar, completed=done),
        )
    line = _figures(forecast, accuracy, random_share, seed, perf_counter() - began)
    try:
        if as_json:
            typer.echo(json.dumps(line, allow_nan=False))
        else:
            _print_for_people(line)
    finally:  # Standard output may be a file on a full disk, too.
        save_outputs(figure_output(plot, lambda: _figure(forecast, line)))


def _pilot(path: Path) -> "Embedding":
    from compsearch_jax.cli.embed_inputs import earlier_embedding

    try:
        return earlier_embedding(path, "PILOT")
    except ValueError as error:
        raise ValueError(f"{error}; a pilot is what embed --out saves") from error


def _figures(
    forecast: "Forecast", accuracy: float | None, random_share: float, seed: int, seconds: float
) -> dict[str, Any]:
    """Plain values, with None for what is undefined."""
    import jax

    import compsearch_jax
    from compsearch_jax.cli.embed_output import interval
    from compsearch_jax.models.spec import describe_model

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


def _title(line: dict[str, Any]) -> str:
    from compsearch_jax.models.spec import short_model

    fitted = f", fitted in {line['dim']}" if line["dim"] != line["true_dim"] else ""
    return (
        f"{line['collections']} simulated studies in each way: {line['items']:,} items in "
        f"{line['true_dim']} dimensions{fitted}, {line['kind']} answers by "
        f"{short_model(line['model'])}"
    )


def _figure(forecast: "Forecast", line: dict[str, Any]) -> "Figure":
    from compsearch_jax.plots import collections

    return collections.draw(forecast, line["accuracy"], _title(line))


def _print_for_people(line: dict[str, Any]) -> None:
    typer.echo(f"{_title(line)}\n")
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
