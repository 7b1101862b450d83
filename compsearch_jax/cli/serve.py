"""`compsearch serve`. The library is imported late, so that `--help` need not load JAX."""

import contextlib
import functools
import gc
import ipaddress
import os
import signal
import socket
from pathlib import Path
from typing import Annotated

import typer

from compsearch_jax.cli import item_options as table
from compsearch_jax.cli.cache import keep_compiled_programs, share_with_children
from compsearch_jax.cli.common import options_under, shown_as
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

_LOOPBACK_NAMES = ["localhost", "127.0.0.1", "[::1]"]
_LAST_REQUESTS_S = 5

_ONLY_SEARCH = {"embedding", "strategy", "options", "drop", "standardize", "normalize"}
_ONLY_SEARCH |= {"id_column", "variable", "separator", "decimal", "header"}
_ONLY_STUDY = {"instructions", "questions", "repeats", "checks", "random_share", "dim", "code"}
_ONLY_STUDY |= {"return_url", "id_parameter", "keep_ids"}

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
    return_url: Annotated[str | None, _study("URL", "A link to show at the end.")] = None,
    id_parameter: Annotated[
        str | None,
        _study("NAME", "Gives the id in a link.", show_default=" or ".join(ID_PARAMETERS)),
    ] = None,
    keep_ids: Annotated[bool, _study("", "Store the participants' ids.", "--keep-ids")] = False,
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
        import uvicorn

        from compsearch_jax.cli import serve_inputs as inputs
        from compsearch_jax.cli import serve_study
        from compsearch_jax.live import app as search_routes
        from compsearch_jax.live.search.site import Settings, open_site
        from compsearch_jax.live.study import routes as study_routes
        from compsearch_jax.live.study.design import Design
        from compsearch_jax.live.study.site import open_study
    except ModuleNotFoundError as error:
        raise ValueError(
            f'serve needs {error.name}, from the web extra: in a clone, run pip install ".[web]"'
        ) from error

    _check_task(context, task)
    _start_jax()
    keep_compiled_programs()
    share_with_children()
    database = inputs.database(database, path)
    with contextlib.ExitStack() as exits:
        with shown_as("note"):
            if task == SEARCH:
                strategies = inputs.strategies(strategy, options)
                pictures, features = inputs.pictures(path, options)
                reading = table.read_options(drop, id_column, variable, separator, decimal, header)
                settings = Settings(
                    pictures=pictures,
                    strategies=strategies,
                    build=inputs.build,
                    given=inputs.embedding(embedding, reading, standardize, normalize),
                    usual=features,
                    seed=seed,
                    learns=learn,
                    retouched=retouched,
                )
                listener = exits.enter_context(_listen(host, port))
                site = exits.enter_context(open_site(database, settings))
                make_app, code = functools.partial(search_routes.make_app, site), None
            else:
                design = Design(
                    task=task,
                    instructions=serve_study.instructions(instructions),
                    questions=questions,
                    repeats=serve_study.share_of_questions(repeats, questions, "--repeats"),
                    checks=serve_study.share_of_questions(checks, questions, "--checks"),
                    random_share=random_share if learn else 1.0,
                    code=code,
                    return_url=serve_study.return_url(return_url),
                    id_parameters=[id_parameter] if id_parameter else ID_PARAMETERS,
                    keeps_ids=keep_ids,
                    dim=dim,
                    seed=seed,
                    retouched=retouched,
                    pictures=(pictures := inputs.items(path)),
                )
                listener = exits.enter_context(_listen(host, port))
                study = exits.enter_context(open_study(database, design))
                make_app, code = functools.partial(study_routes.make_app, study), study.code
        address, port = listener.getsockname()[:2]
        name = f"[{address}]" if ":" in address else address
        private = ipaddress.ip_address(address).is_loopback
        # Without this check, another site's page could reach a private server under its own name.
        hosts = [*_LOOPBACK_NAMES, name, host, *(allow_host or [])] if private else ["*"]
        config = uvicorn.Config(
            make_app(hosts),
            access_log=False,
            log_level="warning",
            http="h11",  # It limits the size of the headers, and httptools does not.
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=_LAST_REQUESTS_S,
        )
        gc.freeze()  # Otherwise a full collection walks all of JAX while visitors wait.
        # uvicorn raises the signal again when it has stopped, and the database must still close.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        with contextlib.suppress(KeyboardInterrupt):
            things = "words" if pictures[0].is_word else "pictures"
            typer.echo(f"Serving {len(pictures):,} {things} at http://{name}:{port}/")
            if code is not None:
                typer.echo(f"Participants who finish get the code {code}")
            typer.echo(f"The answers go to {database}. Ctrl-C stops the server.")
            uvicorn.Server(config).run([listener])


def _check_task(context: typer.Context, task: str) -> None:
    """Refuse an option of another task, which would be ignored."""
    if task not in (SEARCH, *TASKS):
        raise ValueError(f"--task must be one of {', '.join([SEARCH, *TASKS])}; got {task!r}")
    others, theirs = (_ONLY_STUDY, " or ".join(TASKS)) if task == SEARCH else (_ONLY_SEARCH, SEARCH)
    for name in sorted(others):
        if (source := context.get_parameter_source(name)) and source.name == "COMMANDLINE":
            raise ValueError(f"--{name.replace('_', '-')} is for --task {theirs}")


def _start_jax() -> None:
    """A step is so short that it is quickest on the thread that asks for it."""
    import jax

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # Refits share the GPU.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    if "PJRT_NPROC" not in os.environ:
        os.environ["PJRT_NPROC"] = "1"  # XLA's count of threads, which it reads as it starts.
        jax.devices()
        del os.environ["PJRT_NPROC"]  # Refits use every core.


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise ValueError(f"cannot listen on {host}:{port}: {cause}; see --host, --port") from None
    # Connections inherit this. Without it, a reply's body waits 40 ms for its headers' receipt.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
