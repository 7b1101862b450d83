"""`compsearch evaluate`. The library is imported late, so that `--help` need not load JAX."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from compsearch_jax.cli import judgment_options as table
from compsearch_jax.cli.common import Command, options_under, shown_as
from compsearch_jax.embedding.limits import SIMILARITIES

_embeddings = options_under("The embeddings")
_output = options_under("Output")


class EvaluateCommand(Command):
    """Lets `--embedding` take several files, as a shell's wildcard gives them."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        spelt: list[str] = []
        for word in args:
            if spelt[-2:-1] == ["--embedding"] and not word.startswith("-"):
                spelt.append("--embedding")
            spelt.append(word)
        return super().parse_args(ctx, spelt)


def evaluate(
    context: typer.Context,
    paths: table.Paths,
    embedding: Annotated[
        list[Path],
        _embeddings("FILE...", "Saved embeddings, or tables with a row of features for each item."),
    ],
    similarity: Annotated[
        str | None,
        _embeddings(
            "NAME", f"{', '.join(SIMILARITIES)}.", show_default="a fit's own model, else distance"
        ),
    ] = None,
    centre: Annotated[
        bool, _embeddings("", "Subtract each feature's mean first.", "--centre")
    ] = False,
    id_column: Annotated[str | None, _embeddings("COLUMN", "The tables' column of ids.")] = None,
    first_id: Annotated[
        int | None, _embeddings("N", "The id of the first row, in a table without ids.", min=0)
    ] = None,
    drop: Annotated[
        list[str] | None, _embeddings("COLUMN", "Leave out a column of theirs.")
    ] = None,
    kind: table.Kind = None,
    ranked: table.Ranked = None,
    columns: table.Columns = None,
    codes: table.Codes = None,
    ties: table.Ties = None,
    votes: table.Votes = None,
    where: table.Where = None,
    padding: table.Padding = None,
    weight: table.Weight = None,
    group: Annotated[
        str | None, table.option("COLUMN", "Take standard errors between these, such as people.")
    ] = None,
    by: Annotated[str | None, table.option("COLUMN", "The one that names who answered.")] = None,
    strict: table.Strict = False,
    variable: table.Variable = None,
    separator: table.Separator = None,
    decimal: table.Decimal = None,
    header: table.Header = None,
    as_json: Annotated[bool, _output("", "Print a JSON line for each.", "--json")] = False,
) -> None:
    """Score embeddings, or a network's features, on people's judgments."""
    import compsearch_jax as cs
    from compsearch_jax.cli import embed_inputs, evaluate_output
    from compsearch_jax.files.features import ReadOptions
    from compsearch_jax.files.judgments.reader import read

    if similarity not in (None, *SIMILARITIES):
        raise ValueError(
            f"--similarity must be one of {', '.join(SIMILARITIES)}; got {similarity!r}"
        )
    options = ReadOptions(drop=drop or (), id_column=id_column)
    with shown_as("note"):
        judgments = read(paths, **table.reading(context.params)).judgments
        fits = {
            str(path): embed_inputs.any_embedding(judgments, path, options, first_id)
            for path in embedding
        }
        found = cs.evaluate(judgments, fits, similarity=similarity, centre=centre)
    if as_json:
        for name, one in found.items():
            typer.echo(json.dumps(evaluate_output.figures(name, one), allow_nan=False))
    else:
        evaluate_output.print_table(found, judgments.kind)
