"""`compsearch embed`. The library is imported late, so that `--help` need not load JAX."""

import contextlib
import dataclasses
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

import typer

from compsearch_jax.cli import job
from compsearch_jax.cli import judgment_options as table
from compsearch_jax.cli.common import options_under, progress_bar, shown_as
from compsearch_jax.cli.outputs import check_outputs
from compsearch_jax.embedding.limits import DEFAULT_DIM, DEFAULT_DRAWS, MOST_FOLDS, SPARSE_DIM

_fit = options_under("The fit")
_people = options_under("Participants")
_features = options_under("Placing items by their features")
_held_out = options_under("Held-out answers")
_output = options_under("Output")


def embed(
    context: typer.Context,
    paths: table.Paths,
    kind: table.Kind = None,
    ranked: table.Ranked = None,
    columns: table.Columns = None,
    codes: table.Codes = None,
    ties: table.Ties = None,
    votes: table.Votes = None,
    where: table.Where = None,
    padding: table.Padding = None,
    dry_run: Annotated[
        bool, table.option("", "Show how the input is read, and fit nothing.", "--dry-run")
    ] = False,
    weight: table.Weight = None,
    strict: table.Strict = False,
    variable: table.Variable = None,
    separator: table.Separator = None,
    decimal: table.Decimal = None,
    header: table.Header = None,
    dim: Annotated[
        str | None,
        _fit(
            "D|auto",
            "The dimension.",
            show_default=f"{DEFAULT_DIM}; for sparse, up to {SPARSE_DIM}",
        ),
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
        str,
        _fit("NAME", "mle; variational or posterior, which give each item a spread; or sparse."),
    ] = "mle",
    prior_std: Annotated[
        float | None, _fit("S", "Fix the prior at N(0, S² I).", show_default="from the data")
    ] = None,
    draws: Annotated[int, _fit("N", "How many draws the posterior keeps.")] = DEFAULT_DRAWS,
    start: Annotated[Path | None, _fit("FILE", "Go on from an earlier embedding.")] = None,
    extend: Annotated[
        Path | None, _fit("FILE", "Add the new items to an earlier .npz, whose points stay.")
    ] = None,
    seed: Annotated[int, _fit("S", "Fixes the splits and the fit.", min=0, max=2**32 - 1)] = 0,
    float64: Annotated[bool, _fit("", "Compute in float64.", "--float64")] = False,
    by: Annotated[
        str | None,
        _people(
            "COLUMN",
            "Give each of these a lapse rate and weights on the axes. For preferences, "
            "an ideal point.",
        ),
    ] = None,
    time: Annotated[
        str | None, _people("COLUMN", "How long each answer took, as rt, rt:ms or rt:s.")
    ] = None,
    people: Annotated[Path | None, _people("FILE", "Save a row for each, as .csv.")] = None,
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
    reliability: Annotated[
        bool,
        _held_out(
            "", "Give the noise ceiling, and whether halves and seeds agree.", "--reliability"
        ),
    ] = False,
    as_json: Annotated[bool, _output("", "Print one JSON object.", "--json")] = False,
    out: Annotated[Path | None, _output("FILE", "Save the embedding, as .npz or .csv.")] = None,
    plot: Annotated[Path | None, _output("FILE", "Save a figure, as .png, .pdf or .svg.")] = None,
    report: Annotated[Path | None, _output("FILE", "Save a page about the fit, as .html.")] = None,
    labels: Annotated[
        Path | None,
        _output("PATH", "The items' id, and their name, group or picture; or a served folder."),
    ] = None,
    name_by: Annotated[str | None, _output("COLUMN", "The column of --labels to name by.")] = None,
    colour_by: Annotated[str | None, _output("COLUMN", "The one to colour by.")] = None,
    checkpoint: job.Checkpoint = None,
    coordinator: job.Coordinator = None,
    processes: job.Processes = None,
    process_id: job.ProcessId = None,
) -> None:
    """Learn the items' geometry from people's judgments."""
    import jax

    import compsearch_jax as cs
    from compsearch_jax.cli import embed_inputs, embed_output
    from compsearch_jax.cli.checkpointing import stoppable
    from compsearch_jax.cli.embed_output import Findings, save_findings
    from compsearch_jax.files.features import ReadOptions
    from compsearch_jax.files.item_labels import read_labels
    from compsearch_jax.judgments.labels import united

    outputs = {"--out": out, "--people": people, "--plot": plot, "--report": report}
    if not job.start(coordinator, processes, process_id):
        outputs = dict.fromkeys(outputs)
    sources: dict[str, Path | None] = {f"the judgments in {path}": path for path in paths}
    sources |= {"the test rows": test, "the features": features, "the labels": labels}
    check_outputs(sources, outputs, checkpoint)
    for_a_new_fit = {
        "--dim": dim,
        "--model": model,
        "--method": method != "mle",
        "--start": start,
        "--prior-std": prior_std,
        "--features": features,
        "--folds": folds,
        "--by": by,
        "--reliability": reliability,
        "--checkpoint": checkpoint,
    }
    if extend and (given := [option for option, value in for_a_new_fit.items() if value]):
        raise ValueError(f"--extend keeps the earlier fit as it is, so it takes no {given[0]}")
    if folds and test:
        raise ValueError("pass --folds or --test, not both")
    if folds and start:
        raise ValueError("--start may have seen the held-out rows, so it cannot go with --folds")
    if features is None and (drop or id_column):
        raise ValueError("--drop and --id-column apply to --features; for JUDGMENTS, see --columns")
    if labels is None and (name_by or colour_by):
        raise ValueError("--name-by and --colour-by name columns of --labels")
    options = embed_inputs.fit_options(dim, model, method)
    options.update(prior_std=prior_std, draws=draws, by=by)
    reading = table.reading(context.params)

    with shown_as("note"):
        judgments, how = embed_inputs.read_and_describe(paths, reading)
        if by is None and (time or (people and judgments.people is None)):
            raise ValueError(
                "--people and --time need --by, which names the column of participants"
            )
        items = judgments.ids
        if features is not None:
            wanted = ReadOptions(drop=drop or (), id_column=id_column)
            items, options["features"] = embed_inputs.features_for(judgments, features, wanted)
        kept = embed_inputs.earlier_embedding(extend, "--extend") if extend else None
        if kept is not None:
            items = united(kept.ids, items)
        known = read_labels(labels, items, name_by, colour_by) if labels else None
        earlier = embed_inputs.earlier_embedding(start) if start else None
        held, unknown = (
            embed_inputs.test_rows(test, reading, judgments, items, kept or earlier)
            if test
            else (None, None)
        )

    if dry_run:
        typer.echo(json.dumps(how) if as_json else embed_inputs.reading_for_people(how))
        return

    key, score, reliable = jax.random.key(seed), None, None
    with (
        jax.enable_x64(float64 or jax.config.read("jax_enable_x64")),
        shown_as("warning"),
        stoppable(checkpoint) as stop_if_asked,
        _showing_progress(stop_if_asked, as_json) as on_chunk,
    ):
        options |= {"items": items, "on_chunk": on_chunk, "checkpoint": checkpoint}
        if folds:
            score = cs.cross_validate(key, judgments, folds=folds, **options)
        began = perf_counter()
        if kept is not None:
            fit = kept.extend(key, judgments)
        else:
            fit = cs.embed(key, judgments, start=earlier, **options)
        seconds = perf_counter() - began
        if held is not None:
            score = fit.score(held, training=judgments)
        if reliability:
            reliable = cs.measure_reliability(key, judgments, **options)

    names = None if known is None else known.names
    line = embed_output.figures(judgments, fit, score, seconds, seed, unknown, reliable, names)
    fit, caption = dataclasses.replace(fit, settings=line), embed_output.title(line)
    found = Findings(
        fit, judgments, score, reliable, known, paths[0].name, caption, context.meta["command"]
    )
    try:
        fits_alpha = line["model"].startswith("tste") and options.get("fit_noise") is not False
        words = embed_output.for_people(line, fits_alpha)
        typer.echo(json.dumps(line, allow_nan=False) if as_json else words)
    finally:  # Standard output may be a file on a full disk, too.
        save_findings(found, outputs)


@contextlib.contextmanager
def _showing_progress(then: Callable[[], None], hidden: bool) -> Iterator[Callable[[Any], None]]:
    """Give an `on_chunk` that shows a fit's stage and steps, and `then` does more."""
    from rich.progress import SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), "{task.description}", "{task.completed:,} steps", TimeElapsedColumn()
    with progress_bar(*columns, hidden=hidden) as progress:
        bar = progress.add_task("compiling", total=None)

        def on_chunk(now: Any) -> None:
            progress.update(bar, description=now.stage, completed=now.steps)
            then()

        yield on_chunk
