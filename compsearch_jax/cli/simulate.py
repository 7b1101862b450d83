"""`compsearch simulate`. The library is imported late, so that `--help` need not load JAX."""

import dataclasses
import itertools
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from compsearch_jax.cli.common import check_outputs, options_under, progress_bar, save_figure
from compsearch_jax.simulation.limits import DEFAULT_BUDGET, DEFAULT_SEARCHES, MOST_LANES, STOPS

if TYPE_CHECKING:
    from compsearch_jax.cli.sweep import Sweep
    from compsearch_jax.simulation.result import Result

_DEFAULT_ITEMS, _DEFAULT_DIM, _DEFAULT_FLIP_RATE = "1000", "5", "0.1"


_synthetic = options_under("Synthetic items, uniform in the unit cube")
_table = options_under("Reading ITEMS")
_search = options_under("The searches")
_output = options_under("Output")


def simulate(
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="ITEMS", help="Features or an embedding: .csv, .tsv, .txt, .npy, .npz or .mat."
        ),
    ] = None,
    items: Annotated[
        str | None, _synthetic("N,...", "How many.", show_default=_DEFAULT_ITEMS)
    ] = None,
    dim: Annotated[
        str | None, _synthetic("D,...", "Their dimension.", show_default=_DEFAULT_DIM)
    ] = None,
    item_sets: Annotated[int, _synthetic("R", "Spread the searches over R sets of items.")] = 1,
    drop: Annotated[
        list[str] | None, _table("COLUMN", "Leave out a column, by name or number.")
    ] = None,
    standardize: Annotated[
        bool, _table("", "Give each column mean 0 and deviation 1.", "--standardize")
    ] = False,
    id_column: Annotated[str | None, _table("COLUMN", "The column of ids.")] = None,
    variable: Annotated[str | None, _table("NAME", "The array in a .npz or .mat file.")] = None,
    separator: Annotated[str | None, _table("CHAR", "A character, tab or space.")] = None,
    decimal: Annotated[str | None, _table("CHAR", "The decimal mark.")] = None,
    header: Annotated[bool | None, _table("", "Whether the first row holds names.")] = None,
    strategy: Annotated[
        str, _search("SPEC,...", "gauss, or as in gauss:options=4:repeat=false.")
    ] = "gauss",
    options: Annotated[int, _search("K", "Options in a query: 2 or 4.")] = 2,
    model: Annotated[
        str | None,
        _search(
            "SPEC,...",
            "The model that the strategy assumes: probit:0.11, gamma-ckl:5, ckl, ste, tste:9 or "
            "logistic:1.56:normalized. Add :lapse=0.05 for misclicks. A bare name is calibrated.",
            show_default="the oracle, else probit",
        ),
    ] = None,
    oracle: Annotated[
        str | None, _search("SPEC,...", "The model that answers.", show_default="--model")
    ] = None,
    flip_rate: Annotated[
        str | None,
        _search(
            "F,...",
            "The share of wrong answers from a bare model.",
            show_default=_DEFAULT_FLIP_RATE,
        ),
    ] = None,
    stop: Annotated[str, _search("RULE", f"When a search ends: {', '.join(STOPS)}.")] = "shown",
    budget: Annotated[int, _search("M", "The most queries in a search.")] = DEFAULT_BUDGET,
    searches: Annotated[str, _search("B", "Searches in each run.")] = str(DEFAULT_SEARCHES),
    seed: Annotated[
        int, _search("S", "Fixes items, targets and answers.", min=0, max=2**32 - 1)
    ] = 0,
    float64: Annotated[bool, _search("", "Compute in float64.", "--float64")] = False,
    lanes: Annotated[
        int | None,
        _search("L", "Searches that a core or GPU runs together.", min=1, max=MOST_LANES),
    ] = None,
    within: Annotated[str, _output("M,...", "Report the share found within M queries.")] = "20",
    as_json: Annotated[bool, _output("", "Print one JSON object a run.", "--json")] = False,
    out: Annotated[Path | None, _output("FILE", "Save every search, as .npz or .csv.")] = None,
    trace: Annotated[bool, _output("", "Also save every query, in a .npz.", "--trace")] = False,
    plot: Annotated[Path | None, _output("FILE", "Save a figure, as .png, .pdf or .svg.")] = None,
) -> None:
    """Measure how many queries a search takes, against a simulated oracle.

    Lists run every combination.
    """
    import jax

    from compsearch_jax.cli import specs
    from compsearch_jax.cli.conditions import Calibrator
    from compsearch_jax.cli.sweep import Sweep, check_sizes
    from compsearch_jax.files.features import ReadOptions
    from compsearch_jax.models.hyperplane import Probit
    from compsearch_jax.models.spec import parse_model

    def listed(text: str | None, option: str, parse: Any) -> list[Any]:
        return [None] if text is None else specs.parse_list(text, option, parse)

    check_outputs({"the items": path}, out, plot)
    if trace and (out is None or out.suffix.lower() != ".npz"):
        raise ValueError("--trace needs --out with a .npz file")
    if stop not in STOPS:
        raise ValueError(f"--stop must be one of {', '.join(STOPS)}; got {stop!r}")
    strategies = listed(strategy, "--strategy", specs.parse_strategy)
    models = listed(model, "--model", parse_model)
    oracles = listed(oracle, "--oracle", parse_model)
    rates = listed(flip_rate or _DEFAULT_FLIP_RATE, "--flip-rate", specs.parse_rate)
    reading = ReadOptions(
        drop=drop or (),
        id_column=id_column,
        variable=variable,
        separator=separator,
        decimal=decimal,
        header=header,
    )
    if path is None:
        if standardize or reading != ReadOptions():
            raise ValueError("--drop, --standardize and the other options for a table need ITEMS")
        features = None
        counts = listed(_DEFAULT_ITEMS if items is None else items, "--items", specs.parse_count)
        dims = listed(_DEFAULT_DIM if dim is None else dim, "--dim", specs.parse_count)
        shapes = list(itertools.product(counts, dims))
    else:
        if items is not None or dim is not None or item_sets != 1:
            raise ValueError(
                "--items, --dim and --item-sets make synthetic items; omit them or ITEMS"
            )
        features = _read(path, reading, standardize)
        shapes = [features.values.shape]
    each_run = specs.parse_option(searches, "--searches", specs.parse_count)
    check_sizes(shapes, each_run, item_sets, budget)

    with jax.enable_x64(float64 or jax.config.read("jax_enable_x64")):
        values = None if features is None else features.values
        conditions = {
            dim: Calibrator(values, dim).conditions(models, oracles, rates)
            for dim in {dim for _, dim in shapes}
        }
        if flip_rate and all(c.flip_rate is None for c in conditions[shapes[0][1]]):
            typer.echo("note: --flip-rate is unused, since no model is left to calibrate", err=True)
        if model and oracle and not all(isinstance(spec.model, Probit) for spec in models):
            typer.echo("note: gauss assumes Probit, so it ignores any other --model", err=True)
        sweep = Sweep(
            features=features,
            shapes=shapes,
            conditions=conditions,
            strategies=strategies,
            options=options,
            item_sets=item_sets,
            searches=each_run,
            stop=stop,
            budget=budget,
            seed=seed,
            lanes=lanes,
            record=trace,
            within=listed(within, "--within", specs.parse_count),
        )
        results = _run(sweep, as_json)
    _save(results, out, plot)


def _read(path: Path, reading: Any, scaled: bool) -> Any:
    from compsearch_jax.files.features import standardize
    from compsearch_jax.files.tables import read_features

    features = read_features(path, reading)
    for note in features.notes:
        typer.echo(f"note: {note}", err=True)
    return (
        dataclasses.replace(features, values=standardize(features.values)) if scaled else features
    )


def _run(sweep: "Sweep", as_json: bool) -> list["Result"]:
    from compsearch_jax.cli.figures import print_table

    results = []
    try:
        with progress_bar(hidden=as_json) as progress:
            bar = progress.add_task("Searching", total=sweep.total)
            for result in sweep.run(lambda done: progress.update(bar, completed=done)):
                results.append(result)
                if as_json:
                    typer.echo(json.dumps(result.settings, allow_nan=False))
    finally:  # An interrupted sweep still shows the runs that it finished.
        if results and not as_json:
            print_table([result.settings for result in results])
    return results


def _save(results: list["Result"], out: Path | None, plot: Path | None) -> None:
    from compsearch_jax.files.results import save

    if out is not None:
        save(out, results)
        typer.echo(f"Saved the searches to {out}", err=True)
    if plot is not None:
        from compsearch_jax.plots.searches import draw

        save_figure(draw(results), plot)
