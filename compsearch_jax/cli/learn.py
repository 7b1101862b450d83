"""`compsearch learn`. The library is imported late, so that `--help` need not load JAX."""

import dataclasses
import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from compsearch_jax.cli import item_options as table
from compsearch_jax.cli import job
from compsearch_jax.cli.common import options_under, progress_bar, shown_as
from compsearch_jax.cli.outputs import Output, check_outputs, figure_output, save_outputs
from compsearch_jax.embedding.limits import LEARNING_METHODS
from compsearch_jax.learning.limits import (
    DEFAULT_SEARCHES,
    FROM_FEATURES,
    FROM_NOTHING,
    MOST_ITEMS,
    STRATEGIES,
    with_defaults,
)

if TYPE_CHECKING:
    import numpy as np

    from compsearch_jax.files.features import Features

_DEFAULT_ITEMS, _DEFAULT_HIDDEN_DIM, _DEFAULT_FLIP_RATE = 500, 5, 0.1

_synthetic = options_under("Synthetic hidden features, uniform in the unit cube")
_start = options_under("Starting from features")
_search = options_under("The searches")
_fit = options_under("The embedding")
_output = options_under("Output")


def learn(
    path: Annotated[
        Path | None,
        typer.Argument(metavar="ITEMS", help="The hidden features, which only the oracle sees."),
    ] = None,
    items: Annotated[
        int | None,
        _synthetic("N", "How many.", min=3, max=MOST_ITEMS, show_default=str(_DEFAULT_ITEMS)),
    ] = None,
    hidden_dim: Annotated[
        int | None,
        _synthetic("D", "Their dimension.", min=1, max=1024, show_default=str(_DEFAULT_HIDDEN_DIM)),
    ] = None,
    start: Annotated[
        Path | None,
        _start(
            "FEATURES",
            "Features of the same items to begin from, matched by id.",
            show_default="none",
        ),
    ] = None,
    normalize: Annotated[
        bool, _start("", "Scale each of their rows to unit length.", "--normalize")
    ] = False,
    start_read: Annotated[
        list[str] | None,
        _start(
            "KEY=VALUE",
            "How to read them, as in drop=price: drop, id-column, variable, separator, decimal, "
            "header.",
        ),
    ] = None,
    drop: table.Drop = None,
    standardize: table.Standardize = False,
    id_column: table.IdColumn = None,
    variable: table.Variable = None,
    separator: table.Separator = None,
    decimal: table.Decimal = None,
    header: table.Header = None,
    searches: Annotated[str, _search("B", "How many.")] = str(DEFAULT_SEARCHES),
    strategy: Annotated[
        str | None,
        _search(
            "NAME",
            f"{', '.join(STRATEGIES)}.",
            show_default=f"{FROM_NOTHING[0]}; with --start, {FROM_FEATURES[0]}",
        ),
    ] = None,
    options: Annotated[
        int | None,
        _search(
            "K",
            "Options in a query: 2 to 16; for gauss and greedy 2 or 4.",
            show_default=f"{FROM_NOTHING[1]}; with --start, {FROM_FEATURES[1]}",
        ),
    ] = None,
    oracle: Annotated[
        str, _search("SPEC", "The model that answers. A bare name is calibrated.")
    ] = "probit",
    flip_rate: Annotated[str, _search("F", "The share of wrong answers from a bare oracle.")] = str(
        _DEFAULT_FLIP_RATE
    ),
    prior: Annotated[
        str | None,
        _search("WEIGHTS", "How likely each item is the target: a column, a file, or zipf:S."),
    ] = None,
    budget: Annotated[
        str | None,
        _search("M", "The most queries in a search.", show_default="enough to show every item"),
    ] = None,
    seed: Annotated[int, _search("S", "Fixes all random numbers.", min=0, max=2**32 - 1)] = 0,
    dim: Annotated[
        str | None,
        _fit(
            "D|auto", "Its dimension.", show_default="the hidden features', or --start's if larger"
        ),
    ] = None,
    model: Annotated[
        str, _fit("SPEC", "Its model. A bare name leaves the parameter to the learner.")
    ] = "probit",
    method: Annotated[str, _fit("NAME", f"{', '.join(LEARNING_METHODS)}.")] = "variational",
    refits: Annotated[
        str | None,
        _fit("B,...", "Refit after so many searches.", show_default="16, 32, … then each 25% more"),
    ] = None,
    float64: Annotated[bool, _fit("", "Compute in float64.", "--float64")] = False,
    as_json: Annotated[bool, _output("", "Print one JSON object.", "--json")] = False,
    out: Annotated[
        Path | None, _output("FILE", "Save all as .npz, or the embedding alone as .csv.")
    ] = None,
    judgments: Annotated[
        Path | None, _output("FILE", "Save the answers as a .csv that embed reads.")
    ] = None,
    plot: Annotated[Path | None, _output("FILE", "Save a figure, as .png, .pdf or .svg.")] = None,
    checkpoint: job.Checkpoint = None,
    coordinator: job.Coordinator = None,
    processes: job.Processes = None,
    process_id: job.ProcessId = None,
) -> None:
    """Learn2Search: learn from simulated searches how people see the items."""
    import jax
    import numpy as np

    import compsearch_jax as cs
    from compsearch_jax.cli import embed_inputs, learn_output, simulate_inputs
    from compsearch_jax.cli.checkpointing import stoppable
    from compsearch_jax.files import features as tables
    from compsearch_jax.learning.result import with_ids
    from compsearch_jax.models.spec import parse_model
    from compsearch_jax.sweeps import specs
    from compsearch_jax.sweeps.conditions import Calibrator

    if not job.start(coordinator, processes, process_id):
        out = judgments = plot = None
    sources = {"the items": path, "the prior": Path(prior) if prior else None}
    sources["the start features"] = start
    check_outputs(
        sources,
        {"--out": out, "--judgments": judgments, "--plot": plot},
        checkpoint,
        growing="--judgments",
    )
    settings: dict[str, Any] = embed_inputs.fit_options(dim, model, method)
    strategy, options = with_defaults(strategy, options, start is not None)
    settings |= {"strategy": strategy.lower(), "options": options}
    settings["searches"] = specs.parse_argument("searches", searches, specs.parse_count)
    settings["budget"] = budget and specs.parse_argument("budget", budget, specs.parse_count)
    settings["refits"] = refits and specs.parse_list("refits", refits, specs.parse_count)
    answering = specs.parse_argument("oracle", oracle, parse_model)
    rate = specs.parse_argument("flip_rate", flip_rate, specs.parse_rate)
    reading = table.read_options(drop, id_column, variable, separator, decimal, header)

    features = None
    if path is None and (standardize or reading != tables.ReadOptions()):
        raise ValueError("--drop, --standardize and the other options for a table need ITEMS")
    if path is not None and (items or hidden_dim):
        raise ValueError("--items and --hidden-dim make synthetic items; omit them or ITEMS")
    if start is None and (normalize or start_read):
        raise ValueError("--normalize and --start-read are for the features of --start")
    if start is not None and path is None:
        raise ValueError("--start needs ITEMS, the hidden features from which the oracle answers")
    if path is not None:
        features = simulate_inputs.read_items(path, reading)
    if prior is not None:
        popularity, features = simulate_inputs.take_prior(prior, features)
    if features is None:
        shape = items or _DEFAULT_ITEMS, hidden_dim or _DEFAULT_HIDDEN_DIM
        hidden = np.random.default_rng([seed, 0]).random(shape, np.float32).astype(float)
    else:
        hidden = tables.standardize(features.values) if standardize else features.values
    if start is not None and features is not None:
        settings["start"] = _start_features(start, start_read or [], id_column, normalize, features)
    settings["prior"] = None if prior is None else popularity.weights(len(hidden))

    began = time.perf_counter()
    with jax.enable_x64(float64 or jax.config.read("jax_enable_x64")):
        calibrator = Calibrator(None if features is None else hidden, hidden.shape[1], 0)
        settings["oracle"] = calibrator.complete(answering, rate)
        with (
            shown_as("warning"),
            stoppable(checkpoint) as stop_if_asked,
            progress_bar(hidden=as_json) as progress,
        ):
            bar = progress.add_task("Learning", total=settings["searches"])

            def on_chunk(so_far: cs.Learned) -> None:
                progress.update(bar, completed=len(so_far.queries))
                stop_if_asked()

            key = jax.random.key(seed)
            learned = cs.learn(key, hidden, on_chunk=on_chunk, checkpoint=checkpoint, **settings)
    seconds = time.perf_counter() - began
    line = learn_output.figures(learned, settings, hidden.shape[1], prior, seconds, seed)
    if features is not None and features.labels is not None:
        learned = with_ids(learned, tables.numbers_if_all(features.labels))
    try:
        typer.echo(json.dumps(line, allow_nan=False) if as_json else learn_output.for_people(line))
    finally:  # Standard output may be a file on a full disk, too.
        _save(dataclasses.replace(learned, settings=line), out, judgments, plot)


def _start_features(
    path: Path, reading: list[str], id_column: str | None, normalize: bool, hidden: "Features"
) -> "np.ndarray":
    """The rows of `path`, in the order of the `hidden` items."""
    from compsearch_jax.cli.simulate_inputs import read_oracle_items
    from compsearch_jax.files import features as tables
    from compsearch_jax.sweeps.items import in_order_of

    given = read_oracle_items(path, reading, id_column, "start_read")
    values = in_order_of(hidden, given, "start")
    return tables.normalize(values, hidden.labels) if normalize else values


def _save(learned: Any, out: Path | None, judgments: Path | None, plot: Path | None) -> None:
    from compsearch_jax.cli.learn_output import title
    from compsearch_jax.files.save_and_load import save

    def draw() -> Any:
        from compsearch_jax.plots import learning

        return learning.draw(learned, title(learned.settings))

    save_outputs(
        Output("the embedding", out, lambda path: save(path, learned)),
        Output("the answers", judgments, lambda path: save(path, learned.judgments)),
        figure_output(plot, draw),
    )
