"""`compsearch embed`. The library is imported late, so that `--help` need not load JAX."""

import contextlib
import dataclasses
import functools
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from compsearch_jax.cli import job
from compsearch_jax.cli.common import options_under, progress_bar, shown_as
from compsearch_jax.cli.outputs import Output, check_outputs, figure_output, save_outputs
from compsearch_jax.embedding.limits import DEFAULT_DIM, DEFAULT_DRAWS, METHODS, MOST_FOLDS
from compsearch_jax.judgments.limits import KINDS

_table = options_under("Reading JUDGMENTS")
_fit = options_under("The fit")
_features = options_under("Placing items by their features")
_held_out = options_under("Held-out answers")
_output = options_under("Output")


def embed(
    paths: Annotated[
        list[Path],
        typer.Argument(
            metavar="JUDGMENTS...",
            help="Files of .csv, .tsv, .txt, .xlsx, .json, .jsonl or .parquet, also in a .gz or "
            ".zip; or of .npy, .npz or .mat. Each of several is a group.",
        ),
    ],
    kind: Annotated[
        str | None,
        _table("KIND", f"{', '.join(KINDS)}.", "--kind", show_default="the header's, else triplet"),
    ] = None,
    ranked: Annotated[
        int | None, _table("R", "How many options a ranking orders, or a choice picks.", min=1)
    ] = None,
    columns: Annotated[
        str | None, _table("A,B,C", "The columns of ids, in the kind's order, by name or number.")
    ] = None,
    codes: Annotated[
        str | None, _table("A,B", "What the answer's column holds for each option, or: sign.")
    ] = None,
    where: Annotated[
        list[str] | None, _table("COLUMN=A,B", "Read only these rows, or with != all others.")
    ] = None,
    padding: Annotated[str | None, _table("ID", "What stands for no item, as 0 in PsiZ.")] = None,
    dry_run: Annotated[
        bool, _table("", "Show how the input is read, and fit nothing.", "--dry-run")
    ] = False,
    weight: Annotated[str | None, _table("COLUMN", "The column of counts or weights.")] = None,
    strict: Annotated[bool, _table("", "Refuse impossible rows.", "--strict")] = False,
    variable: Annotated[str | None, _table("NAME", "Which table, if a file has several.")] = None,
    separator: Annotated[str | None, _table("CHAR", "A character, tab or space.")] = None,
    decimal: Annotated[str | None, _table("CHAR", "The decimal mark.")] = None,
    header: Annotated[bool | None, _table("", "Whether the first row holds names.")] = None,
    dim: Annotated[
        str | None, _fit("D|auto", "The dimension.", show_default=str(DEFAULT_DIM))
    ] = None,
    model: Annotated[
        str | None,
        _fit(
            "SPEC",
            "tste, gamma-ckl, ckl, ste, probit or logistic. A bare name takes its parameter from "
            "the data, and tste:9 fixes it.",
            show_default="tste; for the posterior, the better of tste and probit",
        ),
    ] = None,
    method: Annotated[
        str, _fit("NAME", f"{', '.join(METHODS)}. The last two give each item a spread.")
    ] = "mle",
    prior_std: Annotated[
        float | None, _fit("S", "Fix the prior at N(0, S² I).", show_default="from the data")
    ] = None,
    draws: Annotated[int, _fit("N", "How many draws the posterior keeps.")] = DEFAULT_DRAWS,
    start: Annotated[Path | None, _fit("FILE", "Go on from an earlier embedding.")] = None,
    seed: Annotated[int, _fit("S", "Fixes the splits and the fit.", min=0, max=2**32 - 1)] = 0,
    float64: Annotated[bool, _fit("", "Compute in float64.", "--float64")] = False,
    features: Annotated[
        Path | None, _features("FILE", "A row for each item, also for those never judged.")
    ] = None,
    id_column: Annotated[str | None, _features("COLUMN", "Its column of ids.")] = None,
    drop: Annotated[list[str] | None, _features("COLUMN", "Leave out one of its columns.")] = None,
    folds: Annotated[int | None, _held_out("K", "Cross-validate.", min=2, max=MOST_FOLDS)] = None,
    group: Annotated[
        str | None, _held_out("COLUMN", "Keep rows together by this, such as the participant.")
    ] = None,
    test: Annotated[Path | None, _held_out("FILE", "Score on these judgments.")] = None,
    as_json: Annotated[bool, _output("", "Print one JSON object.", "--json")] = False,
    out: Annotated[Path | None, _output("FILE", "Save the embedding, as .npz or .csv.")] = None,
    plot: Annotated[Path | None, _output("FILE", "Save a figure, as .png, .pdf or .svg.")] = None,
    checkpoint: job.Checkpoint = None,
    coordinator: job.Coordinator = None,
    processes: job.Processes = None,
    process_id: job.ProcessId = None,
) -> None:
    """Learn the items' geometry from people's judgments."""
    import jax

    import compsearch_jax as cs
    from compsearch_jax.cli import embed_inputs, embed_reading, embed_report
    from compsearch_jax.cli.checkpointing import checkpointing
    from compsearch_jax.files.features import ReadOptions
    from compsearch_jax.numerics.bundle import digest
    from compsearch_jax.numerics.checks import float_type

    if not job.start(coordinator, processes, process_id):
        out = plot = None
    sources: dict[str, Path | None] = {f"the judgments in {path}": path for path in paths}
    sources |= {"the test rows": test, "the features": features}
    check_outputs(sources, {"--out": out, "--plot": plot}, checkpoint)
    if folds and test:
        raise ValueError("pass --folds or --test, not both")
    if folds and start:
        raise ValueError("--start may have seen the held-out rows, so it cannot go with --folds")
    if features is None and (drop or id_column):
        raise ValueError("--drop and --id-column apply to --features; for JUDGMENTS, see --columns")
    options = embed_inputs.fit_options(dim, model, method)
    options.update(prior_std=prior_std, draws=draws)
    reading: dict[str, Any] = {"kind": kind, "ranked": ranked, "columns": columns or ()}
    reading |= {"weight": weight, "group": group, "strict": strict, "variable": variable}
    reading |= {"separator": separator, "decimal": decimal, "header": header}
    reading |= {"codes": codes or (), "where": where or (), "padding": padding}

    with shown_as("note"):
        judgments, how = embed_reading.read_and_describe(paths, reading)
        items = judgments.ids
        if features is not None:
            table = ReadOptions(drop=drop or (), id_column=id_column)
            items, options["features"] = embed_inputs.features_for(judgments, features, table)
        earlier = embed_inputs.earlier_embedding(start) if start else None
        held, unknown = (
            embed_inputs.test_rows(test, reading, judgments, items) if test else (None, None)
        )

    if dry_run:
        typer.echo(json.dumps(how) if as_json else embed_reading.for_people(how))
        return

    def identity() -> dict[str, Any]:
        data = judgments._fingerprint(), options.get("features"), earlier and earlier.points
        given = {"--dim": options.get("dim"), "--model": model and model.lower(), "--seed": seed}
        given |= {"--method": options["method"], "--prior-std": prior_std, "--draws": draws}
        return given | {
            "--folds": folds,
            "the type of float": str(float_type()),
            "data": digest(*data),
        }

    key, score = jax.random.key(seed), None
    with (
        jax.enable_x64(float64 or jax.config.read("jax_enable_x64")),
        shown_as("warning"),
        checkpointing(checkpoint, "embed", identity) as saver,
        _following(saver, as_json) as follow,
    ):
        if folds:
            score = cs.cross_validate(
                key, judgments, folds=folds, items=items, **options, **follow("folds")
            )
        began = time.perf_counter()
        fit = cs.embed(key, judgments, start=earlier, items=items, **options, **follow("fit"))
        seconds = time.perf_counter() - began
        if held is not None:
            score = fit.score(held, training=judgments)

    line = embed_report.figures(judgments, fit, score, seconds, seed, unknown)
    title = f"{paths[0].name}: {embed_report.title(line)}"
    try:
        fits_alpha = line["model"].startswith("tste") and options.get("fit_noise") is not False
        words = embed_report.for_people(line, fits_alpha)
        typer.echo(json.dumps(line, allow_nan=False) if as_json else words)
    finally:  # Standard output may be a file on a full disk, too.
        _save(dataclasses.replace(fit, settings=line), out, plot, title)


@contextlib.contextmanager
def _following(saver: Any, hidden: bool) -> Iterator[Callable[[str], dict[str, Any]]]:
    """Give the arguments by which the call of that name is shown, saved and resumed."""
    from rich.progress import SpinnerColumn, TimeElapsedColumn

    from compsearch_jax.files.states import pack_fits, unpack_fits

    columns = SpinnerColumn(), "{task.description}", "{task.completed:,} steps", TimeElapsedColumn()
    with progress_bar(*columns, hidden=hidden) as progress:
        bar, calls = progress.add_task("compiling", total=None), unpack_fits(saver.earlier)

        def on_chunk(name: str, now: Any) -> None:
            progress.update(bar, description=now.stage, completed=now.steps)
            calls[name] = now
            saver.offer(lambda: pack_fits(calls))

        yield lambda name: {
            "on_chunk": functools.partial(on_chunk, name),
            "resume": calls.get(name),
        }


def _save(fit: Any, out: Path | None, plot: Path | None, title: str) -> None:
    from compsearch_jax.files.saving import save

    def draw() -> Any:
        from compsearch_jax.plots import embeddings

        return embeddings.draw(fit, title)

    with shown_as("note"):
        save_outputs(
            Output("the embedding", out, lambda path: save(path, fit)), figure_output(plot, draw)
        )
