"""`compsearch serve`. The library is imported late, so that `--help` need not load JAX."""

from pathlib import Path
from typing import Annotated

import typer

from compsearch_jax.cli import item_options as table
from compsearch_jax.cli.common import options_under, shown_as
from compsearch_jax.cli.compile_cache import keep_compiled_programs, share_with_children
from compsearch_jax.collection.limits import RANDOM_SHARE, TASKS
from compsearch_jax.embedding.limits import DEFAULT_DIM
from compsearch_jax.live.limits import (
    ID_PARAMETERS,
    MOST_DIM,
    MOST_OPTIONS,
    MOST_QUESTIONS,
    OPTIONS,
    QUESTIONS,
    SEARCH,
    STRATEGIES,
)
from compsearch_jax.numerics.errors import BadArgument

_ONLY_SEARCH = {"embedding", "strategy", "options", "drop", "standardize", "normalize"}
_ONLY_SEARCH |= {"id_column", "variable", "separator", "decimal", "header"}
_ONLY_STUDY = {"instructions", "questions", "repeats", "checks", "random_share", "dim", "code"}
_ONLY_STUDY |= {"return_url", "id_parameter", "keep_ids", "consent"}

_task = options_under("The task")
_search = options_under("The searches")
_study = options_under("A study, with --task triplet or odd-one-out")
_server = options_under("The server")


def serve(
    context: typer.Context,
    path: Annotated[
        Path | None,
        typer.Argument(
            metavar="PICTURES",
            help="A folder of images, or a table with the columns id, name and picture. "
            "A study also takes a list of words.",
            show_default="drawn faces",
        ),
    ] = None,
    task: Annotated[str, _task("TASK", f"{', '.join([SEARCH, *TASKS])}.", "--task")] = SEARCH,
    learn: Annotated[bool, _task("", "Whether to refit the embedding as answers come.")] = True,
    seed: Annotated[int, _task("S", "Fixes targets and questions.", min=0, max=2**32 - 1)] = 0,
    embedding: Annotated[
        Path | None,
        _search("FILE", "Start from what embed wrote, or from features with the pictures' ids."),
    ] = None,
    strategy: Annotated[
        str, _search("SPEC,...", f"{', '.join(STRATEGIES)}. Several make a blind A/B test.")
    ] = STRATEGIES[0],
    options: Annotated[
        int,
        _search(
            "K", "The pictures on a screen; gauss and greedy take 2 or 4.", min=2, max=MOST_OPTIONS
        ),
    ] = OPTIONS,
    instructions: Annotated[
        Path | None, _study("FILE", "Plain text, which participants read first.")
    ] = None,
    consent: Annotated[
        Path | None, _study("FILE", "Plain text, which they must agree to, or else leave.")
    ] = None,
    questions: Annotated[
        int, _study("N", "For each participant, in all.", min=1, max=MOST_QUESTIONS)
    ] = QUESTIONS,
    repeats: Annotated[
        int | None, _study("N", "Of those, asked a second time.", min=0, show_default="1 in 20")
    ] = None,
    checks: Annotated[
        int | None, _study("N", "Of those, attention checks.", min=0, show_default="1 in 20")
    ] = None,
    random_share: Annotated[
        float, _study("S", "Of the rest, drawn at random and not chosen.", min=0, max=1)
    ] = RANDOM_SHARE,
    dim: Annotated[
        int, _study("D", "The fewest of the fits that choose questions.", min=1, max=MOST_DIM)
    ] = DEFAULT_DIM,
    code: Annotated[
        str | None, _study("TEXT", "The completion code.", show_default="made up, and printed")
    ] = None,
    return_url: Annotated[str | None, _study("URL", "Where they are sent at the end.")] = None,
    id_parameter: Annotated[
        str | None,
        _study("NAME", "Gives the id in a link.", show_default=" or ".join(ID_PARAMETERS)),
    ] = None,
    keep_ids: Annotated[
        bool, _study("", "Require and store participants' ids.", "--keep-ids")
    ] = False,
    database: Annotated[
        Path | None,
        _server(
            "FILE", "Keeps the answers and the embedding.", show_default="PICTURES.sqlite, here"
        ),
    ] = None,
    host: Annotated[
        str, _server("ADDRESS", "Where to listen; 0.0.0.0 lets others in.")
    ] = "127.0.0.1",
    port: Annotated[int, _server("P", "0 picks a free one.", min=0, max=2**16 - 1)] = 8000,
    allow_host: Annotated[
        list[str] | None, _server("NAME", "On loopback, a proxy's host name to accept too.")
    ] = None,
    retouched: Annotated[
        bool, _server("", "Accept that files changed, but show the same things.", "--retouched")
    ] = False,
    drop: table.Drop = None,
    standardize: table.Standardize = False,
    normalize: Annotated[
        bool, table.option("", "Scale each row to unit length.", "--normalize")
    ] = False,
    id_column: table.IdColumn = None,
    variable: table.Variable = None,
    separator: table.Separator = None,
    decimal: table.Decimal = None,
    header: table.Header = None,
) -> None:
    """Let people search among pictures in a browser, or run a study with participants."""
    try:
        from compsearch_jax.files.features import ReadOptions
        from compsearch_jax.live import server
        from compsearch_jax.live.search import settings
        from compsearch_jax.live.search.site import SearchSite
        from compsearch_jax.live.site import items_to_show
        from compsearch_jax.live.study.design import Design, read_text, share_of_questions
        from compsearch_jax.live.study.site import StudySite
    except ModuleNotFoundError as error:
        raise ValueError(
            f'serve needs {error.name}, from the web extra: in a clone, run pip install ".[web]"'
        ) from error

    _check_task(context, task)
    server.start_jax()
    keep_compiled_programs()
    share_with_children()
    database = _database(database, path)
    reading = table.read_options(drop, id_column, variable, separator, decimal, header)
    if embedding is None and (reading != ReadOptions() or standardize or normalize):
        raise ValueError("--drop, --standardize and the like are for the table of --embedding")

    def announce(address: str) -> None:
        things = "words" if pictures[0].is_word else "pictures"
        typer.echo(f"Serving {len(pictures):,} {things} at {address}")
        if isinstance(site, StudySite) and site.code is not None:
            typer.echo(f"Participants who finish get the code {site.code}")
        typer.echo(f"The answers go to {database}. Ctrl-C stops the server.")

    site: SearchSite | StudySite
    with shown_as("note"):
        if task == SEARCH:
            strategies = settings.parse_strategies(strategy, options)
            pictures, features = settings.pictures_to_search(path, options)
            given = None
            if embedding is not None:
                given = settings.read_embedding(embedding, reading, standardize, normalize)
            searches = settings.Settings(
                pictures=pictures,
                strategies=strategies,
                given=given,
                usual=features,
                seed=seed,
                learns=learn,
                retouched=retouched,
            )
            site = SearchSite(database, searches)
        else:
            design = Design(
                task=task,
                instructions=read_text("instructions", instructions) if instructions else "",
                consent=read_text("consent", consent) if consent else None,
                questions=questions,
                repeats=share_of_questions("repeats", repeats, questions),
                checks=share_of_questions("checks", checks, questions),
                random_share=random_share if learn else 1.0,
                code=code,
                return_url=return_url,
                id_parameters=[id_parameter] if id_parameter else ID_PARAMETERS,
                keeps_ids=keep_ids,
                dim=dim,
                seed=seed,
                retouched=retouched,
                pictures=(pictures := items_to_show(path)),
            )
            site = StudySite(database, design)
        server.serve(site, host, port, allow_host or [], announce)


def _check_task(context: typer.Context, task: str) -> None:
    """Refuse an option of another task, which would be ignored."""
    if task not in (SEARCH, *TASKS):
        raise BadArgument("task", f"must be one of {', '.join([SEARCH, *TASKS])}; got {task!r}")
    others, theirs = (_ONLY_STUDY, " or ".join(TASKS)) if task == SEARCH else (_ONLY_SEARCH, SEARCH)
    for name in sorted(others):
        if (source := context.get_parameter_source(name)) and source.name == "COMMANDLINE":
            raise BadArgument(name, f"is for --task {theirs}")


def _database(given: Path | None, pictures: Path | None) -> Path:
    source = pictures.resolve() if pictures else Path("faces")
    path = given or Path(f"{source.name if source.is_dir() else source.stem}.sqlite")
    if not path.resolve().parent.is_dir() or path.is_dir():
        raise BadArgument("database", f"{path} must name a file in a folder that exists")
    return path
