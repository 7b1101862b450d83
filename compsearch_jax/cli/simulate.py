"""`compsearch simulate`. The library is imported late, so that `--help` need not load JAX."""

import contextlib
import dataclasses
import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from compsearch_jax.cli import item_options as table
from compsearch_jax.cli import job
from compsearch_jax.cli.common import options_under, progress_bar, shown_as
from compsearch_jax.cli.outputs import Output, check_outputs, figure_output, save_outputs
from compsearch_jax.simulation.limits import DEFAULT_EPSILON, GROWTH_LAWS, MOST_LANES, STOPS
from compsearch_jax.sweeps import settings

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from compsearch_jax.simulation.runs import Runs

_synthetic = options_under("Synthetic items, uniform in the unit cube")
_search = options_under("The searches")
_output = options_under("Output")


def simulate(
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="ITEMS",
            help="Features or an embedding: .csv, .tsv, .txt, .npy, "
            ".npz or .mat. The .npz of a fit to "
            "preferences also gives the people.",
        ),
    ] = None,
    items: Annotated[
        str | None, _synthetic("N,...", "How many.", show_default=str(settings.DEFAULT_ITEMS))
    ] = None,
    dim: Annotated[
        str | None, _synthetic("D,...", "Their dimension.", show_default=str(settings.DEFAULT_DIM))
    ] = None,
    item_sets: Annotated[int, _synthetic("R", "Spread the searches over R sets of items.")] = 1,
    drop: table.Drop = None,
    standardize: table.Standardize = False,
    normalize: Annotated[
        bool, table.option("", "Scale each row of ITEMS to unit length.", "--normalize")
    ] = False,
    fit_cube: Annotated[
        bool, table.option("", "Centre and scale the items around [-1, 1]^d.", "--fit-cube")
    ] = False,
    id_column: table.IdColumn = None,
    variable: table.Variable = None,
    separator: table.Separator = None,
    decimal: table.Decimal = None,
    header: table.Header = None,
    setting: Annotated[
        str | None,
        _search(
            "NAME",
            "items: the target is an item. ideal-point: it is a point in [-1, 1]^d, and items are "
            "shown. continuous: it is a point in [0, 1]^d, and any points are shown. preference: "
            "it is a person from the crowd of a fit to preferences.",
            show_default="preference for such a fit, else items",
        ),
    ] = None,
    strategy: Annotated[
        str | None,
        _search(
            "SPEC,...",
            "For items: gauss, greedy, robust, gamma-ckl, informed, ig, ec2, random. For "
            "ideal-point: infogain, epmv, mcmv, random, gauss-cloud, act-rank, gauss, greedy. For "
            "continuous: gauss, backtrack, backtrack-heuristic, particle. For preference: "
            "preference, infogain, epmv, mcmv, random. Settings follow colons, "
            "as in mcmv:pairs=8000. module:name is your own. Each is compared with the first.",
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
    options: Annotated[
        int | None,
        _search(
            "K",
            "Options in a query: 2 to 16 for robust, informed, gamma-ckl and random among items; "
            "2 or 4 for gauss and greedy; otherwise 2.",
            show_default="2, or 4 for robust",
        ),
    ] = None,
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
        str | None,
        _search(
            "SPEC,...",
            "The model that answers. Add :unsure=0.05 for a person who sometimes can't tell, or "
            ":drift=0.01 for a target that moves. module:name is your own.",
            show_default="--model",
        ),
    ] = None,
    oracle_items: Annotated[
        Path | None,
        _search(
            "FILE",
            "Other features of the same items, from which the oracle answers. They are matched by "
            "id, and never scaled.",
            show_default="ITEMS",
        ),
    ] = None,
    oracle_read: Annotated[
        list[str] | None,
        table.option(
            "KEY=VALUE",
            "The same options for --oracle-items, as in drop=price: drop, id-column, variable, "
            "separator, decimal, header.",
        ),
    ] = None,
    flip_rate: Annotated[
        str | None,
        _search(
            "F,...",
            "The share of wrong answers from a bare model.",
            show_default=str(settings.DEFAULT_FLIP_RATE),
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
    claims: Annotated[
        bool | None,
        _output(
            "",
            "Report the probability claimed for the ten best items, and how often it held.",
            show_default="with --oracle-items",
        ),
    ] = None,
    out: Annotated[Path | None, _output("FILE", "Save every search, as .npz or .csv.")] = None,
    trace: Annotated[bool, _output("", "Also save every query, in a .npz.", "--trace")] = False,
    plot: Annotated[Path | None, _output("FILE", "Save a figure, as .png, .pdf or .svg.")] = None,
    paper_table: Annotated[
        Path | None, _output("FILE", "Save a table with intervals, as .tex or .md.", "--table")
    ] = None,
    growth: Annotated[
        str | None,
        _output("LAW", f"Fit the cost along --items or --dim: {', '.join(GROWTH_LAWS)}."),
    ] = None,
    checkpoint: job.Checkpoint = None,
    coordinator: job.Coordinator = None,
    processes: job.Processes = None,
    process_id: job.ProcessId = None,
) -> None:
    """Measure how many queries a search takes, against a simulated oracle.

    Lists run every combination.
    """
    import jax

    from compsearch_jax.cli import simulate_inputs, simulate_output
    from compsearch_jax.files import features as tables
    from compsearch_jax.sweeps import crowds, specs

    if leads := job.start(coordinator, processes, process_id):
        sources = {"the items": path, "the prior": Path(prior) if prior else None}
        sources["the oracle's items"] = oracle_items
        check_outputs(sources, {"--out": out, "--plot": plot, "--table": paper_table}, checkpoint)
    saves_npz = out is not None and out.suffix.lower() == ".npz"
    if trace and not saves_npz:
        raise ValueError("--trace needs --out with a .npz file")
    fit = crowds.preference_fit(path)
    place, stop = settings.choose_setting(setting, stop, has_crowd=fit is not None)
    measures_error = stop in settings.STOPS_WITH_ERRORS
    if curves and not (as_json and measures_error):
        raise ValueError("--curves needs --json, and --stop budget or volume")
    if place is settings.CONTINUOUS and path is not None:
        raise ValueError("--setting continuous has no items; omit ITEMS")

    given: dict[str, Any] = {"setting": setting, "stop": stop, "epsilon": epsilon, "lanes": lanes}
    given |= {"item_sets": item_sets, "options": options, "precision": precision}
    given |= {"curves": curves, "keep_searches": out is not None, "record": trace}
    given |= {"normalize": normalize, "claims": claims}
    if measures_error and oracle_items is None and not trace and (plot or saves_npz):
        given["record"] = "curves"
    for name, text in {"searches": searches, "budget": budget}.items():
        if text is not None:
            given[name] = specs.parse_argument(name, text, specs.parse_count)
    for name, text in {"items": items, "dim": dim, "within": within}.items():
        if text is not None:
            given[name] = specs.parse_list(name, text, specs.parse_count)
    for name, text in {"strategy": strategy or None, "model": model, "oracle": oracle}.items():
        if text is not None:
            given[name] = specs.parse_list(name, text, str)
    if flip_rate:
        given["flip_rate"] = specs.parse_list("flip_rate", flip_rate, specs.parse_rate)

    growing = [name for name in ("items", "dim") if len({*given.get(name, [])}) > 1]
    if growth is not None and (growth not in GROWTH_LAWS or not growing):
        raise ValueError(
            f"--growth takes one of {', '.join(GROWTH_LAWS)}, and needs several --items or --dim"
        )

    reading = table.read_options(drop, id_column, variable, separator, decimal, header)
    if path is None and (standardize or normalize or fit_cube or reading != tables.ReadOptions()):
        raise ValueError("--drop, --standardize and the other options for a table need ITEMS")
    if path is not None and (items is not None or dim is not None or item_sets != 1):
        raise ValueError("--items, --dim and --item-sets make synthetic items; omit them or ITEMS")
    if normalize and fit_cube:
        raise ValueError("--normalize would undo --fit-cube; give one of them")
    if oracle_items is not None and path is None:
        raise ValueError("--oracle-items needs ITEMS, the features that the strategy searches by")
    if oracle_read and oracle_items is None:
        raise ValueError("--oracle-read needs --oracle-items")
    is_reshaped = standardize or fit_cube or reading != tables.ReadOptions()
    if place is settings.PREFERENCE:
        crowds.check_arguments(fit, prior=prior, oracle_items=oracle_items)
        if is_reshaped:
            raise ValueError(
                "--standardize, --fit-cube and the other options for a table would move the items "
                "away from the fit's crowd; omit them"
            )
    features = None
    if fit is not None and not is_reshaped and prior is None:
        given["items"] = fit
    elif path is not None:
        features = simulate_inputs.read_items(path, reading)
    if prior is not None:
        given["prior"], features = simulate_inputs.take_prior(prior, features)
    if oracle_items is not None:
        given["oracle_items"] = simulate_inputs.read_oracle_items(
            oracle_items, oracle_read or [], id_column
        )
    if features is not None:
        values = tables.standardize(features.values) if standardize else features.values
        values = tables.fit_cube(values) if fit_cube else values
        given["items"] = dataclasses.replace(features, values=values)

    in_float64 = jax.enable_x64(float64 or jax.config.read("jax_enable_x64"))
    with in_float64, shown_as("note"), _importing_from_here():
        runs, failure = _sweep_and_print(seed, given, checkpoint, as_json)
        if leads:
            _save(runs, out, plot, paper_table)
        if growth is not None and failure is None:
            simulate_output.print_growth(runs, growing, growth, as_json)
    if failure is not None:
        raise failure


def _sweep_and_print(
    seed: int, given: dict[str, Any], folder: Path | None, as_json: bool
) -> tuple["Runs", OSError | None]:
    """Also return why printing the last run failed, if it did, so that all can still be saved."""
    import jax

    from compsearch_jax.cli.checkpointing import stoppable
    from compsearch_jax.cli.simulate_output import print_table
    from compsearch_jax.simulation.runs import Runs
    from compsearch_jax.simulation.statistics import Statistics
    from compsearch_jax.sweeps.sweep import sweep

    lines: list[dict[str, Any]] = []
    runs, failure, progress = Runs(), None, progress_bar(hidden=as_json)
    bar = progress.add_task("Searching", total=None)

    def on_run(run: Statistics) -> None:
        nonlocal failure
        if failure is not None:  # Nobody reads on, as after `| head -1`.
            raise failure
        lines.append(run.settings)
        try:
            if as_json:
                typer.echo(json.dumps(run.settings, allow_nan=False))
        except OSError as error:  # Standard output may be a file on a full disk, too.
            failure = error

    def on_progress(done: int, total: int) -> None:
        progress.update(bar, completed=done, total=total)
        stop_if_asked()

    try:
        with stoppable(folder) as stop_if_asked, progress:
            key = jax.random.key(seed)
            runs = sweep(key, on_run=on_run, on_progress=on_progress, checkpoint=folder, **given)
    finally:  # An interrupted sweep still shows the runs that it finished.
        try:
            if lines and not as_json:
                print_table(lines)
        except OSError as error:
            failure = error
    return runs, failure


@contextlib.contextmanager
def _importing_from_here() -> Iterator[None]:
    """Let module:name find a file in the current folder. It comes last, so it hides no library."""
    sys.path.append(here := str(Path.cwd()))
    try:
        yield
    finally:
        sys.path.remove(here)


def _save(runs: "Runs", out: Path | None, plot: Path | None, paper_table: Path | None) -> None:
    from compsearch_jax.files.save_and_load import save
    from compsearch_jax.plots.for_papers import write_table

    def draw() -> "Figure":
        from compsearch_jax.plots import searches

        return searches.draw(runs)

    save_outputs(
        Output("the searches", out, lambda path: save(path, runs)),
        figure_output(plot, draw),
        Output("the table", paper_table, lambda path: write_table(path, runs)),
    )
