"""`compsearch propose`. The library is imported late, so that `--help` need not load JAX."""

from pathlib import Path
from typing import Annotated

import typer

from compsearch_jax.cli import judgment_options as table
from compsearch_jax.cli.common import options_under, shown_as
from compsearch_jax.cli.compile_cache import keep_compiled_programs
from compsearch_jax.cli.outputs import Output, check_outputs, save_outputs
from compsearch_jax.collection import limits
from compsearch_jax.embedding.limits import DEFAULT_DIM

_questions = options_under("The questions")
_fit = options_under("The fit that they are to improve")


def propose(
    context: typer.Context,
    count: Annotated[int, _questions("N", "How many.", min=1, max=limits.MOST_QUESTIONS)],
    out: Annotated[Path, _questions("FILE", "Where to save them, as .csv.")],
    paths: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="JUDGMENTS...",
            help="All answers so far, as embed reads them.",
            show_default="none, and every question is random",
        ),
    ] = None,
    items: Annotated[
        Path | None,
        _questions("FILE", "Further items: a list of ids, or what serve takes.", "--items"),
    ] = None,
    options: Annotated[
        int | None, _questions("K", "In a ranking or a choice.", show_default="as so far")
    ] = None,
    random_share: Annotated[
        float, _questions("S", "Drawn at random, to be held out later.", min=0, max=1)
    ] = limits.RANDOM_SHARE,
    seed: Annotated[int, _questions("S", "Fixes them, and the fit.", min=0, max=2**32 - 1)] = 0,
    embedding: Annotated[
        Path | None, _fit("FILE", "A .npz from embed.", show_default="a new fit")
    ] = None,
    dim: Annotated[
        str | None, _fit("D|auto", "Of a new fit.", show_default=f"{DEFAULT_DIM} or more")
    ] = None,
    model: Annotated[str | None, _fit("SPEC", "Of a new fit.", show_default="tste")] = None,
    kind: table.Kind = None,
    ranked: table.Ranked = None,
    columns: table.Columns = None,
    codes: table.Codes = None,
    ties: table.Ties = None,
    votes: table.Votes = None,
    where: table.Where = None,
    padding: table.Padding = None,
    weight: table.Weight = None,
    strict: table.Strict = False,
    variable: table.Variable = None,
    separator: table.Separator = None,
    decimal: table.Decimal = None,
    header: table.Header = None,
) -> None:
    """Choose the next questions of a study, so that fewer answers give the same embedding."""
    import jax

    import compsearch_jax as cs
    from compsearch_jax.cli import embed_inputs
    from compsearch_jax.collection.propose import (
        first_questions,
        in_enough_dimensions,
        warn_if_early,
    )
    from compsearch_jax.files.judgments.formats import write_questions
    from compsearch_jax.files.judgments.reader import read
    from compsearch_jax.host.atomic import replacing
    from compsearch_jax.live.items import read_item_ids

    sources: dict[str, Path | None] = {f"the judgments in {path}": path for path in paths or []}
    sources |= {"the items": items, "the embedding": embedding}
    check_outputs(sources, {"--out": out}, suffixes=(".csv",))
    if embedding and (dim or model):
        raise ValueError("--dim and --model are for a new fit, so they cannot go with --embedding")
    fitting, key = embed_inputs.fit_options(dim, model, "mle"), jax.random.key(seed)
    keep_compiled_programs()
    with shown_as("note"):
        further = read_item_ids(items) if items else None
        if paths:
            judgments = read(paths, **table.reading(context.params)).judgments
            kind = judgments.kind
            warn_if_early(judgments, further)
            if embedding:
                fit = embed_inputs.earlier_embedding(embedding, "--embedding")
            elif chosen := fitting.pop("dim"):
                fit = cs.embed(key, judgments, chosen, **fitting)
            else:
                fit = in_enough_dimensions(lambda dim: cs.embed(key, judgments, dim, **fitting))
            ids, is_random = cs.propose(
                key,
                fit,
                judgments,
                count,
                items=further,
                options=options,
                random_share=random_share,
                return_random=True,
            )
        elif further is None or embedding:
            raise ValueError("name the JUDGMENTS so far; a first batch takes only --items")
        else:
            kind = kind or "triplet"
            ids, is_random = first_questions(seed, further, count, kind, options)

    def write(path: Path) -> None:
        with replacing(path) as file:
            write_questions(file, kind, ids, is_random)

    save_outputs(Output(f"{count:,} questions, {is_random.sum():,} of them random,", out, write))
