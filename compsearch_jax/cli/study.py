"""`compsearch study`. The library is imported late, so that `--help` need not load JAX."""

import json
import runpy
from pathlib import Path
from typing import Annotated

import typer

from compsearch_jax.cli.common import progress_bar, shown_as
from compsearch_jax.cli.outputs import Output, check_no_answers, save_outputs
from compsearch_jax.studies.harness import catalogue


def study(
    name: Annotated[
        str | None,
        typer.Argument(metavar="NAME", help="A study, or a .py file of yours with run(study)."),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Run a small version.")] = False,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the files go.")] = Path("results"),
    figure: Annotated[str, typer.Option(metavar="FORMAT", help="png, pdf or svg.")] = "png",
    data: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The data sets.", show_default="$COMPSEARCH_DATA"),
    ] = None,
    seed: Annotated[
        int, typer.Option(metavar="S", help="Fixes all random numbers.", min=0, max=2**32 - 1)
    ] = 0,
    source: Annotated[
        bool, typer.Option("--source", help="Print the study's file, to start your own from.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, an object a line.")] = False,
) -> None:
    """Repeat an experiment of the papers: a figure, its numbers and its settings.

    With no NAME, list the studies.
    """
    if name is None:
        for name, path in catalogue.built_in().items():
            line = {"study": name, "title": catalogue.title_of(path)}
            typer.echo(json.dumps(line) if as_json else f"{name:<20}{line['title']}")
        return
    name, path = catalogue.locate(name)
    if source:
        typer.echo(path.read_bytes(), nl=False)
        return

    from rich.progress import SpinnerColumn, TextColumn, TimeElapsedColumn

    from compsearch_jax.cli.compile_cache import keep_compiled_programs
    from compsearch_jax.host.atomic import check_folder, check_room
    from compsearch_jax.studies.harness.study import Study

    check_folder(out)
    check_room(out / name)
    keep_compiled_programs()
    if not callable(run := runpy.run_path(str(path)).get("run")):
        raise ValueError(f"{path}: a study needs a function run(study)")
    one = Study(name, title=catalogue.title_of(path), seed=seed, quick=quick, data=data)
    for file in one._paths(out, figure):
        if file.is_dir():
            raise ValueError(f"{file}: this is a folder")
        check_no_answers(file)
    columns = SpinnerColumn(), TextColumn("{task.description}", markup=False), TimeElapsedColumn()
    with shown_as("note"), progress_bar(*columns, hidden=as_json) as progress:
        bar = progress.add_task(name, total=None)
        one._on_series = lambda series: progress.update(bar, description=f"done: {series}")
        run(one)
    one._check_panels()
    save_outputs(
        Output("the study", out, lambda folder: one.save(folder, figure=figure)), quiet=True
    )
    numbers, record, picture = one._paths(out, figure)
    files = {"figure": str(picture), "numbers": str(numbers), "record": str(record)}
    if as_json:
        typer.echo(json.dumps(json.loads(record.read_bytes()) | files))
    else:
        for what, found in one._estimates.items():
            value, low, high = ("–" if x is None else f"{x:.3g}" for x in found.values())
            typer.echo(f"{what}: {value} [{low}, {high}]")
        typer.echo(f"Saved {picture}, its numbers in {numbers} and its settings in {record}")
