"""`compsearch plan`. The library is imported late, so that `--help` need not load JAX."""

import json
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Annotated

import typer

from compsearch_jax.cli.cache import keep_compiled_programs
from compsearch_jax.cli.common import options_under, progress_bar, shown_as
from compsearch_jax.cli.outputs import check_outputs, figure_output, save_outputs
from compsearch_jax.collection import limits

if TYPE_CHECKING:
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
    from compsearch_jax.cli import plan_report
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
    line = plan_report.figures(forecast, accuracy, random_share, seed, perf_counter() - began)
    try:
        if as_json:
            typer.echo(json.dumps(line, allow_nan=False))
        else:
            plan_report.print_for_people(line)
    finally:  # Standard output may be a file on a full disk, too.
        save_outputs(figure_output(plot, lambda: plan_report.figure(forecast, line)))


def _pilot(path: Path) -> "Embedding":
    from compsearch_jax.cli.embed_inputs import earlier_embedding

    try:
        return earlier_embedding(path, "PILOT")
    except ValueError as error:
        raise ValueError(f"{error}; a pilot is what embed --out saves") from error
