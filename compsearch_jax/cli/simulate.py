"""`compsearch simulate`. The library is imported late, so that `--help` need not load JAX."""

import dataclasses
import functools
import itertools
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from compsearch_jax.cli import item_options as table
from compsearch_jax.cli import job, settings
from compsearch_jax.cli.common import options_under, progress_bar
from compsearch_jax.cli.outputs import Output, check_outputs, figure_output, save_outputs
from compsearch_jax.simulation.limits import DEFAULT_EPSILON, MOST_LANES, STOPS

if TYPE_CHECKING:
    from compsearch_jax.cli.sweep import Sweep
    from compsearch_jax.simulation.result import Result

_DEFAULT_ITEMS, _DEFAULT_DIM, _DEFAULT_FLIP_RATE = "1000", "5", "0.1"
_MOST_KEPT = 2**20
"""Of more searches than this, only the statistics are kept, unless they are to be saved."""


_synthetic = options_under("Synthetic items, uniform in the unit cube")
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
    drop: table.Drop = None,
    standardize: table.Standardize = False,
    fit_cube: Annotated[
        bool, table.option("", "Centre and scale the items around [-1, 1]^d.", "--fit-cube")
    ] = False,
    id_column: table.IdColumn = None,
    variable: table.Variable = None,
    separator: table.Separator = None,
    decimal: table.Decimal = None,
    header: table.Header = None,
    setting: Annotated[
        str,
        _search(
            "NAME",
            "items: the target is an item. ideal-point: it is a point in [-1, 1]^d, and items are "
            "shown. continuous: it is a point in [0, 1]^d, and any points are shown.",
        ),
    ] = "items",
    strategy: Annotated[
        str | None,
        _search(
            "SPEC,...",
            "For items: gauss, gamma-ckl, informed, ig, ec2, random. For ideal-point: infogain, "
            "epmv, mcmv, random, gauss-cloud, act-rank, gauss. For continuous: gauss, backtrack, "
            "backtrack-heuristic, particle. Settings follow colons, as in mcmv:pairs=8000. Each is "
            "compared with the first.",
            show_default=settings.by_setting("strategy"),
        ),
    ] = None,
    prior: Annotated[
        str | None,
        _search(
            "WEIGHTS",
            "How likely each item is the target: a column of ITEMS, a file, or zipf:S for "
            "1/row^S. A strategy with :prior=false is not told.",
        ),
    ] = None,
    options: Annotated[int, _search("K", "Options in a query: 2 or 4.")] = 2,
    model: Annotated[
        str | None,
        _search(
            "SPEC,...",
            "The model that the strategy assumes: probit:0.11, gamma-ckl:5, ckl, ste, tste:9 or "
            "logistic:1.56:normalized. Add :lapse=0.05 for misclicks. A bare name is calibrated.",
            show_default="the oracle, else the first strategy's own",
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
    stop: Annotated[
        str | None,
        _search(
            "RULE",
            f"When a search ends: {', '.join(STOPS)}.",
            show_default="shown for items, else budget",
        ),
    ] = None,
    epsilon: Annotated[
        float | None,
        _search(
            "E", "--stop volume ends at det(cov)^(1/d) < E.", show_default=str(DEFAULT_EPSILON)
        ),
    ] = None,
    budget: Annotated[
        str | None,
        _search(
            "M",
            "The most queries in a search.",
            show_default=settings.by_setting("budget")
            + f"; {settings.DEFAULT_STAGES} stages for backtrack",
        ),
    ] = None,
    searches: Annotated[
        str | None,
        _search("B", "Searches in each run.", show_default=settings.by_setting("searches")),
    ] = None,
    precision: Annotated[
        float | None,
        _search("E", "In place of --searches, go on until the standard error is below E."),
    ] = None,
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
    curves: Annotated[
        bool, _output("", "Add the errors after each query to the JSON.", "--curves")
    ] = False,
    out: Annotated[Path | None, _output("FILE", "Save every search, as .npz or .csv.")] = None,
    trace: Annotated[bool, _output("", "Also save every query, in a .npz.", "--trace")] = False,
    plot: Annotated[Path | None, _output("FILE", "Save a figure, as .png, .pdf or .svg.")] = None,
    checkpoint: job.Checkpoint = None,
    coordinator: job.Coordinator = None,
    processes: job.Processes = None,
    process_id: job.ProcessId = None,
) -> None:
    """Measure how many queries a search takes, against a simulated oracle.

    Lists run every combination.
    """
    import jax

    from compsearch_jax.cli import simulate_inputs, specs
    from compsearch_jax.cli.conditions import Calibrator
    from compsearch_jax.cli.strategies import parse_strategy
    from compsearch_jax.cli.sweep import Shape, Sweep, check_sizes
    from compsearch_jax.files import features as tables
    from compsearch_jax.models.spec import parse_model
    from compsearch_jax.numerics.checks import check_number

    def listed(text: str | None, option: str, parse: Any) -> list[Any]:
        return [None] if text is None else specs.parse_list(text, option, parse)

    def count(text: str | None, option: str) -> Any:
        return None if text is None else specs.parse_option(text, option, specs.parse_count)

    if leads := job.start(coordinator, processes, process_id):
        sources = {"the items": path, "the prior": Path(prior) if prior else None}
        check_outputs(sources, {"--out": out, "--plot": plot}, checkpoint)
    if precision is not None:
        check_number("--precision", precision, zero=False)
        if searches is not None or item_sets != 1:
            raise ValueError(
                "--precision sets the searches on one set of items; omit --searches and --item-sets"
            )
    if trace and (out is None or out.suffix.lower() != ".npz"):
        raise ValueError("--trace needs --out with a .npz file")
    place, stop = settings.choose_setting(setting, stop)
    measures_error = stop in ("budget", "volume")
    if epsilon is not None and stop != "volume":
        raise ValueError("--epsilon needs --stop volume")
    if curves and not (as_json and measures_error):
        raise ValueError("--curves needs --json, and --stop budget or volume")
    if prior is not None and place is not settings.ITEMS:
        raise ValueError("--prior weighs items as targets, so it needs --setting items")
    if place is settings.CONTINUOUS and (path or items or item_sets != 1):
        raise ValueError("--setting continuous has no items; omit ITEMS, --items and --item-sets")
    strategies = listed(
        strategy or place.strategy, "--strategy", functools.partial(parse_strategy, place)
    )
    models = listed(model, "--model", parse_model)
    oracles = listed(oracle, "--oracle", parse_model)
    rates = listed(flip_rate or _DEFAULT_FLIP_RATE, "--flip-rate", specs.parse_rate)
    reading = table.read_options(drop, id_column, variable, separator, decimal, header)
    shapes: list[Shape]
    if path is None:
        if standardize or fit_cube or reading != tables.ReadOptions():
            raise ValueError("--drop, --standardize and the other options for a table need ITEMS")
        features = None
        counts = listed(_DEFAULT_ITEMS if items is None else items, "--items", specs.parse_count)
        dims = listed(_DEFAULT_DIM if dim is None else dim, "--dim", specs.parse_count)
        shapes = list(itertools.product([None] if place is settings.CONTINUOUS else counts, dims))
    elif items is not None or dim is not None or item_sets != 1:
        raise ValueError("--items, --dim and --item-sets make synthetic items; omit them or ITEMS")
    else:
        features = simulate_inputs.read_items(path, reading)
    weights = values = None
    if prior is not None:
        weights, features = simulate_inputs.take_prior(prior, features)
    if features is not None:
        values = tables.standardize(features.values) if standardize else features.values
        values = tables.fit_cube(values) if fit_cube else values
        features, shapes = dataclasses.replace(features, values=values), [values.shape]
        if place is settings.IDEAL_POINT:
            simulate_inputs.note_if_off_the_cube(values)
    each_run, most = count(searches, "--searches") or place.searches, count(budget, "--budget")
    streams = out is None and item_sets == 1 and (precision is not None or each_run > _MOST_KEPT)
    check_sizes(shapes, each_run, item_sets, most, streams)
    for one, shape in itertools.product(strategies, shapes):
        one.check(*shape, options)

    with jax.enable_x64(float64 or jax.config.read("jax_enable_x64")):
        conditions = {
            dim: Calibrator(values, dim, place.low).conditions(strategies, models, oracles, rates)
            for dim in {dim for _, dim in shapes}
        }
        if flip_rate and all(c.flip_rate is None for c in conditions[shapes[0][1]]):
            typer.echo("note: --flip-rate is unused, since no model is left to calibrate", err=True)
        for one in strategies if model and oracle else ():
            if not all(isinstance(spec.model, one.kind.assumes) for spec in models):
                typer.echo(f"note: {one.name} ignores a --model that it cannot assume", err=True)
        wants_curves = measures_error and (curves or plot or (out and out.suffix.lower() == ".npz"))
        sweep = Sweep(
            features=features,
            shapes=shapes,
            conditions=conditions,
            setting=place,
            prior=weights,
            prior_spec=prior,
            options=options,
            item_sets=item_sets,
            searches=None if precision else each_run,
            precision=precision,
            streams=streams,
            stop=stop,
            epsilon=epsilon,
            budget=most,
            seed=seed,
            lanes=lanes,
            record=trace or ("curves" if wants_curves else False),
            list_curves=curves,
            within=listed(within, "--within", specs.parse_count),
        )
        results: list[Result] = []
        try:
            _run(sweep, checkpoint, as_json, results)
        finally:  # Standard output may be a file on a full disk, too.
            if leads and len(results) == sweep.count_runs():
                _save(results, out, plot)


def _run(sweep: "Sweep", folder: Path | None, as_json: bool, results: list["Result"]) -> None:
    """Print each run, and add it to `results`."""
    from compsearch_jax.cli.checkpointing import checkpointing
    from compsearch_jax.cli.table import print_table
    from compsearch_jax.files.states import pack_searches, unpack_searches

    try:
        with (
            checkpointing(folder, "simulate", sweep.identity) as saver,
            progress_bar(hidden=as_json) as progress,
        ):
            bar, parts = progress.add_task("Searching", total=None), unpack_searches(saver.earlier)

            def on_progress(done: int, planned: int) -> None:
                progress.update(bar, completed=done, total=planned)
                saver.offer(lambda: pack_searches(parts))

            for result in sweep.run(parts, on_progress):
                results.append(result)
                if as_json:
                    typer.echo(json.dumps(result.settings, allow_nan=False))
    finally:  # An interrupted sweep still shows the runs that it finished.
        if results and not as_json:
            print_table([result.settings for result in results])


def _save(results: list["Result"], out: Path | None, plot: Path | None) -> None:
    from compsearch_jax.files.results import save

    def draw() -> Any:
        from compsearch_jax.plots import searches

        return searches.draw(results)

    save_outputs(
        Output("the searches", out, lambda path: save(path, results)), figure_output(plot, draw)
    )
